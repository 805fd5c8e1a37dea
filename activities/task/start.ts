import type { ProjectContext } from '../../operations/context';
import { launchAttempt } from '../../operations/tasks/jobs';
import type { TaskRow } from '../../store/tasks/tasks';
import type { Dependencies } from '../dependencies';
import { actOnRefusal } from './refusals';
import { countMachineSlots } from './review';

/** `no_place`: the slot or the trial was taken meanwhile. `needs_decision`: it was refused, has ended or is unwanted. */
export type StartResult = 'under_way' | 'no_place' | 'needs_decision';

export async function startAttempt(
  context: Dependencies & ProjectContext,
  task: TaskRow,
  number: number,
  uid: string,
): Promise<StartResult> {
  const { store } = context;
  const slots = countMachineSlots(task.spec, (await store.leases.get(uid)).state);
  const trial = await store.trials.claim(task, number, { uid, slots });
  if (!trial) return 'no_place';
  try {
    await launchAttempt(context, task, trial);
  } catch (error) {
    await actOnRefusal(context, task, error);
    await store.trials.dropClaim(task, trial);
    return 'needs_decision';
  }
  await store.trials.begin(task, trial);

  // News of a cancel or of the job's end that came before the trial had begun found nothing to act on.
  const job = await store.jobs.get(trial.claimed_job_id ?? '');
  const { cancel_asked } = await store.trials.get(task.id, number);
  const isUnderWay = job.status === 'running' && job.ending === null && !cancel_asked;
  if (!isUnderWay) return 'needs_decision';
  return trial.sandbox_uid === uid ? 'under_way' : 'no_place';
}
