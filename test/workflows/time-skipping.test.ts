import { fakes } from '../fakes';
import { sh } from '../support/agent';
import { until } from '../support/until';
import { DAY, HOUR, MINUTE, skippingWorld } from './skipping-world';

const UNTIL_TOLD = 'echo started >> starts; until [ -e stop ]; do sleep 0.1; done';
const lasted = ({ ordered_at, terminated_at }) => Date.parse(terminated_at) - Date.parse(ordered_at);

async function start(agent, sandbox_uid: string, command = UNTIL_TOLD) {
  const { job_id } = await agent.call('sandbox.run', { sandbox_uid, command });
  return agent.call('sandbox.job', { job_id, after: 'at-queued', wait_seconds: 30 });
}

async function withCloud(name: string, test) {
  const cloud = await fakes[name]().start();
  await test(cloud).finally(() => cloud.stop());
}

const unpack = async (agent, artifact_id: string, path: string) =>
  (await sh(`curl -fsS '${(await agent.call('artifact.get', { artifact_id })).download_url}' | tar -xzO ${path}`))
    .stdout;

test('a 7-day lease lasts to its last minute with a short history, then expires, stops its job and is paid for', () =>
  skippingWorld(
    async ({ agent, skip, get, handle, machines }) => {
      const { sandbox_uid } = await agent.rent({ time_limit: 7 * 86_400 });
      const job = await start(agent, sandbox_uid);
      expect(await agent.refused('sandbox.extend', { sandbox_uid, seconds: 1 })).toMatchObject({ code: 'lease_limit' });
      const before = (await handle(sandbox_uid).fetchHistory()).events.length;
      await skip(7 * DAY - 15 * MINUTE);
      expect((await handle(sandbox_uid).fetchHistory()).events.length - before).toBeLessThan(10);
      await skip(12 * MINUTE);
      expect(await get(sandbox_uid)).toMatchObject({ status: 'running' });

      await skip(3 * MINUTE);
      const ended = await agent.waitFor(sandbox_uid, 'terminated');
      expect(ended.end_reason).toBe('expired');
      expect(ended.cost_usd).toBeCloseTo((2 * lasted(ended)) / HOUR, 3);
      expect(lasted(ended)).toBeGreaterThanOrEqual(7 * DAY);
      expect(await agent.awaitEnd(job)).toMatchObject({ state: 'cancelled', status: 'lost', reason: 'lease_ended' });
      expect(machines()).toEqual([]);
    },
    { price: 2 },
  ));

test('extensions by tool and by signal each count once, and hold', () =>
  skippingWorld(async ({ agent, skip, get, handle }) => {
    const { sandbox_uid, expires_at } = await agent.rent();
    await skip(50 * MINUTE);
    const extension = { sandbox_uid, seconds: 7200, idempotency_key: 'once' };
    await Promise.all([agent.call('sandbox.extend', extension), agent.call('sandbox.extend', extension)]);
    await handle(sandbox_uid).signal('extend', { seconds: 3600 });
    await until(async () => (await get(sandbox_uid)).time_limit === 4 * 3600);
    await handle(sandbox_uid).signal('extend', 'soon');
    await until(async () => /signal was refused/.test((await get(sandbox_uid)).detail));

    await skip(3 * HOUR);
    expect(await get(sandbox_uid)).toMatchObject({
      status: 'running',
      expires_at: new Date(Date.parse(expires_at) + 3 * HOUR).toISOString(),
    });
    await skip(10 * MINUTE);
    expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'expired' });
    expect(await agent.call('sandbox.extend', extension)).toMatchObject({ time_limit: 4 * 3600 });
    expect(await agent.refused('sandbox.extend', { sandbox_uid })).toMatchObject({ code: 'not_running' });
  }));

test('the first step of a release destroys nothing, however long ago it was, and the second does', () =>
  skippingWorld(async ({ agent, skip, get, machines }) => {
    const { sandbox_uid } = await agent.rent({ time_limit: 86_400 });
    const first = await agent.call('sandbox.release', { sandbox_uid, confirm_retained: true });
    expect(first).toMatchObject({ status: 'confirmation_required', released: false });
    await skip(20 * HOUR);
    expect(await get(sandbox_uid)).toMatchObject({ status: 'running' });
    expect((await agent.follow(first)).status).toMatch(/cleanup_pending|terminated/);
    expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'released' });
    expect(machines()).toEqual([]);
  }));

