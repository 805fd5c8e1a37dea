import { FakeRunPod } from '../fakes/runpod';
import { captureError, PREFIX, startRig } from './harness';

let cloud, provider, connect, order, rent, tearDown;
beforeEach(async () => {
  ({ cloud, provider, connect, order, rent, tearDown } = await startRig(new FakeRunPod()));
});
afterEach(() => cloud.stop());

test("each count of GPUs has its own stock, and only RunPod's own data centres are offered", async () => {
  const offers = await provider.offers();
  const others = offers.filter(({ gpu }) => gpu !== 'H100');
  expect(
    others.map(({ instance_type, region, available }) => `${instance_type} ${region} ${available}`).sort(),
  ).toEqual([
    'NVIDIA_A100-SXM4-80GB_x1 null false',
    'NVIDIA_GeForce_RTX_4090_x1 EU-RO-1 true',
    'NVIDIA_GeForce_RTX_4090_x1 US-TX-3 true',
    'NVIDIA_GeForce_RTX_4090_x2 EU-RO-1 true',
    'NVIDIA_GeForce_RTX_4090_x4 null false',
  ]);
});

test('an order asks for what was priced, and for no volume, which would bill on', async () => {
  const sent = await order('NVIDIA_GeForce_RTX_4090_x2', 360);
  expect(sent.offer.price_usd_per_hour).toBe(1.43);
  await connect('main', { image: 'my/trainer:2', min_cuda_version: '13.0' }).create(sent);
  expect(cloud.machines[0].order).toEqual({
    name: sent.ref.name,
    image: 'my/trainer:2',
    cloud: 'SECURE',
    gpu: { id: 'NVIDIA GeForce RTX 4090', count: 2, minCudaVersion: '13.0' },
    dataCenterIds: ['EU-RO-1'],
    disk: 360,
    ports: ['22/tcp'],
    args: expect.any(String),
    env: expect.objectContaining({ RUNPOD_POD_USER: '0' }),
  });
});

test('a 400 is a lack of capacity only where its words say so', async () => {
  const sent = await order();
  const error = await captureError(provider.create({ ...sent, offer: { ...sent.offer, instance_type: 'Other_x1' } }));
  expect(error).toMatchObject({ kind: 'invalid', message: expect.stringContaining('Unknown GPU type') });
});

test('a running pod is not up until it has a port of its own', async () => {
  const ref = await rent();
  cloud.machines[0].awaitsPort = true;
  expect(await provider.inspect(ref)).toMatchObject({ state: 'starting' });
});

test.each([
  ['PROVISIONING', 'starting'],
  ['EXITED', 'stopped'],
  ['MIGRATING', 'stopped'],
  ['ERROR', 'ended'],
  ['TERMINATED', 'gone'],
])('a pod that is %s counts as %s', async (status, state) => {
  const ref = await rent();
  cloud.machines[0].status = status;
  expect(await provider.inspect(ref)).toMatchObject({ state, id: ref.id });
});

test('a list is whole with or without pages, and one that loses its cursor proves nothing', async () => {
  const refs = [await rent(), await rent(), await rent()];
  cloud.paging = 'no-cursor';
  expect(await captureError(provider.inspect({ ...refs[2], id: null }))).toMatchObject({ kind: 'unavailable' });
  cloud.paging = 'none';
  expect(await provider.list(PREFIX)).toHaveLength(3);
  await tearDown(refs[2]);
  expect(cloud.live()).toHaveLength(2);
});
