import { condition } from '@temporalio/workflow';
import type { Deletion } from '../../activities/cloud/delete';
import { leaseEnding, type OrderState } from '../../contract/lease-state';
import { describeError, ONE_TRY, remoteActivities } from '../steps';
import type { Lease } from './lease';

/** The first pause between two tries is this part of the longest one. */
const FIRST_PAUSE_PART = 1 / 240;
const PAUSE_GROWTH = 1.5;

const wasWrittenOff = ({ state }: Lease): boolean => leaseEnding(state)?.write_off_asked ?? false;

/** A new machine can be missing from its cloud's lists for a while. Until it has been seen, "not found" proves nothing. */
function mayBeHidden({ outcome, lag_until }: OrderState, askedAt: number): boolean {
  return (outcome === 'unknown' || outcome === 'placed') && askedAt < lag_until;
}

/** Asks the cloud to delete the machine until the cloud says that it is gone, or an operator writes it off. */
export async function deleteUntilGone(lease: Lease): Promise<'gone' | 'written_off'> {
  const longestPauseMs = lease.timings.deleteRetryMs;
  const since = lease.state.order.deleting_since ?? Date.now();
  let pauseMs = longestPauseMs * FIRST_PAUSE_PART;
  for (;;) {
    const askedAt = Date.now();
    const { gone, id, problem } = await tryToDelete(lease);
    if (id !== null) noteMachineSeen(lease, id);
    const { order } = lease.state;
    if (gone && !mayBeHidden(order, askedAt)) return 'gone';
    if (wasWrittenOff(lease)) return 'written_off';
    reportTrouble(lease, { problem, since, pausesAreLong: pauseMs === longestPauseMs });

    const waitMs = gone ? Math.max(1, Math.min(pauseMs, order.lag_until - Date.now())) : pauseMs;
    await condition(() => wasWrittenOff(lease), Math.ceil(waitMs), { summary: 'Before asking the cloud again' });
    await lease.continueAsNewIfLong();
    pauseMs = Math.min(pauseMs * PAUSE_GROWTH, longestPauseMs);
  }
}

function tryToDelete(lease: Lease): Promise<Deletion> {
  const { deleteMachine } = remoteActivities('Delete the machine, and ask whether it is gone', ONE_TRY);
  return deleteMachine(lease.uid, lease.state.order).catch((error) => ({
    gone: false,
    id: null,
    problem: describeError(error),
  }));
}

/** A machine that turns up after all is billed, unless the cloud had said that it had no capacity to run it. */
function noteMachineSeen(lease: Lease, id: string): void {
  if (lease.state.order.outcome === 'seen') return;
  const order: OrderState = { ...lease.state.order, id, outcome: 'seen' };
  const ending = leaseEnding(lease.state);
  if (ending) lease.changeEnding({ free: ending.reason === 'no_capacity' }, { order });
  else lease.change({ order });
}

interface Trouble {
  problem: string | null;
  since: number;
  /** While tries follow each other quickly, a change of wording is not worth a change of state. */
  pausesAreLong: boolean;
}

/** Shows a deletion that fails or drags on as `deletion_stuck`. */
function reportTrouble(lease: Lease, { problem, since, pausesAreLong }: Trouble): void {
  const { state } = lease;
  const alarmAt = since + lease.timings.stuckMs;
  const isOverdue = Date.now() >= alarmAt;
  const wasReported = state.phase === 'deletion_stuck';
  if (!wasReported && !isOverdue && problem === null) return;

  const cause = problem ?? 'the cloud still shows the machine.';
  const detail = `The deletion is not confirmed, so it may still bill: ${cause}`;
  // Storing a state that is newer than `alarmAt` is what sends the `sandbox.cleanup_stuck` webhook.
  const needsAlarm = isOverdue && state.updated_at < alarmAt;
  const isNews = !wasReported || needsAlarm || (pausesAreLong && detail !== state.detail);
  const canBeStuck = state.status === 'cleanup_pending' || (state.status === 'provisioning' && state.term !== null);
  if (isNews && canBeStuck) {
    lease.become({ ...state, phase: 'deletion_stuck', detail, order: { ...state.order, deleting_since: since } });
  }
}
