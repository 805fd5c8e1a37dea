import { fakes } from '../../fakes';
import { withGpus, withProgram } from '../../fakes/guest';
import { secondsBetween } from '../../support/story';
import { until } from '../../support/until';
import { startWorld } from '../../support/world';

const SETTLE_MS = 4000;

let world;
let cheap;
let dear;
let gcp;

beforeAll(async () => {
  const clouds = await Promise.all([fakes.lambda_labs().start(), fakes.digitalocean().start()]);
  gcp = await fakes.gcp().start();
  world = await startWorld({ clouds: [...clouds, gcp], timings: { settleMs: SETTLE_MS } });
  const { options } = await (await renter(clouds)).call('sandbox.options', { gpu: 'h100' });
  [cheap, dear] = clouds[0].provider === options[0].provider ? clouds : clouds.reverse();
});
afterAll(() => Promise.all([world.stop(), cheap.stop(), dear.stop(), gcp.stop()]));
afterEach(() => {
  for (const cloud of [cheap, dear, gcp]) {
    cloud.recover();
    cloud.finishBoots();
    cloud.beforeCall = undefined;
    expect(cloud.holdings()).toEqual([]);
  }
});

/** A project with `local` and both clouds. */
async function renter(clouds = [cheap, dear], rules = {}) {
  const agent = await world.agent({ rules });
  for (const cloud of clouds) {
    const account = { provider: cloud.provider, credentials: cloud.credentials(), settings: cloud.settings() };
    await agent.operator.call('provider.configure', { ...account, enabled: true });
  }
  return agent;
}

const cheapest = { instance_type: null, select: 'Cheapest', gpu: 'h100', time_limit: 600 };

test('the cheapest offer that passes the filters is rented, and never a local machine unless it is named', async () => {
  const agent = await renter();
  const [best] = (await agent.call('sandbox.options', { gpu_count: 1 })).options;
  const facts = await agent.rent({ ...cheapest, gpu: null, gpu_count: 1 });
  expect(facts.attempts).toMatchObject([
    { provider: best.provider, instance_type: best.instance_type, outcome: 'ordered' },
  ]);
  await agent.release(facts.sandbox_uid);

  const onlyLocal = await world.agent();
  const wish = { public_key: onlyLocal.publicKey, select: 'cheapest' };
  expect(await onlyLocal.refused('sandbox.request', wish)).toMatchObject({ code: 'unknown_offer' });
  expect(await onlyLocal.rent({ ...wish, instance_type: null, provider: 'local' })).toMatchObject({
    provider: 'local',
  });
});

test('with no capacity at one cloud it goes on to the next, and pays only for that one', async () => {
  const agent = await renter();
  cheap.refuseCreates = 'no_capacity';
  const facts = await agent.rent(cheapest);
  expect(facts.provider).toBe(dear.provider);
  expect(facts.attempts[0]).toMatchObject({ provider: cheap.provider, outcome: 'no_capacity' });
  expect(facts.attempts.at(-1)).toMatchObject({ provider: dear.provider, outcome: 'ordered' });
  expect(Date.parse(facts.expires_at) - Date.parse(facts.ordered_at)).toBe(600_000);
  expect(await agent.run(facts.sandbox_uid, 'true')).toMatchObject({ state: 'succeeded' });
  await agent.release(facts.sandbox_uid);
  expect((await agent.call('spend.report')).by_provider.map(({ provider }) => provider)).toEqual([dear.provider]);
});

test('an order of unknown outcome is settled first: the machine that it made is used, and no second is ordered', async () => {
  const agent = await renter();
  const [made, ordered] = [cheap.machines.length, dear.machines.length];
  cheap.lagMs = 1500;
  cheap.fail('create', 'drop', 1);
  const facts = await agent.rent(cheapest);
  expect([facts.provider, cheap.machines.length, dear.machines.length]).toEqual([cheap.provider, made + 1, ordered]);
  await agent.release(facts.sandbox_uid);
});

test('an order of unknown outcome that made nothing leads to the next offer', async () => {
  const agent = await renter();
  cheap.fail('create', 'reset', 1);
  const facts = await agent.rent(cheapest);
  expect(facts.attempts.map(({ outcome }) => outcome)).toEqual(['refused', 'ordered']);
  expect(cheap.live().length + dear.live().length).toBe(1);
  await agent.release(facts.sandbox_uid);
});

test.each([
  ['is down', () => cheap.fail('part', '500')],
  ['refuses the key', () => cheap.fail('part', '401')],
])('a cloud that %s is tried once, and the next is used', async (_, fault) => {
  const agent = await renter();
  await agent.call('sandbox.options');
  fault();
  const facts = await agent.rent({ ...cheapest, gpu: 'h100' });
  expect(facts.attempts.map(({ provider, outcome }) => [provider, outcome])).toEqual([
    [cheap.provider, 'refused'],
    [dear.provider, 'ordered'],
  ]);
  cheap.recover();
  await agent.release(facts.sandbox_uid);
});

