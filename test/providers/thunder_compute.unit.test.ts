import { FakeThunder } from '../fakes/thunder_compute';
import { captureError, newRef, startRig } from './harness';

let cloud, provider, order, rent;
beforeEach(async () => {
  ({ cloud, provider, order, rent } = await startRig(new FakeThunder()));
});
afterEach(() => cloud.stop());

test('disk above 100 GB a GPU is charged, within what the type allows', async () => {
  expect(await provider.offers(600)).toMatchObject([
    { instance_type: 'a6000_x1', disk_gb: 500, price_usd_per_hour: 0.47, cpu: 4, memory: 32_768 },
    { gpu: 'A100', disk_gb: 600, price_usd_per_hour: 6.02, available: false },
    { gpu: 'H100', disk_gb: 600, price_usd_per_hour: 19.92, memory: 720 * 1024 },
  ]);
  await rent(await order('a6000_x1', 300));
  expect(cloud.live()[0].order).toMatchObject({ disk_size_gb: 300, gpu_type: 'a6000' });
});

test('a sold-out type is refused before any order is sent', async () => {
  expect(await captureError(provider.create(await order('a100xl_x4')))).toMatchObject({ kind: 'no_capacity' });
  expect(cloud.calls.filter((call) => call.op === 'create')).toEqual([]);
});

test("a stranger's machine that took over our index is not deleted", async () => {
  const ref = await rent();
  await provider.destroy(ref);
  expect(cloud.addStranger('database').index).toBe(cloud.machines[0].index);
  await provider.destroy(ref);
  await provider.destroy({ ...ref, id: null });
  expect(cloud.holdings()).toEqual(['database']);
});

test('an index that is about to be freed gets no second delete', async () => {
  const ref = await rent();
  cloud.holdDeletes = true;
  await provider.destroy(ref);
  await provider.destroy(ref);
  expect(await provider.inspect(ref)).toMatchObject({ state: 'ended' });
  expect(cloud.calls.filter((call) => call.op === 'delete')).toHaveLength(1);
});

test('a machine is found by its key even if the list drops the comment', async () => {
  cloud.keepsComments = false;
  const ref = await rent();
  expect(await provider.inspect({ ...ref, id: null })).toMatchObject({ state: 'up', id: ref.id });
});

test("another key with our machine's comment is not our machine", async () => {
  const ref = newRef(null);
  cloud.addStranger(ref.name);
  await provider.destroy(ref);
  expect(cloud.live()).toHaveLength(1);
});

test('a status that nobody has listed means that the machine exists', async () => {
  const ref = await rent();
  cloud.live()[0].status = 'DEFRAGMENTING';
  expect(await provider.inspect(ref)).toEqual({ state: 'stopped', id: ref.id });
});
