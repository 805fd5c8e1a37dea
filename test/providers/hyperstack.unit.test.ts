import { FakeHyperstack } from '../fakes/hyperstack';
import { captureError, startRig } from './harness';

let cloud, provider, connect, order, rent;
beforeEach(async () => {
  ({ cloud, provider, connect, order, rent } = await startRig(new FakeHyperstack()));
});
afterEach(() => cloud.stop());

test("offers are the environment's, without spot, and a missing or zero rate is no price", async () => {
  expect(await provider.offers()).toMatchObject([
    { instance_type: 'n3-A100x1', gpu_memory: 81_920, memory: 122_880 },
    { gpu: 'H100' },
    { gpu: 'L40', available: false, gpu_memory: 49_152 },
    { gpu: 'B200', price_usd_per_hour: null, gpu_memory: 180 * 1024 },
    { gpu: 'B300', gpu_memory: 288 * 1024 },
    { gpu: 'A6000', price_usd_per_hour: null },
    { gpu: null, gpu_count: 0, price_usd_per_hour: 0.1027 },
  ]);
  expect(await connect('main', { environment_name: ' default-NORWAY-1\n' }).offers()).toMatchObject([
    { gpu: 'A4000', region: 'NORWAY-1' },
  ]);
});

test('verify wants the exact environment, and names those that exist', async () => {
  await expect(connect('main', { environment_name: 'default' }).verify()).rejects.toThrow(/one of: .*default-NORWAY-1/);
});

test('a GPU machine gets Ubuntu 24.04 with drivers, a CPU machine a plain one, and a setting overrides', async () => {
  await rent();
  await rent(await order('n1-cpu-small'));
  await connect('main', { image: 'Ubuntu Server 22.04 LTS' }).create(await order());
  expect(cloud.live().map((machine) => machine.image)).toEqual([
    'Ubuntu Server 24.04 LTS R570 CUDA 12.8 with Docker',
    'Ubuntu Server 24.04 LTS',
    'Ubuntu Server 22.04 LTS',
  ]);
});

test('an order whose name is taken has an unknown outcome, since that machine is ours', async () => {
  const sent = await order();
  await provider.create(sent);
  expect(await captureError(provider.create(sent))).toMatchObject({ kind: 'unavailable' });
});

test('neither ERROR, DELETED nor a changed environment makes a machine gone', async () => {
  const ref = await rent();
  const moved = connect('main', { environment_name: 'default-NORWAY-1' });
  expect(await moved.inspect({ ...ref, id: null })).toMatchObject({ state: 'up' });
  for (const status of ['ERROR', 'DELETED']) {
    cloud.live()[0].status = status;
    expect(await provider.inspect(ref)).toMatchObject({ state: 'ended' });
  }
});

test('a machine that a deletion shifts between two pages is still found', async () => {
  // Two strangers fill the first page, so ours starts on the second.
  const stranger = cloud.addStranger('one');
  cloud.addStranger('two');
  const ref = await rent();
  for (const id of [ref.id, null]) {
    stranger.state = 'running';
    cloud.beforeCall = ({ path }) => {
      if (path.includes('page=2')) stranger.state = 'deleted';
    };
    expect(await provider.inspect({ ...ref, id })).toMatchObject({ state: 'up' });
    expect(stranger.state).toBe('deleted');
  }
});

test.each([
  ['n3-B300-SXM6x8', 'Ubuntu Server 24.04 LTS R595 CUDA 13.2 with Docker'],
  ['n3-RTX-A6000x1', 'Ubuntu Server 22.04 LTS R535 CUDA 12.2'],
])('%s, which takes only one image, gets that image', async (flavor, image) => {
  await rent(await order(flavor));
  expect(cloud.live()).toMatchObject([{ image }]);
});
