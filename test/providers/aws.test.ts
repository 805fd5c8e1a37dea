import { parseInput } from '../../contract/input';
import { aws } from '../../providers/aws';
import { FakeAws } from '../fakes/aws';
import { captureError, newRef, PREFIX, startRig } from './harness';

let cloud, provider, connect, order, rent, tearDown;
beforeEach(async () => {
  ({ cloud, provider, connect, order, rent, tearDown } = await startRig(new FakeAws()));
});
afterEach(() => cloud.stop());

test('a price is on-demand Linux with its disk and address, and a price of 0 is unknown', async () => {
  const offers = await provider.offers(1000);
  const withExtras = (usd) => expect.closeTo(usd + 80 / 730 + 0.005, 5);
  expect(Object.fromEntries(offers.map((offer) => [offer.instance_type, offer.price_usd_per_hour]))).toEqual({
    't3.medium': withExtras(0.0416),
    'g6.xlarge': withExtras(0.8048),
    'g6e.xlarge': withExtras(1.861),
    'p4d.24xlarge': withExtras(21.96),
    'p5.48xlarge': withExtras(55.04),
    'p5e.48xlarge': null,
  });
});

test("a spot machine's price history is its own zone's, and no other's once AWS has forgotten it", async () => {
  const sent = await order('g6.xlarge', 1000);
  const offer = { ...sent.offer, market: 'spot' };
  const ref = await rent({ ...sent, offer });
  expect(await provider.spotPriceHistory(ref, offer, sent.orderedAt)).toEqual([
    { from: 0, usdPerHour: expect.closeTo(0.8048 * 0.3 + 80 / 730 + 0.005, 5) },
  ]);
  const forgotten = { ...newRef(ref.region), id: 'i-00000000000000000' };
  expect(await provider.spotPriceHistory(forgotten, offer, sent.orderedAt)).toEqual([]);
});

test("a machine has the owner's newest driver image, the disk that was priced, and ends itself", async () => {
  const sent = await order('g6.xlarge', 250);
  await rent({ ...sent, bootScript: (user) => `#!/bin/sh\n# ${user}\n` });
  const { request } = cloud.machines[0];
  expect(request).toMatchObject({
    ImageId: 'ami-0a2',
    InstanceInitiatedShutdownBehavior: 'terminate',
    BlockDeviceMapping: [{ Ebs: { VolumeSize: '250', VolumeType: 'gp3', DeleteOnTermination: 'true' } }],
  });
  expect(request).not.toHaveProperty('IamInstanceProfile');
  expect(Buffer.from(request.UserData, 'base64').toString()).toBe('#!/bin/sh\n# ubuntu\n');
});

test("a GPU's memory is the size that it is sold as, so that a minimum of 24 GB finds the L4", async () => {
  const offers = await provider.offers();
  const gbByModel = Object.fromEntries(
    offers.filter(({ gpu }) => gpu).map((each) => [each.gpu, each.gpu_memory / 1024]),
  );
  expect(gbByModel).toEqual({ L4: 24, L40S: 48, A100: 40, H100: 80, H200: 141 });
});

test('a machine gets a public address where the default subnets give none unasked', async () => {
  await rent();
  expect(cloud.machines[0].request).not.toHaveProperty('NetworkInterface');
  cloud.mapsPublicIpOnLaunch = false;
  const sent = await order();
  await provider.create(sent);
  expect(await provider.inspect(sent.ref)).toMatchObject({ state: 'up' });
});

test('an image that needs a larger disk than was asked for gets one, and the price covers it', async () => {
  cloud.images[1].gb = 150;
  const sent = await order('g6.xlarge', 120);
  const price = 0.8048 + (150 * 0.08) / 730 + 0.005;
  expect(sent.offer).toMatchObject({ disk_gb: 150, price_usd_per_hour: expect.closeTo(price, 5) });
  expect((await order('t3.medium', 40)).offer.disk_gb).toBe(40);
  await rent(sent);
  expect(cloud.machines[0].request.BlockDeviceMapping[0].Ebs.VolumeSize).toBe('150');
});

test('an image that has grown since its offer was made still boots', async () => {
  const sent = await order();
  cloud.images[1].gb = 110;
  await rent(sent);
  expect(cloud.machines[0].request.BlockDeviceMapping[0].Ebs.VolumeSize).toBe('110');
});

test('temporary keys are refused with the reason, since a machine could outlive them', () => {
  const { session_token, ...withoutToken } = cloud.temporaryCredentials();
  for (const given of [{ ...withoutToken, session_token }, withoutToken, { ...cloud.credentials(), session_token }]) {
    expect(() => parseInput(aws.credentials, given, ['credentials'])).toThrow(/^credentials: Temporary keys.*IAM user/);
  }
  expect(parseInput(aws.credentials, { ...cloud.credentials(), session_token: ' ' })).toEqual(cloud.credentials());
});

