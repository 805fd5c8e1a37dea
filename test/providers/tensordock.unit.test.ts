import { FakeTensorDock, FORWARDED } from '../fakes/tensordock';
import { captureError, newRef, PREFIX, startRig } from './harness';

let cloud, provider, connect, order, rent, tearDown;
beforeEach(async () => {
  ({ cloud, provider, connect, order, rent, tearDown } = await startRig(new FakeTensorDock()));
});
afterEach(() => cloud.stop());

test('sizes fit their location, and the price has all four rates', async () => {
  const offers = await provider.offers(1000);
  expect(offers.filter((offer) => offer.gpu === 'H100').map((offer) => offer.gpu_count)).toEqual([1, 2, 4, 8]);
  expect(offers[0]).toMatchObject({ cpu: 8, memory: 32_768, disk_gb: 1000, price_usd_per_hour: 0.538 });
  expect(offers.slice(-2)).toMatchObject([
    { gpu: 'A100', available: false },
    { gpu: 'A4000', region: FORWARDED, cpu: 6, memory: 16_384, disk_gb: 250, price_usd_per_hour: 0.175 },
  ]);
});

test('with no dedicated address, a free port of the host is forwarded', async () => {
  const sent = await order('rtxa4000-pcie-16gb_x1');
  const usual = connect('main', { ssh_port: 22 });
  const ref = { ...sent.ref, id: await usual.create(sent) };
  expect(cloud.live()[0].forwards).toEqual([{ internal_port: 22, external_port: cloud.sshPort }]);
  expect(await usual.inspect(ref)).toMatchObject({ ssh: { port: cloud.sshPort } });
});

test.each(['instances', 'attributes'])('the list is understood in its %s shape', async (listShape) => {
  Object.assign(cloud, { listShape, wraps: true });
  const ref = await rent();
  expect(await provider.list(PREFIX)).toMatchObject([{ name: ref.name, id: ref.id }]);
});

test('a list of an unknown shape is an outage, not an empty list', async () => {
  cloud.listShape = 'unknown';
  expect(await captureError(provider.inspect(newRef(null)))).toMatchObject({ kind: 'unavailable' });
});

test('a refusal under `data`, with HTTP 200, is a refusal', async () => {
  const sent = await order();
  Object.assign(cloud, { wraps: true, refuseCreates: 'quota' });
  expect(await captureError(provider.create(sent))).toMatchObject({ kind: 'quota' });
});

test('an address is asked for once, and again after the machine was stopped', async () => {
  const ref = await rent();
  const [machine] = cloud.live();
  const paced = connect('main', {}, 0.05);
  cloud.calls.length = 0;
  await paced.inspect(ref);
  await paced.inspect(ref);
  expect(cloud.calls.filter((call) => call.path.endsWith(ref.id))).toHaveLength(1);
  machine.state = 'stopped';
  await paced.inspect(ref);
  Object.assign(machine, { state: 'running', host: '127.0.0.9' });
  expect(await paced.inspect(ref)).toMatchObject({ ssh: { host: '127.0.0.9' } });
});

test.each(['No available nodes found', 'No available public IPs on hostnode'])(
  '"%s" means no capacity, though the stock still shows the GPUs',
  async (noCapacityMessage) => {
    Object.assign(cloud, { refuseCreates: 'no_capacity', noCapacityMessage });
    expect(await captureError(provider.create(await order()))).toMatchObject({ kind: 'no_capacity' });
  },
);

test("a machine whose forward was ignored is never reached at its host's port 22, and is soon called stuck", async () => {
  cloud.ignoresForwards = true;
  const sent = await order('rtxa4000-pcie-16gb_x1');
  const ref = { ...sent.ref, id: await provider.create(sent) };
  // Another adapter looks, as after a restart of the service.
  const restarted = connect('main', {}, 0.01);
  let seen = await restarted.inspect(ref);
  expect(seen).toEqual({ state: 'starting', id: ref.id });
  while (seen.state === 'starting' && !seen.stuck) seen = await restarted.inspect(ref);
  expect(seen).toMatchObject({ state: 'starting', stuck: expect.stringContaining('forwarded no port') });

  expect(await provider.list(PREFIX)).toMatchObject([{ name: ref.name, id: ref.id }]);
  await tearDown({ ...ref, id: null });
  expect(cloud.holdings()).toEqual([]);
});

test('a forward that comes late is used', async () => {
  cloud.ignoresForwards = true;
  const sent = await order('rtxa4000-pcie-16gb_x1');
  const ref = { ...sent.ref, id: await provider.create(sent) };
  expect(await provider.inspect(ref)).toMatchObject({ state: 'starting' });
  cloud.live()[0].forwards = [{ internal_port: cloud.sshPort, external_port: 40_022 }];
  expect(await provider.inspect(ref)).toMatchObject({ state: 'up', ssh: { port: 40_022 } });
});
