import { type Figures, highest, mean } from '../../contract/usage';
import { formatMemory } from './format';

/** A snapshot, with the latest sample if the machine is running. */
interface Sampled {
  usage?: Figures | null;
  gpu_memory: number | null;
}

export const formatPercent = (percent: number | null | undefined): string | null =>
  percent == null ? null : `${Math.round(percent)}%`;

/** The mean of the machine's GPUs, and how many of several are doing nothing. */
export function formatGpuUse({ usage }: Sampled): string | null {
  const percents = usage?.gpus.map(({ percent }) => percent) ?? [];
  const use = formatPercent(mean(percents));
  const idle = percents.filter((percent) => percent === 0).length;
  const someAreIdle = idle > 0 && idle < percents.length;
  return someAreIdle ? `${use} (${idle} idle)` : use;
}

/** Such as "12 GB / 80 GB". */
export function formatShare(used: number | null | undefined, total: number | null): string | null {
  if (used == null) return null;
  return total === null ? formatMemory(used) : `${formatMemory(used)} / ${formatMemory(total)}`;
}

/** Of the fullest GPU. */
export const formatGpuMemory = ({ usage, gpu_memory }: Sampled): string | null =>
  formatShare(highest(usage?.gpus.map(({ memory_used }) => memory_used) ?? []), gpu_memory);
