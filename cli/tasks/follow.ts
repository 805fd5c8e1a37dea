import { isUnfinished, type Task, type Trial } from '../../contract/task';
import type { PatientClient } from '../client/patient-client';
import type { JsonFlag, TrialFlag } from '../flags';
import { note, print, printJson, setInterruptMessage, showProgress, stopProgress } from '../output/terminal';
import { describeCost, describeCounts, describeNextSteps, describeTrialEnd, noteSummary } from './outcomes';
import { formatTrials, sortOrExplain } from './table';
import { readResults } from './trials';

/** Short, because the service ends a wait only when work does, and the progress also shows machines and cost. */
const WAIT_SECONDS = 2;
/** A longer table would push what failed off the screen. */
const ROWS_AT_END = 100;

export interface FollowFlags extends JsonFlag, TrialFlag {
  sort?: string;
}

function showTaskProgress(task: Task): void {
  const machines = task.sandbox_uids.length;
  const counts = `${describeCounts(task)}${machines > 0 ? `, ${machines} machine${machines === 1 ? '' : 's'}` : ''}`;
  const line = `${counts}, ${describeCost(task)}. ${task.detail ?? ''}`.trim();
  showProgress(`${counts}. ${task.detail ?? ''}`.trim(), describeCost(task), line);
}

/** Gives the task after a short wait, which the end of a trial cuts short if `after` is given. Outlasts any outage. */
export const pollTask = (client: PatientClient, task_id: string, after?: string): Promise<Task> =>
  client.call('task.get', { task_id, after, limit: 0, wait_seconds: WAIT_SECONDS }, Infinity);

/** Shows progress until the task has ended, or else those of its trials. */
export async function awaitTask(client: PatientClient, task: Task, trial?: number[]): Promise<Task> {
  const { task_id } = task;
  const isOver = async (): Promise<boolean> =>
    trial !== undefined && !(await readResults(client, task_id, { trial })).trials.some(isUnfinished);
  let latest = task;
  while (isUnfinished(latest) && !(await isOver())) {
    showTaskProgress(latest);
    latest = await pollTask(client, task_id, trial && latest.cursor);
  }
  stopProgress();
  return latest;
}

/** A trial that was stopped may have exited with 0, and must still not pass for a success. */
const trialExitCode = ({ state, exit_code }: Trial): number => (state === 'succeeded' ? 0 : exit_code || 1);

/** Waits for the task or some of its trials, prints their table, and sets the exit code. */
export async function followToResults(client: PatientClient, task: Task, flags: FollowFlags): Promise<void> {
  const { trial, sort, json } = flags;
  if (isUnfinished(task)) setInterruptMessage(...describeNextSteps(task));
  await awaitTask(client, task, trial);
  const results = await readResults(client, task.task_id, { trial });
  const { trials, problem } = sortOrExplain(results.trials, sort);
  if (problem) note(problem);
  if (trial) process.exitCode = trials.map(trialExitCode).find((code) => code !== 0);
  else if (results.state !== 'succeeded') process.exitCode = 1;
  if (json) return printJson({ ...results, trials });

  console.log(formatTrials(trials.slice(0, ROWS_AT_END), sort));
  if (trials.length > ROWS_AT_END) note(`See all ${trials.length} with: merv-sandboxes results ${task.task_id}`);
  if (!trial) return noteSummary(results);
  for (const each of trials.slice(0, ROWS_AT_END)) note(describeTrialEnd(each));
}

/** What `submit` and `resume` do once the service has the task. */
export async function followOrDetach(
  client: PatientClient,
  task: Task,
  { detach, trial, sort, json }: FollowFlags & { detach?: boolean },
): Promise<void> {
  if (!detach) return followToResults(client, task, { trial, sort, json });
  if (isUnfinished(task)) for (const line of describeNextSteps(task)) note(line);
  if (json) printJson(task);
  else print(task.task_id);
}
