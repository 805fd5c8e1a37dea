import { setTimeout as sleep } from 'node:timers/promises';
import type { Job } from '../../contract/job';
import { findMachine, type ListedMachine, listLiveMachines, listOpenJobs } from '../client/names';
import { PatientClient } from '../client/patient-client';
import type { JsonFlag } from '../flags';
import { formatDuration, formatGpus, formatMemory, formatRunTime, formatUsd } from '../output/format';
import { type Column, printTable } from '../output/table';
import { print, printJson } from '../output/terminal';
import { formatGpuMemory, formatGpuUse, formatPercent, formatShare } from '../output/usage';

const REFRESH_MS = 3000;
const CLEAR_SCREEN = '\u001b[H\u001b[J';

const MACHINE_COLUMNS: Column<ListedMachine>[] = [
  { title: 'MACHINE', cell: (machine) => machine.sandbox_uid },
  { title: 'GPU USE', cell: formatGpuUse, right: true },
  { title: 'GPU MEMORY', cell: formatGpuMemory, right: true },
  { title: 'CPU', cell: ({ usage }) => formatPercent(usage?.cpu_percent), right: true },
  { title: 'MEMORY', cell: ({ usage, memory }) => formatShare(usage?.memory_used, memory), right: true },
  { title: 'DISK FREE', cell: formatFreeDisk, right: true, narrow: 'drop' },
  { title: 'PRICE/H', cell: (machine) => formatUsd(machine.price_usd_per_hour), right: true, narrow: 'drop' },
  { title: 'GPU', cell: formatGpus, narrow: 'drop' },
];

const JOB_COLUMNS: Column<Job>[] = [
  { title: 'JOB', cell: (job) => job.job_id },
  { title: 'TIME', cell: formatRunTime, right: true },
  { title: 'QUIET', cell: ({ quiet_seconds }) => formatSeconds(quiet_seconds), right: true },
  { title: 'MEAN GPU', cell: ({ usage }) => formatPercent(usage?.gpu_percent), right: true },
  { title: 'PEAK MEMORY', cell: ({ usage }) => formatMemory(usage?.peak_memory), right: true, narrow: 'drop' },
  { title: 'CPU TIME', cell: ({ usage }) => formatSeconds(usage?.cpu_seconds), right: true, narrow: 'drop' },
  { title: 'MACHINE', cell: (job) => job.sandbox_uid, narrow: 'drop' },
  { title: 'NAME', cell: (job) => job.name, narrow: 'cut' },
];

/** Redraws until Ctrl-C. Into a pipe it prints once. */
export async function top(name: string | undefined, { once, json }: JsonFlag & { once?: boolean }): Promise<void> {
  const client = new PatientClient();
  const only = name === undefined ? undefined : (await findMachine(client, name)).sandbox_uid;
  const follows = process.stdout.isTTY && !once && !json;
  for (;;) {
    const sandboxes = (await listLiveMachines(client)).filter(({ sandbox_uid }) => !only || sandbox_uid === only);
    const scopes = sandboxes.map(({ sandbox_uid }) => ({ sandbox_uid }));
    const runs = await listOpenJobs(client, scopes);
    if (json) return printJson({ sandboxes, runs });
    if (follows) process.stdout.write(CLEAR_SCREEN);
    draw(sandboxes, runs);
    if (!follows) return;
    await sleep(REFRESH_MS);
  }
}

function draw(machines: ListedMachine[], jobs: Job[]): void {
  if (machines.length === 0) {
    print('No machine is live. Rent one with `merv-sandboxes rent`.');
    return;
  }
  printTable(machines, MACHINE_COLUMNS);
  print('');
  if (jobs.length > 0) printTable(jobs, JOB_COLUMNS);
  else print('No job is running.');
}

function formatFreeDisk({ usage }: ListedMachine): string | null {
  const gigabytes = usage?.disk_free_gb ?? null;
  return gigabytes === null ? null : `${gigabytes.toFixed(gigabytes < 10 ? 1 : 0)} GB`;
}

function formatSeconds(seconds: number | null | undefined): string | null {
  if (seconds == null) return null;
  return seconds < 1 ? '0s' : formatDuration(seconds * 1000);
}
