import { isCancellation, log } from '@temporalio/workflow';
import { type Hold, lostItsMachine, wasAcceptedByCloud } from '../../contract/lease-state';
import { describeError, remoteActivities, runUntil } from '../steps';
import { deleteUntilGone } from './delete';
import { awaitEndOfHold, clearOutageNote } from './hold';
import type { Lease } from './lease';

/** Every ending comes here. Nothing but the cloud's word, or an operator's write-off, makes the lease `terminated`. */
export async function tearDown(lease: Lease): Promise<void> {
  if (lease.state.status === 'terminated') return;
  if (lease.endingState.phase === 'stopping_jobs') {
    const fresh: Hold = { reviewed_at: Date.now(), excused_ms: 0, stalled_ms: 0, progress_mark: '', awaited: [] };
    const hold = { ...fresh, ...lease.endingState.ending.hold };
    const cut_short_by = await keepWhatWeCan(lease, hold);
    const state = lease.endingState;
    lease.become({ ...state, phase: 'deleting', ending: { ...state.ending, hold, cut_short_by } });
  }
  // These run side by side, so that a stuck deletion does not hide the jobs' ends, nor a failing store keep the machine.
  const [{ deletion, at }] = await Promise.all([deleteIfOrdered(lease), closeUnreadWork(lease)]);

  const state = lease.endingState;
  const deletionConfirmed = deletion === 'gone';
  // A machine that never showed, in all the time that a list may lag, was never made.
  const machineNeverExisted = deletionConfirmed && !wasAcceptedByCloud(state.order);
  const troubleIsOver = deletionConfirmed && state.phase === 'deletion_stuck';
  lease.become({
    ...state,
    status: 'terminated',
    phase: deletionConfirmed ? 'terminated' : 'written_off',
    detail: troubleIsOver ? null : state.detail,
    terminated_at: at,
    ending: { ...state.ending, free: state.ending.free || machineNeverExisted },
  });
}

/** The machine's cost ends `at` the cloud's word, however long closing its saves may take after that. */
async function deleteIfOrdered(lease: Lease): Promise<{ deletion: 'gone' | 'written_off'; at: number }> {
  const deletion = lease.state.term === null ? 'gone' : await deleteUntilGone(lease);
  return { deletion, at: Date.now() };
}

/**
 * Stops the jobs and waits for their results. A failed step does not fail it, because the deletion must follow. Gives
 * the sentence for whatever was not saved by then.
 */
async function keepWhatWeCan(lease: Lease, hold: Hold): Promise<string> {
  const { graceMs, unreachableMs } = lease.timings;
  const { finishWork } = remoteActivities('Stop the jobs, and wait for logs, saves and copies', {
    startToCloseTimeout: '400 days',
  });
  let cutShortBy = 'The machine could not be read.';
  await runUntil({
    stop: async () => {
      cutShortBy = await awaitEndOfHold(lease, hold);
    },
    work: () =>
      finishWork(lease.state, { graceMs, unreachableMs }).catch((error) => {
        if (!isCancellation(error)) log.warn(describeError(error));
      }),
  });
  clearOutageNote(lease);
  return cutShortBy;
}

/** Gives every job and save that is still open its last state, and notes what was kept and what was not. */
async function closeUnreadWork(lease: Lease): Promise<void> {
  const { machine, ending } = lease.endingState;
  if (machine === null) return;
  const wasLost = lostItsMachine(ending);
  await remoteActivities('Close the jobs and saves that could not be finished', {
    startToCloseTimeout: '24h',
  }).closeWork(lease.uid, {
    reason: wasLost ? 'machine_lost' : 'lease_ended',
    cause: ending.reason === 'preempted' ? 'preempted' : undefined,
    cutShortBy: ending.cut_short_by ?? (wasLost ? 'The machine was lost first.' : 'The lease ended first.'),
    awaited: ending.hold?.awaited ?? [],
  });
}
