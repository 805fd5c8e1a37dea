import type { Job } from '../../contract/job';
import { findMachine, listJobs, listLiveMachines, listRecentMachines, type Target } from '../client/names';
import { PatientClient } from '../client/patient-client';
import type { JsonFlag } from '../flags';
import { formatRunTime, timeAgo } from '../output/format';
import { type Column, printTable } from '../output/table';
import { note, printJson } from '../output/terminal';

const COLUMNS: Column<Job>[] = [
  { title: 'JOB', cell: (job) => job.job_id },
  { title: 'STATE', cell: describeState },
  { title: 'EXIT', cell: (job) => job.exit_code, right: true },
  { title: 'TIME', cell: formatRunTime, right: true, narrow: 'drop' },
  { title: 'CREATED', cell: (job) => timeAgo(job.created_at), right: true, narrow: 'drop' },
  { title: 'MACHINE', cell: (job) => job.sandbox_uid, narrow: 'drop' },
  { title: 'NAME', cell: (job) => job.name, narrow: 'cut' },
];

export async function jobs(name: string | undefined, { json }: JsonFlag): Promise<void> {
  const client = new PatientClient();
  const scopes = name === undefined ? await findDefaultScopes(client) : [await findScope(client, name)];
  const runs = await listJobs(client, scopes);
  if (json) return printJson({ runs });
  if (runs.length === 0) return note('There are no jobs. Start one with `merv-sandboxes run`.');
  printTable(runs, COLUMNS);
}

function describeState({ state, status, cause }: Job): string {
  const shown = status === 'lost' || status === 'unknown' ? status : state;
  return cause ? `${shown}: ${cause}` : shown;
}

/** The live machines, or with none live, the newest. */
async function findDefaultScopes(client: PatientClient): Promise<Target[]> {
  const live = await listLiveMachines(client);
  const machines = live.length > 0 ? live : await listRecentMachines(client, 1);
  return machines.map(({ sandbox_uid }) => ({ sandbox_uid }));
}

/** An experiment's jobs are those of all its machines, past ones too. */
async function findScope(client: PatientClient, name: string): Promise<Partial<Target>> {
  const isExperiment = name.trim() && (await client.call('sandbox.get', { experiment_id: name })).status !== 'none';
  return isExperiment ? { experiment_id: name } : findMachine(client, name);
}
