import { join } from 'node:path';
import Database from 'better-sqlite3';
import { HAND_OVER_DUE } from '../../store/db/migrations/003-lease-states';
import { GATE, useWorld } from '../support/story';
import { until } from '../support/until';

// `live.check.ts` upgrades from the release's own build. Here its runs are stood in for by ones with its input.
const { world, rented } = useWorld();

/** Replaces a lease's run with one that has the flat state of database format 2, and that no worker has touched. */
async function asReleased({ sandbox_uid }) {
  const { temporal } = await world();
  const { input } = (await temporal.workflow.getHandle(sandbox_uid).fetchHistory()).events[0]
    .workflowExecutionStartedEventAttributes;
  const { timings } = JSON.parse(Buffer.from(input.payloads[0].data).toString());
  const row = await inDatabase((db) => db.prepare('select state from leases where id = ?').get(sandbox_uid));
  const { term, machine, ...basics } = JSON.parse(row.state);
  const state = { ...basics, ...term, ...machine, end_reason: null, ending_at: null, free: false };
  return temporal.workflow.start('leaseWorkflow', {
    workflowId: sandbox_uid,
    taskQueue: 'merv',
    args: [{ state, timings }],
    workflowIdConflictPolicy: 'TERMINATE_EXISTING',
  });
}

async function inDatabase(use) {
  const db = new Database(join((await world()).dataDir, 'merv.db'));
  try {
    return use(db);
  } finally {
    db.close();
  }
}

test("an upgrade moves open leases to new runs, with their jobs and with an operator's unread signals", async () => {
  const service = await world();
  const [extended, released, cancelled, current, odd] = await Promise.all([1, 2, 3, 4, 5].map(() => rented()));
  const job = await extended.start(`echo ready; ${GATE}; exit 7`);
  const runOf = async ({ sandbox_uid }) => (await service.temporal.workflow.getHandle(sandbox_uid).describe()).runId;
  const currentRun = await runOf(current);

  await service.kill('worker');
  await (await asReleased(extended)).signal('extend', 600);
  await (await asReleased(released)).signal('release');
  await (await asReleased(cancelled)).cancel();
  const unreadable = { taskQueue: 'merv', args: [], workflowIdConflictPolicy: 'TERMINATE_EXISTING' };
  await service.temporal.workflow.start('leaseWorkflow', { ...unreadable, workflowId: odd.sandbox_uid });
  await inDatabase((db) => db.prepare('insert into meta values (?, ?)').run(HAND_OVER_DUE, 'true'));
  await service.start('worker');

  const facts = () => extended.agent.call('sandbox.get', { sandbox_uid: extended.sandbox_uid });
  await until(async () => (await facts()).time_limit === 4200);
  extended.go();
  expect(await extended.agent.awaitEnd(job)).toMatchObject({ state: 'failed', exit_code: 7 });
  expect(await extended.run('true')).toMatchObject({ state: 'succeeded' });
  expect(await released.agent.waitFor(released.sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'released' });
  expect(await cancelled.agent.waitFor(cancelled.sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'operator' });
  expect(await odd.run('true')).toMatchObject({ state: 'succeeded' });
  expect(await runOf(current)).toBe(currentRun);
  expect(await facts()).toMatchObject({ status: 'running', time_limit: 4200 });
  expect(await inDatabase((db) => db.prepare('select * from meta where name = ?').all(HAND_OVER_DUE))).toEqual([]);
});
