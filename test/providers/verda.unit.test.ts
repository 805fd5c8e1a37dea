import { FakeVerda } from '../fakes/verda';
import { captureError, PREFIX, startRig } from './harness';

let cloud, provider, order, rent, tearDown;
beforeEach(async () => {
  ({ cloud, provider, order, rent, tearDown } = await startRig(new FakeVerda()));
});
afterEach(() => cloud.stop());

test("offers include the volume, give one GPU's memory, and keep what is sold out or unpriced", async () => {
  expect(await provider.offers(1000)).toMatchObject([
    { region: 'FIN-01' },
    { region: 'FIN-03', disk_gb: 1000, price_usd_per_hour: 1.59 },
    { gpu: 'H100', gpu_memory: 81_920, price_usd_per_hour: 18.62 },
    { gpu: 'V100' },
    { gpu: 'L40S', region: null, available: false },
    { gpu: 'B200', price_usd_per_hour: null },
    { gpu: null, gpu_count: 0 },
  ]);
});

test('the volume has the size of the offer, and the image suits the type', async () => {
  await rent(await order('1A100.22V', 400));
  await rent(await order('CPU.4V.16G'));
  await rent(await order('1V100.6V'));
  expect(cloud.live()).toMatchObject([
    { image: '24.04.cuda12.9.docker', volumes: [{ size: 400 }] },
    { image: '24.04.base', volumes: [{ size: 100 }] },
    { image: '24.04.cuda12.9-v100.docker' },
  ]);
});

test.each([
  ['quoted', (id) => JSON.stringify(id)],
  ['in an object', (id) => JSON.stringify({ id })],
  ['with a line end', (id) => `${id}\n`],
])('an id is understood when it comes %s', async (_shape, showId) => {
  cloud.showId = showId;
  expect(await provider.create(await order())).toBe(cloud.live()[0].id);
});

test('a reply that is no id is never taken for one', async () => {
  cloud.showId = (id) => (cloud.live().length ? 'Accepted' : id);
  expect(await captureError(provider.create(await order()))).toMatchObject({ kind: 'unavailable' });
});

test('callers share one token, and one more when it expires', async () => {
  const logins = () => cloud.calls.filter((call) => call.path.endsWith('/token')).length;
  await provider.offers();
  expect(logins()).toBe(1);
  cloud.tokens.clear();
  await provider.offers();
  expect(logins()).toBe(2);
});

test('neither the secret nor the fetched token reaches a message', async () => {
  cloud.fail('other', 'echo', 1);
  expect((await captureError(provider.verify())).message).not.toContain('MARKER');
  const sent = await order();
  cloud.fail('create', 'echo');
  const { message } = await captureError(provider.create(sent));
  expect(message).toContain('Bearer [redacted]');
  expect(message).not.toContain('MARKER');
});

test('an order that fails later for capacity says so, and its volume does not stay in the trash', async () => {
  const sent = await order();
  Object.assign(cloud, { refuseCreates: 'no_capacity', refusesLate: true });
  const ref = { ...sent.ref, id: await provider.create(sent) };
  expect(await provider.inspect(ref)).toMatchObject({ state: 'ended', noCapacity: true });
  await provider.destroy(ref);
  expect(cloud.parts).toContainEqual(expect.objectContaining({ kind: 'volume', trashed: true }));
  await tearDown(ref);
  expect(cloud.holdings()).toEqual([]);
});

test('a failure inside a 207 is a failure', async () => {
  cloud.holdBoots = true;
  const sent = await order();
  await provider.create(sent);
  await expect(provider.destroy(sent.ref)).rejects.toThrow("Can't discontinue a provisioning instance");
});

test('a volume that the owner attached is left alone', async () => {
  const ref = await rent();
  const volume = { kind: 'volume', id: 'owned', account: 'main', name: 'datasets' };
  cloud.parts.push(volume);
  cloud.live()[0].volumes.push(volume);
  await tearDown(ref);
  expect(cloud.parts).toEqual([{ kind: 'volume', id: 'owned', account: 'main', name: 'datasets' }]);
});

test("a location with a price of its own is offered at that price, and the others at the type's", async () => {
  const offers = (await provider.offers()).filter((offer) => offer.instance_type === '1A100.22V');
  expect(offers).toMatchObject([
    { region: 'FIN-01', price_usd_per_hour: 1.52 },
    { region: 'FIN-03', price_usd_per_hour: 1.32 },
  ]);
});

test('images with names of the older form are still found', async () => {
  cloud.images = ['ubuntu-24.04', 'ubuntu-24.04-cuda-12.8-open-docker', 'ubuntu-22.04-cuda-12.4-docker'];
  await rent();
  await rent(await order('CPU.4V.16G'));
  expect(cloud.live()).toMatchObject([{ image: 'ubuntu-24.04-cuda-12.8-open-docker' }, { image: 'ubuntu-24.04' }]);
});

test('with only special or untested images to choose from, the order names the setting and makes nothing', async () => {
  cloud.images = ['24.04.cuda13.0.cc', '24.04.cuda13.0.kubernetes-1.33', '26.04.cuda13.2.docker'];
  const error = await captureError(provider.create(await order()));
  expect(error).toMatchObject({ kind: 'invalid', message: expect.stringContaining('Name one in the image setting') });
  expect(cloud.holdings()).toEqual([]);
});

test('a script beyond the first page is listed, and deleted with its machine', async () => {
  const theirs = Array.from({ length: 12 }, (_, n) => `owner-script-${n}`);
  for (const name of theirs) cloud.parts.push({ kind: 'script', id: name, account: 'main', name, text: 'true' });
  await tearDown(await rent());
  expect(cloud.holdings()).toEqual(theirs);

  cloud.parts.push({ kind: 'script', id: 'left', account: 'main', name: `${PREFIX}left`, text: 'true' });
  expect(await provider.list(PREFIX)).toMatchObject([{ name: `${PREFIX}left` }]);
});
