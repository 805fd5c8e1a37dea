import { FakeLambda } from '../fakes/lambda_labs';
import { captureError, newRef, PREFIX, startRig } from './harness';

let cloud, provider, connect, order, rent, tearDown;
beforeEach(async () => {
  ({ cloud, provider, connect, order, rent, tearDown } = await startRig(new FakeLambda()));
});
afterEach(() => cloud.stop());

test('each type is offered in each region, a sold-out one as unavailable and a CPU one with no GPU', async () => {
  expect(await provider.offers()).toMatchObject([
    { instance_type: 'gpu_1x_a10', region: 'us-east-1', gpu_memory: 24_576, memory: 204_800 },
    { instance_type: 'gpu_1x_a10', region: 'us-west-1' },
    { gpu: 'H100', gpu_memory: 81_920 },
    { gpu: 'A100', region: null, available: false, price_usd_per_hour: 1.29 },
    { gpu: null, gpu_count: 0, gpu_memory: null },
  ]);
});

test('a terminating or preempted machine is not gone, and a terminated one is', async () => {
  const ref = await rent();
  cloud.live()[0].status = 'preempted';
  expect(await provider.inspect(ref)).toMatchObject({ state: 'ended', noCapacity: false });
  cloud.holdDeletes = true;
  await provider.destroy(ref);
  expect(await provider.inspect(ref)).toMatchObject({ state: 'ended', detail: expect.stringContaining('terminating') });
  await cloud.finishDeletes();
  await tearDown(ref);
  expect(await provider.inspect(ref)).toEqual({ state: 'gone', id: ref.id });
});

test('a 404 about the path is no proof of deletion', async () => {
  const ref = await rent();
  await tearDown(ref);
  cloud.getsMisrouted = true;
  await expect(provider.inspect(ref)).rejects.toThrow('HTTP 404');
});

test('page tokens are followed, and a failed page throws', async () => {
  cloud.paging = true;
  for (let n = 0; n < 5; n++) cloud.addStranger(PREFIX + n);
  expect(await provider.list(PREFIX)).toHaveLength(5);
  cloud.failLaterPages = true;
  expect(await captureError(provider.list(PREFIX))).toMatchObject({ kind: 'unavailable' });
});

test('an order that must wait for the launch limit is sent back before it makes a call', async () => {
  const sent = await order();
  const paced = connect('main', {}, 1);
  cloud.calls.length = 0;
  const first = paced.create(sent);
  const second = captureError(paced.create({ ...sent, ref: newRef(sent.ref.region) }));
  expect(await second).toMatchObject({ kind: 'retry_later', retryAfterMs: expect.any(Number) });
  await first;
  expect(cloud.calls.map((call) => call.op)).toEqual(['part', 'part', 'create']);
});

test('with no id, twins are listed as one name and are both deleted', async () => {
  const sent = await order();
  await provider.create(sent);
  await provider.create(sent);
  expect(await provider.list(PREFIX)).toEqual([sent.ref]);
  await tearDown(sent.ref);
  expect(cloud.holdings()).toEqual([]);
});
