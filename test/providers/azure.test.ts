import { azure } from '../../providers/azure';
import { FakeAzure } from '../fakes/azure';
import { BOOT_MARKER, captureError, PREFIX, startRig } from './harness';

let cloud, provider, connect, order, reach, rent, tearDown;
beforeEach(async () => {
  ({ cloud, provider, connect, order, reach, rent, tearDown } = await startRig(new FakeAzure()));
});
afterEach(() => cloud.stop());

const signIns = () => cloud.calls.filter((call) => call.path.endsWith('/token')).length;
const offerOf = async (size, diskGb = undefined) =>
  (await provider.offers(diskGb)).find((offer) => offer.instance_type === size);
const connectWith = (changes) =>
  azure.connect({
    credentials: azure.credentials.parse({ ...cloud.credentials(), ...changes }),
    settings: azure.settings.parse({}),
    baseUrl: cloud.url,
    paceScale: 0,
    dataDir: '',
  });

test('ids and regions work as the portal shows them, and a mistake names its field', async () => {
  const { client_id, subscription_id } = cloud.credentials();
  await connectWith({ client_id: ` ${client_id.toUpperCase()}\r\n`, subscription_id: `${subscription_id} ` }).verify();
  const offers = await connect('main', { regions: ['West US 2', 'westus2', ' EastUS'] }).offers();
  const small = offers.filter((offer) => offer.instance_type === 'Standard_D2s_v5');
  expect(small.map((offer) => offer.region)).toEqual(['westus2', 'eastus']);
  expect(() => connectWith({ subscription_id: 'Pay-As-You-Go' })).toThrow(/subscription_id.*GUID/s);
  expect(() => connect('main', { regions: ["eastus' or 'a"] })).toThrow(/such as eastus/);
});

test("a wrong secret, tenant or subscription is denied with Azure's reason, and is never taken for gone", async () => {
  const ref = await rent();
  for (const [changes, reason] of [
    [{ client_secret: cloud.secret('wrong') }, /AADSTS7000215: Invalid client secret provided\.$/],
    [{ tenant_id: 'example.test' }, /Tenant not found/],
    [{ subscription_id: cloud.credentials('other').subscription_id }, /SubscriptionNotFound/],
  ]) {
    const wrong = connectWith(changes);
    for (const call of [() => wrong.verify(), () => wrong.inspect(ref), () => wrong.destroy(ref)]) {
      expect(await captureError(call())).toMatchObject({ kind: 'denied', message: expect.stringMatching(reason) });
    }
  }
});

test('an outage at sign-in is not a denial', async () => {
  cloud.fail('other', '500', 1);
  expect(await captureError(provider.verify())).toMatchObject({ kind: 'retry_later' });
  await provider.verify();
});

test('one token serves all calls, until it is refused or about to expire', async () => {
  await Promise.all([rent(), provider.verify()]);
  expect(signIns()).toBe(1);
  cloud.tokens.clear();
  cloud.tokenSeconds = 60;
  expect(await captureError(provider.verify())).toMatchObject({ kind: 'denied' });
  await provider.verify();
  await provider.verify();
  expect(signIns()).toBe(3);
});

test('a link to another host is not followed', async () => {
  for (const name of ['a', 'b', 'c']) cloud.addStranger(name);
  cloud.linkOrigin = cloud.url.replace('http:', 'https:');
  expect((await captureError(provider.list(PREFIX))).message).toMatch(/another host/);
});

test('an echo of the order shows neither the token nor the boot script', async () => {
  const sent = await order();
  cloud.fail('create', 'echo');
  const { message } = await captureError(provider.create(sent));
  expect(message).toMatch(/^InvalidParameter/);
  expect(message).not.toContain('MARKER');
});

test('the price is Linux on demand, with the address and the tier that holds the disk', async () => {
  const priced = (disk_gb, diskUsd) => ({ disk_gb, price_usd_per_hour: expect.closeTo(0.101 + diskUsd / 730, 5) });
  expect(await offerOf('Standard_D2s_v5', 10)).toMatchObject(priced(30, 2.4));
  expect(await offerOf('Standard_D2s_v5', 128)).toMatchObject(priced(128, 9.6));
  expect(await offerOf('Standard_D2s_v5', 129)).toMatchObject(priced(129, 19.2));
  expect(await offerOf('Standard_D2s_v5', 9000)).toMatchObject(priced(4095, 307.2));
  expect(await offerOf('Standard_ND96isr_H200_v5')).toMatchObject({ gpu: 'H200', price_usd_per_hour: null });
});

