import { isCopy, isOpen, type Output, type Stream } from '../../contract/job';
import { LIMITS } from '../../contract/limits';
import type { Page, PageRequest } from '../../store/db/page';
import type { JobRow, JobScope } from '../../store/records/jobs';
import type { ProjectContext, ServiceContext, Wait } from '../context';
import { wakingAtWarning } from '../leases/expiry-warning';
import { resolveTarget, type Target } from '../leases/target';
import type { Range } from './log-page';
import { readLog } from './logs';

/** The newest job is nearly always a command, so the search for one reads small pages. */
const SEARCH_PAGE_LENGTH = 10;

export interface ReadJobRequest {
  job_id: string;
  /** A cursor from an earlier read. The wait ends once the job has another. */
  after?: string;
  /** With a range that starts at an offset, the wait also ends once the log reaches past it. */
  log?: { stream: Stream; range: Range };
  /** How long a wait that new output would end goes on for more of it, so that one reply holds many lines. */
  gatherMs?: number;
}

export interface JobRead {
  job: JobRow;
  output?: Output;
}

export const jobCursor = ({ state }: JobRow): string => `at-${state}`;

/** Reads a job, and a page of its log if asked. A wait ends when the job does, or sooner as the request says. */
export async function readJob(context: ProjectContext, request: ReadJobRequest, wait?: Wait): Promise<JobRead> {
  const { store, project } = context;
  const { job_id, after, log, gatherMs = 0 } = request;
  const followedOffset = log && 'offset' in log.range ? log.range.offset : undefined;

  const read = async (): Promise<JobRead> => {
    const job = await store.jobs.get(job_id, project.id);
    return log && followedOffset !== undefined ? readLog(context, job, log.stream, log.range) : { job };
  };
  const hasChanged = ({ job }: JobRead): boolean => !isOpen(job) || (after !== undefined && after !== jobCursor(job));
  const hasOutput = ({ output }: JobRead): boolean => output !== undefined && output.end > (followedOffset ?? 0);
  const hasNews = (seen: JobRead): boolean => hasChanged(seen) || hasOutput(seen);
  const needsNoMore = (seen: JobRead): boolean => hasChanged(seen) || fillsPage(seen, log?.range);
  let latest = await read();
  if (wait && !hasNews(latest)) {
    const waitForNews = (within: Wait): Promise<JobRead> => store.changes.waitFor([job_id], read, hasNews, within);
    latest = await wakingAtWarning(context, [latest.job.sandbox_uid], wait, waitForNews);
    if (gatherMs > 0 && hasOutput(latest) && !needsNoMore(latest)) {
      const until = Math.min(wait.until, Date.now() + gatherMs);
      latest = await store.changes.waitFor([job_id], read, needsNoMore, { ...wait, until });
    }
  }
  // A tail cannot end the wait, so it is read only once, at the end.
  return log && !latest.output ? readLog(context, latest.job, log.stream, log.range) : latest;
}

function fillsPage({ output }: JobRead, range: Range | undefined): boolean {
  return !!output && !!range && 'limit' in range && output.total_length - output.start >= range.limit;
}

export function waitForJobStart({ store }: ServiceContext, { id }: JobRow, wait: Wait): Promise<JobRow> {
  const hasStarted = (job: JobRow): boolean => job.state !== 'queued';
  return store.changes.waitFor([id], () => store.jobs.get(id), hasStarted, wait);
}

export function waitForJobEnd(context: ServiceContext, { id, sandbox_uid }: JobRow, wait: Wait): Promise<JobRow> {
  const { store } = context;
  const hasEnded = (job: JobRow): boolean => !isOpen(job);
  return wakingAtWarning(context, [sandbox_uid], wait, (within) =>
    store.changes.waitFor([id], () => store.jobs.get(id), hasEnded, within),
  );
}

/** Gives the lease's expiry if it would stop the job before the job's own timeout does. */
export async function findLeaseEndBeforeTimeout(
  { store }: ServiceContext,
  job: JobRow,
  timeoutSeconds: number,
): Promise<number | undefined> {
  if (timeoutSeconds === 0) return undefined;
  const { term, plan } = (await store.leases.get(job.sandbox_uid)).state;
  if (term === null || plan.auto_extend_seconds) return undefined;
  const timesOutAt = job.created_at + timeoutSeconds * 1000;
  return term.expires_at < timesOutAt ? term.expires_at : undefined;
}

/** Newest first. A wait ends when one of the jobs that were unfinished at its start changes its state. */
export async function listJobs(
  context: ProjectContext,
  { limit, page, state, ...target }: Target & PageRequest & Pick<JobScope, 'state'>,
  wait?: Wait,
): Promise<Page<JobRow>> {
  const scope = await resolveScope(context, target);
  if (wait) await waitForAnyChange(context, scope, wait);
  return context.store.jobs.list({ ...scope, state }, { limit, page });
}

async function waitForAnyChange(context: ServiceContext, scope: JobScope, wait: Wait): Promise<void> {
  const { store } = context;
  const listOpen = async (): Promise<JobRow[]> =>
    (await store.jobs.list(scope, { limit: LIMITS.listLength }, true)).items;
  const atStart = await listOpen();
  if (atStart.length === 0) return;
  const machines = [...new Set(atStart.map(({ sandbox_uid }) => sandbox_uid))];
  const anyChanged = (open: JobRow[]): boolean => {
    const states = new Map(open.map(({ id, state }) => [id, state]));
    return atStart.some(({ id, state }) => states.get(id) !== state);
  };
  await wakingAtWarning(context, machines, wait, (within) =>
    store.changes.waitFor(machines, listOpen, anyChanged, within),
  );
}

/** The newest job that is not a copy. */
export async function findLatestCommand(context: ProjectContext, target: Target): Promise<JobRow | undefined> {
  const scope = await resolveScope(context, target);
  let page: string | undefined;
  do {
    const { items, next_page } = await context.store.jobs.list(scope, { limit: SEARCH_PAGE_LENGTH, page });
    const command = items.find((job) => !isCopy(job));
    if (command) return command;
    page = next_page ?? undefined;
  } while (page);
  return undefined;
}

/** An experiment's jobs can be listed whether or not it has a machine. Any other target must name one. */
async function resolveScope(context: ProjectContext, target: Target): Promise<JobScope> {
  const { sandbox_uid, experiment_id } = target;
  const namesOnlyExperiment = sandbox_uid === undefined && experiment_id !== undefined;
  if (!namesOnlyExperiment) await resolveTarget(context, target);
  return { project_id: context.project.id, sandbox_uid, experiment_id };
}
