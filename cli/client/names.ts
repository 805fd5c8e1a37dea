import type { ToolOutput } from '../../api/client';
import { isCopy, isOpen, type Job, OPEN_STATES } from '../../contract/job';
import { isLive, type LeaseStatus, type Snapshot } from '../../contract/lease';
import { LIMITS } from '../../contract/limits';
import { shortList } from '../output/format';
import type { PatientClient } from './patient-client';

// Finds the machine or the job that a person means, and never guesses between two.

export interface Target {
  sandbox_uid: string;
  /** Set if the user named the machine by its experiment. Calls then act for that experiment. */
  experiment_id?: string;
}

/** A snapshot, with the machine's latest sample if it is running. */
export type ListedMachine = ToolOutput<'sandbox.list'>['sandboxes'][number];

/** Fewer letters would let a mistyped name match an id by chance. */
const SHORTEST_PART = 4;
/** How many of the newest machines are searched for a job that is not named by its full id. */
const RECENT_MACHINES_SEARCHED = 20;

export const isId = (prefix: string, text: string | undefined): text is string =>
  new RegExp(`^${prefix}_[a-z0-9]{16}$`).test(text ?? '');

/** The id of a rescue has one more letter than the others. */
export const isArtifactId = (text: string | undefined): text is string => /^art_[a-z0-9]{16}r?$/.test(text ?? '');

export function idContains(id: string, typed: string): boolean {
  const part = typed.toLowerCase();
  const withoutPrefix = part.replace(/^[a-z]{3}_/, '');
  return withoutPrefix.length >= SHORTEST_PART && id.includes(part);
}

/** Newest first. Give the statuses in the order of a machine's life, so that one which moves on meanwhile is not missed. */
export async function listMachines(client: PatientClient, statuses: LeaseStatus[]): Promise<ListedMachine[]> {
  const found = new Map<string, ListedMachine>();
  for (const status of statuses) {
    let page: string | undefined;
    do {
      const { sandboxes, next_page } = await client.call('sandbox.list', { status, page, limit: LIMITS.listLength });
      for (const machine of sandboxes) found.set(machine.sandbox_uid, machine);
      page = next_page ?? undefined;
    } while (page);
  }
  return [...found.values()].sort((a, b) => (a.sandbox_uid < b.sandbox_uid ? 1 : -1));
}

export const listLiveMachines = (client: PatientClient): Promise<ListedMachine[]> =>
  listMachines(client, ['provisioning', 'running']);

export const listRecentMachines = async (client: PatientClient, limit: number): Promise<Snapshot[]> =>
  (await client.call('sandbox.list', { limit })).sandboxes;

function atMostOneMachine(machines: Snapshot[], problem: string): Target | undefined {
  const names = machines.map(
    ({ sandbox_uid, experiment_id }) => sandbox_uid + (experiment_id ? ` (${experiment_id})` : ''),
  );
  if (names.length > 1) throw new Error(`${problem} Name one: ${shortList(names)}.`);
  return machines[0] && { sandbox_uid: machines[0].sandbox_uid };
}

async function findMachineByName(client: PatientClient, name: string): Promise<Target | undefined> {
  if (isId('sbx', name.toLowerCase())) return { sandbox_uid: name.toLowerCase() };
  const { sandbox_uid } = await client.call('sandbox.get', { experiment_id: name });
  if (sandbox_uid) {
    const ofExperiment = (await listLiveMachines(client)).filter((machine) =>
      machine.active_experiment_ids.includes(name),
    );
    const live = atMostOneMachine(ofExperiment, `The experiment "${name}" has several live machines.`);
    return live ? { ...live, experiment_id: name } : { sandbox_uid };
  }
  const matching = (await listRecentMachines(client, LIMITS.listLength)).filter((machine) =>
    idContains(machine.sandbox_uid, name),
  );
  return atMostOneMachine(matching, `Several ids contain "${name}".`);
}

/** An empty name is most often a script's unset variable, and must not mean whichever machine is live. */
export function requireName(typed: string): string {
  if (!typed.trim()) throw new Error('The name is empty. Give an id or an experiment, or leave it out.');
  return typed.trim();
}

