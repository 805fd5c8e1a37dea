import { Refusal } from '../contract/errors';
import { isCopy, isOpen } from '../contract/job';
import type { Call, Made } from '../store/calls';
import type { JobRow, NewJob } from '../store/jobs';
import { receiptSignal, runUpdate } from '../workflows/messages';
import { notRunning, refresh } from './target';
import type { Context } from './tool';

/** Stores a job and has its lease take it on. A lease that refuses leaves nothing behind. */
export async function startJob(context: Context, job: NewJob, call?: Call): Promise<JobRow> {
  const made = await context.store.jobs.propose(job, call);
  if (made.id !== job.id) return resumeJob(context, made, call);
  await offer(context, made, isCopy(job));
  return answer(context, made, call);
}

/** The job that an earlier call made. That call may have been cut off at any step, or may still be under way. */
export async function resumeJob(context: Context, made: Made, call?: Call): Promise<JobRow> {
  const job = await context.store.jobs.find(made.id);
  if (job?.accepted) return job;
  if (job && isOpen(job)) await offer(context, made, isCopy(job));
  return answer(context, made, call);
}

/** Withdraws the job if its lease refuses it. */
async function offer({ store, workflows }: Context, made: Made, copy: boolean): Promise<void> {
  try {
    await workflows.update(made.sandbox_uid, runUpdate, { job_id: made.id, copy });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    // If another try got through, the job may have run, and to forget it would let it run again elsewhere.
    if (!(await workflows.signalJob(made, receiptSignal))) await store.jobs.withdraw(made.id);
  }
}

async function answer(context: Context, made: Made, call?: Call): Promise<JobRow> {
  const { store } = context;
  const job = await store.jobs.accepted(await store.jobs.find(made.id));
  if (job) return job;
  if (call) await store.calls.release(call, made);
  throw notRunning(await refresh(context, await store.leases.get(made.sandbox_uid)));
}
