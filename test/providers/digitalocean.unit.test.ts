import { FakeDigitalOcean } from '../fakes/digitalocean';
import { captureError, PREFIX, startRig } from './harness';

let cloud, provider, connect, order, rent, tearDown;
beforeEach(async () => {
  ({ cloud, provider, connect, order, rent, tearDown } = await startRig(new FakeDigitalOcean()));
});
afterEach(() => cloud.stop());

test('each size is offered in each of its regions, with the memory of one GPU', async () => {
  expect(await provider.offers()).toMatchObject([
    { gpu: null, gpu_count: 0, memory: 4096, region: 'nyc2' },
    { gpu: null, region: 'tor1' },
    { gpu: 'H100', region: 'nyc2' },
    { gpu: 'H100', region: 'tor1' },
    { gpu_count: 8, gpu_memory: 81_920 },
    { gpu: 'MI300X', gpu_memory: 196_608 },
    { gpu: 'RTX6000ADA', region: null, available: false },
  ]);
});

test('each kind of size gets its image, and Droplets are listed with and without GPUs', async () => {
  const sizes = ['gpu-h100x1-80gb', 'gpu-h100x8-640gb', 'gpu-mi300x1-192gb', 's-2vcpu-4gb'];
  for (const size of sizes) await rent(await order(size));
  const images = cloud.live().map((machine) => machine.image);
  expect(images).toEqual(['gpu-h100x1-base', 'gpu-h100x8-base', 'gpu-amd-base', 'ubuntu-24-04-x64']);
  expect((await provider.list(PREFIX)).map((ref) => ref.id)).toEqual(cloud.live().map((machine) => machine.id));
});

test('a locked account fails verify', async () => {
  cloud.accountStatus = 'locked';
  expect(await captureError(provider.verify())).toMatchObject({ kind: 'denied', message: 'The account is locked.' });
});

test('a lease never reads the key list, of which only ten a minute are allowed', async () => {
  await tearDown(await rent());
  expect(cloud.holdings()).toEqual([]);
  expect(cloud.calls.filter((call) => call.path.startsWith('/v2/account/keys?'))).toEqual([]);
});

test('a ref with no key still finds the key by name', async () => {
  await tearDown({ ...(await rent()), publicKey: '' });
  expect(cloud.holdings()).toEqual([]);
});

test('a delete that meets a pending event is to be tried later', async () => {
  cloud.holdBoots = true;
  const sent = await order();
  await provider.create(sent);
  expect(await captureError(provider.destroy(sent.ref))).toMatchObject({ kind: 'retry_later' });
});

test('sizes that can be taken back, or that need a contract, are not offered', async () => {
  const types = (await provider.offers()).map((offer) => offer.instance_type);
  expect(types.filter((type) => /-(spot|contracted)$/.test(type))).toEqual([]);
});

test('an order whose new key is not known yet is to be sent again, and then rents with that same key', async () => {
  cloud.createsBeforeKeyIsKnown = 2;
  const sent = await order();
  for (let refusals = 0; refusals < 2; refusals++) {
    expect(await captureError(connect().create(sent))).toMatchObject({ kind: 'retry_later', isRoutineWait: true });
  }
  await rent(sent);
  expect(cloud.machines).toHaveLength(1);
  expect(cloud.parts).toHaveLength(1);
});

test('a key that stays unknown ends the order in the end', async () => {
  cloud.createsBeforeKeyIsKnown = Number.POSITIVE_INFINITY;
  const sent = await order();
  let error = await captureError(provider.create(sent));
  expect(error.kind).toBe('retry_later');
  while (error.kind === 'retry_later') error = await captureError(provider.create(sent));
  expect(error).toMatchObject({ kind: 'invalid', message: expect.stringContaining('invalid key identifiers') });
});
