import { isLive } from '../../contract/lease';
import { silentMs } from '../../contract/lease-state';
import { allowsExecution } from '../../contract/project';
import type { Lease } from '../../store/records/leases';
import type { ServiceContext, Wait } from '../context';

/** A lease that will not extend itself warns for its last 10 minutes, or for its last third if that is shorter. */
const LONGEST_WARNING_MS = 600_000;

/** Why a lease will not extend itself. */
export type ExpiryCause = 'no_auto_extend' | 'no_job' | 'limit' | 'not_allowed' | 'silent';

export interface ExpiryWarning {
  sandbox_uid: string;
  secondsLeft: number;
  cause: ExpiryCause;
}

/** Infinite for a lease that has no expiry ahead of it. */
function warningBeginsAt({ state }: Lease): number {
  if (!isLive(state) || state.term === null) return Number.POSITIVE_INFINITY;
  return state.term.expires_at - Math.min(LONGEST_WARNING_MS, (state.time_limit * 1000) / 3);
}

/** The warnings of these machines, the most urgent first. The ids must come from rows that the caller may see. */
export async function findExpiryWarnings(context: ServiceContext, uids: string[]): Promise<ExpiryWarning[]> {
  const leases = await readLeases(context, uids);
  const warnings = await Promise.all(leases.map((lease) => findWarning(context, lease)));
  return warnings.filter((warning) => warning !== undefined).sort((a, b) => a.secondsLeft - b.secondsLeft);
}

function readLeases({ store }: ServiceContext, uids: string[]): Promise<Lease[]> {
  return Promise.all([...new Set(uids)].map((uid) => store.leases.get(uid)));
}

async function findWarning(context: ServiceContext, lease: Lease): Promise<ExpiryWarning | undefined> {
  const { term } = lease.state;
  if (term === null || Date.now() < warningBeginsAt(lease)) return undefined;
  const cause = await findExpiryCause(context, lease);
  const secondsLeft = Math.max(0, Math.floor((term.expires_at - Date.now()) / 1000));
  return cause && { sandbox_uid: lease.id, secondsLeft, cause };
}

/** Undefined if the lease is expected to extend itself. Its workflow decides that: this foresees it from the store. */
async function findExpiryCause({ store, settings }: ServiceContext, lease: Lease): Promise<ExpiryCause | undefined> {
  const { state } = lease;
  if (!state.plan.auto_extend_seconds) return 'no_auto_extend';
  if (state.status !== 'running') return 'no_job';
  if (state.auto_extend_refused_for === state.term.expires_at) return 'limit';
  if (state.machine.is_damaged || silentMs(state.machine.silence) >= settings.timings.silenceMs) return 'silent';

  const jobs = await store.jobs.listUnfinished(state);
  if (jobs.length === 0) return 'no_job';
  const project = await store.projects.get(lease.project_id);
  for (const experiment of new Set(jobs.map((job) => job.experiment_id))) {
    if (experiment === null) return undefined;
    const { status } = await store.experiments.get(project.id, experiment);
    if (allowsExecution(status, project.rules)) return undefined;
  }
  return 'not_allowed';
}

/**
 * Runs `waitForNews` with a wait that also ends when the warning of one of these machines begins. A warning that stands
 * already does not end it, or a caller who means to let the lease expire could no longer wait at all.
 */
export async function wakingAtWarning<T>(
  context: ServiceContext,
  uids: string[],
  wait: Wait,
  waitForNews: (wait: Wait) => Promise<T>,
): Promise<T> {
  const nearExpiry = (await readLeases(context, uids)).filter((lease) => warningBeginsAt(lease) < wait.until);
  if (nearExpiry.length === 0) return waitForNews(wait);

  const stop = new AbortController();
  const signal = wait.signal ? AbortSignal.any([wait.signal, stop.signal]) : stop.signal;
  for (const lease of nearExpiry) {
    if (await findWarning(context, lease)) continue;
    awaitWarning(context, lease.id, { until: wait.until, signal })
      .then(() => stop.abort())
      // If the store fails, so does the wait itself.
      .catch(() => {});
  }
  try {
    return await waitForNews({ until: wait.until, signal });
  } finally {
    stop.abort();
  }
}

/** Returns once the machine warns, or the wait is over. */
async function awaitWarning(context: ServiceContext, uid: string, { until, signal }: Wait): Promise<void> {
  const { store } = context;
  while (Date.now() < until && !signal?.aborted) {
    const change = store.changes.listen([uid], signal);
    try {
      const lease = await store.leases.get(uid);
      const beginsAt = warningBeginsAt(lease);
      const isAhead = Date.now() < beginsAt;
      if (await findWarning(context, lease)) return;
      await change.wait(isAhead ? Math.min(beginsAt, until) : until);
    } finally {
      change.close();
    }
  }
}
