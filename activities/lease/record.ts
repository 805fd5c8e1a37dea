import { type ErrorBody, Refusal } from '../../contract/errors';
import { isCopy } from '../../contract/job';
import { type Extension, type LeaseState, leaseEnding, type Term } from '../../contract/lease-state';
import { BackstopInTheWay } from '../../store/spend/admission';
import type { Dependencies } from '../dependencies';
import { adoptLaunches } from '../watch/adopt';
import { announceLease } from '../webhooks';

/** `backstopMustMoveFor` is an expiry that every limit allows, and that was not granted. */
export type ExtensionVerdict = { until: number } | { refusal: ErrorBody } | { backstopMustMoveFor: number };

export function recordActivities(deps: Dependencies) {
  const { store, workflows, log } = deps;
  return {
    /** Copies the workflow's state to its row, and sends the webhooks that the state is news for. */
    async recordLease(state: LeaseState): Promise<void> {
      await store.leases.record(state);
      await workflows.tellTask(state.plan.task?.id);
      await announceLease(deps, state);
      const { sandbox_uid, project_id, status, phase, detail } = state;
      const end_reason = leaseEnding(state)?.reason ?? null;
      const level = phase === 'deletion_stuck' ? 'error' : 'info';
      log[level]({ sandbox_uid, project_id, status, end_reason, detail }, phase);
    },

    /** A refusal is a result and not an error, or Temporal would retry it. */
    async admitExtension(
      uid: string,
      extension: Extension,
      graceMs: number,
      term: Term | null,
    ): Promise<ExtensionVerdict> {
      try {
        return { until: await store.admission.extend(await store.leases.get(uid), extension, graceMs, term) };
      } catch (error) {
        if (error instanceof BackstopInTheWay) return { backstopMustMoveFor: error.expiry };
        if (error instanceof Refusal) return { refusal: error.toJSON() };
        throw error;
      }
    },

    /** The ids of the commands that have not ended, with launches that the watch has not reported yet. */
    async runningCommands(uid: string): Promise<string[]> {
      const lease = await store.leases.get(uid);
      await adoptLaunches(deps, lease);
      return (await workflows.openJobs(lease)).filter((job) => !isCopy(job)).map(({ id }) => id);
    },
  };
}
