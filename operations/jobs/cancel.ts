import { Refusal } from '../../contract/errors';
import { isOpen } from '../../contract/job';
import { cancelSignal } from '../../workflows/messages';
import type { ProjectContext } from '../context';

/** Asks a job to stop, and does not wait for it. The wish is stored first, so it holds even if the signal is lost. */
export async function cancelJob({ store, workflows, project }: ProjectContext, jobId: string): Promise<void> {
  const job = await store.jobs.get(jobId, project.id);
  if (!isOpen(job)) return;
  await store.jobs.askCancel(job);
  try {
    await workflows.wakeJob(job, cancelSignal);
  } catch (error) {
    // A refusal means that the lease has just ended, and the job with it.
    if (!(error instanceof Refusal)) throw error;
  }
}
