import pLimit from 'p-limit';
import { errorMessage } from '../../contract/errors';
import { isLive } from '../../contract/lease';
import { beginEnding, isLiveLease } from '../../contract/lease-state';
import type { Lease } from '../../store/records/leases';
import type { Health } from '../../temporal/workflows';
import type { Dependencies } from '../dependencies';
import { isOverdue, isStillWanted } from './overdue';
import { resumeTasks } from './resume-tasks';

/** This is longer than any gateway takes between admitting a lease and starting its workflow. */
const STARTING_MS = 40_000;
const LEASES_AT_ONCE = 4;

export function resumeActivities(deps: Dependencies) {
  const { store, workflows, log } = deps;

  /** A workflow is left alone until its lease is overdue, so that a fix or a rollback has time to save it. */
  async function isStuck(lease: Lease, health: Health): Promise<boolean> {
    if (!isOverdue(deps, lease)) return false;
    if (health === 'failing') return true;
    return isLive(lease) && !(await isStillWanted(deps, lease.id));
  }

  /** The caller was told `unavailable` and did not come back, so nobody is waiting for a machine. */
  async function callOffRequest({ state }: Lease): Promise<void> {
    if (!isLiveLease(state)) return;
    const detail = 'The request was not carried out, because Temporal did not answer. Nothing was rented.';
    const next = beginEnding(state, 'provision_failed', detail);
    await store.leases.record({ ...next, ending: { ...next.ending, free: true }, revision: 1, updated_at: Date.now() });
  }

  /** True if the lease needed a new workflow, and was given one. */
  async function resumeIfNeeded(uid: string): Promise<boolean> {
    const health = await workflows.health(uid);
    // The row is read second, so that a workflow which has just closed is seen to have stored its end.
    const lease = await store.leases.get(uid);
    if (lease.status === 'terminated') return false;
    if (health !== 'missing' && !(await isStuck(lease, health))) return false;

    const neverStarted = health === 'missing' && lease.revision === 0 && lease.order_sent === null;
    if (neverStarted) {
      if (Date.now() - lease.state.requested_at < STARTING_MS) return false;
      await callOffRequest(lease);
    }
    log.warn({ sandbox_uid: uid, health }, 'resuming a lease from its row');
    await workflows.startLease(await store.leases.get(uid), { replace: health !== 'missing' });
    return true;
  }

  /**
   * The leases to ask Temporal about, one by one. That is all but those which run, are within their time and are listed
   * as open. If the list is wrong about one, it is still asked about once it is overdue.
   */
  async function listSuspects(): Promise<string[]> {
    const leases = await store.leases.listDeadlines();
    if (leases.length === 0) return [];
    const listedAsOpen = await workflows.listOpenLeases().catch((error) => {
      log.warn({ error: errorMessage(error) }, 'Temporal does not list its workflows, so each lease is asked about');
      return new Set<string>();
    });
    return leases
      .filter((lease) => lease.status !== 'running' || isOverdue(deps, lease) || !listedAsOpen.has(lease.id))
      .map(({ id }) => id);
  }

  return {
    /** Gives a new workflow to each lease and each task whose own is dead or stuck, and answers their ids. */
    async resumeLeases(): Promise<string[]> {
      const uids = await listSuspects();
      const resumed = await pLimit(LEASES_AT_ONCE).map(uids, resumeIfNeeded);
      return [...uids.filter((_, index) => resumed[index]), ...(await resumeTasks(deps))];
    },
  };
}