test('with no other cloud to go to, an outage is named and waited out', async () => {
  const agent = await renter();
  cheap.fail('part', '500');
  const { sandbox_uid } = await agent.request({ instance_type: cheap.offer.instance_type });
  await until(async () => /500/.test((await agent.call('sandbox.get', { sandbox_uid })).detail));
  cheap.recover();
  expect(await agent.waitFor(sandbox_uid, 'running')).toMatchObject({ detail: null });
  await agent.release(sandbox_uid);
});

test('an order that is refused for its key costs nothing, and is not left pending', async () => {
  const agent = await renter();
  await agent.call('sandbox.options');
  cheap.fail('all', '401');
  const { sandbox_uid } = await agent.request({ instance_type: cheap.offer.instance_type });
  expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'provision_failed', cost_usd: 0 });
});

test('a quota refusal that comes after the order was taken costs nothing, and leads to the next cloud', async () => {
  gcp.refuseCreates = 'quota';
  const agent = await renter([gcp, dear]);
  const named = await agent.request({ instance_type: gcp.offer.instance_type });
  expect(await agent.waitFor(named.sandbox_uid, 'terminated')).toMatchObject({ cost_usd: 0 });

  const facts = await agent.rent({ ...cheapest, gpu: null, gpu_count: 1 });
  expect(facts.attempts[0]).toMatchObject({ provider: 'gcp', outcome: 'refused' });
  expect(facts.provider).toBe(dear.provider);
  await agent.release(facts.sandbox_uid);
  expect((await agent.call('spend.report')).by_provider.map(({ provider }) => provider)).toEqual([dear.provider]);
  expect(gcp.holdings()).toEqual([]);
});

test('a machine that dies while it boots is paid for, and the next is rented', async () => {
  const agent = await renter();
  cheap.holdBoots = true;
  const { sandbox_uid } = await agent.request(cheapest);
  await until(async () => (await agent.call('sandbox.get', { sandbox_uid })).phase === 'booting');
  cheap.holdBoots = false;
  await cheap.remove(cheap.live()[0]);
  await agent.waitFor(sandbox_uid, 'running');
  const { cost_usd, ordered_at, terminated_at, price_usd_per_hour } = await agent.release(sandbox_uid);
  expect(cost_usd).toBeGreaterThan((secondsBetween(ordered_at, terminated_at) * price_usd_per_hour) / 3600 + 2e-6);
  expect((await agent.call('spend.report')).today.accrued_usd).toBeCloseTo(cost_usd, 5);
});

describe('a machine that is unfit for work', () => {
  const NO_DRIVER = `echo "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."; exit 9`;
  /** Leaves every program but one on the PATH of a login. */
  const without = (program: string) => `mkdir ~/few; ln -s /usr/bin/* /opt/host/bin/* ~/few 2>/dev/null
rm ~/few/${program}; echo 'PATH=~/few' >>~/.bashrc\n`;
  const named = (offer = cheap.offer) => ({
    provider: cheap.provider,
    instance_type: offer.instance_type,
    time_limit: 60,
  });

  test.each([
    ['lacks a program', without('tar'), /has no tar/],
    ['lacks rsync, and cannot get it', without('rsync'), /has no rsync/],
    [
      'fails its set-up again and again',
      withProgram('sync', 'echo Input/output error >&2; exit 1'),
      /Input\/output error/,
    ],
    ['shows 7 of its 8 GPUs', withGpus(7), /shows 7 of its 8 GPUs/],
  ])('is given up with the cause if it %s', async (_, image, cause) => {
    const agent = await renter();
    cheap.image = image;
    const ended = await agent.waitFor((await agent.request(named(cheap.bigOffer))).sandbox_uid, 'terminated');
    expect(ended).toMatchObject({ end_reason: 'provision_failed', detail: expect.stringMatching(cause) });
    expect(ended.cost_usd).toBeGreaterThan(0);
  });

  test.each([
    ['a driver that loads late', `[ -e /run/loaded ] || { : >/run/loaded; ${NO_DRIVER}; }; echo 'GPU 0: H100'`, 1],
    ['a count that cannot be read', `echo '[N/A]'`, null],
  ])('is not one with %s', async (_, nvidiaSmi, gpus_seen) => {
    const agent = await renter();
    cheap.image = withProgram('nvidia-smi', nvidiaSmi);
    const facts = await agent.rent(named());
    expect(facts).toMatchObject({ gpus_seen, detail: null });
    await agent.release(facts.sandbox_uid);
  });

  test('is deleted before the next offer is ordered', async () => {
    const agent = await renter();
    cheap.image = withProgram('nvidia-smi', NO_DRIVER);
    const heldAtOrders = [];
    for (const cloud of [cheap, dear]) {
      cloud.beforeCall = ({ op }) => {
        if (op !== 'create') return;
        heldAtOrders.push(cheap.live().length + dear.live().length);
        if (heldAtOrders.length > 1) cloud.image = withGpus(8);
      };
    }
    const facts = await agent.rent(cheapest);
    expect(facts.attempts).toMatchObject([
      { outcome: 'refused', detail: expect.stringMatching(/shows 0 of/) },
      { outcome: 'ordered' },
    ]);
    expect([facts.gpus_seen, heldAtOrders]).toEqual([8, [0, 0]]);
    await agent.release(facts.sandbox_uid);
  });

  test('ends the search if it is the third, however long capacity may be waited for', async () => {
    const agent = await renter();
    cheap.image = dear.image = without('tar');
    const before = cheap.machines.length + dear.machines.length;
    const { sandbox_uid } = await agent.request({ ...cheapest, wait_for_capacity_seconds: 3600 });
    expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'provision_failed' });
    expect(cheap.machines.length + dear.machines.length).toBe(before + 3);
  });
});

