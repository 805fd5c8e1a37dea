import { type ErrorBody, Refusal } from '../contract/errors';
import { isCopy } from '../contract/job';
import type { LeaseState } from '../contract/lease';
import type { Dependencies } from './context';
import { adoptLaunches } from './receipts';
import { announceLease } from './webhooks';

export function ledgerActivities(deps: Dependencies) {
  const { store, workflows, log } = deps;
  return {
    async recordLease(state: LeaseState): Promise<void> {
      await store.leases.record(state);
      await announceLease(deps, state);
      const { sandbox_uid, project_id, status, phase, end_reason, detail } = state;
      log[phase === 'deletion_stuck' ? 'error' : 'info'](
        { sandbox_uid, project_id, status, end_reason, detail },
        phase,
      );
    },

    async admitExtension(
      uid: string,
      id: string,
      seconds: number,
      graceMs: number,
    ): Promise<{ until: number } | { refusal: ErrorBody }> {
      try {
        return { until: await store.admission.extend(await store.leases.get(uid), id, seconds, graceMs) };
      } catch (error) {
        if (error instanceof Refusal) return { refusal: error.toJSON() };
        throw error;
      }
    },

    async runningCommands(uid: string): Promise<string[]> {
      const lease = await store.leases.get(uid);
      await adoptLaunches(deps, lease);
      return (await workflows.openJobs(lease)).filter((job) => !isCopy(job)).map(({ id }) => id);
    },
  };
}
