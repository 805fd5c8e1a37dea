/** What a job's row says of its usage and of how long it has been quiet. */

import { isCopy } from '../../contract/job';
import { FRESH_SAMPLE_MS, highest, type JobUsage } from '../../contract/usage';
import { type JobRow, parseSpec } from '../../store/records/jobs';

/** What the samples of a running job add up to. Memory is in MiB. */
export interface Meter {
  sampled_at: number;
  cpu_seconds: number;
  /** The same at the last sample. It falls when a process ends that none of the job's own waits for. */
  live_cpu_seconds: number;
  peak_memory: number;
  /** The GPUs that its programs named when they were last seen. Absent if none had a list. */
  gpus?: number[];
  gpu_percent_sum: number;
  gpu_samples: number;
  peak_gpu_memory: number | null;
  /** When it last used a CPU or a GPU. */
  busy_at: number;
  /** When its `outputs` last changed. Absent until they have been searched. */
  outputs_changed_at?: number;
  /** It has long been neither busy nor active, and its project's webhook has been told. */
  is_stalled: boolean;
}

/** What the job's receipt adds at its end. */
export type EndUsage = Partial<Pick<JobUsage, 'cpu_seconds' | 'peak_memory'>>;

export const parseMeter = ({ meter }: JobRow): Meter | undefined => (meter === null ? undefined : JSON.parse(meter));

/** Null while nothing has been measured. */
export function jobUsage(job: JobRow): JobUsage | null {
  const meter = parseMeter(job);
  if (!meter && job.end_usage === null) return null;
  const atEnd: EndUsage = JSON.parse(job.end_usage ?? '{}');
  return {
    cpu_seconds: highest([meter?.cpu_seconds, atEnd.cpu_seconds]),
    peak_memory: highest([meter?.peak_memory, atEnd.peak_memory]) || null,
    gpu_percent: meter?.gpu_samples ? Math.round((10 * meter.gpu_percent_sum) / meter.gpu_samples) / 10 : null,
    peak_gpu_memory: meter?.peak_gpu_memory ?? null,
  };
}

/** When the job last printed or changed its `outputs`, as far as the service has heard. */
export const lastActiveAt = (job: JobRow, meter: Meter | undefined): number =>
  Math.max(job.started_at ?? job.created_at, job.printed_at ?? 0, meter?.outputs_changed_at ?? 0);

/** Null unless its command is running, and its machine has said lately how it is doing. */
export function quietSeconds(job: JobRow, now = Date.now()): number | null {
  const commandIsRunning = job.state === 'running' && job.ending === null && !isCopy(job);
  if (!commandIsRunning) return null;
  const meter = parseMeter(job);
  const activeAt = lastActiveAt(job, meter);
  const outputsAreUnseen = parseSpec(job).outputs !== undefined && meter?.outputs_changed_at === undefined;
  const heardAt = Math.max(activeAt, outputsAreUnseen ? 0 : (meter?.sampled_at ?? 0));
  return now - heardAt > FRESH_SAMPLE_MS ? null : Math.max(0, Math.floor((now - activeAt) / 1000));
}

/** Output that came after the last sample ends a stall at once. */
export function isStalled(job: JobRow): boolean {
  const meter = parseMeter(job);
  return meter?.is_stalled === true && quietSeconds(job) !== null && (job.printed_at ?? 0) < meter.sampled_at;
}
