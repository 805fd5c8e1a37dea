import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { MervClient, ToolOutput } from '../../api/client';
import { LIMITS } from '../../contract/limits';
import { isUnfinished, type Trial } from '../../contract/task';
import { removeHost } from '../../providers/local/host';
import { formatTrials } from '../tasks/table';
import { show, step } from './story';

const PATIENCE_MS = 240_000;

/** Runs a sweep as one task, and destroys a machine under it. `machinesDir` is where the local machines live. */
export async function runSweep(agent: MervClient, machinesDir: string): Promise<void> {
  step('5. Run a sweep of three learning rates on two machines, in one call (task.submit)');
  const { task_id } = await agent.call('task.submit', {
    name: 'demo',
    command: await readFile(join(__dirname, 'trial.sh'), 'utf8'),
    matrix: { LR: ['0.05', '0.01', '0.002'] },
    instance_type: 'local',
    max_machines: 2,
    save_every_seconds: LIMITS.shortestSaveSeconds,
  });
  const halfway = (await awaitTask(agent, task_id, ([first]) => first?.metrics?.epoch === 100)).trials?.[0];
  const lost = await readAttempt(agent, halfway);
  show(`Trial 0 of ${task_id} is halfway, and the service has saved its checkpoint:\n${lost.output?.text}`);

  step(`6. Destroy its machine, ${lost.sandbox_uid}, as a cloud might, and wait (task.get)`);
  const folder = (await readdir(machinesDir)).find((name) => name.includes(lost.sandbox_uid.slice('sbx_'.length)));
  if (!folder) throw new Error(`${lost.sandbox_uid} is not among this computer's machines.`);
  await removeHost(join(machinesDir, folder));
  const { state, detail, trials = [] } = await awaitTask(agent, task_id, () => false);
  if (state !== 'succeeded') throw new Error(`The sweep did not succeed. ${detail ?? ''}`);
  const resumed = await readAttempt(agent, trials[0]);
  show(`Its second attempt ran on ${resumed.sandbox_uid}:\n${resumed.output?.text}`);
  if (!resumed.output?.text.includes('checkpoint of epoch 100')) throw new Error('The trial started from nothing.');

  step('7. The sweep has succeeded and given its machines back. Its table, sorted by loss:');
  const sorted = await agent.call('task.get', { task_id, sort: 'loss' });
  show(formatTrials(sorted.trials ?? [], 'loss'));
}

/** Gives the task once it has ended, or its trials are as wanted. */
async function awaitTask(
  agent: MervClient,
  task_id: string,
  isReached: (trials: Trial[]) => boolean,
): Promise<ToolOutput<'task.get'>> {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; ) {
    const task = await agent.call('task.get', { task_id });
    if (!isUnfinished(task) || isReached(task.trials ?? [])) return task;
    await agent.call('task.get', { task_id, wait_seconds: 0.5 });
  }
  throw new Error('The sweep took more than four minutes.');
}

function readAttempt(agent: MervClient, trial: Trial | undefined): Promise<ToolOutput<'sandbox.job'>> {
  if (!trial?.job_id) throw new Error('The first trial never started.');
  return agent.call('sandbox.job', { job_id: trial.job_id, stream: 'stdout' });
}
