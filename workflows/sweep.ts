import { causeOf, patient } from './steps';

export interface SweepReport {
  /** Leases whose workflow was dead or stuck. */
  resumed: string[];
  /** Machines that no lease was going to delete, until their cloud confirms that they are gone. */
  deleting: string[];
  /** Those that it has now confirmed. */
  deleted: string[];
  /** Machines with this deployment's mark and no record. */
  orphans: string[];
  problems: string[];
}

/** Run by a Schedule. It checks our beliefs against Temporal and the clouds. A step that fails waits for the next run. */
export async function sweepWorkflow(): Promise<SweepReport> {
  const report: SweepReport = { resumed: [], deleting: [], deleted: [], orphans: [], problems: [] };
  const once = (summary: string) => patient(summary, { retry: { maximumAttempts: 1 } });
  const note = (error: unknown): void => void report.problems.push(causeOf(error));

  const sweepAccount = async ({ id, provider }: { id: string; provider: string }): Promise<void> => {
    const {
      deleting = [],
      deleted,
      orphans,
      problems,
    } = await once(`Look for stray machines at ${provider}`).sweepAccount(id);
    report.deleting.push(...deleting);
    report.deleted.push(...deleted);
    report.orphans.push(...orphans);
    report.problems.push(...problems);
  };
  await Promise.all([
    once('Resume leases whose workflow is dead or stuck')
      .resumeLeases()
      .then((uids) => report.resumed.push(...uids), note),
    once('List the cloud accounts')
      .listAccounts()
      .then((accounts) => Promise.all(accounts.map((account) => sweepAccount(account).catch(note))), note),
    once('Remove expired logs and files').expireStored().catch(note),
  ]);
  return report;
}
