import { Refusal } from '../../contract/errors';
import { isCopy, isOpen } from '../../contract/job';
import type { Call, EarlierResult } from '../../store/records/calls';
import { type JobRow, type NewJob, parseSpec } from '../../store/records/jobs';
import { receiptSignal, runUpdate } from '../../workflows/messages';
import type { ProjectContext, ServiceContext } from '../context';
import { notRunning, refreshLease } from '../leases/current-state';

/** A job that a task starts. The task has chosen and stored its id beforehand, which serves as its idempotency key. */
export interface PartOfTask {
  id: string;
  task_id: string;
  trial?: number;
  checkpointId?: string;
}

export const describeTaskCall = ({ store, project }: ProjectContext, { id }: PartOfTask): Call =>
  store.calls.describe(project.id, 'job of a task', id, null);

export function asPartOfTask(job: NewJob, part: PartOfTask | undefined): NewJob {
  if (!part) return job;
  const { id, task_id, trial, checkpointId } = part;
  return { ...job, id, label: id, task_id, trial, spec: { ...job.spec, checkpointId } };
}

/**
 * Every job, a command or a copy, starts in three steps: its row is proposed, it is submitted to its lease, and its
 * row is marked as accepted. A job that its lease refuses is withdrawn, and leaves nothing behind.
 */
export async function submitJob(context: ServiceContext, job: NewJob, call?: Call): Promise<JobRow> {
  const proposed = await context.store.jobs.propose(job, call);
  const anotherTryWasFirst = proposed.id !== job.id;
  if (anotherTryWasFirst) return resubmitJob(context, proposed, call);
  await submitToLease(context, proposed, isCopy(job), job.spec.outputs);
  return markAcceptedOrRefuse(context, proposed, call);
}

/** Finishes what an earlier try of the same call began. It may have been cut off at any step, or still be under way. */
export async function resubmitJob(context: ServiceContext, proposed: EarlierResult, call?: Call): Promise<JobRow> {
  const job = await context.store.jobs.find(proposed.id);
  if (job?.accepted) return job;
  if (job && isOpen(job)) await submitToLease(context, proposed, isCopy(job), parseSpec(job).outputs);
  return markAcceptedOrRefuse(context, proposed, call);
}

async function submitToLease(
  { store, workflows }: ServiceContext,
  job: EarlierResult,
  copy: boolean,
  outputs?: string,
): Promise<void> {
  try {
    await workflows.update(job.sandbox_uid, runUpdate, { job_id: job.id, copy, has_outputs: outputs !== undefined });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    // If another try got through, the job may have run, and to forget it would let it run again elsewhere.
    const hasWorkflow = await workflows.signalJob(job, receiptSignal);
    if (!hasWorkflow) await store.jobs.withdraw(job.id);
  }
}

/** A job whose row is gone was withdrawn, so its key is freed and the lease's state is given as the reason. */
async function markAcceptedOrRefuse(context: ServiceContext, proposed: EarlierResult, call?: Call): Promise<JobRow> {
  const { store } = context;
  const job = await store.jobs.ensureAccepted(await store.jobs.find(proposed.id));
  if (job) return job;
  if (call) await store.calls.release(call, proposed);
  throw notRunning(await refreshLease(context, await store.leases.get(proposed.sandbox_uid)));
}
