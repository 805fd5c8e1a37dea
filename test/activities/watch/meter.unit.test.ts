import { advanceMeter } from '../../../activities/watch/meter';
import { jobUsage, quietSeconds } from '../../../operations/jobs/usage';
import type { JobRow } from '../../../store/records/jobs';

const MINUTE = 60_000;
const RUNNING = {
  kind: 'run',
  state: 'running',
  started_at: 0,
  meter: null,
  ending: null,
  end_usage: null,
  spec: '{}',
};
const STILL = { label: 'a', isEarly: false, cpuSeconds: 0, memory: 10, peakProcessMemory: 10, outputsQuietMs: null };

/** A job's row after one sample a minute. Each has `percents` for the machine's GPUs, and fields of the job's sample. */
function after(samples, row = {}): JobRow {
  const job = { ...RUNNING, ...row } as JobRow;
  for (const [index, { percents = [], ...sample }] of samples.entries()) {
    const gpus = percents.map((percent) => ({ percent, memory_used: percent && percent * 100 }));
    const machine = { cpu_percent: 0, memory_used: 1000, disk_free_gb: 1, gpus };
    const reading = { sample: { ...STILL, gpus: 'all', ...sample }, machine, at: (index + 1) * MINUTE };
    job.meter = JSON.stringify(advanceMeter(job, reading, 15 * MINUTE));
  }
  return job;
}

test("a job's usage is of its own GPUs, and an unknown figure does not lower the mean", () => {
  const job = after([
    { gpus: [1], percents: [100, 80], cpuSeconds: 50, memory: 9000 },
    { gpus: [1], percents: [100, null], cpuSeconds: 90 },
    { gpus: null, percents: [100, 40], cpuSeconds: 70 },
  ]);
  expect(jobUsage(job)).toEqual({ cpu_seconds: 90, peak_memory: 1000, gpu_percent: 60, peak_gpu_memory: 8000 });
});

test.each([
  ['no GPU', [], 60],
  ['one GPU', [0], 50],
])('a first step with %s does not narrow the steps after it', (_, gpus, percent) => {
  const training = { percents: [40, 80] };
  expect(jobUsage(after([{ gpus, percents: [20, 0] }, training, training, training])).gpu_percent).toBe(percent);
});

test.each([
  ['15 still minutes', 15, () => ({}), {}, true],
  ['14 of them', 14, () => ({}), {}, false],
  ['silent work on a CPU', 20, (minute) => ({ cpuSeconds: minute * 30 }), {}, false],
  ['silent work on its GPU', 20, () => ({ percents: [90] }), {}, false],
  ["work on a neighbour's GPU", 20, () => ({ percents: [90, 0], gpus: [1] }), {}, true],
  ['a line 10 minutes ago', 20, () => ({}), { printed_at: 10 * MINUTE }, false],
  ['outputs that change', 20, () => ({ outputsQuietMs: 5000 }), { spec: '{"outputs":"/o"}' }, false],
  ['outputs that were never searched', 20, () => ({}), { spec: '{"outputs":"/o"}' }, false],
])('whether it is stalled after %s', (_, minutes, sampleAt, row, expected) => {
  const samples = Array.from({ length: minutes }, (_, minute) => sampleAt(minute));
  expect(JSON.parse(after(samples, row).meter).is_stalled).toBe(expected);
});

test('how long a job has been quiet is not known while its machine says nothing', () => {
  const job = after([{}, {}], { printed_at: MINUTE });
  expect([quietSeconds(job, 2 * MINUTE + 5000), quietSeconds(job, 5 * MINUTE)]).toEqual([65, null]);
});
