import { isSetupFailure, isUnfinished, type Task, type Trial } from '../../contract/task';
import { describeParams } from '../../contract/trial-columns';
import { type LogOptions, printLogs } from '../client/follow';
import type { PatientClient } from '../client/patient-client';
import type { TrialFlag } from '../flags';
import { note, setInterruptMessage } from '../output/terminal';
import { pollTask } from './follow';
import { describeNextSteps, describeTrialEnd } from './outcomes';
import { readResults } from './trials';

/** Prints each trial's latest attempt, one trial after another, and then a setup that failed. */
export async function printTaskLogs(client: PatientClient, task: Task, flags: LogOptions & TrialFlag): Promise<void> {
  const { task_id } = task;
  if (isUnfinished(task)) setInterruptMessage(...describeNextSteps(task));
  const { trials } = await readResults(client, task_id, flags);
  for (const trial of trials) {
    if (flags.follow) await followTrial(client, task_id, trial.trial, flags);
    else await printAttempt(client, trial, flags);
  }
  if (!flags.follow && trials.every(({ job_id }) => job_id === null)) note('No such trial has started.');

  const { failures = [] } = await client.call('task.get', { task_id, limit: 0 });
  const setupJobId = failures.find(isSetupFailure)?.job_id;
  if (!setupJobId) return;
  note('==> The setup, which failed <==');
  await printLogs(client, await client.call('sandbox.job', { job_id: setupJobId }), flags);
}

async function printAttempt(client: PatientClient, trial: Trial, options: LogOptions): Promise<void> {
  const { job_id, attempts, params } = trial;
  if (job_id === null) return;
  const parts = [`Trial ${trial.trial}`, attempts > 1 && `attempt ${attempts}`, describeParams(params)];
  note(`==> ${parts.filter(Boolean).join(', ')} <==`);
  await printLogs(client, await client.call('sandbox.job', { job_id }), options);
}

/** Waits for the trial to start, and goes on with each new attempt until the trial has ended. */
async function followTrial(client: PatientClient, task_id: string, number: number, options: LogOptions): Promise<void> {
  let printedJobId: string | null = null;
  for (;;) {
    const { trials, cursor } = await readResults(client, task_id, { trial: [number] });
    const trial = trials[0] as Trial;
    if (trial.job_id !== printedJobId) await printAttempt(client, trial, options);
    else if (isUnfinished(trial)) await pollTask(client, task_id, cursor);
    else return note(describeTrialEnd(trial));
    printedJobId = trial.job_id;
  }
}
