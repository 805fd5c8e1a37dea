import { condition, log, sleep } from '@temporalio/workflow';
import type { Lease } from './lease-state';
import { causeOf, patient, unless } from './steps';

/** Every ending comes here, and nothing but the cloud's word or an operator's write-off gets out. */
export async function tearDown(lease: Lease): Promise<void> {
  if (lease.state.phase === 'stopping_jobs') {
    await keepWhatWeCan(lease);
    lease.change({ phase: 'deleting' });
  }
  // Side by side, so that neither a stuck deletion hides the jobs' ends nor a failing store keeps the machine.
  const holdsNothing = lease.state.ordered_at === null;
  const [confirmed] = await Promise.all([holdsNothing || deleteUntilGone(lease), closeWork(lease)]);
  const { phase, detail, order } = lease.state;
  lease.change({
    status: 'terminated',
    phase: confirmed ? 'terminated' : 'written_off',
    detail: confirmed && phase === 'deletion_stuck' ? null : detail,
    terminated_at: Date.now(),
    written_off: !confirmed,
    reachable: false,
    // A machine that never showed, in all the time that a list may lag, was never made.
    free: lease.state.free || (confirmed && order.outcome !== 'placed' && order.outcome !== 'seen'),
  });
}

async function closeWork(lease: Lease): Promise<void> {
  const { workdir, end_reason } = lease.state;
  if (workdir === null) return;
  const reason = end_reason === 'machine_lost' ? end_reason : 'lease_ended';
  const retained = await patient('Close the jobs that could not be read').abandonJobs(lease.uid, reason);
  if (!retained || lease.state.retained) return;
  lease.change({
    retained,
    detail: lease.state.detail ?? (retained.error && `Nothing was retained: ${retained.error}`),
  });
}

/** Bounded, and never throws: deletion must follow. */
async function keepWhatWeCan(lease: Lease): Promise<void> {
  const { graceMs, hurryMs, unreachableMs } = lease.timings;
  const outOfTime = async (): Promise<void> => {
    // An outage of ours does not use up the grace, or it would destroy the results that it kept us from saving.
    const { expires_at, ending_at } = lease.state;
    const deadline = Math.max(Math.max(expires_at ?? 0, ending_at ?? 0) + graceMs, Date.now() + hurryMs);
    await condition(() => lease.state.hurry_at !== null, deadline - Date.now(), { summary: 'Until the grace is over' });
    const left = Math.min(deadline - Date.now(), hurryMs);
    if (left > 0) await sleep(left, { summary: "Until the operator's wait is over" });
  };
  const { finishWork } = patient('Stop the jobs, and wait for logs, captures and copies', {
    startToCloseTimeout: '400 days',
  });
  await unless(outOfTime, () => finishWork(lease.uid, { graceMs, unreachableMs })).catch((error) =>
    log.warn(causeOf(error)),
  );
}

/** False if it was written off. */
export async function deleteUntilGone(lease: Lease): Promise<boolean> {
  const { deleteRetryMs, stuckMs } = lease.timings;
  const { deleteMachine } = patient('Delete the machine, and ask whether it is gone', {
    retry: { maximumAttempts: 1 },
  });
  const since = lease.state.deleting_at ?? Date.now();
  for (let pauseMs = deleteRetryMs / 240; ; pauseMs = Math.min(pauseMs * 1.5, deleteRetryMs)) {
    const askedAt = Date.now();
    const { gone, id, problem } = await deleteMachine(lease.uid, lease.state.order).catch((error) => ({
      gone: false,
      id: null,
      problem: causeOf(error),
    }));
    if (id !== null && lease.state.order.outcome !== 'seen') {
      const free = lease.state.end_reason === 'no_capacity';
      lease.change({ order: { ...lease.state.order, id, outcome: 'seen' }, free });
    }
    const { order, write_off_asked, phase, detail } = lease.state;
    const mayBeHidden = (order.outcome === 'unknown' || order.outcome === 'placed') && askedAt < order.lag_until;
    if (gone && !mayBeHidden) return true;
    if (write_off_asked) return false;

    const isStuck = Date.now() - since >= stuckMs;
    if (phase === 'deletion_stuck' || isStuck || problem !== null) {
      const note = `The deletion is not confirmed, so it may still bill: ${problem ?? 'the cloud still shows the machine.'}`;
      // A change as it passes `stuckMs` is what raises the alarm.
      const isNews =
        phase !== 'deletion_stuck' ||
        (isStuck && lease.state.updated_at < since + stuckMs) ||
        (note !== detail && pauseMs === deleteRetryMs);
      if (isNews) lease.change({ phase: 'deletion_stuck', detail: note, deleting_at: since });
    }
    const wait = Math.ceil(gone ? Math.max(1, Math.min(pauseMs, order.lag_until - Date.now())) : pauseMs);
    await condition(() => lease.state.write_off_asked, wait, { summary: 'Before asking the cloud again' });
    if (lease.measureHistory() && lease.quiet) await lease.continueAsNew();
  }
}