/** With no name it is the only live machine. `orLatest` is for commands that can also read one that has ended. */
export async function findMachine(client: PatientClient, typed?: string, { orLatest = false } = {}): Promise<Target> {
  if (typed !== undefined) {
    const named = await findMachineByName(client, requireName(typed));
    if (named) return named;
    throw new Error(`No machine or experiment is called "${typed.trim()}". \`merv-sandboxes ls --all\` lists them.`);
  }
  const live = await listLiveMachines(client);
  const candidates = live.length === 0 && orLatest ? await listRecentMachines(client, 1) : live;
  const found = atMostOneMachine(candidates, 'Several machines are live.');
  if (found) return found;
  throw new Error('No machine is live. Rent one with `merv-sandboxes rent`.');
}

const newestFirst = (a: Job, b: Job): number => b.created_at.localeCompare(a.created_at);

/** Newest first. */
export async function listJobs(client: PatientClient, targets: Partial<Target>[]): Promise<Job[]> {
  const lists = await Promise.all(
    targets.map(({ sandbox_uid, experiment_id }) =>
      client.call('sandbox.runs', { sandbox_uid, experiment_id, limit: LIMITS.listLength }),
    ),
  );
  return lists.flatMap(({ runs }) => runs).sort(newestFirst);
}

/** Newest first, however many later jobs have ended. One that starts meanwhile is not missed, and is listed once. */
export async function listOpenJobs(client: PatientClient, targets: Partial<Target>[]): Promise<Job[]> {
  const found = new Map<string, Job>();
  async function collect({ sandbox_uid, experiment_id }: Partial<Target>): Promise<void> {
    for (const state of OPEN_STATES) {
      let page: string | undefined;
      do {
        const request = { sandbox_uid, experiment_id, state, page, limit: LIMITS.listLength };
        const { runs, next_page } = await client.call('sandbox.runs', request);
        for (const job of runs) found.set(job.job_id, job);
        page = next_page ?? undefined;
      } while (page);
    }
  }
  await Promise.all(targets.map(collect));
  return [...found.values()].sort(newestFirst);
}

/** A machine's newest jobs and all its open ones, without those that the service runs to copy its files. */
export async function listUserJobs(client: PatientClient, machine: Target): Promise<Job[]> {
  const newest = await listJobs(client, [machine]);
  const open = newest.length < LIMITS.listLength ? [] : await listOpenJobs(client, [machine]);
  const olderOpen = open.filter(({ job_id }) => !newest.some((job) => job.job_id === job_id));
  return [...newest, ...olderOpen].filter((job) => !isCopy(job));
}

export async function findJobOrMachine(client: PatientClient, typed?: string): Promise<Job | Target> {
  if (typed === undefined) return findMachine(client, undefined, { orLatest: true });
  const name = requireName(typed);
  const found = await findJobOrMachineByName(client, name);
  if (found) return found;
  throw new Error(`No job, task, machine or experiment is called "${name}". \`merv-sandboxes jobs\` lists the jobs.`);
}

export async function findJobOrMachineByName(client: PatientClient, name: string): Promise<Job | Target | undefined> {
  if (isId('job', name.toLowerCase())) return client.call('sandbox.job', { job_id: name.toLowerCase() });
  const machine = await findMachineByName(client, name);
  if (machine) return machine;

  const ended = (await listRecentMachines(client, RECENT_MACHINES_SEARCHED)).filter((each) => !isLive(each));
  const machines = [...(await listLiveMachines(client)), ...ended].map(({ sandbox_uid }) => ({ sandbox_uid }));
  const jobs = (await listJobs(client, machines)).filter(
    (job) => job.label === name || job.name === name || idContains(job.job_id, name),
  );
  return atMostOneJob(jobs, `Several jobs match "${name}".`);
}

function atMostOneJob(jobs: Job[], problem: string): Job | undefined {
  if (jobs.length > 1)
    throw new Error(`${problem} Name one: ${shortList(jobs.map((job) => `${job.job_id} (${job.name})`))}.`);
  return jobs[0];
}

/** A machine stands for its `latest` job, or for the only one that is `running`. */
export async function findJob(
  client: PatientClient,
  typed: string | undefined,
  which: 'latest' | 'running',
): Promise<Job> {
  const found = await findJobOrMachine(client, typed);
  if ('job_id' in found) return found;
  const jobs = await listUserJobs(client, found);
  const job = which === 'latest' ? jobs[0] : atMostOneJob(jobs.filter(isOpen), 'Several jobs are running.');
  if (job) return job;
  const lacking = which === 'latest' ? 'job' : 'running job';
  throw new Error(`${found.sandbox_uid} has no ${lacking}. Start one with \`merv-sandboxes run\`.`);
}
