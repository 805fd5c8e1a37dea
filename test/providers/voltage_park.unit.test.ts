import { FakeVoltagePark } from '../fakes/voltage_park';
import { captureError, startRig } from './harness';

let cloud, provider, connect, order, rent;
beforeEach(async () => {
  ({ cloud, provider, connect, order, rent } = await startRig(new FakeVoltagePark()));
});
afterEach(() => cloud.stop());

test('each preset is offered once at its highest price, with TensorML before Ubuntu and no Windows', async () => {
  expect(await provider.offers()).toMatchObject([
    { ...cloud.offer, available: true, gpu_memory: 81_920, disk_gb: 500 },
    { gpu_count: 4, available: false },
    { gpu_count: 8, available: true },
  ]);
  expect(await connect('main', { operating_system: 'ubuntu 22.04 lts' }).offers()).toMatchObject([
    { gpu_count: 1, price_usd_per_hour: 1.94 },
  ]);
});

test("the organisation's keys stay off the machine", async () => {
  await rent();
  expect(cloud.live()[0].organizationKeys).toBe('none');
});

test('with no forwarded port, SSH is on 22', async () => {
  cloud.forwardsPorts = false;
  expect(await provider.inspect(await rent())).toMatchObject({ ssh: { port: 22, user: 'user' } });
});

test('a refusal passes on its words, and not the request that it repeats', async () => {
  const sent = await order();
  const error = await captureError(provider.create({ ...sent, ref: { ...sent.ref, publicKey: 'none' } }));
  expect(error).toMatchObject({ kind: 'invalid', message: 'HTTP 422: Invalid SSH key' });
});

test.each(['StoppedDisassociated', 'Relocating', 'Outbid'])('a machine that is %s exists', async (status) => {
  const ref = await rent();
  cloud.live()[0].status = status;
  expect(await provider.inspect(ref)).toEqual({ state: 'stopped', id: ref.id });
});

test('a preset that one location lists in an unreadable way has no price, since it may cost more there', async () => {
  cloud.extraLocations = [{ id: 'odd', available_presets: [{ id: cloud.offer.instance_type }] }];
  expect(await provider.offers()).toMatchObject([{ price_usd_per_hour: null }, { gpu_count: 4 }, cloud.bigOffer]);
});