test('cancelling the workflow in each state still deletes the machine', () =>
  withCloud('digitalocean', (cloud) => {
    let beforeOrder = async (_uid) => {};
    const wrap = (real) => ({
      orderMachine: (uid, order) => beforeOrder(uid).then(() => real.orderMachine(uid, order)),
    });
    return skippingWorld(
      async ({ agent, handle, get, skip }) => {
        const wanted = { instance_type: cloud.offer.instance_type };
        const isDeleted = async (uid: string, end_reason = 'operator') => {
          await until(() => skip(MINUTE).then(async () => (await get(uid)).status === 'terminated'));
          expect(await get(uid)).toMatchObject({ end_reason });
          expect(cloud.holdings()).toEqual([]);
        };

        beforeOrder = (uid) => handle(uid).cancel();
        await isDeleted((await agent.request(wanted)).sandbox_uid);
        beforeOrder = async () => {};

        cloud.holdBoots = true;
        const booting = (await agent.request(wanted)).sandbox_uid;
        await until(async () => (await get(booting)).phase === 'booting');
        await handle(booting).cancel();
        await until(async () => (await get(booting)).status !== 'provisioning');
        cloud.finishBoots();
        await isDeleted(booting);

        const running = (await agent.rent(wanted)).sandbox_uid;
        await handle(running).cancel();
        await isDeleted(running);

        const pending = (await agent.rent(wanted)).sandbox_uid;
        cloud.ignoreDeletes = true;
        await handle(pending).signal('release');
        await until(async () => (await get(pending)).phase === 'deleting');
        await handle(pending).cancel();
        await skip(5 * MINUTE);
        expect(await get(pending)).toMatchObject({ status: 'cleanup_pending' });
        cloud.recover();
        await isDeleted(pending, 'released');
      },
      { cloud, wrap },
    );
  }));

test('a delete that fails for a day stays pending, visible and costed, across continue-as-new', () =>
  withCloud('digitalocean', (cloud) =>
    skippingWorld(
      async ({ agent, handle, get, skip }) => {
        const { sandbox_uid } = await agent.rent({ instance_type: cloud.offer.instance_type });
        const firstRun = (await handle(sandbox_uid).describe()).runId;
        cloud.fail('delete', '500');
        await handle(sandbox_uid).signal('release');
        await until(async () => (await get(sandbox_uid)).phase === 'deletion_stuck');
        await skip(DAY);
        expect(await get(sandbox_uid)).toMatchObject({
          status: 'cleanup_pending',
          detail: expect.stringContaining('may still bill'),
        });
        expect(cloud.live()).toHaveLength(1);
        expect((await handle(sandbox_uid).describe()).runId).not.toBe(firstRun);

        cloud.recover();
        await skip(HOUR);
        const ended = await agent.waitFor(sandbox_uid, 'terminated');
        expect(ended.cost_usd).toBeGreaterThan(24 * cloud.offer.price_usd_per_hour);
        expect(cloud.holdings()).toEqual([]);
      },
      { cloud, timings: { deleteRetryMs: 20 * MINUTE, historyEvents: 300 } },
    ),
  ));

test('a boot of 25 minutes is waited for, and one that never ends is deleted after 40', () =>
  withCloud('digitalocean', (cloud) =>
    skippingWorld(
      async ({ agent, get, skip }) => {
        const boot = async () => {
          cloud.holdBoots = true;
          const { sandbox_uid } = await agent.request({ instance_type: cloud.offer.instance_type, time_limit: 7200 });
          await until(async () => (await get(sandbox_uid)).phase === 'booting');
          return sandbox_uid;
        };
        const slow = await boot();
        await skip(25 * MINUTE);
        expect(await get(slow)).toMatchObject({ status: 'provisioning' });
        cloud.finishBoots();
        await until(() => skip(20_000).then(async () => (await get(slow)).status === 'running'));

        const endless = await boot();
        await skip(41 * MINUTE);
        expect(await get(endless)).toMatchObject({ end_reason: 'boot_timeout' });
        cloud.finishBoots();
        await until(() => skip(MINUTE).then(async () => (await get(endless)).status === 'terminated'));
        expect(cloud.live()).toHaveLength(1);
      },
      { cloud, timings: { pollMs: MINUTE } },
    ),
  ));