test('a size is left out if it is barred or needs a GRID driver, and is not available without quota', async () => {
  expect(await offerOf('Standard_NC40ads_H100_v5')).toBeUndefined();
  expect(await offerOf('Standard_NV6ads_A10_v5')).toBeUndefined();
  expect(await offerOf('Standard_NC24ads_A100_v4')).toMatchObject({ gpu_memory: 81_920, available: false });
  const error = await captureError(provider.create(await order('Standard_NC24ads_A100_v4')));
  expect(error).toMatchObject({ kind: 'quota', message: expect.stringContaining('StandardNCADSA100v4Family') });
});

test("a size has the number of GPUs that it really has, whatever Azure's list says", async () => {
  expect(await offerOf('Standard_ND96isr_H100_v5')).toMatchObject({ gpu: 'H100', gpu_count: 8 });
  expect(await offerOf('Standard_NC4as_T4_v3')).toMatchObject({ gpu: 'T4', gpu_count: 1 });
});

test.each(['ResourceNotFound', 'NotFound'])(
  'a machine that gives %s is absent, and its group is deleted',
  async (code) => {
    cloud.absentMachineCode = code;
    const ref = await rent();
    await cloud.remove(cloud.machines[0]);
    expect(await provider.inspect(ref)).toEqual({ state: 'remnants' });
    await tearDown(ref);
    expect(cloud.holdings()).toEqual([]);
  },
);

test('a machine gets the image that suits it, its disk, its boot script and an open port', async () => {
  await rent(await order(cloud.offer.instance_type, 300));
  await rent(await order('Standard_D2s_v5'));
  const [gpu, cpu] = cloud.machines;
  expect(gpu.request.storageProfile).toMatchObject({
    imageReference: { offer: 'ubuntu-hpc' },
    osDisk: { diskSizeGB: 300, deleteOption: 'Delete' },
  });
  expect(cpu.request.storageProfile.imageReference.publisher).toBe('Canonical');
  expect(gpu.boot).toMatchObject({ user: 'ubuntu', script: expect.stringContaining(BOOT_MARKER) });
  const missing = connect('main', { image: 'a:b:c:latest' }).create(await order());
  expect(await captureError(missing)).toMatchObject({
    kind: 'invalid',
    message: expect.stringMatching(/ImageNotFound/),
  });
});

test.each([0, 60_000])('an order repeated after a lost reply rents once, with a lag of %d ms', async (lagMs) => {
  const sent = await order();
  cloud.lagMs = lagMs;
  cloud.fail('create', 'drop', 1);
  await captureError(provider.create(sent));
  if (lagMs) expect(await provider.inspect(sent.ref)).toEqual({ state: 'remnants' });
  expect(await connect().create(sent)).toBe(sent.ref.name);
  expect(cloud.machines).toHaveLength(1);
  expect(new Set(cloud.calls.filter((call) => call.op === 'create').map((call) => call.body)).size).toBe(1);
});

test.each([
  ['AllocationFailed', true],
  ['OverconstrainedZonalAllocationRequest', true],
  ['InternalExecutionError', false],
])('a machine that fails late with %s has ended, and its group is deleted', async (code, noCapacity) => {
  cloud.lateFailure = code;
  const sent = await order();
  await provider.create(sent);
  expect(await reach(sent.ref, 'ended')).toMatchObject({ noCapacity, detail: expect.stringContaining(code) });
  await tearDown(sent.ref);
  expect(cloud.holdings()).toEqual([]);
});

test.each([
  ['InternalServerError', 'retry_later'],
  ['VnetCountLimitReached', 'quota'],
])('a network that fails late with %s orders no machine, and its group is listed', async (code, kind) => {
  cloud.networkFailure = code;
  const sent = await order();
  expect(await captureError(provider.create(sent))).toMatchObject({ kind });
  expect(cloud.machines).toEqual([]);
  expect(await provider.list(PREFIX)).toMatchObject([{ name: sent.ref.name, region: 'eastus' }]);
});

test.each([
  [{ power: 'deallocated' }, 'stopped'],
  [{ power: null }, 'stopped'],
  [{ power: 'starting' }, 'starting'],
  [{ failure: 'InternalExecutionError' }, 'up'],
  [{ failure: 'VMExtensionProvisioningError', power: null }, 'stopped'],
  [{ provisioning: 'Deleting' }, 'ended'],
])('a machine with %j is %s', async (fields, state) => {
  const ref = await rent();
  Object.assign(cloud.machines[0], fields);
  expect(await provider.inspect(ref)).toMatchObject({ state, id: ref.id });
});
