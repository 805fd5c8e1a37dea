import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { activityInfo } from '@temporalio/activity';
import { EXTRAS, FakeAws } from '../fakes/aws';
import { until } from '../support/until';
import { HOUR, MINUTE, skippingWorld } from './skipping-world';

const MINUTES_ON_EACH_MACHINE = 270;
const MACHINES = 16;
const WAIT_MS = 120_000;

/** Works until the test says that time has passed. It then writes a checkpoint: at once, or only when told to stop. */
const TRAINING = `
  minutes=$(cat "$MERV_OUTPUT_DIR/minutes" 2>/dev/null || echo 0)
  checkpoint() { echo $minutes >"$MERV_OUTPUT_DIR/minutes"; echo "{\\"minutes\\": $minutes}" >"$MERV_OUTPUT_DIR/metrics.json"; }
  trap 'checkpoint; exit 0' TERM
  touch started
  until [ -e later ]; do sleep 0.1; done
  minutes=$((minutes + ${MINUTES_ON_EACH_MACHINE}))
  if [ $minutes = $((72 * 60)) ]; then checkpoint; exit 0; fi
  [ ! -e unasked ] || checkpoint
  touch worked
  sleep 9999 & wait`;

let cloud: FakeAws;

beforeEach(async () => {
  cloud = await new FakeAws().start();
});

afterEach(async () => {
  jest.restoreAllMocks();
  await cloud.stop();
});

const inWorkspace = (machine, name: string) => join(machine.dir, 'disk/workspace', name);

/** Gives the machine on which that attempt has started. */
async function awaitAttempt(get, attempts: number) {
  await until(async () => expect((await get()).trials).toMatchObject([{ state: 'running', attempts }]), WAIT_MS);
  const machine = cloud.machines.at(-1);
  await until(() => existsSync(inWorkspace(machine, 'started')), WAIT_MS);
  return machine;
}

async function submit(agent, input) {
  const { task_id } = await agent.call('task.submit', { instance_type: 'g6.xlarge', save_every_seconds: 5, ...input });
  const get = () => agent.call('task.get', { task_id });
  const end = async () => {
    await until(async () => (await get()).finished_at !== null, WAIT_MS);
    const leases = () => agent.call('sandbox.list').then(({ sandboxes }) => sandboxes.toReversed());
    await until(async () => (await leases()).every(({ status }) => status === 'terminated'), WAIT_MS);
    expect(cloud.holdings()).toEqual([]);
    return { task: await get(), leases: await leases() };
  };
  return { get, end };
}

/** Lets this process's clock follow the server's, so that the books count the time that is skipped. */
function followServerClock() {
  const realNow = Date.now;
  let aheadMs = 0;
  jest.spyOn(Date, 'now').mockImplementation(() => realNow() + aheadMs);
  const catchingUp =
    (activity) =>
    (...args) => {
      aheadMs = Math.max(aheadMs, activityInfo().currentAttemptScheduledTimestampMs - realNow());
      return activity(...args);
    };
  return {
    wrap: (real) => Object.fromEntries(Object.entries(real).map(([name, activity]) => [name, catchingUp(activity)])),
    async sleep(skip, ms: number) {
      const wakeAt = Date.now() + ms;
      await skip(ms);
      aheadMs = Math.max(aheadMs, wakeAt - realNow());
    },
  };
}

