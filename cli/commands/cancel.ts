import type { Task } from '../../contract/task';
import { awaitJobEnd } from '../client/follow';
import { findJob } from '../client/names';
import { PatientClient } from '../client/patient-client';
import type { JsonFlag, TrialFlag } from '../flags';
import { describeJobEnd } from '../output/outcomes';
import { note, printJson, setInterruptMessage, showProgress, stopProgress } from '../output/terminal';
import { awaitTask } from '../tasks/follow';
import { findTaskIfMeant } from '../tasks/names';
import { describeTaskEnd, describeTrialEnd } from '../tasks/outcomes';
import { readResults } from '../tasks/trials';

type CancelFlags = JsonFlag & TrialFlag;

export async function cancel(name: string | undefined, flags: CancelFlags): Promise<void> {
  const client = new PatientClient();
  const task = await findTaskIfMeant(client, name, flags);
  await (task ? cancelTask(client, task, flags) : cancelJob(client, name, flags));
}

async function cancelTask(client: PatientClient, { task_id }: Task, { trial, json }: CancelFlags): Promise<void> {
  const stopping = await client.call('task.cancel', { task_id, trials: trial });
  setInterruptMessage(`The service goes on stopping ${trial ? 'those trials' : task_id}.`);
  const task = await awaitTask(client, stopping, trial);
  if (json) return printJson(await readResults(client, task_id, { trial }));
  if (!trial) return note(describeTaskEnd(task));
  for (const each of (await readResults(client, task_id, { trial })).trials) note(describeTrialEnd(each));
}

async function cancelJob(client: PatientClient, name: string | undefined, { json }: JsonFlag): Promise<void> {
  const { job_id } = await findJob(client, name, 'running');
  showProgress(`Stopping ${job_id}`);
  const stopping = await client.call('sandbox.job', { job_id, cancel: true });
  setInterruptMessage(`The service goes on stopping ${job_id}.`);
  const job = await awaitJobEnd(client, stopping);
  stopProgress();
  if (json) printJson(job);
  else note(describeJobEnd(job));
}
