import type { JobRow } from '../../store/records/jobs';
import type { TaskRow } from '../../store/tasks/tasks';
import type { TrialRow } from '../../store/tasks/trials';

/** A restored attempt that fails this soon may have failed to read its checkpoint. */
const LOADING_MS = 600_000;

/**
 * - `recover`: it lost its machine. `pause`: its machine ended for lack of money, which is not counted against it.
 * - `fall_back`: it is tried once from the earlier checkpoint, which counts as neither an attempt nor a retry.
 */
export type Verdict = 'succeed' | 'fail' | 'cancel' | 'retry' | 'recover' | 'pause' | 'fall_back';

export interface Evidence {
  task: Pick<TaskRow, 'spec' | 'reason'>;
  trial: Pick<TrialRow, 'cancel_asked' | 'retries_used' | 'recoveries_used' | 'is_fallback' | 'fallback_checkpoint_id'>;
  job: Pick<JobRow, 'state' | 'reason' | 'started_at' | 'finished_at'>;
  lastSaveIsWhole: boolean;
  leaseRanOutOfMoney: boolean;
}

function endedEarly({ started_at, finished_at }: Evidence['job']): boolean {
  return started_at === null || (finished_at ?? started_at) - started_at < LOADING_MS;
}

/** A try from the earlier checkpoint that got no further has shown nothing against the newest, which is then put back. */
export const isFutileFallback = ({ trial, job }: Pick<Evidence, 'trial' | 'job'>): boolean =>
  trial.is_fallback === 1 && job.state !== 'succeeded' && endedEarly(job);

/** What becomes of a trial whose attempt has ended. */
export function judgeAttempt({ task, trial, job, lastSaveIsWhole, leaseRanOutOfMoney }: Evidence): Verdict {
  if (job.state === 'succeeded') return lastSaveIsWhole ? 'succeed' : 'fail';
  if (job.reason === 'cancel') return 'cancel';

  const isUnwanted = trial.cancel_asked === 1 || task.reason !== null;
  const lostItsMachine = job.reason === 'lease_ended' || job.reason === 'machine_lost' || job.reason === 'lost';
  if (lostItsMachine) {
    if (isUnwanted) return 'cancel';
    if (leaseRanOutOfMoney) return 'pause';
    return trial.recoveries_used < task.spec.maxRecoveries ? 'recover' : 'fail';
  }

  if (isUnwanted) return 'fail';
  // A launch that failed on the machine never read the checkpoint. One whose restore failed has no start at all.
  const failedToLaunch = job.reason === 'launch_failed' && job.started_at !== null;
  const mayHaveFailedToLoad = job.state === 'failed' && endedEarly(job) && !failedToLaunch;
  const canFallBack = !trial.is_fallback && trial.fallback_checkpoint_id !== null;
  if (mayHaveFailedToLoad && canFallBack) return 'fall_back';
  return trial.retries_used < task.spec.retries ? 'retry' : 'fail';
}
