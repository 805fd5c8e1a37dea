import { z } from 'zod';
import { Cause, JobUsage } from './usage';

/** What callers see of a job's life. `job-stages.ts` has the finer stages, and the moves between them. */
export const JobState = z.enum(['queued', 'running', 'succeeded', 'failed', 'timed_out', 'cancelled']);
export type JobState = z.infer<typeof JobState>;

/** How much is known of the end: `finished` has an exit code, `lost` has none, and `unknown` could not be read. */
export const JobStatus = z.enum(['running', 'finished', 'lost', 'unknown']);
export const JobReason = z.enum(['exit', 'launch_failed', 'timeout', 'cancel', 'lease_ended', 'lost', 'machine_lost']);

/** `copy_out` and `copy_in` are the service's own transfers between a machine and storage. */
export const JobKind = z.enum(['run', 'merv_run', 'copy_out', 'copy_in']);
export type JobKind = z.infer<typeof JobKind>;

export const Stream = z.enum(['stdout', 'stderr']);
export type Stream = z.infer<typeof Stream>;

/** An open job is one that has no outcome yet. */
export const OPEN_STATES: readonly JobState[] = ['queued', 'running'];
export const isOpen = ({ state }: { state: JobState }): boolean => OPEN_STATES.includes(state);
export const COPY_KINDS: readonly JobKind[] = ['copy_out', 'copy_in'];
export const isCopy = ({ kind }: { kind: JobKind }): boolean => COPY_KINDS.includes(kind);

/** One row of the outcome table in `docs/jobs.md`. */
export interface Outcome {
  state: JobState;
  status: z.infer<typeof JobStatus>;
  exit_code: number | null;
  reason: z.infer<typeof JobReason>;
}

/** Why a job ended, as its receipt on the machine gives it. */
export type EndCause = 'exit' | 'launch_failed' | 'timeout' | 'cancel' | 'lease_ended' | 'preempted' | 'lost';

/** What the `timeout` command exits with. */
const TIMEOUT_EXIT_CODE = 124;
/** What a shell reports for a process that SIGTERM has killed. */
const SIGTERM_EXIT_CODE = 143;

/** The outcome of a job whose end was read. Only a plain exit can give code 0, so the other causes replace a 0. */
export function outcomeFromReceipt(reason: EndCause, code: number | null): Outcome {
  switch (reason) {
    case 'exit':
      return { state: code === 0 ? 'succeeded' : 'failed', status: 'finished', exit_code: code, reason };
    case 'launch_failed':
      return { state: 'failed', status: 'finished', exit_code: code || 1, reason };
    case 'timeout':
      return { state: 'timed_out', status: 'finished', exit_code: TIMEOUT_EXIT_CODE, reason };
    case 'cancel':
      return { state: 'cancelled', status: 'finished', exit_code: code || SIGTERM_EXIT_CODE, reason };
    case 'lease_ended':
      return { state: 'cancelled', status: 'lost', exit_code: null, reason };
    case 'preempted':
      return { state: 'failed', status: 'lost', exit_code: null, reason: 'machine_lost' };
    case 'lost':
      return { state: 'failed', status: 'lost', exit_code: null, reason };
  }
}

/** The outcome of a job whose machine went away before its receipt could be read. */
export const unknownOutcome = (reason: 'machine_lost' | 'lease_ended'): Outcome => ({
  state: 'failed',
  status: 'unknown',
  exit_code: null,
  reason,
});

/** The bytes of a stream that can be read: from `start`, up to but not including `end`. */
export interface Extent {
  start: number;
  end: number;
}

/** A job as callers see it. */
export const Job = z.object({
  job_id: z.string(),
  id: z.string(),
  kind: JobKind,
  label: z.string(),
  name: z.string(),
  command: z.string(),
  image: z.string().nullable(),
  sandbox_uid: z.string(),
  experiment_id: z.string().nullable(),
  state: JobState,
  status: JobStatus,
  exit_code: z.number().nullable(),
  reason: JobReason.nullable(),
  cause: Cause.nullable().describe('Why it failed, where there is evidence.'),
  detail: z.string().nullable(),
  usage: JobUsage.nullable(),
  quiet_seconds: z.number().nullable().describe('For how long it has printed nothing and changed no outputs.'),
  cursor: z.string(),
  created_at: z.string(),
  started_at: z.string().nullable(),
  finished_at: z.string().nullable(),
  outputs: z.array(z.object({ stream: Stream, total_length: z.number(), available_start: z.number() })),
  artifact_id: z.string().nullable(),
  saved_bytes: z.number().describe('What saves of its outputs have moved off the machine so far.'),
  killed_leftovers: z.boolean().nullable(),
  wait_url: z.string(),
});
export type Job = z.infer<typeof Job>;

/** One page of a job's log. */
export const Output = z.object({
  stream: Stream,
  text: z.string(),
  start: z.number(),
  end: z.number(),
  total_length: z.number(),
  available_start: z.number(),
  complete: z.boolean(),
  truncated: z.boolean(),
});
export type Output = z.infer<typeof Output>;

/** What the hint of a launch warns of, for programs. The hint's own wording may change. */
export const LaunchWarning = z.enum(['mixed_line_ends', 'timeout_outlasts_lease']);
export type LaunchWarning = z.infer<typeof LaunchWarning>;
