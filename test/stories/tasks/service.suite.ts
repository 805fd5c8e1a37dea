import { existsSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { GATE } from '../../support/story';
import { until } from '../../support/until';
import { download } from '../results/artifacts';
import { openGate, submit, workspaceFile, world } from './harness';

/** Puts a task's rows back to how a crash leaves them between a launch and its record. */
function forgetThatAttemptBegan(task_id: string) {
  const db = new Sqlite(join(world.dataDir, 'merv.db'));
  db.prepare(
    `update trials set state = 'queued', claimed_job_id = job_id, job_id = null, attempts = 0 where task_id = ?`,
  ).run(task_id);
  db.prepare('update tasks set queued = 1, running = 0 where id = ?').run(task_id);
  db.close();
}

test('no trial runs again after a crash: not one that ended meanwhile, nor one whose start was not recorded', async () => {
  const command = `echo x >>runs; ${GATE}; cp runs $MERV_OUTPUT_DIR; touch done`;
  const tasks = await Promise.all([submit({ command }), submit({ command })]);
  const [finishing, unrecorded] = tasks;
  const uids = await Promise.all(tasks.map((task) => task.machineWith('runs')));
  await unrecorded.waitUntil(({ counts }) => counts.running === 1);

  await world.kill('worker');
  openGate(uids[0]);
  await until(() => existsSync(workspaceFile(uids[0], 'done')));
  forgetThatAttemptBegan(unrecorded.task_id);
  // Not even the task's workflow is left, so the sweep has to resume it from its rows.
  await world.temporal.workflow.getHandle(finishing.task_id).terminate();
  await world.start('worker');
  await unrecorded.waitUntil(({ counts }) => counts.running === 1);
  openGate(uids[1]);

  for (const task of tasks) {
    const { state, trials } = await task.end();
    expect([state, trials[0].attempts]).toEqual(['succeeded', 1]);
    expect((await download(task.agent, trials[0].artifact_id)).read('runs').toString()).toBe('x\n');
    expect(await task.machinesGone()).toHaveLength(1);
  }
});