test('jobs, extensions and a standing checklist all outlive continue-as-new', () =>
  skippingWorld(
    async ({ agent, handle, nudge, get }) => {
      const facts = await agent.rent();
      const { sandbox_uid } = facts;
      const jobs = [await start(agent, sandbox_uid), await start(agent, sandbox_uid, `${UNTIL_TOLD}; exit 7`)];
      await agent.call('sandbox.release', { sandbox_uid });
      const runs = new Set();
      for (let i = 0; i < 20; i++) {
        await agent.call('sandbox.extend', { sandbox_uid, seconds: 10, idempotency_key: `key ${i % 15}` });
        // A lease continues as new only between two calls, when nothing is pending.
        const { runId } = await until(async () => {
          const run = await handle(sandbox_uid).describe();
          return run.raw.pendingActivities.length === 0 && run;
        });
        runs.add(runId);
      }
      expect(runs.size).toBeGreaterThan(2);
      expect(await get(sandbox_uid)).toMatchObject({ time_limit: 3750 });

      expect((await agent.ssh(facts, 'touch stop; sleep 1; cat starts')).stdout).toBe('started\nstarted\n');
      const ends = await Promise.all(jobs.map((job) => until(async () => (await nudge(job)).exit_code ?? false)));
      expect(ends).toEqual([0, 7]);
      await agent.call('sandbox.release', { sandbox_uid, confirm_retained: true });
      expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'released' });
    },
    { timings: { historyEvents: 60 } },
  ));

/** Runs a story in which no save ends, and a lease that is hurried would wait an hour for them. */
function withEndlessSaves(story) {
  let endSaves;
  const savesEnded = new Promise((resolve) => {
    endSaves = resolve;
  });
  const options = { timings: { hurryMs: HOUR }, wrap: () => ({ finishWork: () => savesEnded }) };
  return skippingWorld((world) => story(world).finally(endSaves), options);
}

test('late news of a spent budget does not put off the deletion, and if it is too late the saves get the whole hurry', () =>
  withEndlessSaves(async ({ agent, handle, get }) => {
    const [late, tooLate] = [(await agent.rent()).sandbox_uid, (await agent.rent()).sandbox_uid];
    const giveBack = (uid: string, delete_by: number) =>
      handle(uid).executeUpdate('give_back', { args: [{ why: 'budget_spent', delete_by }] });
    await giveBack(tooLate, Date.now() - MINUTE);
    await giveBack(late, Date.now() + 15_000);
    expect(await agent.waitFor(late, 'terminated')).toMatchObject({ end_reason: 'spend_limit' });
    expect(await get(tooLate)).toMatchObject({ phase: 'stopping_jobs' });
  }));

test('news of a spent budget that came in time still holds in a run that starts after the deletion was due', () =>
  withEndlessSaves(async ({ agent, handle, store, workflows }) => {
    const { sandbox_uid } = await agent.rent();
    const news = { why: 'budget_spent', delete_by: Date.now() + HOUR };
    const state = await handle(sandbox_uid).executeUpdate('give_back', { args: [news] });
    await handle(sandbox_uid).terminate();
    // The server's clock cannot be skipped while the saves' activity is open, so the state's times are moved back instead.
    const ending = { ...state.ending, hurry_at: Date.now() - 2 * MINUTE, delete_by: Date.now() - MINUTE };
    await workflows.startLease({ ...(await store.leases.get(sandbox_uid)), state: { ...state, ending } });
    expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'spend_limit' });
  }));

