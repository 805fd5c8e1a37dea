import { posix } from 'node:path';
import { isKept } from '../../contract/files';
import { leaseWorkdir } from '../../contract/lease';
import type { Offer } from '../../contract/offer';
import { paramText, type Slots, TRIALS_FOLDER, type Values } from '../../contract/task';
import type { Lease } from '../../store/records/leases';
import type { TaskRow } from '../../store/tasks/tasks';
import type { TrialRow } from '../../store/tasks/trials';
import type { ProjectContext } from '../context';
import { launchJob } from '../jobs/launch';

/** The port that torchrun and DeepSpeed take by default. Each slot has one of its own from here on. */
const FIRST_MASTER_PORT = 29_500;
/** A setup that hangs would keep its machine extending itself. */
const SETUP_TIMEOUT_SECONDS = 6 * 3600;

type Variables = Record<string, string>;

/** Only one variable may be set, because HIP counts within the GPUs that ROCR leaves it. */
function gpuVariables(slots: Slots, slot: number, { gpu }: Offer): Variables {
  if (!('gpusPerTrial' in slots)) return {};
  const indexes = Array.from({ length: slots.gpusPerTrial }, (_, each) => slot * slots.gpusPerTrial + each).join(',');
  const isAmd = /^MI\d/i.test(gpu ?? '');
  return isAmd ? { ROCR_VISIBLE_DEVICES: indexes } : { CUDA_VISIBLE_DEVICES: indexes, CUDA_DEVICE_ORDER: 'PCI_BUS_ID' };
}

/** Launches the attempt that a trial has claimed a slot for. A repeat gives the same job. */
export async function launchAttempt(context: ProjectContext, task: TaskRow, trial: TrialRow): Promise<void> {
  const { store } = context;
  const { spec } = task;
  const { number, claimed_job_id, sandbox_uid, slot } = trial;
  if (claimed_job_id === null || sandbox_uid === null || slot === null) throw new Error(`Trial ${number} has no slot.`);
  const { state } = await store.leases.get(sandbox_uid);
  const folder = posix.join(leaseWorkdir(state), TRIALS_FOLDER, String(number));
  const params: Values = JSON.parse(trial.params);
  const port = String(FIRST_MASTER_PORT + slot);
  const defaults = { MASTER_PORT: port, PET_MASTER_PORT: port, ...gpuVariables(spec.slots, slot, state.offer) };
  const env = {
    ...Object.fromEntries(Object.entries(defaults).filter(([name]) => !spec.secrets?.includes(name))),
    ...store.tasks.unseal(task).env,
    ...Object.fromEntries(Object.entries(params).map(([name, value]) => [name, paramText(value)])),
    MERV_OUTPUT_DIR: folder,
    MERV_TASK_ID: task.id,
    MERV_TRIAL: String(number),
    MERV_ATTEMPT: String(trial.attempts + (trial.is_fallback ? 0 : 1)),
  };
  const request = {
    sandbox_uid,
    name: `Trial ${number} of ${task.name}`,
    command: spec.command,
    timeout_seconds: spec.timeoutSeconds,
    stall_timeout_seconds: spec.stallTimeoutSeconds,
    stop_grace_seconds: spec.stopGraceSeconds,
    save_every_seconds: spec.saveEverySeconds,
    outputs: folder,
    secrets: spec.secrets,
    env,
  };
  const checkpoint = trial.checkpoint_id === null ? undefined : await store.files.find(trial.checkpoint_id);
  const checkpointId = checkpoint && isKept(checkpoint) ? checkpoint.id : undefined;
  await launchJob(context, request, { id: claimed_job_id, task_id: task.id, trial: number, checkpointId });
}

/** Pulls the task's image and shows that the machine can start it, before any trial depends on that. */
export async function launchImageCheck(
  context: ProjectContext,
  task: TaskRow,
  lease: Lease,
  id: string,
): Promise<void> {
  const request = {
    sandbox_uid: lease.id,
    name: `Image of ${task.name}`,
    command: 'true',
    timeout_seconds: SETUP_TIMEOUT_SECONDS,
    env: {},
  };
  await launchJob(context, request, { id, task_id: task.id });
}

export async function launchSetup(context: ProjectContext, task: TaskRow, lease: Lease, id: string): Promise<void> {
  const request = {
    sandbox_uid: lease.id,
    name: `Setup of ${task.name}`,
    command: task.spec.setup ?? '',
    timeout_seconds: SETUP_TIMEOUT_SECONDS,
    secrets: task.spec.secrets,
    env: { ...context.store.tasks.unseal(task).env, MERV_TASK_ID: task.id },
  };
  await launchJob(context, request, { id, task_id: task.id });
}
