/** Reads the lines of `scripts/sample`. A job can write anything on its machine, so a line that is not sound is none. */

import { z } from 'zod';
import { KiB } from '../../contract/limits';
import type { Figures } from '../../contract/usage';

/** What one job was using. Memory is in MiB. */
export interface JobSample {
  label: string;
  /** An early look comes between two samples of the machine, so nothing is known of the GPUs at that moment. */
  isEarly: boolean;
  cpuSeconds: number;
  /** Of all its processes together, which counts twice what they share. */
  memory: number;
  /** The most that any one of its live processes has ever had. */
  peakProcessMemory: number;
  /** The indexes of its GPUs. Null if it was between two programs, when they cannot be seen. */
  gpus: number[] | 'all' | null;
  /** Null if it has no `outputs`, or they were not searched this time. */
  outputsQuietMs: number | null;
}

const MOST_GPUS = 32;
const BYTES_PER_GB = 1e9;

const wholeNumber = z
  .string()
  .regex(/^\d{1,15}$/)
  .transform(Number);
const figure = wholeNumber.nullable().catch(null);

const MachineFields = z.object({ cpu_permille: figure, memory_kb: figure, disk_free_kb: figure, gpus: z.string() });

const JobFields = z.object({
  label: z.string().regex(/^[\w.-]{1,128}$/),
  look: z.enum(['whole', 'early']),
  cpu_ms: wholeNumber,
  memory_kb: wholeNumber,
  peak_kb: wholeNumber,
  gpus: z.string().regex(/^(all|-|[\d,]*)$/),
  outputs_quiet_ms: figure,
});

function readFields<Fields>(line: string, start: string, schema: z.ZodType<Fields>): Fields | undefined {
  if (!line.startsWith(`${start} `)) return undefined;
  const pairs = [...line.matchAll(/ (\w+)=(\S*)/g)].map(([, name, value]) => [name, value]);
  return schema.safeParse(Object.fromEntries(pairs)).data;
}

const toMebibytes = (kibibytes: number): number => Math.round(kibibytes / KiB);

/** `gpuCount` is how many GPUs the machine should have. One that its driver does not report gets nulls. */
export function parseMachineSample(line: string, gpuCount: number): Figures | undefined {
  const fields = readFields(line, 'sample 1', MachineFields);
  if (!fields) return undefined;
  const { cpu_permille, memory_kb, disk_free_kb } = fields;
  const reported = new Map<number, Figures['gpus'][number]>();
  for (const [, index, percent, memory] of fields.gpus.matchAll(/(?<=^|,)(\d{1,2}):(\d{1,3}|-):(\d{1,7}|-)(?=,|$)/g)) {
    const use = figure.parse(percent);
    reported.set(Number(index), { percent: use && Math.min(100, use), memory_used: figure.parse(memory) });
  }
  const length = Math.min(MOST_GPUS, Math.max(gpuCount, ...[...reported.keys()].map((index) => index + 1)));
  return {
    cpu_percent: cpu_permille && Math.min(100, cpu_permille / 10),
    memory_used: memory_kb && toMebibytes(memory_kb),
    disk_free_gb: disk_free_kb && Math.floor((disk_free_kb * KiB * 100) / BYTES_PER_GB) / 100,
    gpus: Array.from({ length }, (_, index) => reported.get(index) ?? { percent: null, memory_used: null }),
  };
}

function parseJobGpus(text: string): JobSample['gpus'] {
  if (text === '-') return null;
  return text === 'all' ? text : (text.match(/\d+/g) ?? []).slice(0, MOST_GPUS).map(Number);
}

export function parseJobSample(line: string): JobSample | undefined {
  const fields = readFields(line, 'job_sample 1', JobFields);
  if (!fields) return undefined;
  return {
    label: fields.label,
    isEarly: fields.look === 'early',
    cpuSeconds: fields.cpu_ms / 1000,
    memory: toMebibytes(fields.memory_kb),
    peakProcessMemory: toMebibytes(fields.peak_kb),
    gpus: parseJobGpus(fields.gpus),
    outputsQuietMs: fields.outputs_quiet_ms,
  };
}
