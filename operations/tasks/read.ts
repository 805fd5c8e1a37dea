import { isLive } from '../../contract/lease';
import { parseResults } from '../../contract/saving';
import { type Failure, isUnfinished, type TaskState, type Trial } from '../../contract/task';
import { sortTrials } from '../../contract/trial-order';
import type { Page, PageRequest } from '../../store/db/page';
import type { JobRow } from '../../store/records/jobs';
import type { Lease } from '../../store/records/leases';
import { savingsSoFar } from '../../store/spend/prices';
import { accruedUsd } from '../../store/spend/task-budget';
import type { TaskRow } from '../../store/tasks/tasks';
import type { TrialRow } from '../../store/tasks/trials';
import type { ProjectContext, ServiceContext, Wait } from '../context';
import { jobUsage, quietSeconds } from '../jobs/usage';
import { resolveTrials } from './cancel';
import { listFailures } from './failures';

/** A task, with what its machines add to it. */
export interface TaskReport {
  task: TaskRow;
  /** Null if a machine with no known price was rented. */
  costUsd: number | null;
  /** How much more its machines would have cost on demand. Undefined if none was spot. */
  spotSavingsUsd?: number;
  savedBytes: number;
  liveMachines: Lease[];
  rescuedArtifactIds: string[];
}

export interface TrialsRequest {
  state?: TaskState;
  sort?: string;
  limit: number;
  /** How many trials to pass over. */
  page?: number;
}

export interface TrialsPage {
  trials: Trial[];
  nextPage: number | null;
  failures: Failure[];
  /** No trial has the name that was to be sorted by, so they are in order. */
  isSortUnknown: boolean;
}

export const taskCursor = ({ endings }: TaskRow): string => `after-${endings}`;

export async function reportTask({ store }: ServiceContext, task: TaskRow): Promise<TaskReport> {
  const leases = await store.leases.ofTask(task.id);
  const hasUnknownPrice = leases.some(
    ({ ordered_at, price_usd_per_hour }) => ordered_at && price_usd_per_hour === null,
  );
  const now = Date.now();
  const savings = leases.flatMap((lease) => savingsSoFar(lease, now) ?? []);
  return {
    task,
    spotSavingsUsd: savings.length > 0 ? savings.reduce((sum, usd) => sum + usd) : undefined,
    costUsd: hasUnknownPrice ? null : leases.reduce((sum, lease) => sum + accruedUsd(lease, now), 0),
    savedBytes: leases.reduce((sum, { saved_bytes }) => sum + saved_bytes, 0),
    liveMachines: leases.filter(isLive),
    rescuedArtifactIds: leases.flatMap((lease) => parseResults(lease)?.rescued_artifact_id ?? []),
  };
}

/** A wait ends when the task does or, with `after`, when a trial has ended since that cursor. */
export async function readTask(
  context: ProjectContext,
  { task_id, after }: { task_id: string; after?: string },
  wait?: Wait,
): Promise<TaskReport & { waitRanOut: boolean }> {
  const { store, project } = context;
  const read = (): Promise<TaskRow> => store.tasks.get(task_id, project.id);
  const hasNews = (task: TaskRow): boolean =>
    !isUnfinished(task) || (after !== undefined && after !== taskCursor(task));
  const task = wait ? await store.changes.waitFor([task_id], read, hasNews, wait) : await read();
  return { ...(await reportTask(context, task)), waitRanOut: wait !== undefined && !hasNews(task) };
}

export function waitForTaskEnd({ store }: ServiceContext, { id }: TaskRow, wait: Wait): Promise<TaskRow> {
  const hasEnded = (task: TaskRow): boolean => !isUnfinished(task);
  return store.changes.waitFor([id], () => store.tasks.get(id), hasEnded, wait);
}

/** Without what its job has measured, which `addUsage` reads only for the trials that are shown. */
function toTrial(row: TrialRow): Trial {
  const { number, state, attempts, job_id, exit_code, cause, detail, artifact_id } = row;
  const params = JSON.parse(row.params);
  const metrics = row.metrics === null ? null : JSON.parse(row.metrics);
  const outcome = { exit_code, cause, detail, metrics, artifact_id };
  return { trial: number, params, state, attempts, job_id, ...outcome, usage: null, quiet_seconds: null };
}

const addUsage = (trial: Trial, job: JobRow | undefined): Trial =>
  job ? { ...trial, usage: jobUsage(job), quiet_seconds: quietSeconds(job) } : trial;

export async function listTrials(context: ServiceContext, task: TaskRow, request: TrialsRequest): Promise<TrialsPage> {
  const { state, sort, limit, page: offset = 0 } = request;
  // Metrics are known only by name, so a sort has to read every trial. One more than a page shows whether there is a next.
  const range = sort === undefined ? { offset, limit: limit + 1 } : undefined;
  const read = (await context.store.trials.list(task.id, state, range)).map(toTrial);
  const sorted = sort === undefined ? undefined : sortTrials(read, sort);
  const fromOffset = range ? read : (sorted ?? read).slice(offset);
  const shown = fromOffset.slice(0, limit);
  const jobs = await context.store.jobs.findAll(shown.flatMap(({ job_id }) => job_id ?? []));
  return {
    trials: shown.map((trial) => addUsage(trial, jobs.get(trial.job_id ?? ''))),
    nextPage: limit > 0 && fromOffset.length > limit ? offset + limit : null,
    failures: await listFailures(context, task),
    isSortUnknown: sort !== undefined && sorted === undefined && read.length > 0,
  };
}

/** One trial, with the job of each of its attempts, oldest first. */
export async function readTrial(
  context: ProjectContext,
  task_id: string,
  number: number,
): Promise<{ trial: Trial; attempts: JobRow[] }> {
  const { trials } = context.store;
  await resolveTrials(context, { task_id, trials: [number] });
  const attempts = await trials.listAttempts(task_id, number);
  return { trial: addUsage(toTrial(await trials.get(task_id, number)), attempts.at(-1)), attempts };
}

/** Newest first. */
export async function listTasks(
  context: ProjectContext,
  { state, experiment_id, ...request }: PageRequest & { state?: TaskState; experiment_id?: string },
): Promise<Page<TaskReport>> {
  const page = await context.store.tasks.list({ project_id: context.project.id, state, experiment_id }, request);
  return { ...page, items: await Promise.all(page.items.map((task) => reportTask(context, task))) };
}
