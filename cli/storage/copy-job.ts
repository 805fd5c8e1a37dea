import { isOpen, type Job } from '../../contract/job';
import type { PatientClient } from '../client/patient-client';
import { showBytes } from '../output/progress-bar';
import { setInterruptMessage, stopProgress } from '../output/terminal';

/** Waits for a copy that the service makes between a machine and storage, and throws unless it succeeds. */
export async function awaitCopy(client: PatientClient, started: Job): Promise<void> {
  const { job_id, sandbox_uid } = started;
  setInterruptMessage(`The copy goes on. Stop it with \`merv-sandboxes cancel ${job_id}\`.`);
  let job = started;
  while (isOpen(job)) {
    const { saving } = await client.call('sandbox.get', { sandbox_uid }, Infinity);
    showBytes(started.name, saving?.done_bytes ?? 0, saving?.total_bytes ?? null);
    job = await client.call('sandbox.job', { job_id, wait_seconds: 1 }, Infinity);
  }
  stopProgress();
  if (job.state !== 'succeeded') throw new Error(`The copy did not succeed. ${job.detail ?? `It is ${job.state}.`}`);
}
