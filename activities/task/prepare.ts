import { Refusal } from '../../contract/errors';
import { newId } from '../../contract/ids';
import { isOpen } from '../../contract/job';
import { leaseWorkdir } from '../../contract/lease';
import { COPIED_LIST } from '../../contract/rescue';
import type { TaskSpec } from '../../contract/task';
import { writeFiles } from '../../machine/files/write';
import type { ProjectContext } from '../../operations/context';
import { copyTaskInput } from '../../operations/files/copy';
import { launchImageCheck, launchSetup } from '../../operations/tasks/jobs';
import { giveMachineBack } from '../../operations/tasks/machines';
import type { JobRow } from '../../store/records/jobs';
import { type Lease, type Preparation, parsePreparation } from '../../store/records/leases';
import type { TaskRow } from '../../store/tasks/tasks';
import { connectToMachine, type Dependencies } from '../dependencies';
import { actOnRefusal } from './refusals';

// How a task makes a machine ready: its image, a copy for each input, its files, its setup, and a listing of what all
// that has left.

const TRIES = 2;
const LISTING_MS = 120_000;

type PreparationStep = { name: string } & (
  | { kind: 'image' }
  | { kind: 'input'; input: TaskSpec['inputs'][number] }
  | { kind: 'files' }
  | { kind: 'setup' }
  | { kind: 'listing' }
);

type Context = Dependencies & ProjectContext;

function listSteps({ image, inputs, hasFiles, setup }: TaskSpec): PreparationStep[] {
  const steps = inputs.map((input, index): PreparationStep => ({ kind: 'input', name: `input ${index + 1}`, input }));
  if (hasFiles) steps.push({ kind: 'files', name: 'files' });
  if (setup) steps.push({ kind: 'setup', name: 'setup' });
  if (steps.length > 0) steps.push({ kind: 'listing', name: 'listing of its files' });
  return image ? [{ kind: 'image', name: 'image' }, ...steps] : steps;
}

export const isPrepared = (spec: TaskSpec, lease: Lease): boolean =>
  parsePreparation(lease).stepsDone >= listSteps(spec).length;

/** The name of the step that the machine is at, unless that step's job is under way. */
export async function findDuePreparation(
  { store }: Dependencies,
  spec: TaskSpec,
  lease: Lease,
): Promise<string | undefined> {
  const { stepsDone, jobId } = parsePreparation(lease);
  const job = jobId === undefined ? undefined : await store.jobs.find(jobId);
  return job?.accepted && isOpen(job) ? undefined : listSteps(spec)[stepsDone]?.name;
}

/** Takes the machine as far as it can go without waiting for a job. */
export async function prepareMachine(context: Context, task: TaskRow, uid: string): Promise<void> {
  const { store } = context;
  try {
    for (;;) {
      const lease = await store.leases.get(uid);
      const step = listSteps(task.spec)[parsePreparation(lease).stepsDone];
      const next = step && lease.status === 'running' ? await advance(context, task, lease, step) : undefined;
      if (!next || !(await store.leases.recordPreparation(lease, next))) return;
    }
  } catch (error) {
    const cannotRunImages = error instanceof Refusal && error.details.field === 'image';
    if (cannotRunImages && (await imageRanElsewhere(context, task, uid)))
      await giveMachineBack(context, uid, { why: 'unfit' });
    else await actOnRefusal(context, task, error);
  }
}

/** If so, this machine is at fault or the registry is down, and neither should stop the trials on other machines. */
async function imageRanElsewhere({ store }: Context, task: TaskRow, uid: string): Promise<boolean> {
  const leases = await store.leases.ofTask(task.id);
  // The image is the first step.
  return leases.some((lease) => lease.id !== uid && parsePreparation(lease).stepsDone > 0);
}

/** Gives what to record next. Undefined if there is nothing more to do for now. */
async function advance(
  context: Context,
  task: TaskRow,
  lease: Lease,
  step: PreparationStep,
): Promise<Preparation | undefined> {
  const { stepsDone, failures, jobId } = parsePreparation(lease);
  const stepIsDone = { stepsDone: stepsDone + 1, failures: 0 };
  if (step.kind === 'files') {
    await writeFiles(
      connectToMachine(context, lease),
      leaseWorkdir(lease.state),
      context.store.tasks.unseal(task).files,
    );
    return stepIsDone;
  }
  if (step.kind === 'listing') {
    await listAsCopied(context, lease);
    return stepIsDone;
  }
  // The id is stored before the job is launched, so that a crash in between cannot lead to a second job.
  if (jobId === undefined) return { stepsDone, failures, jobId: newId('job') };

  const job = await context.store.jobs.find(jobId);
  if (!job?.accepted) {
    if (step.kind === 'image') await launchImageCheck(context, task, lease, jobId);
    else if (step.kind === 'setup') await launchSetup(context, task, lease, jobId);
    else await copyTaskInput(context, lease, step.input, { id: jobId, task_id: task.id });
    return undefined;
  }
  if (isOpen(job)) return undefined;
  if (job.state === 'succeeded') return stepIsDone;
  await requireOwnFailure(context, job);
  if (failures + 1 < TRIES) return { stepsDone, failures: failures + 1 };
  if (step.kind === 'image' && (await imageRanElsewhere(context, task, lease.id))) {
    await giveMachineBack(context, lease.id, { why: 'unfit' });
    return undefined;
  }
  const detail = `Its ${step.name} failed twice on ${lease.id}. See failures.`;
  await context.store.tasks.stop(task, { reason: 'setup_failed', detail, failedSetupJobId: job.id });
  return undefined;
}

/** A job that ended with its machine says nothing against the task. The lease's row may not show that ending yet. */
async function requireOwnFailure({ workflows }: Context, { reason, sandbox_uid }: JobRow): Promise<void> {
  const state = await workflows.readLeaseState(sandbox_uid);
  const machineIsEnding =
    reason === 'lease_ended' || reason === 'machine_lost' || (state && state.status !== 'running');
  if (machineIsEnding) throw new Refusal('not_running', `${sandbox_uid} has ended.`);
}

/** A rescue leaves out what is on that list, so that inputs and installations do not displace what the trials wrote. */
async function listAsCopied(context: Context, lease: Lease): Promise<void> {
  const args = ['stamps', leaseWorkdir(lease.state), COPIED_LIST];
  await connectToMachine(context, lease).call('trial', args, { timeoutMs: LISTING_MS });
}
