import { z } from 'zod';
import { gcp } from '../../providers/gcp';
import { FakeGcp } from '../fakes/gcp';
import { captureError, PREFIX, startRig } from './harness';

// The tests share one fake, because the SDK takes long to make its clients for a new address.
let cloud, provider, connect, order, reach, rent, tearDown;
beforeAll(async () => {
  ({ cloud, provider, connect, order, reach, rent, tearDown } = await startRig(new FakeGcp()));
});
afterEach(() => {
  cloud.recover();
  cloud.firewalls.length = 0;
  Object.assign(cloud, { intercept: undefined, beforeCall: undefined, holdBoots: false });
});
afterAll(() => cloud.stop());

const machineOf = (ref) => cloud.machines.find((machine) => machine.name === ref.name);

test('a key file works however it is pasted, and only what signs in is kept', () => {
  const file = cloud.keyFile();
  const text = JSON.stringify(file, null, 2);
  const kept = gcp.credentials.parse({ service_account_json: text });
  expect(Object.keys(JSON.parse(kept.service_account_json))).toEqual(['project_id', 'client_email', 'private_key']);
  for (const pasted of [
    kept,
    file,
    text,
    { service_account_json: file },
    { service_account_json: `\uFEFF ${text.replaceAll('\n', '\r\n')}\r\n` },
    { ...file, private_key: file.private_key.replaceAll('\n', '\\n') },
    { ...file, private_key: file.private_key.replaceAll('\n', '\r\n') },
  ]) {
    expect(gcp.credentials.parse(pasted)).toEqual(kept);
  }
});

test('a bad key file is refused with the cause, and is not repeated', () => {
  const file = cloud.keyFile();
  for (const [pasted, cause] of [
    [{ service_account_json: '/home/me/key.json' }, 'not a JSON object'],
    [{ service_account_json: JSON.stringify(file).slice(0, -20) }, 'not a JSON object'],
    [{ ...file, private_key: file.private_key.slice(0, 500) }, 'no usable private_key'],
    [{ type: 'authorized_user', refresh_token: cloud.secret() }, 'no usable project_id, client_email, private_key'],
    [{ api_key: cloud.secret() }, 'service_account_json'],
  ]) {
    const { error } = gcp.credentials.safeParse(pasted);
    expect(z.prettifyError(error)).toContain(cause);
    expect(error.message).not.toContain('MARKER');
  }
});

test('the credentials describe themselves as one text field', () => {
  for (const io of ['input', 'output']) {
    expect(z.toJSONSchema(gcp.credentials, { io })).toMatchObject({
      properties: { service_account_json: { type: 'string', description: expect.any(String) } },
      required: ['service_account_json'],
    });
  }
});

test("verify gives Google's reason for a dead key, a foreign project and a disabled price list", async () => {
  expect((await captureError(connect('wrong').verify())).message).toContain('invalid_grant Invalid JWT Signature');
  expect(await captureError(connect('main', { project_id: ' Project-Other ' }).verify())).toMatchObject({
    kind: 'denied',
    message: expect.stringContaining('projects/project-other'),
  });
  cloud.intercept = (_, path) => path.endsWith('/skus') && cloud.error(403, '', 'Cloud Billing API is disabled.');
  expect(await captureError(provider.verify())).toMatchObject({
    kind: 'denied',
    message: expect.stringMatching(/Billing/),
  });
});

test('a price sums its parts in its own region, and a missing part makes it unknown', async () => {
  const offers = await connect('main', { zones: ['US-Central1-A ', 'europe-west4-a'] }).offers(1000);
  const inZone = (zone) =>
    Object.fromEntries(
      offers.filter(({ region }) => region === zone).map((offer) => [offer.instance_type, offer.price_usd_per_hour]),
    );
  const withExtras = (usd, factor = 1) => expect.closeTo((usd + 100 / 730) * factor + 0.005, 5);
  const ssds = (6000 * 0.08) / 730;
  expect(inZone('us-central1-a')).toEqual({
    'e2-standard-2': withExtras(2 * 0.0218 + 8 * 0.0029),
    'n1-standard-4-t4': withExtras(4 * 0.0316 + 15 * 0.0042 + 0.35),
    'g2-standard-4': withExtras(4 * 0.025 + 16 * 0.0029 + 0.56),
    'a2-ultragpu-1g': null,
    'a3-highgpu-8g': withExtras(208 * 0.0255 + 1872 * 0.0022 + 8 * 9.8 + ssds),
    'a3-megagpu-8g': withExtras(208 * 0.0269 + 1872 * 0.0023 + 8 * 10.34 + ssds),
  });
  expect(inZone('europe-west4-a')['g2-standard-4']).toEqual(withExtras(4 * 0.025 + 16 * 0.0029 + 0.56, 1.1));
  expect(inZone('europe-west4-a')).not.toHaveProperty('n1-standard-4-t4');
  expect(offers.find((offer) => offer.instance_type === 'a3-megagpu-8g')).toMatchObject({
    gpu: 'H100',
    gpu_memory: 81_920,
    disk_gb: 1000,
  });
});

