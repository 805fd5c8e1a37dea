import { foundMachineGone, leaseEnding } from '../../contract/lease-state';
import { getDefinition } from '../../providers/clouds';
import type { Lease } from '../../store/records/leases';
import type { Dependencies } from '../dependencies';

// A trial has one attempt at a time. If the last one's receipt could not be read, only its machine's cloud can prove
// that it is dead.

/** Whether the machine's cloud has said that it is stopped or gone. */
export function isProvenDead({ provider, state }: Lease): boolean {
  if (getDefinition(provider).borrowed) return false;
  const ending = leaseEnding(state);
  const cloudReportedLoss = ending !== null && foundMachineGone(ending) && !ending.presumed_lost;
  return cloudReportedLoss || state.phase === 'terminated';
}

/** Undefined while a proof may still come. */
function explainLackOfProof({ id, provider, state }: Lease): string | undefined {
  const wayOut = 'Once you know that it is dead, use task.resume.';
  if (getDefinition(provider).borrowed)
    return `Its attempt may still run on the host of ${id}, which has no cloud to ask. ${wayOut}`;
  if (state.phase === 'written_off') return `Its attempt may still run on ${id}, which was written off. ${wayOut}`;
  return undefined;
}

/** Lets the trials go on whose last attempt is now proven dead, and fails those for which no proof can come. */
export async function liftBlocks({ store }: Dependencies, taskId: string): Promise<void> {
  const blocked = await store.trials.listBlocked(taskId);
  for (const uid of new Set(blocked.map(({ blocked_by }) => blocked_by))) {
    const lease = await store.leases.get(uid);
    const task = { id: taskId, project_id: lease.project_id };
    const numbers = blocked.filter(({ blocked_by }) => blocked_by === uid).map(({ number }) => number);
    const lackOfProof = explainLackOfProof(lease);
    if (isProvenDead(lease)) await store.trials.unblock(task, numbers);
    else if (lackOfProof) await store.trials.unblock(task, numbers, lackOfProof);
  }
}
