import { CancellationScope, condition } from '@temporalio/workflow';
import type { LeaseState } from '../../contract/lease-state';
import type { LeaseInput } from '../messages';
import { runUntil, storeActivities } from '../steps';
import { keepBackstop } from './backstop';
import { endAtExpiry } from './expiry';
import { handleMessages } from './handlers';
import { endWhenIdle } from './idle';
import { Lease } from './lease';
import { provision } from './provision';
import { tearDown } from './teardown';

/** One machine's life. It goes on from whatever state it is given: a new lease, continue-as-new, or a stored row. */
export async function leaseWorkflow(input: LeaseInput): Promise<LeaseState> {
  const lease = new Lease(input);
  handleMessages(lease);
  // Cancelling the workflow is one more way to ask for the teardown. It interrupts no step.
  CancellationScope.current().cancelRequested.catch(() => lease.end('operator', 'Its workflow was cancelled.'));

  return CancellationScope.nonCancellable(async () => {
    void keepBackstop(lease);
    if (lease.state.status === 'provisioning') await provision(lease);
    if (lease.state.status === 'running') await serve(lease);
    // The teardown is not in a `finally`, because a failed activity, a bug or continue-as-new must never destroy work.
    await tearDown(lease);
    await condition(() => lease.hasNoPendingWork);
    return lease.state;
  });
}

/** Keeps a running machine until the lease ends. Jobs, extensions and releases arrive as messages meanwhile. */
async function serve(lease: Lease): Promise<void> {
  // Each run has the watch begin anew, which also lets the machine forget the jobs that are settled.
  lease.runInBackground(() => storeActivities('Have a worker watch the machine').requestWatch(lease.uid));
  void endWhenIdle(lease);
  while (lease.isLive) {
    await runUntil({
      stop: () => endAtExpiry(lease),
      work: () => condition(() => lease.historyIsLong && lease.hasNoPendingWork),
    });
    if (lease.isLive) await lease.continueAsNewIfLong();
  }
}
