import { CancellationScope, condition, setHandler } from '@temporalio/workflow';
import type { Outcome } from '../../contract/job';
import { showJob } from '../describe';
import { cancelSignal, type JobInput, receiptSignal } from '../messages';
import { remoteActivities, storeActivities } from '../steps';

/** Long enough for the largest capture or copy. A step that has stalled is caught sooner, by SSH's keepalives. */
const LONG_STEP = { startToCloseTimeout: '24h' } as const;

/**
 * Follows one command by its receipt on the machine. It polls nothing: the lease's watch signals when the receipt shows
 * an end. An SSH outage only makes its activities retry.
 */
export function jobWorkflow({ job_id }: JobInput): Promise<Outcome> {
  let receiptChanged = false;
  let cancelAsked = false;
  setHandler(receiptSignal, () => {
    receiptChanged = true;
  });
  onCancel(() => {
    cancelAsked = true;
  });

  // Even a cancelled workflow has to stop the command and store its logs before it closes.
  return CancellationScope.nonCancellable(async () => {
    let outcome = await remoteActivities('Launch, unless it was launched before', LONG_STEP).launchJob(job_id);
    if (!outcome) showJob('running', '**running**: waiting for its receipt.\n\nSignals: `cancel`');
    while (!outcome) {
      await condition(() => receiptChanged || cancelAsked);
      const shouldStop = cancelAsked;
      // Cleared before the step, so that a signal that comes during it leads to another.
      receiptChanged = false;
      cancelAsked = false;
      outcome = shouldStop
        ? await remoteActivities('Kill its processes, then store its logs and outputs', LONG_STEP).cancelJob(job_id)
        : await remoteActivities('Read its receipt, then store its logs and outputs', LONG_STEP).settleJob(job_id);
    }
    return showOutcome(outcome);
  });
}

/** Copies one file between a machine and storage, starting over after each interruption. */
export function transferWorkflow({ job_id }: JobInput): Promise<Outcome> {
  // A copy has no receipt, but it gets this signal as every job does.
  setHandler(receiptSignal, () => {});
  onCancel(() => {
    void CancellationScope.nonCancellable(() => storeActivities('Ask the copy to stop').askCancel(job_id));
  });
  return CancellationScope.nonCancellable(async () => {
    const outcome = await remoteActivities('Copy the file', LONG_STEP).copyFile(job_id);
    return showOutcome(outcome);
  });
}

/** Calls `handler` on the `cancel` signal, and also when someone cancels the workflow itself, as in Temporal UI. */
function onCancel(handler: () => void): void {
  setHandler(cancelSignal, handler, { description: 'Stops the job.' });
  CancellationScope.current().cancelRequested.catch(handler);
}

function showOutcome(outcome: Outcome): Outcome {
  showJob(outcome.state, `**${outcome.state}** (${outcome.reason}), exit code ${outcome.exit_code ?? 'none'}`);
  return outcome;
}
