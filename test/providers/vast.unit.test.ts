import { FakeVast } from '../fakes/vast';
import { captureError, PREFIX, startRig } from './harness';

let cloud, provider, connect, order, rent, tearDown;
beforeEach(async () => {
  ({ cloud, provider, connect, order, rent, tearDown } = await startRig(new FakeVast()));
});
afterEach(() => cloud.stop());

async function hostsOffered(settings = {}) {
  const offers = await connect('main', settings).offers();
  return offers.map(({ instance_type }) => Number(instance_type.split('_host')[1])).sort();
}

describe.each([
  ['keeps to its conditions', false],
  ['ignores its conditions', true],
])('where a search %s', (_, ignoresConditions) => {
  beforeEach(() => Object.assign(cloud, { ignoresConditions }));

  test('only verified data centres are offered until the operator trusts more', async () => {
    cloud.addHost({ machine_id: 204, hosting_type: null, verification: null });
    expect(await hostsOffered()).toEqual([101, 102]);
    expect(await hostsOffered({ trust: 'verified_hosts' })).toEqual([101, 102, 201]);
    expect(await hostsOffered({ trust: 'any_host' })).toEqual([101, 102, 201, 202, 203, 204]);
  });

  test('a host that lost its verification after the offer is not rented, nor another in its place', async () => {
    const sent = await order();
    cloud.hosts[0].verification = 'deverified';
    cloud.addHost({ machine_id: 103 });
    expect(await captureError(provider.create(sent))).toMatchObject({ kind: 'no_capacity' });
    expect(cloud.machines).toEqual([]);
  });

  test.each([
    [{ duration: 86_400 }, { min_host_days: 1 }],
    [{ inet_up_cost: 0.5 }, { max_traffic_usd_per_gb: 0.5 }],
    [{ inet_down_cost: 0.5 }, { max_traffic_usd_per_gb: 0.5 }],
    [{ reliability2: 0.8 }, { min_reliability: 0.8 }],
    [{ cuda_max_good: 12.2 }, { min_cuda_version: '12.2' }],
  ])('a host with %j is offered only with %j', async (fields, settings) => {
    cloud.addHost({ machine_id: 103, ...fields });
    expect(await hostsOffered()).toEqual([101, 102]);
    expect(await hostsOffered(settings)).toEqual([101, 102, 103]);
  });
});

test("an offer has the slot's share of its host, the GPU's nominal memory, and a disk that fits", async () => {
  cloud.addHost({ machine_id: 103, gpu_name: 'L40S', gpu_ram: 46_068, disk_space: 72.9, geolocation: null });
  cloud.addHost({ machine_id: 104, gpu_ram: 49_140, cpu_cores: null });
  const offers = await provider.offers(360);
  const at = (host) => offers.find(({ instance_type }) => instance_type.endsWith(`_host${host}`));
  expect(at(101)).toMatchObject({
    cpu: 8,
    memory: 32_768,
    gpu_memory: 24_576,
    disk_gb: 360,
    price_usd_per_hour: 0.472,
  });
  expect(at(102)).toMatchObject({ region: 'US', gpu: 'H100', gpu_memory: 81_920 });
  expect(at(103)).toMatchObject({ region: null, gpu_memory: 49_152, disk_gb: 72, price_usd_per_hour: 0.4144 });
  expect(at(104)).toMatchObject({ gpu_memory: 49_152, memory: null });
});

test.each([{ dph_base: 0.41 }, { storage_cost: 0.2 }, { disk_space: 50 }])(
  'a host that changes to %j after the offer is not rented',
  async (change) => {
    const sent = await order();
    Object.assign(cloud.hosts[0], change);
    expect(await captureError(provider.create(sent))).toMatchObject({ kind: 'no_capacity' });
    expect(cloud.machines).toEqual([]);
  },
);

test.each([404, 410])('a slot that another renter takes first (HTTP %d) is no_capacity', async (takenStatus) => {
  const sent = await order();
  Object.assign(cloud, { takenStatus, refuseCreates: 'no_capacity' });
  expect(await captureError(provider.create(sent))).toMatchObject({ kind: 'no_capacity' });
});

test('a refusal that makes a machine all the same ends as no capacity, and the machine is deleted', async () => {
  cloud.refusesButRents = true;
  const sent = await order();
  const ref = { ...sent.ref, id: await provider.create(sent) };
  expect(await provider.inspect(ref)).toMatchObject({ state: 'ended', noCapacity: true });
  await tearDown(ref);
  expect(cloud.holdings()).toEqual([]);
});

test('a list that says it failed is not an empty list, although it comes with HTTP 200', async () => {
  const ref = await rent();
  cloud.isListRetired = true;
  for (const call of [() => provider.inspect({ ...ref, id: null }), () => provider.list(PREFIX)]) {
    expect((await captureError(call())).message).toContain('deprecated_endpoint');
  }
});

test.each(['offline', 'unknown', 'frozen', 'rebooting', 'exited'])(
  'a machine that is %s still exists',
  async (status) => {
    const ref = await rent();
    cloud.machines[0].status = status;
    const mayResume = status === 'exited' ? undefined : true;
    expect(await provider.inspect(ref)).toEqual({ state: 'stopped', id: ref.id, mayResume });
  },
);

test.each([
  ['created', 'Error response from daemon: failed to create task: OCI runtime create failed'],
  ['loading', 'Error response from daemon: pull access denied for my/trainer'],
])("a container that is %s and cannot start has ended, with the host's reason", async (status, message) => {
  const ref = await rent();
  Object.assign(cloud.machines[0], { status, message });
  expect(await provider.inspect(ref)).toMatchObject({ state: 'ended', detail: expect.stringContaining(message) });
});

test("the list is not asked for the boot script, and takes the owner's machines that have no label", async () => {
  cloud.addStranger(null);
  const ref = await rent();
  expect(await provider.list(PREFIX)).toMatchObject([{ name: ref.name }]);
  expect(cloud.calls.at(-1).reply).not.toMatch(/MERV_BOOT|MARKER/);
});

describe('spot', () => {
  async function spotOrder() {
    const offer = (await provider.spotOffers()).find(
      ({ instance_type }) => instance_type === cloud.offer.instance_type,
    );
    return { ...(await order()), offer: { ...offer, market: 'spot' } };
  }

  test('is a bid of a tenth above the least, and a machine that is outbid is stopped as preempted', async () => {
    const sent = await spotOrder();
    expect(sent.offer).toMatchObject({ price_usd_per_hour: 0.24, on_demand_price_usd_per_hour: 0.42 });
    const [spot, onDemand] = [await rent(sent), await rent()];
    expect(cloud.machines.map(({ order }) => order.price)).toEqual([expect.closeTo(0.22, 6), undefined]);
    for (const machine of cloud.machines) await cloud.powerOff(machine);
    expect(await provider.inspect(spot)).toEqual({ state: 'stopped', id: spot.id, preempted: true });
    expect(await provider.inspect(onDemand)).toEqual({ state: 'stopped', id: onDemand.id });
  });

  test('is not bid for above the price that was offered', async () => {
    const sent = await spotOrder();
    cloud.hosts[0].min_bid = 0.3;
    expect(await captureError(provider.create(sent))).toMatchObject({ kind: 'no_capacity' });
    expect(cloud.machines).toEqual([]);
  });

  test('keeps to the hosts that are trusted', async () => {
    expect((await provider.spotOffers()).map(({ instance_type }) => instance_type).sort()).toEqual([
      cloud.bigOffer.instance_type,
      cloud.offer.instance_type,
    ]);
  });
});
