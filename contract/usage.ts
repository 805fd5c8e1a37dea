import { z } from 'zod';

/** A figure that the machine could not give is null, and never 0. */
const figure = z.number().nullable();

/** What a machine was using at one moment. A thinned sample stands for several, and has the peak of each figure. */
export const Sample = z.object({
  at: z.string(),
  cpu_percent: figure.describe('Of all its processors.'),
  memory_used: figure.describe('MiB.'),
  disk_free_gb: figure,
  gpus: z.array(z.object({ percent: figure, memory_used: figure })),
});
export type Sample = z.infer<typeof Sample>;

/** A sample without its time. */
export type Figures = Omit<Sample, 'at'>;

/** An older sample is not shown as a machine's `usage`. */
export const FRESH_SAMPLE_MS = 30_000;

export const JobUsage = z.object({
  cpu_seconds: figure,
  peak_memory: figure.describe('MiB.'),
  gpu_percent: figure.describe('The mean over time and over the GPUs that it had.'),
  peak_gpu_memory: figure.describe('MiB, on the fullest of those GPUs.'),
});
export type JobUsage = z.infer<typeof JobUsage>;

/** Why a job failed, where there is evidence. */
export const Cause = z.enum(['out_of_memory', 'gpu_out_of_memory', 'disk_full', 'preempted', 'stalled']);
export type Cause = z.infer<typeof Cause>;

type Maybe = number | null | undefined;
const known = (figures: Maybe[]): number[] => figures.flatMap((each) => each ?? []);

/** These three leave out what is not known, and give null if nothing is. */
export const highest = (figures: Maybe[]): number | null =>
  known(figures).reduce<number | null>((most, each) => Math.max(most ?? each, each), null);

export const lowest = (figures: Maybe[]): number | null =>
  known(figures).reduce<number | null>((least, each) => Math.min(least ?? each, each), null);

export function mean(figures: Maybe[]): number | null {
  const numbers = known(figures);
  return numbers.length === 0 ? null : numbers.reduce((sum, each) => sum + each) / numbers.length;
}

/** The most that any of the samples used of each thing. */
export function peakFigures(samples: Figures[]): Figures {
  const gpuCount = highest(samples.map(({ gpus }) => gpus.length)) ?? 0;
  return {
    cpu_percent: highest(samples.map(({ cpu_percent }) => cpu_percent)),
    memory_used: highest(samples.map(({ memory_used }) => memory_used)),
    disk_free_gb: lowest(samples.map(({ disk_free_gb }) => disk_free_gb)),
    gpus: Array.from({ length: gpuCount }, (_, index) => ({
      percent: highest(samples.map(({ gpus }) => gpus[index]?.percent)),
      memory_used: highest(samples.map(({ gpus }) => gpus[index]?.memory_used)),
    })),
  };
}

/** Merges neighbours in time until at most `points` are left. Each has the time of the last that it stands for. */
export function thinSamples(samples: Sample[], points: number): Sample[] {
  const [first, last] = [samples[0], samples.at(-1)];
  if (!first || !last || samples.length <= points) return samples;
  const start = Date.parse(first.at);
  const spanMs = Date.parse(last.at) - start + 1;
  const groups: Sample[][] = Array.from({ length: points }, () => []);
  for (const sample of samples) groups[Math.floor(((Date.parse(sample.at) - start) * points) / spanMs)]?.push(sample);
  return groups.flatMap((group) => group.slice(-1).map(({ at }) => ({ at, ...peakFigures(group) })));
}