describe('unattended', () => {
  const plan = { time_limit: 3600, auto_extend: true, retain: ['results'] };
  /** A machine's own clock is not skipped, so a test says how long it has been idle. */
  const withIdleSeconds = (read) => (real) => ({
    lookAtWork: async (uid) => ({ ...(await real.lookAtWork(uid)), idleSeconds: read() }),
  });

  test('a 72-hour job on a one-hour lease extends it, and then it ends when idle with its results kept', () => {
    let idleSeconds = DAY / 1000;
    return skippingWorld(
      async ({ agent, skip, get, nudge, suggestIdle }) => {
        const facts = await agent.rent({ ...plan, idle_timeout_seconds: 86_400 });
        const { sandbox_uid } = facts;
        const job = await start(agent, sandbox_uid, `${UNTIL_TOLD}; mkdir results; echo trained > results/model`);
        await skip(72 * HOUR);
        await suggestIdle(sandbox_uid);
        const { status, time_limit } = await get(sandbox_uid);
        expect(status).toBe('running');
        expect(time_limit / 3600).toBeGreaterThan(72);
        expect(time_limit / 3600).toBeLessThanOrEqual(73);

        await agent.ssh(facts, 'touch stop');
        await until(async () => (await nudge(job)).state === 'succeeded');

        await agent.call('sandbox.extend', { sandbox_uid, seconds: 2 * 86_400 });
        const machineCannotBeRead = null;
        for (idleSeconds of [86_399, machineCannotBeRead]) {
          await suggestIdle(sandbox_uid);
          expect(await get(sandbox_uid)).toMatchObject({ status: 'running' });
        }
        idleSeconds = 86_400;
        await suggestIdle(sandbox_uid);
        const ended = await agent.waitFor(sandbox_uid, 'terminated');
        expect(ended).toMatchObject({ end_reason: 'idle', retain_error: null });
        expect(await unpack(agent, ended.retained_artifact_id, 'results/model')).toBe('trained\n');
      },
      // All in one run, since this server's clock can stop for good after continue-as-new.
      { wrap: withIdleSeconds(() => idleSeconds), timings: { historyEvents: 4000 } },
    );
  }, 400_000);

  test('a lease that is resumed while it makes up for a long sleep gets the overdue time once', () =>
    skippingWorld(async ({ agent, skip, handle, store, workflows }) => {
      const { sandbox_uid } = await agent.rent(plan);
      await start(agent, sandbox_uid);
      const beforeSleep = await store.leases.get(sandbox_uid);
      const hoursAfterResuming = async (sleepMs: number) => {
        await handle(sandbox_uid).terminate();
        await skip(sleepMs);
        await workflows.startLease(beforeSleep);
        return until(async () => {
          const { time_limit } = await handle(sandbox_uid).query('view');
          return time_limit > 3600 && time_limit / 3600;
        });
      };
      expect(await hoursAfterResuming(9 * HOUR)).toBeCloseTo(9.5, 1);
      // The sweep read the row just before that extension was stored, and replaces the run just after.
      expect(await hoursAfterResuming(1)).toBeCloseTo(9.5, 1);
    }));

  test('auto_extend stops at the spend limit, with the checkpoint kept', () =>
    skippingWorld(
      async ({ agent, skip, get }) => {
        const { sandbox_uid } = await agent.rent({ ...plan, experiment_id: 'night' });
        const job = await start(
          agent,
          sandbox_uid,
          `mkdir results; trap 'echo saved > results/checkpoint; exit' TERM; ${UNTIL_TOLD}`,
        );
        await skip(5 * HOUR);
        expect(await get(sandbox_uid)).toMatchObject({ status: 'running' });
        await skip(20 * MINUTE);
        const ended = await agent.waitFor(sandbox_uid, 'terminated');
        expect(ended).toMatchObject({
          end_reason: 'spend_limit',
          time_limit: 5.25 * 3600,
          detail: expect.stringContaining('experiment_limit_usd'),
        });
        expect(await agent.awaitEnd(job)).toMatchObject({ state: 'cancelled', reason: 'lease_ended' });
        expect(await unpack(agent, ended.retained_artifact_id, 'results/checkpoint')).toBe('saved\n');
      },
      { price: 2, rules: { experiment_limit_usd: 10.6 } },
    ));

  test('a machine that cannot be read is never idle, and is extended for only 30 minutes more', () => {
    let readable = true;
    const wrap = (real) => ({
      lookAtWork: async (uid) => ({ ...(await real.lookAtWork(uid)), ...(!readable && { idleSeconds: null }) }),
    });
    return skippingWorld(
      async ({ agent, skip, handle, suggestIdle }) => {
        const { sandbox_uid } = await agent.rent({ ...plan, idle_timeout_seconds: 600 });
        await start(agent, sandbox_uid);
        await skip(40 * MINUTE);
        readable = false;
        await handle(sandbox_uid).signal('reachable', { reachable: false, detail: 'No answer.' });
        await suggestIdle(sandbox_uid);
        await skip(55 * MINUTE);
        expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({
          end_reason: 'expired',
          time_limit: 5400,
        });
      },
      { wrap },
    );
  });
});
