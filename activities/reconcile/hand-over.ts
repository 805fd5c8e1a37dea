import { WorkflowNotFoundError } from '@temporalio/client';
import pLimit from 'p-limit';
import { errorMessage, Refusal } from '../../contract/errors';
import { fetchOpenRun, type RunSummary, summarizeReleasedRun } from '../../temporal/released-run';
import { OPEN_LEASES } from '../../temporal/workflows';
import { receiptSignal } from '../../workflows/messages';
import type { Dependencies } from '../dependencies';
import { announceLease } from '../webhooks';

const LEASES_AT_ONCE = 8;

/**
 * After the upgrade to database format 3, moves every open lease from its old run to a new one. A worker does this
 * before it takes any task. Each step is safe to repeat, so it may be cut off, and several workers may do it at once.
 */
export async function handOverLeases(deps: Dependencies): Promise<void> {
  const { store, workflows, settings } = deps;
  if (!(await store.leases.isHandOverDue())) return;

  const uids = new Set((await store.leases.notTerminated()).map(({ id }) => id));
  // A run can still be open after its row says `terminated`, if its worker died just then.
  for await (const { workflowId, taskQueue } of workflows.client.workflow.list({ query: OPEN_LEASES })) {
    if (taskQueue === settings.taskQueue && (await store.leases.find(workflowId))) uids.add(workflowId);
  }
  await pLimit(LEASES_AT_ONCE).map(uids, (uid) => handOver(deps, uid));
  await store.leases.finishHandOver();
}

/** All that the run knew goes into the store first, so nothing is lost from the moment that it is terminated. */
async function storeSummary(deps: Dependencies, uid: string, summary: RunSummary): Promise<void> {
  const { store, settings } = deps;
  if (summary.results) await store.leases.recordResults(uid, summary.results);
  await store.leases.record(summary.state);
  await announceLease(deps, summary.state);
  if (summary.orderWasRefused) await store.leases.unmarkOrderSent(uid);
  for (const extension of summary.extensions) {
    await store.admission.extend(await store.leases.get(uid), extension, settings.timings.graceMs).catch((error) => {
      if (!(error instanceof Refusal)) throw error;
    });
  }
}

/** Does nothing to a run of today's workflow. */
async function retireReleasedRun(deps: Dependencies, uid: string): Promise<void> {
  const { workflows, log } = deps;
  const run = await fetchOpenRun(workflows.client, uid);
  if (!run) return;
  let summary: RunSummary | undefined;
  try {
    summary = summarizeReleasedRun(run.runId, run.history);
    if (!summary) return;
  } catch (error) {
    // One odd history must not keep every worker from starting.
    log.error({ sandbox_uid: uid, error: errorMessage(error) }, 'cannot read the history, so resuming from the row');
  }
  if (summary) await storeSummary(deps, uid, summary);
  const handle = workflows.client.workflow.getHandle(uid, run.runId);
  await handle.terminate('Handed over to a run of the new release.').catch((error) => {
    if (!(error instanceof WorkflowNotFoundError)) throw error;
  });
  log.info({ sandbox_uid: uid }, 'lease handed over');
}

async function handOver(deps: Dependencies, uid: string): Promise<void> {
  const { store, workflows } = deps;
  await retireReleasedRun(deps, uid);
  const lease = await store.leases.get(uid);
  // A request whose workflow never started is left to the sweep, which calls it off.
  const neverStarted = lease.revision === 0 && lease.order_sent === null;
  if (neverStarted || lease.status === 'terminated') return;
  await workflows.startLease(lease);
  // The old run may have been asked for a job's workflow, and not lived to start it.
  for (const job of await workflows.openJobs(lease)) await workflows.wakeJob(job, receiptSignal);
}
