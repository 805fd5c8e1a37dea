import type { FC } from 'hono/jsx';
import type { Job } from '../../../contract/job';
import type { Snapshot } from '../../../contract/lease';
import { KiB, MiB } from '../../../contract/limits';
import { highest, type Sample } from '../../../contract/usage';
import { formatBytes, formatDuration, formatTime } from '../format';
import { formatNumber, type Line, LineChart } from '../line-chart';
import { Card, Empty } from '../parts';

/** About one for every two pixels of a chart. */
export const CHART_POINTS = 180;

const formatPercent = (percent: number): string => `${Math.round(percent)}%`;
const withUnit = (unit: string) => (amount: number) => `${formatNumber(Number(amount.toFixed(2)))} ${unit}`;
const toGibibytes = (mebibytes: number | null | undefined): number | null =>
  mebibytes == null ? null : mebibytes / KiB;

const UsageCharts: FC<{ samples: Sample[]; machine: Snapshot }> = ({ samples, machine }) => {
  if (samples.length === 0) return <Empty>No sample was taken in that time.</Empty>;
  const line = (label: string, read: (sample: Sample) => number | null): Line => ({
    label,
    points: samples.map((sample) => [Date.parse(sample.at), read(sample)]),
  });
  const gpus = Array.from({ length: highest(samples.map((sample) => sample.gpus.length)) ?? 0 }, (_, index) => index);
  const percents = { formatX: formatTime, formatY: formatPercent, including: [0, 100] };
  const memory = (total: number | null) => ({
    formatX: formatTime,
    formatY: withUnit('GiB'),
    including: [0, toGibibytes(total) ?? 0],
  });
  return (
    <div class="charts">
      <LineChart
        title="GPU use"
        lines={gpus.map((index) => line(`GPU ${index}`, (sample) => sample.gpus[index]?.percent ?? null))}
        {...percents}
      />
      <LineChart
        title="GPU memory"
        lines={gpus.map((index) => line(`GPU ${index}`, (sample) => toGibibytes(sample.gpus[index]?.memory_used)))}
        {...memory(machine.gpu_memory)}
      />
      <LineChart title="CPU use" lines={[line('All processors', (sample) => sample.cpu_percent)]} {...percents} />
      <LineChart
        title="Memory"
        lines={[line('In use', (sample) => toGibibytes(sample.memory_used))]}
        {...memory(machine.memory)}
      />
      <LineChart
        title="Disk"
        lines={[line('Free', (sample) => sample.disk_free_gb)]}
        formatX={formatTime}
        formatY={withUnit('GB')}
        including={[0]}
      />
    </div>
  );
};

/** What a job used, as a phrase. Empty if nothing was measured. */
export function describeJobUsage({ usage }: Job): string {
  if (!usage) return '';
  const { cpu_seconds, peak_memory, gpu_percent, peak_gpu_memory } = usage;
  const parts = [
    gpu_percent !== null && `GPU ${formatPercent(gpu_percent)} on average`,
    peak_gpu_memory !== null && `up to ${formatBytes(peak_gpu_memory * MiB)} of GPU memory`,
    cpu_seconds !== null && `CPU time ${formatDuration(cpu_seconds * 1000)}`,
    peak_memory !== null && `up to ${formatBytes(peak_memory * MiB)} of memory`,
  ];
  return parts.filter(Boolean).join(', ');
}

/** The machine's whole life, or with `job` the time in which that ran. */
export const Usage: FC<{ samples: Sample[]; machine: Snapshot; job?: Job }> = ({ samples, machine, job }) => (
  <Card
    id="usage"
    title={job ? `Usage during ${job.name}` : 'Usage'}
    note={job ? describeJobUsage(job) : 'Each point is the peak of the time that it stands for.'}
    aside={job && <a href={`machines/${machine.sandbox_uid}#usage`}>Whole lease</a>}
    live
  >
    <UsageCharts samples={samples} machine={machine} />
  </Card>
);
