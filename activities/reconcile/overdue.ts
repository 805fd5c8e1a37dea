import { isLiveLease } from '../../contract/lease-state';
import type { Lease } from '../../store/records/leases';
import type { Dependencies } from '../dependencies';

/** Whether the row says that the lease's time and its grace are both over. */
export function isOverdue({ settings }: Dependencies, { committed_until }: Pick<Lease, 'committed_until'>): boolean {
  return committed_until !== null && Date.now() > committed_until + settings.timings.graceMs;
}

/**
 * Asks the lease's own workflow before the sweep overrules it. After a backup was restored, a workflow can know of a
 * lease or an extension that the store does not. And one that has just woken from an outage may be about to end or to
 * extend itself.
 */
export async function isStillWanted({ workflows, settings }: Dependencies, uid: string): Promise<boolean> {
  if ((await workflows.health(uid)) !== 'open') return false;
  const state = await workflows.readLeaseState(uid);
  if (!state) return true;
  return isLiveLease(state) && Date.now() < (state.term?.expires_at ?? 0) + settings.timings.graceMs;
}
