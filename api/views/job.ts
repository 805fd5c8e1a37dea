import { isOpen, type Job, type LaunchWarning, type Output } from '../../contract/job';
import { LIMITS } from '../../contract/limits';
import { hasMixedLineEnds } from '../../contract/line-ends';
import type { Offer } from '../../contract/offer';
import { iso } from '../../contract/time';
import { containerImage } from '../../operations/jobs/image';
import { measureLogs } from '../../operations/jobs/logs';
import { jobCursor } from '../../operations/jobs/read';
import { isStalled, jobUsage, quietSeconds } from '../../operations/jobs/usage';
import type { JobRow } from '../../store/records/jobs';
import type { Links } from '../http/links';
import { joinHints, type Next } from './advice';
import { causeHint, stallHint } from './cause';

const MIXED_LINE_ENDS_HINT =
  'Warning: only some lines of the command end in CRLF, so it was not changed, and bash takes each CR as part of the word before it.';

const NO_IMAGE_HINT =
  'A container needs free disk to start. To free space or look at Docker, give sandbox.run image: "none", which runs on the machine itself.';

export const toJobReply = (links: Links, job: JobRow): Job => ({
  job_id: job.id,
  id: job.id,
  kind: job.kind,
  label: job.label,
  name: job.name,
  command: job.command,
  image: containerImage(job),
  sandbox_uid: job.sandbox_uid,
  experiment_id: job.experiment_id,
  state: job.state,
  status: job.status,
  exit_code: job.exit_code,
  reason: job.reason,
  cause: job.cause,
  detail: job.detail,
  usage: jobUsage(job),
  quiet_seconds: quietSeconds(job),
  cursor: jobCursor(job),
  created_at: iso(job.created_at),
  started_at: iso(job.started_at),
  finished_at: iso(job.finished_at),
  outputs: measureLogs(job),
  artifact_id: job.artifact_id,
  saved_bytes: job.saved_bytes,
  killed_leftovers: job.killed_leftovers === null ? null : job.killed_leftovers === 1,
  wait_url: links.wait(job.sandbox_uid, job.label),
});

/** The call that waits for the job's next change. */
export const followJob = (job: JobRow, logArguments: object = {}): Next => ({
  tool: 'sandbox.job',
  arguments: { job_id: job.id, after: jobCursor(job), wait_seconds: LIMITS.waitSeconds, ...logArguments },
});

/** `largerOffer` has more of what the job ran out of. */
export function jobHint(job: JobRow, largerOffer?: Offer): string | undefined {
  if (isOpen(job)) {
    if (job.cancel_asked) return 'It is being stopped.';
    return joinHints(
      isStalled(job) && stallHint(quietSeconds(job) ?? 0),
      'It goes on without you. Wait with the next call, or sleep on wait_url.',
      job.artifact_id !== null && 'artifact.get has its outputs as of the last save.',
    );
  }
  const containerMayNotStart =
    containerImage(job) !== null && (job.cause === 'disk_full' || job.reason === 'launch_failed');
  const outcomeIsUnknown = job.status === 'unknown';
  const outputsHint = job.detail ? `Warning: ${job.detail} See artifact.get.` : 'artifact.get has its outputs.';
  return joinHints(
    job.cause && causeHint(job.cause, largerOffer),
    job.killed_leftovers === 1 &&
      'Processes that it left running were killed. Start those with merv_run, or wait for them.',
    job.reason === 'launch_failed' && job.detail === null && 'It did not start. Its stderr says why.',
    containerMayNotStart && NO_IMAGE_HINT,
    outcomeIsUnknown && 'Its receipt could not be read, so it may have done all, some or none of its work.',
    outcomeIsUnknown && job.experiment_id !== null && 'Record a rerun with experiment.transition and "retry_running".',
    job.artifact_id !== null && outputsHint,
    job.reason === 'lease_ended' && 'sandbox.get says why its machine ended, and names any files that were rescued.',
  );
}

/** `earlyLeaseEnd` is the lease's expiry, if that comes before the job's timeout. */
export function launchAdvice(
  job: JobRow,
  earlyLeaseEnd: number | undefined,
  largerOffer?: Offer,
): { warnings?: LaunchWarning[]; hint?: string } {
  const sentences = new Map<LaunchWarning, string>();
  if (hasMixedLineEnds(job.command)) sentences.set('mixed_line_ends', MIXED_LINE_ENDS_HINT);
  if (earlyLeaseEnd !== undefined) {
    sentences.set(
      'timeout_outlasts_lease',
      `Warning: the timeout outlasts the lease, which expires at ${iso(earlyLeaseEnd)} and stops the job. Use sandbox.extend.`,
    );
  }
  return {
    warnings: sentences.size > 0 ? [...sentences.keys()] : undefined,
    hint: joinHints(...sentences.values(), jobHint(job, largerOffer)),
  };
}

export function cutTailHint({ stream, truncated, start, end, total_length }: Output): string | undefined {
  if (!truncated) return undefined;
  return `${stream}_tail is cut to the last ${end - start} of ${total_length} bytes: sandbox.job reads the rest by offset.`;
}