test('temporary keys that are stored already rent nothing more, and delete what they rented while they last', async () => {
  const ref = await rent();
  const stored = aws.connect({
    credentials: cloud.temporaryCredentials(),
    settings: aws.settings.parse({}),
    baseUrl: cloud.url,
    paceScale: 0,
  });
  const refusal = { kind: 'denied', message: expect.stringMatching(/^Temporary keys/) };
  expect(await captureError(stored.verify())).toMatchObject(refusal);
  expect(await captureError(stored.create(await order()))).toMatchObject(refusal);
  await stored.destroy(ref);
  expect(cloud.holdings()).toEqual([]);
  cloud.sessions.clear();
  expect(await captureError(stored.inspect(ref))).toMatchObject({ kind: 'denied' });
});

test('no call is sent on an old connection, which the cloud may be closing', async () => {
  const sockets = [];
  cloud.server.on('request', ({ socket }) => sockets.push(socket));
  await rent(await order());
  expect(sockets.length).toBeGreaterThan(2);
  expect(new Set(sockets).size).toBe(sockets.length);
});

test('a burstable machine gets plain Ubuntu, and cannot be charged beyond its price', async () => {
  await rent(await order('t3.medium'));
  expect(cloud.machines[0].request).toMatchObject({
    ImageId: 'ami-0c1',
    CreditSpecification: { CpuCredits: 'standard' },
  });
});

test('an image that is published between two tries does not change the order', async () => {
  const sent = await order();
  const id = await provider.create(sent);
  cloud.images.push({ ...cloud.images[1], id: 'ami-0a3', made: new Date(sent.orderedAt - 60_000).toISOString() });
  expect(await provider.create(sent)).toBe(id);
});

test('a token that was used with another body may have rented a machine', async () => {
  const sent = await order();
  await provider.create(sent);
  expect(await captureError(provider.create({ ...sent, bootScript: () => '#!/bin/sh\n' }))).toMatchObject({
    kind: 'unavailable',
  });
});

test('a missing image or default VPC names the setting that mends it', async () => {
  const sent = await order();
  const naming = (setting) => ({ kind: 'invalid', message: expect.stringContaining(`${setting} setting`) });
  expect(await captureError(connect('main', { image: 'retired *' }).create(sent))).toMatchObject(naming('image'));
  cloud.hasDefaultVpc = false;
  expect(await captureError(provider.create(sent))).toMatchObject(naming('subnet_ids'));
  await connect('main', { subnet_ids: [' subnet-0b '] }).create(sent);
  expect(cloud.machines[0].request.NetworkInterface).toMatchObject([
    { SubnetId: 'subnet-0b', AssociatePublicIpAddress: 'true' },
  ]);
});

test('a launch that fails after it was accepted ends with the reason, and is then proved gone', async () => {
  const sent = await order();
  cloud.lateFailure = 'Server.InsufficientInstanceCapacity: Insufficient capacity.';
  const id = await provider.create(sent);
  expect(await provider.inspect(sent.ref)).toEqual({
    state: 'ended',
    id,
    noCapacity: true,
    refused: false,
    detail: cloud.lateFailure,
  });
  await provider.destroy(sent.ref);
  expect(await provider.inspect(sent.ref)).toEqual({ state: 'gone', id });
});

test('a machine that was renamed in the console is still found, and deleted', async () => {
  const ref = await rent();
  cloud.machines[0].tags.Name = 'mine now';
  for (const id of [ref.id, null]) expect(await provider.inspect({ ...ref, id })).toMatchObject({ state: 'up' });
  await tearDown(ref);
  expect(cloud.holdings()).toEqual([]);
});

test('the sweep sees every region', async () => {
  const sent = await order();
  const ref = await rent({ ...sent, ref: { ...sent.ref, region: 'eu-west-1' } });
  const listed = await connect('main', { regions: ['us-east-1', ' EU-West-1'] }).list(PREFIX);
  expect(listed).toEqual([{ ...ref, publicKey: '' }]);
});

test.each([
  [503, 'RequestLimitExceeded', 'retry_later'],
  [400, 'InvalidGroup.NotFound', 'retry_later'],
  [400, 'Unsupported', 'no_capacity'],
  [400, 'VolumeLimitExceeded', 'quota'],
  [403, 'UnauthorizedOperation', 'denied'],
  [400, 'RequestExpired', 'denied'],
  [503, 'Unavailable', 'unavailable'],
])('a launch that meets %d %s is %s', async (status, code, kind) => {
  const sent = await order();
  cloud.launch = () => {
    throw Object.assign(new Error('Refused'), { status, code });
  };
  expect(await captureError(provider.create(sent))).toMatchObject({ kind, message: `${code}: Refused` });
  expect(cloud.calls.filter(({ op }) => op === 'create')).toHaveLength(1);
});
