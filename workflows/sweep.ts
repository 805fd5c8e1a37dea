import { patched } from '@temporalio/workflow';
import { describeError, ONE_TRY, remoteActivities } from './steps';

export interface SweepReport {
  /** Leases and tasks whose workflow was dead or stuck. */
  resumed: string[];
  /** Machines that no lease was going to delete. They are listed until their cloud confirms that they are gone. */
  deleting: string[];
  /** Such machines whose deletion the cloud has now confirmed. */
  deleted: string[];
  /** Machines that carry this deployment's mark, and of which it has no record. */
  orphans: string[];
  problems: string[];
}

/**
 * Checks what the store believes against Temporal and the clouds. A Schedule runs it, so a step that fails is only
 * reported, and is tried again by the next run.
 */
export async function sweepWorkflow(): Promise<SweepReport> {
  const report: SweepReport = { resumed: [], deleting: [], deleted: [], orphans: [], problems: [] };
  const step = (summary: string) => remoteActivities(summary, ONE_TRY);
  const reportProblem = (error: unknown): void => {
    report.problems.push(describeError(error));
  };

  const sweepAccount = async ({ id, provider }: { id: string; provider: string }): Promise<void> => {
    const found = await step(`Look for stray machines at ${provider}`).sweepAccount(id);
    report.deleting.push(...found.deleting);
    report.deleted.push(...found.deleted);
    report.orphans.push(...found.orphans);
    report.problems.push(...found.problems);
  };

  const resuming = step('Resume leases whose workflow is dead or stuck')
    .resumeLeases()
    .then((uids) => report.resumed.push(...uids), reportProblem);
  const sweeping = step('List the cloud accounts')
    .listAccounts()
    .then((accounts) => Promise.all(accounts.map((each) => sweepAccount(each).catch(reportProblem))), reportProblem);
  const expiring = step('Remove expired logs and files').expireStored().catch(reportProblem);
  await Promise.all([resuming, sweeping, expiring]);

  // A dead man's switch raises its alarm when the calls stop, so a sweep that could not check everything makes none.
  if (report.problems.length === 0 && patched('call-heartbeat-url')) {
    const fewTries = { retry: { maximumAttempts: 3 } };
    await remoteActivities('Call the heartbeat URL, if there is one', fewTries).callHeartbeatUrl().catch(reportProblem);
  }
  return report;
}