test('each attempt passes spend admission', async () => {
  const agent = await renter();
  await agent.operator.call('provider.configure', { provider: dear.provider, daily_limit_usd: 0 });
  cheap.refuseCreates = 'no_capacity';
  const ordered = dear.machines.length;
  const ended = await agent.waitFor((await agent.request(cheapest)).sandbox_uid, 'terminated');
  expect(ended).toMatchObject({ end_reason: 'no_capacity', cost_usd: 0 });
  expect(ended.attempts).toContainEqual(expect.objectContaining({ provider: dear.provider, outcome: 'spend_limit' }));
  expect(dear.machines).toHaveLength(ordered);
});

test('a ceiling that no offer meets is refused with the nearest price', async () => {
  const agent = await renter();
  const [best] = (await agent.call('sandbox.options', { gpu: 'h100' })).options;
  const error = await agent.refused('sandbox.request', {
    ...cheapest,
    public_key: agent.publicKey,
    max_price_usd_per_hour: 0.01,
  });
  expect(error).toMatchObject({
    code: 'unknown_offer',
    message: expect.stringContaining(`$${best.price_usd_per_hour}`),
  });
  expect(error.details.nearest[0]).toEqual(best);
  expect((await agent.call('sandbox.list')).sandboxes).toEqual([]);
});

describe('waiting for capacity', () => {
  async function waiting(seconds: number, experiment_id = undefined) {
    const agent = await renter();
    cheap.refuseCreates = 'no_capacity';
    const { instance_type, region } = cheap.offer;
    const { sandbox_uid } = await agent.request({
      provider: cheap.provider,
      instance_type,
      region,
      wait_for_capacity_seconds: seconds,
      experiment_id,
    });
    return { agent, sandbox_uid };
  }

  test('has no expiry and no cost, and then the whole time_limit, also after its workflow was terminated', async () => {
    const { agent, sandbox_uid } = await waiting(600);
    await until(async () => {
      expect(await agent.call('sandbox.get', { sandbox_uid })).toMatchObject({
        status: 'provisioning',
        expires_at: null,
      });
      expect((await agent.call('spend.report')).today).toEqual({ accrued_usd: 0, committed_usd: 0 });
    });
    await world.temporal.workflow.getHandle(sandbox_uid).terminate();
    await agent.post('sandbox.extend', { sandbox_uid, seconds: 1 });
    const freedAt = Date.now();
    cheap.recover();
    const facts = await agent.waitFor(sandbox_uid, 'running');
    expect(Date.parse(facts.expires_at)).toBeGreaterThan(freedAt + 3_590_000);
    expect(cheap.live()).toHaveLength(1);
    await agent.release(sandbox_uid);
  });

  test('rents nothing for an experiment that was completed meanwhile', async () => {
    const { agent, sandbox_uid } = await waiting(600, 'done');
    await agent.call('experiment.transition', { experiment_id: 'done', transition: 'complete' });
    expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({
      detail: 'Its experiment is complete.',
      cost_usd: 0,
    });
  });

  test('ends as no_capacity when the time is over, or at a release, at no cost', async () => {
    const [short, long] = [await waiting(2), await waiting(600)];
    expect(await short.agent.waitFor(short.sandbox_uid, 'terminated')).toMatchObject({
      end_reason: 'no_capacity',
      cost_usd: 0,
    });
    await long.agent.call('sandbox.release', { sandbox_uid: long.sandbox_uid, confirm_retained: true });
    expect(await long.agent.waitFor(long.sandbox_uid, 'terminated')).toMatchObject({
      end_reason: 'released',
      cost_usd: 0,
    });
  });
});
