import { type Figures, highest, mean } from '../../contract/usage';
import type { JobSample } from '../../machine/runner/sample';
import { lastActiveAt, type Meter, parseMeter } from '../../operations/jobs/usage';
import { type JobRow, parseSpec } from '../../store/records/jobs';

/** A job that uses less than this share of one CPU is only waiting, perhaps in a loop. */
const BUSY_CPU_SHARE = 0.02;

function newMeter(startedAt: number): Meter {
  return {
    sampled_at: startedAt,
    cpu_seconds: 0,
    live_cpu_seconds: 0,
    peak_memory: 0,
    gpu_percent_sum: 0,
    gpu_samples: 0,
    peak_gpu_memory: null,
    busy_at: startedAt,
    is_stalled: false,
  };
}

export interface Reading {
  sample: JobSample;
  /** The machine's latest figures. */
  machine: Figures | undefined;
  at: number;
}

/** Adds a sample to what a job's meter holds. The job is stalled once it has been quiet and idle for `stalledMs`. */
export function advanceMeter(job: JobRow, { sample, machine, at }: Reading, stalledMs: number): Meter {
  const before = parseMeter(job) ?? newMeter(job.started_at ?? job.created_at);
  // Each step of a command can have other GPUs. Between two steps the job keeps those of the last.
  const indexes = sample.gpus === 'all' ? undefined : (sample.gpus ?? before.gpus);
  const machineGpus = sample.isEarly ? [] : (machine?.gpus ?? []);
  const gpus = machineGpus.filter((_, index) => indexes?.includes(index) ?? true);
  const gpuPercent = mean(gpus.map(({ percent }) => percent));

  // A fall counts too, since it means that a process has ended.
  const cpuShare = (Math.abs(sample.cpuSeconds - before.live_cpu_seconds) * 1000) / Math.max(1, at - before.sampled_at);
  const isBusy = cpuShare >= BUSY_CPU_SHARE || (gpuPercent ?? 0) > 0;
  // Forked workers share most of their memory, so their sum can be more than the machine has in use.
  const memory = Math.min(sample.memory, sample.isEarly ? 0 : (machine?.memory_used ?? sample.memory));
  const meter: Meter = {
    sampled_at: at,
    cpu_seconds: Math.max(before.cpu_seconds, sample.cpuSeconds),
    live_cpu_seconds: sample.cpuSeconds,
    peak_memory: Math.max(before.peak_memory, memory, sample.peakProcessMemory),
    gpus: indexes,
    gpu_percent_sum: before.gpu_percent_sum + (gpuPercent ?? 0),
    gpu_samples: before.gpu_samples + (gpuPercent === null ? 0 : 1),
    peak_gpu_memory: highest([before.peak_gpu_memory, ...gpus.map(({ memory_used }) => memory_used)]),
    busy_at: isBusy ? at : before.busy_at,
    outputs_changed_at: sample.outputsQuietMs === null ? before.outputs_changed_at : at - sample.outputsQuietMs,
    is_stalled: false,
  };

  const isLongStill = at - Math.max(meter.busy_at, lastActiveAt(job, meter)) >= stalledMs;
  const outputsAreKnown = parseSpec(job).outputs === undefined || sample.outputsQuietMs !== null;
  return { ...meter, is_stalled: isLongStill && (outputsAreKnown || before.is_stalled) };
}