test('a 72-hour trial goes through 15 preemptions to one success, and costs what the moving price adds up to', () => {
  const clock = followServerClock();
  const story = async ({ agent, skip, store }) => {
    const start = Date.now();
    const blocks = Array.from({ length: 14 }, (_, n) => ({ at: start + 6 * HOUR * n, usd: [0.2, 0.5, 0.35][n % 3] }));
    cloud.spotRates.push(...blocks.map((block) => ({ ...block, type: 'g6.xlarge', zone: 'us-east-1a' })));
    const { get, end } = await submit(agent, { market: 'spot', command: TRAINING });

    for (let attempt = 1; attempt <= MACHINES; attempt++) {
      const machine = await awaitAttempt(get, attempt);
      await until(() => machine.askedForNotice, WAIT_MS);
      await clock.sleep(skip, MINUTES_ON_EACH_MACHINE * MINUTE);

      const getsNotice = attempt % 2 === 1;
      if (!getsNotice) writeFileSync(inWorkspace(machine, 'unasked'), '');
      writeFileSync(inWorkspace(machine, 'later'), '');
      if (attempt === MACHINES) break;
      await until(() => existsSync(inWorkspace(machine, 'worked')), WAIT_MS);
      if (getsNotice) {
        machine.hasNotice = true;
      } else {
        const minutes = attempt * MINUTES_ON_EACH_MACHINE;
        const saved = { metrics: { minutes }, detail: null };
        await until(async () => expect((await get()).trials).toMatchObject([saved]), WAIT_MS);
        await cloud.preempt(machine);
      }
    }

    const { task, leases } = await end();
    expect(task).toMatchObject({ state: 'succeeded', trials: [{ attempts: MACHINES, metrics: { minutes: 72 * 60 } }] });
    expect(leases.map(({ end_reason }) => end_reason)).toEqual([...Array(15).fill('preempted'), 'released']);
    const attempts = await store.trials.listAttempts(task.task_id, 0);
    expect(attempts.map(({ state, status }) => `${state} ${status}`)).toEqual([
      ...Array.from({ length: 15 }, (_, n) => (n % 2 ? 'failed unknown' : 'failed lost')),
      'succeeded finished',
    ]);

    let [hours, usd] = [0, 0];
    for (const { ordered_at, terminated_at } of leases) {
      for (const block of blocks) {
        const from = Math.max(Date.parse(ordered_at), block.at);
        const inBlock = Math.max(0, Math.min(Date.parse(terminated_at), block.at + 6 * HOUR) - from) / HOUR;
        hours += inBlock;
        usd += inBlock * (block.usd + EXTRAS);
      }
    }
    const costs = {
      cost_usd: expect.closeTo(usd, 3),
      on_demand_cost_usd: expect.closeTo(hours * cloud.offer.price_usd_per_hour, 3),
    };
    expect(task).toMatchObject(costs);
    expect(await agent.call('spend.report')).toMatchObject({ spot: costs, all_time: { accrued_usd: costs.cost_usd } });
    // By hand: 24 hours at each of $0.20, $0.50 and $0.35 are $25.20, and 72 of the disk and the address $1.15. The rest
    // is the real time that the machines took to boot and to go.
    expect(task.cost_usd).toBeGreaterThan(26.34);
    expect(task.cost_usd).toBeLessThan(26.36 + (hours - 72) * 0.52);
  };
  return skippingWorld(story, { cloud, watched: true, outlastJobs: true, wrap: clock.wrap });
}, 880_000);

test('with "any", a reclaimed offer is avoided for a while, and a trial that gets nowhere goes on demand', () => {
  const clock = followServerClock();
  const story = async ({ agent, skip }) => {
    const { get, end } = await submit(agent, {
      market: 'any',
      command: 'touch started; until [ -e later ]; do sleep 0.1; done',
    });
    // Each machine on demand is lost too, once the spot offer has been avoided for long enough.
    for (let attempt = 1; attempt <= 6; attempt++) {
      const machine = await awaitAttempt(get, attempt);
      await until(async () => (await agent.call('sandbox.list', { status: 'cleanup_pending' })).sandboxes.length === 0);
      if (!machine.isSpot) await clock.sleep(skip, 31 * MINUTE);
      await (machine.isSpot ? cloud.preempt(machine) : cloud.remove(machine));
    }
    writeFileSync(inWorkspace(await awaitAttempt(get, 7), 'later'), '');
    const { task, leases } = await end();
    expect(task.state).toBe('succeeded');
    expect(leases.map(({ market }) => market).join(' ')).toBe('spot on_demand spot on_demand spot on_demand on_demand');
  };
  return skippingWorld(story, { cloud, watched: true, outlastJobs: true, wrap: clock.wrap });
}, 400_000);
