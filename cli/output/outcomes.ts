import type { Job } from '../../contract/job';
import type { Snapshot } from '../../contract/lease';
import type { Cause } from '../../contract/usage';
import { formatRunTime } from './format';

// How the end of a job or a machine is told: in words to a person, and as an exit code to a script.

/** For a job that left no exit code. `docker run` and `timeout` use it for their own failures too. */
const EXIT_CODE_UNKNOWN = 125;

const CAUSES: Record<Cause, string> = {
  out_of_memory: 'The kernel killed it for lack of memory. Use less, or rent with a larger --memory.',
  gpu_out_of_memory: 'It ran out of GPU memory. Use a smaller batch, or rent with a larger --gpu-memory.',
  disk_full: 'A disk was full. Free some space, or rent with a larger --disk.',
  preempted: 'The cloud took its machine back.',
  stalled: 'It printed and saved nothing for as long as --stall-timeout allows.',
};

const NO_IMAGE_ADVICE = 'To free space or look at Docker, run on the machine itself with --image none.';

export function jobExitCode({ state, exit_code }: Job): number {
  if (state === 'succeeded') return 0;
  // A job that was stopped may have exited with 0, and must still not pass for a success.
  return exit_code || EXIT_CODE_UNKNOWN;
}

export function describeJobEnd(job: Job): string {
  const { job_id, status, reason, detail } = job;
  if (job.cause === 'preempted') return `${job_id} did not finish. ${CAUSES.preempted}`;
  const machineFate = reason === 'lease_ended' ? 'its lease ended' : 'its machine was lost';
  if (status === 'unknown')
    return `The outcome of ${job_id} is unknown: ${machineFate} before its receipt could be read.`;
  if (status === 'lost')
    return `${job_id} was lost: ${reason === 'lost' ? 'it died and left no receipt' : machineFate}.`;
  const containerMayNotStart = Boolean(job.image) && (job.cause === 'disk_full' || reason === 'launch_failed');
  const cause = `${job.cause ? ` ${CAUSES[job.cause]}` : ''}${containerMayNotStart ? ` ${NO_IMAGE_ADVICE}` : ''}`;
  if (reason === 'launch_failed')
    return `${job_id} could not start. ${detail ?? (job.image ? 'Its stderr says why.' : 'Check --cwd.')}${cause}`;
  const runTime = formatRunTime(job);
  const after = runTime ? ` after ${runTime}` : '';
  const leftovers = job.killed_leftovers ? ' What it left running was killed.' : '';
  return `${job_id} ${describeState(job)}${after}.${cause}${leftovers}`;
}

function describeState({ state, exit_code }: Job): string {
  switch (state) {
    case 'cancelled':
      return 'was cancelled';
    case 'timed_out':
      return 'timed out';
    case 'failed':
      return `failed with exit code ${exit_code}`;
    default:
      return state;
  }
}

export const describeJobGoingOn = ({ job_id }: Job): string =>
  `${job_id} goes on. Stop it with: merv-sandboxes cancel ${job_id}`;

/** Why a machine ended, as a phrase to put in brackets. */
export function describeMachineEnd({ end_reason, detail }: Snapshot): string {
  const parts = [end_reason?.replaceAll('_', ' '), detail?.replace(/\.$/, '')];
  return parts.filter(Boolean).join(': ');
}

export const describeRescue = (artifact_id: string): string =>
  `Get what was rescued with: merv-sandboxes pull ${artifact_id} --to rescued`;