test('a machine has drivers, the disk that was priced, no cloud rights, and is deleted at the backstop', async () => {
  const sent = await order('g2-standard-4', 250);
  const { request, metadata } = machineOf(await rent(sent));
  expect(request.disks).toMatchObject([
    { autoDelete: true, initializeParams: { diskSizeGb: '250', sourceImage: expect.stringContaining('nvidia') } },
  ]);
  expect(request.serviceAccounts ?? []).toEqual([]);
  expect(metadata).toMatchObject({ 'block-project-ssh-keys': 'TRUE', 'enable-oslogin': 'FALSE' });
  expect(request.scheduling.instanceTerminationAction).toBe('DELETE');
  expect(Date.parse(request.scheduling.terminationTime)).toBe(Math.ceil(sent.lifeEndsAt / 1000) * 1000);
  await rent({ ...(await order()), lifeEndsAt: Date.now() + gcp.backstop.longestLifeSeconds * 1000 });
});

test('a T4 is attached to its N1 machine, a machine with no GPU gets plain Ubuntu, and one rule serves both', async () => {
  expect(machineOf(await rent(await order('n1-standard-4-t4'))).request.guestAccelerators).toEqual([
    { acceleratorType: 'zones/us-central1-a/acceleratorTypes/nvidia-tesla-t4', acceleratorCount: 1 },
  ]);
  const plain = machineOf(await rent(await order('e2-standard-2'))).request;
  expect(plain.disks[0].initializeParams.sourceImage).toContain('ubuntu-os-cloud');
  expect(cloud.firewalls).toHaveLength(1);
});

test('another network gets a rule of its own, and a retired image is named', async () => {
  const sent = await order();
  await connect('main', { network: 'lab', subnetwork: 'gpus' }).create(sent);
  expect(machineOf(sent.ref).request.networkInterfaces[0].subnetwork).toBe('regions/us-central1/subnetworks/gpus');
  expect(cloud.firewalls.at(-1).network).toBe('global/networks/lab');
  expect(await captureError(connect('main', { image: 'family/retired' }).create(await order()))).toMatchObject({
    kind: 'invalid',
    message: expect.stringContaining('family/retired'),
  });
});

test.each([
  ['rateLimitExceeded', 'retry_later'],
  ['quotaExceeded', 'quota'],
  ['forbidden', 'denied'],
])('a 403 for %s is %s', async (reason, kind) => {
  const sent = await order();
  cloud.intercept = (method, path) => method === 'POST' && path.endsWith('/instances') && cloud.error(403, reason);
  expect(await captureError(provider.create(sent))).toMatchObject({ kind });
});

test('an order that fails in its operation ends with the reason, and is then proved gone', async () => {
  const sent = await order();
  cloud.refuseCreates = 'quota';
  const id = await provider.create(sent);
  const detail = expect.stringContaining('GPUS_ALL_REGIONS');
  expect(await provider.inspect(sent.ref)).toEqual({ state: 'ended', id, noCapacity: false, refused: true, detail });
  await provider.destroy(sent.ref);
  expect(await provider.inspect(sent.ref)).toEqual({ state: 'gone', id });
});

test('a repeat whose request id was forgotten finds the name taken, and rents no twin', async () => {
  const sent = await order();
  const { id } = await rent(sent);
  cloud.operations.length = 0;
  expect(await provider.create(sent)).toBeNull();
  expect(await reach(sent.ref, 'up')).toMatchObject({ id });
});

test('a machine that no read shows is not gone while its order is open, nor just as that ends', async () => {
  cloud.holdBoots = true;
  const sent = await order();
  const id = await provider.create(sent);
  const [machine] = cloud.machines.splice(-1);
  expect(await provider.inspect(sent.ref)).toEqual({ state: 'starting', id });
  cloud.beforeCall = ({ path }) => {
    if (path.includes('/operations')) cloud.machines.push(Object.assign(machine, { state: 'running' }));
  };
  expect(await provider.inspect(sent.ref)).toMatchObject({ state: 'up', id });
});

test("a 404 that is not Google's proves nothing", async () => {
  const { ref } = await order();
  cloud.intercept = (_, path) => path.endsWith(ref.name) && new Response('<html>Not Found</html>', { status: 404 });
  expect(await captureError(provider.inspect(ref))).toMatchObject({ name: 'ProviderError' });
});

test('no status of a machine that Google still shows means gone', async () => {
  const ref = await rent();
  for (const status of ['TERMINATED', 'STOPPING', 'SUSPENDED', 'REPAIRING', 'DEPROVISIONING', 'NEW_TO_US']) {
    machineOf(ref).status = status;
    expect(await provider.inspect(ref)).toEqual({ state: 'stopped', id: ref.id });
  }
  await tearDown(ref);
  expect(await provider.inspect(ref)).toEqual({ state: 'gone', id: ref.id });
});

test('the sweep sees every zone', async () => {
  const sent = await order();
  const ref = await rent({ ...sent, ref: { ...sent.ref, region: 'europe-west4-a' } });
  const listed = await connect('main', { zones: ['us-central1-a', 'europe-west4-a'] }).list(PREFIX);
  expect(listed).toContainEqual({ ...ref, publicKey: '' });
});
