import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { getDefinition } from '../../../providers/clouds';
import { until } from '../../support/until';
import {
  atEachCloud,
  callsOf,
  chosen,
  clouds,
  endAll,
  ended,
  expectAccounted,
  keys,
  machinesOf,
  moreCalls,
  order,
  orderUntilUp,
  plant,
  reach,
  release,
  sandboxesOf,
  snapshot,
  world,
} from './harness';

/** Shorter than the world's `listLagMs`. */
const LAG_MS = 1500;

async function expectStillBilling(agent, cloud, uid) {
  expect(await snapshot(agent, uid)).toMatchObject({ status: 'cleanup_pending', terminated_at: null });
  await expectAccounted([agent], [cloud]);
}

describe('every cloud', () => {
  test('a whole lease: a slow boot, a login, a job, its file, and a release that leaves nothing', () =>
    atEachCloud(async (cloud, agent) => {
      Object.assign(cloud, { realMachines: true, holdBoots: true });
      const sandbox_uid = await order(agent, cloud);
      await reach(agent, sandbox_uid, { phase: 'booting' });
      await moreCalls(cloud, 'read', 3);
      expect(await snapshot(agent, sandbox_uid)).toMatchObject({ status: 'provisioning' });
      cloud.finishBoots();

      const facts = await agent.waitFor(sandbox_uid, 'running');
      const price_usd_per_hour = expect.closeTo(cloud.offer.price_usd_per_hour, 3);
      expect(facts).toMatchObject({ ...cloud.offer, provider: cloud.provider, price_usd_per_hour });
      // The key in the user data can be read from the cloud, so it must not stay the machine's.
      expect(facts.ssh.host_public_key).not.toBe(keys.bootHost(sandbox_uid).publicKey);
      const hasBackstop = ['aws', 'gcp', 'azure', 'modal', 'vast'].includes(cloud.provider);
      await reach(agent, sandbox_uid, { backstop_at: hasBackstop ? expect.any(String) : null });

      expect(await agent.ssh(facts, 'pwd')).toMatchObject({ code: 0, stdout: '/workspace\n' });
      const job = await agent.run(sandbox_uid, 'mkdir results; echo $((6 * 7)) | tee results/answer');
      expect(job).toMatchObject({ state: 'succeeded', exit_code: 0 });
      const { folder } = await agent.pull({ sandbox_uid });
      expect(readFileSync(join(folder, 'results/answer'), 'utf8')).toBe('42\n');

      const { cost_usd, ordered_at, terminated_at, end_reason } = await agent.release(sandbox_uid);
      expect(cloud.holdings()).toEqual([]);
      expect(cloud.machines).toHaveLength(1);
      expect(end_reason).toBe('released');
      const hours = (Date.parse(terminated_at) - Date.parse(ordered_at)) / 3_600_000;
      expect(cost_usd).toBeCloseTo(hours * facts.price_usd_per_hour, 4);
      expect(await agent.log(job.job_id)).toBe('42\n');
    }));

  test('a machine is cleanup_pending, and costs, for as long as its deletion is not confirmed', () =>
    atEachCloud(async (cloud, agent) => {
      for (const name of ['a', 'b', 'c']) plant(cloud, `merv-${name}`);
      const uid = await orderUntilUp(agent, cloud);
      cloud.ignoreDeletes = true;
      const [before] = (await release(agent, uid)).sandboxes;
      await moreCalls(cloud, 'delete', 2);
      await expectStillBilling(agent, cloud, uid);

      for (const fault of ['reset', '500', '401']) cloud.fail('delete', fault, 1);
      await moreCalls(cloud, 'delete', 4);
      await expectStillBilling(agent, cloud, uid);

      cloud.failLaterPages = true;
      await moreCalls(cloud, 'all', 8);
      await expectStillBilling(agent, cloud, uid);
      cloud.failLaterPages = false;

      // A Modal sandbox cannot be stopped without ending.
      if (cloud !== clouds.modal) await cloud.powerOff(machinesOf(cloud, uid)[0]);
      await moreCalls(cloud, 'delete', 2);
      await expectStillBilling(agent, cloud, uid);
      const stuck = await reach(agent, uid, { phase: 'deletion_stuck', detail: expect.stringMatching(/still bill/) });
      expect(stuck.cost_usd).toBeGreaterThan(before.cost_usd);

      cloud.recover();
      expect((await ended(agent, cloud, uid)).cost_usd).toBeGreaterThanOrEqual(stuck.cost_usd);
    }));

  test.each(['drop', '500-after'])('a create whose reply is lost (%s) while lists lag rents once', (fault) =>
    atEachCloud(async (cloud, agent) => {
      cloud.lagMs = LAG_MS;
      cloud.fail('create', fault, 1);
      const uid = await orderUntilUp(agent, cloud);
      await release(agent, uid);
      expect((await ended(agent, cloud, uid)).cost_usd).toBeGreaterThan(0);
      expect(cloud.machines).toHaveLength(1);
    }),
  );

  test('a worker killed just before and just after a create leaves neither a twin nor an orphan', async () => {
    const stories = new Map();
    await atEachCloud(async (cloud, agent) => {
      cloud.fail('create', 'hang-after', 1);
      cloud.fail('create', 'hang', 1);
      const made = await order(agent, cloud);
      await until(() => cloud.machines.length === 1);
      const unheard = await order(agent, cloud);
      await until(() => callsOf(cloud, 'create').length >= 2);
      stories.set(cloud, { agent, made, unheard });
    }).finally(async () => {
      await world.kill('worker');
      await world.start('worker');
    });

    await atEachCloud(async (cloud) => {
      const { agent, made, unheard } = stories.get(cloud);
      await reach(agent, made, { phase: 'setting_up' });
      expect(machinesOf(cloud, made)).toHaveLength(1);
      if (getDefinition(cloud.provider).idempotentCreate) {
        await reach(agent, unheard, { phase: 'setting_up' });
        expect(cloud.machines).toHaveLength(2);
        expect(new Set(callsOf(cloud, 'create').map(({ path, body }) => path + body)).size).toBe(2);
      } else {
        expect(await ended(agent, cloud, unheard)).toMatchObject({ end_reason: 'provision_failed', cost_usd: 0 });
        expect(callsOf(cloud, 'create')).toHaveLength(2);
      }
    });
  });

  test('a release before the cloud takes the order rents nothing', () =>
    atEachCloud(async (cloud, agent) => {
      cloud.fail('create', '429');
      const uid = await order(agent, cloud);
      await until(() => callsOf(cloud, 'create').length > 0);
      await release(agent, uid);
      expect(await ended(agent, cloud, uid)).toMatchObject({ end_reason: 'released', cost_usd: 0 });
      expect(cloud.machines).toEqual([]);
    }));

  test('a release during the create waits for a machine that is hidden, and then still booting', () =>
    atEachCloud(async (cloud, agent) => {
      Object.assign(cloud, { lagMs: LAG_MS, holdBoots: true });
      cloud.beforeCall = async ({ op }) => op === 'create' && release(agent, await ordering);
      const ordering = order(agent, cloud);
      const uid = await ordering;
      await until(() => cloud.machines.length === 1 && Date.now() > cloud.machines[0].visibleAt);
      await until(() => callsOf(cloud, 'delete').length > 0);
      await expectAccounted([agent], [cloud]);
      cloud.finishBoots();
      const { end_reason, cost_usd } = await ended(agent, cloud, uid);
      expect([end_reason, cost_usd > 0, cloud.machines.length]).toEqual(['released', true, 1]);
    }));

  test("a machine keeps the account that rented it, and nobody else's is touched", () =>
    atEachCloud(async (cloud, agent) => {
      const uid = await orderUntilUp(agent, cloud);
      const name = keys.machineName(uid);
      const others = [`${name}-copy`, name.slice(0, -1), name.replace(keys.namePrefix, 'merv-00000000-')];
      for (const other of others) plant(cloud, other);
      const credentials = cloud === clouds.modal ? undefined : cloud.credentials('other');
      await agent.operator.call('provider.configure', { provider: cloud.provider, credentials, enabled: false });
      await release(agent, uid);
      await ended(agent, cloud, uid);
      expect(cloud.live().map((machine) => machine.name)).toEqual(others);
    }));

  // Modal's token changes only with a restart.
  test("after a key is revoked, another account's not-found proves nothing, and a rotated key deletes", () =>
    atEachCloud(
      async (cloud, agent) => {
        const use = (key) =>
          agent.operator.call('provider.configure', { provider: cloud.provider, credentials: cloud.credentials(key) });
        await use('main+1');
        const uid = await orderUntilUp(agent, cloud);
        await use('other');
        cloud.revoked.add('main+1');
        await release(agent, uid);
        await reach(agent, uid, { phase: 'deletion_stuck', detail: expect.stringMatching(/cannot see this machine/) });
        await expectStillBilling(agent, cloud, uid);
        expect(cloud.live()).toHaveLength(1);
        await use('main+2');
        await ended(agent, cloud, uid);
      },
      { among: chosen.filter((cloud) => cloud !== clouds.modal) },
    ));

  test('an order refused at each of its steps, with the request echoed, leaves no part and costs nothing', () =>
    atEachCloud(async (cloud, agent) => {
      cloud.fail('create', 'echo');
      for (let spare = 0, refusedAtLast = false; !refusedAtLast; spare++) {
        let parts = 0;
        cloud.beforeCall = ({ op }) =>
          op === 'part' && !callsOf(cloud, 'create').length && parts++ === spare && cloud.fail('part', 'echo', 1);
        const facts = await ended(agent, cloud, await order(agent, cloud));
        expect(facts).toMatchObject({ end_reason: 'provision_failed', cost_usd: 0 });
        expect(JSON.stringify(facts)).not.toMatch(/MARKER|PRIVATE KEY/);
        expect(cloud.holdings()).toEqual([]);
        refusedAtLast = callsOf(cloud, 'create').length > 0;
      }
    }));

  test('a sold-out offer ends as no_capacity, at no cost', () =>
    atEachCloud(async (cloud, agent) => {
      // The stock runs out between the offer and the order.
      cloud.beforeCall = ({ op }) => op === 'create' && Object.assign(cloud, { refuseCreates: 'no_capacity' });
      const facts = await ended(agent, cloud, await order(agent, cloud));
      expect(facts).toMatchObject({ end_reason: 'no_capacity', cost_usd: 0 });
    }));

  test('a machine deleted behind our back, and released twice, leaves no part', () =>
    atEachCloud(async (cloud, agent) => {
      const uid = await orderUntilUp(agent, cloud);
      await cloud.remove(cloud.live()[0]);
      await Promise.all([release(agent, uid), release(agent, uid)]);
      await ended(agent, cloud, uid);
      expect(cloud.holdings()).toEqual([]);
      expect(await release(agent, uid)).toMatchObject({ status: 'terminated', released: true });
    }));

  test('ten requests at once, under rate limits, give ten machines with no part doubled, and then none', () =>
    atEachCloud(
      async (cloud, agent) => {
        for (const op of ['create', 'part', 'read', 'delete']) cloud.fail(op, '429', 1, 2);
        await Promise.all(Array.from({ length: 10 }, () => order(agent, cloud)));
        await until(async () =>
          expect((await sandboxesOf(agent)).map(({ phase }) => phase)).toEqual(Array(10).fill('setting_up')),
        );
        expect(new Set(cloud.live().map(({ name }) => name)).size).toBe(10);
        expect(new Set(cloud.parts.map(({ kind, name }) => `${kind} ${name}`)).size).toBe(cloud.parts.length);
        await endAll(agent);
        expect(cloud.machines).toHaveLength(10);
        expect(cloud.holdings()).toEqual([]);
      },
      { atOnce: 4 },
    ));
});

describe('every cloud, with a short boot timeout', () => {
  let usualTimings: string;

  /** A lease takes its timings from the gateway that starts it. */
  async function restartGateway(timings: string) {
    await world.kill('gateway');
    world.env.MERV_TIMINGS = timings;
    await world.start('gateway');
  }

  beforeAll(() => {
    usualTimings = world.env.MERV_TIMINGS;
    return restartGateway(`${usualTimings},bootTimeoutMs=5000`);
  });
  afterAll(() => restartGateway(usualTimings));

  test('a boot that never ends, and a machine that never takes a login, are deleted as boot_timeout', () =>
    atEachCloud(async (cloud, agent) => {
      const deaf = await order(agent, cloud);
      await reach(agent, deaf, { phase: expect.not.stringMatching(/ordering/) });
      cloud.holdBoots = true;
      const endless = await order(agent, cloud);
      await reach(agent, endless, { end_reason: 'boot_timeout' });
      // Some clouds delete nothing that is still booting.
      cloud.finishBoots();
      for (const uid of [deaf, endless])
        expect(await ended(agent, cloud, uid)).toMatchObject({ end_reason: 'boot_timeout' });
    }));
});
