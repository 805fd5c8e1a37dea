import { CancellationScope, condition, patched, sleep, workflowInfo } from '@temporalio/workflow';
import type { LeaseState } from '../contract/lease';
import { endWhenIdle, untilEnded } from './expiry';
import { handleMessages } from './lease-handlers';
import { Lease } from './lease-state';
import { type LeaseInput, watchQueueOf } from './messages';
import { provision } from './provision';
import { patient, unless } from './steps';
import { tearDown } from './teardown';

/** One machine's life. It goes on from whatever state it is given: a new lease, continue-as-new, or a stored row. */
export async function leaseWorkflow(input: LeaseInput): Promise<LeaseState> {
  const lease = new Lease(input);
  handleMessages(lease);
  // Cancelling the workflow is one more way to ask for the teardown. It interrupts nothing.
  CancellationScope.current().cancelRequested.catch(() => lease.end('operator', 'Its workflow was cancelled.'));

  return CancellationScope.nonCancellable(async () => {
    if (lease.state.status === 'provisioning') await provision(lease);
    if (lease.state.status === 'running') await serve(lease);
    // Not in a `finally`: a failed activity, a bug or continue-as-new must never destroy work.
    await tearDown(lease);
    await condition(() => lease.quiet);
    return lease.state;
  });
}

async function serve(lease: Lease): Promise<void> {
  // A run that began without this patch measured in the condition itself, and must replay so.
  const isLong = patched('measure-with-commands') ? () => lease.historyIsLong : () => lease.measureHistory();
  void watch(lease);
  void endWhenIdle(lease);
  while (lease.live) {
    await unless(
      () => untilEnded(lease),
      () => condition(() => isLong() && lease.quiet),
    );
    if (lease.live && lease.quiet) await lease.continueAsNew();
  }
}

/** One activity follows all the machine's jobs, so an idle lease adds nothing to its history. */
async function watch(lease: Lease): Promise<void> {
  const { watchMachine } = patient('Watch the machine and its jobs', {
    taskQueue: watchQueueOf(workflowInfo().taskQueue),
    startToCloseTimeout: '400 days',
    heartbeatTimeout: lease.timings.heartbeatTimeoutMs,
    retry: { initialInterval: '1s', backoffCoefficient: 1 },
  });
  while (lease.live) {
    const result = await watchMachine(lease.uid).catch(() => undefined);
    if (result?.gone) lease.end('machine_lost', result.detail);
    if (result) return;
    // Only an operator's hand can fail it.
    await sleep('5s');
  }
}
