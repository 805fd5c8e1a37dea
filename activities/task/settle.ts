import { isOpen } from '../../contract/job';
import { leaseEnding } from '../../contract/lease-state';
import { isSpot } from '../../contract/market';
import type { TaskState } from '../../contract/task';
import type { Db } from '../../store/db/tables';
import { recordRecoveryIfRunning } from '../../store/records/experiments';
import { type FileRow, isDownloadable } from '../../store/records/files';
import { forgetSecrets } from '../../store/records/job-secrets';
import type { JobRow } from '../../store/records/jobs';
import { type Checkpoints, EMPTY_FOLDER, NO_CHECKPOINTS, replaceCheckpoints } from '../../store/tasks/checkpoints';
import type { TaskRow } from '../../store/tasks/tasks';
import type { TrialRow } from '../../store/tasks/trials';
import type { Dependencies } from '../dependencies';
import { outputsArtifactId } from '../save/targets';
import { adoptAsCheckpoint } from './checkpoint';
import { isFutileFallback, judgeAttempt, type Verdict } from './judge';
import { readMetrics } from './metrics';

const STATE_AFTER: Record<Verdict, TaskState> = {
  succeed: 'succeeded',
  fail: 'failed',
  cancel: 'cancelled',
  retry: 'queued',
  recover: 'queued',
  pause: 'queued',
  fall_back: 'queued',
};

function explain(verdict: Verdict, job: JobRow): string | null {
  switch (verdict) {
    case 'recover':
    case 'pause':
      return `It lost ${job.sandbox_uid}, and goes on from its last checkpoint.`;
    case 'fall_back':
      return 'It failed soon after its checkpoint was restored, and is tried once from the one before.';
    case 'fail':
      if (job.state === 'succeeded') return `It exited with 0. ${job.detail ?? 'Its folder was not saved whole.'}`;
      if (job.cause === 'stalled') return 'It printed and saved nothing for stall_timeout_seconds.';
      if (job.state === 'timed_out') return 'Its timeout_seconds passed.';
      return job.status === 'finished' ? job.detail : 'It lost its machine more often than max_recoveries allows.';
    default:
      return null;
  }
}

/** Takes in what a trial's attempt came to: its outcome, its results, and the checkpoint for the next attempt. */
export async function settleAttempt(deps: Dependencies, task: TaskRow, number: number): Promise<void> {
  const { store } = deps;
  const before = await store.trials.get(task.id, number);
  const job = before.state === 'running' && before.job_id !== null ? await store.jobs.get(before.job_id) : undefined;
  if (!job || isOpen(job)) return;

  const artifact = await store.files.find(outputsArtifactId(job.id));
  const lastSaveIsWhole = artifact?.status === 'available';
  const wasCutOff = job.status !== 'finished';
  const lease = wasCutOff ? await store.leases.get(job.sandbox_uid) : undefined;
  const leaseRanOutOfMoney = lease !== undefined && leaseEnding(lease.state)?.reason === 'spend_limit';
  const couldGoOnDemand = lease !== undefined && isSpot(lease.state.offer) && task.spec.filters.market === 'any';
  const judge = (current: TaskRow, trial: TrialRow): Verdict =>
    judgeAttempt({ task: current, trial, job, lastSaveIsWhole, leaseRanOutOfMoney });

  const expected = judge(task, before);
  const isFutile = isFutileFallback({ trial: before, job });
  const leavesCheckpoint = lastSaveIsWhole && !isFutile && expected !== 'succeed' && expected !== 'fall_back';
  if (leavesCheckpoint) await adoptAsCheckpoint(deps, before, artifact, { mayBeHalfWritten: job.reason !== 'exit' });
  const results = isFutile ? {} : await readResults(deps, task, job, artifact);

  await store.trials.settle(task, { id: job.id, trial: number }, (current, trial) => {
    const verdict = judge(current, trial);
    const columns: Partial<TrialRow> = {
      ...results,
      exit_code: job.exit_code,
      cause: job.cause,
      detail: explain(verdict, job),
      retries_used: trial.retries_used + Number(verdict === 'retry'),
      recoveries_used: trial.recoveries_used + Number(verdict === 'recover'),
      spot_losses: trial.spot_losses + Number(verdict === 'recover' && couldGoOnDemand),
      is_fallback: verdict === 'fall_back' ? 1 : 0,
      blocked_by: job.status === 'unknown' ? job.sandbox_uid : null,
    };
    return { to: STATE_AFTER[verdict], columns, alsoWrite: (tx) => writeAftermath(tx, verdict, trial, job) };
  });
}

/** An attempt that saved nothing leaves the trial the results of the one before. */
async function readResults(
  deps: Dependencies,
  task: TaskRow,
  job: JobRow,
  artifact: FileRow | undefined,
): Promise<Partial<TrialRow>> {
  if (!artifact || !isDownloadable(artifact)) return {};
  return { artifact_id: artifact.id, metrics: await readMetrics(deps, task, job, artifact) };
}

function chooseCheckpoints(verdict: Verdict, trial: TrialRow, job: JobRow): Checkpoints {
  const { checkpoint_id, earlier_checkpoint_id, fallback_checkpoint_id: spare } = trial;
  if (verdict === 'succeed') return NO_CHECKPOINTS;
  if (verdict === 'fall_back') {
    const earlier = spare === EMPTY_FOLDER ? null : spare;
    return { ...NO_CHECKPOINTS, checkpoint_id: earlier, fallback_checkpoint_id: checkpoint_id };
  }
  if (isFutileFallback({ trial, job })) {
    return { ...NO_CHECKPOINTS, checkpoint_id: spare, earlier_checkpoint_id: checkpoint_id ?? EMPTY_FOLDER };
  }
  return { ...NO_CHECKPOINTS, checkpoint_id, earlier_checkpoint_id };
}

async function writeAftermath(tx: Db, verdict: Verdict, trial: TrialRow, job: JobRow): Promise<void> {
  await replaceCheckpoints(tx, trial, chooseCheckpoints(verdict, trial, job));
  await forgetSecrets(tx, job);
  // The recovery of a job that ended as `unknown` was recorded together with that ending.
  if (verdict === 'recover' && job.status !== 'unknown') await recordRecoveryIfRunning(tx, job);
}
