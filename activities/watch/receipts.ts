import pLimit from 'p-limit';
import { isOpen } from '../../contract/job';
import type { Receipt } from '../../machine/runner/receipt';
import type { Runner } from '../../machine/runner/runner';
import { jobStage } from '../../store/records/job-stages';
import type { Ending, JobRow } from '../../store/records/jobs';
import { receiptSignal } from '../../workflows/messages';
import type { Dependencies } from '../dependencies';
import { findCause } from '../job/cause';
import { endingFromReceipt } from '../job/ending';
import { holdEnding } from '../job/hold-ending';
import { shipLogs } from '../job/ship-logs';
import { outputsTarget } from '../save/targets';
import { refillSlot } from '../task/turnover';
import { adoptLaunches, adoptNew } from './adopt';
import { batched } from './batched';

const JOBS_AT_ONCE = 8;

/**
 * Acts on what one machine says of its jobs: adopts a launch, ships new output, and ends a job or tells its workflow to.
 * A launch is adopted ahead of all other work, so that it is listed at once however many others are waiting.
 */
export class ReceiptHandler {
  private readonly limit = pLimit(JOBS_AT_ONCE);
  private readonly adopt = batched<Receipt>((receipts) => adoptNew(this.deps, this.uid, this.runner, receipts));
  private readonly forget = batched<string>((labels) => this.runner.forget(...labels));
  /** A job's secrets are forgotten when it ends. What it started with `merv_run` must take them over before that. */
  private readonly adoptHeirs = batched<JobRow>(async () =>
    adoptLaunches(this.deps, await this.deps.store.leases.get(this.uid), { alsoEnded: true }),
  );

  constructor(
    private readonly deps: Dependencies,
    private readonly uid: string,
    private readonly runner: Runner,
  ) {}

  async handle(receipt: Receipt): Promise<void> {
    const { store, workflows } = this.deps;
    if (receipt.kind === 'merv_run') await this.adopt(receipt);
    const job = await store.jobs.findByLabel(this.uid, receipt.label);
    if (!job) return;
    if (receipt.phase === 'running') {
      if (isOpen(job))
        await this.limit(async () => shipLogs(store, this.runner, await store.jobs.get(job.id), receipt));
    } else if (!isOpen(job) || (await this.finishLaunch(job, receipt))) {
      // A cancel or an earlier release may have given a launch a workflow, which is still waiting.
      if (job.kind === 'merv_run') await this.limit(() => workflows.signalJob(job, receiptSignal));
      // Its outcome is stored, so the machine need not report it again.
      await this.forget(job.label);
    } else {
      if (job.trial !== null) await this.limit(() => this.turnSlotOver(job, receipt));
      await this.limit(() => workflows.wakeJob(job, receiptSignal));
    }
  }

  /**
   * Starts the slot's next trial before this job's workflow is woken to save its folder. A job that was stopped or lost,
   * or was never seen running, is left to its workflow.
   */
  private async turnSlotOver(job: JobRow, receipt: Receipt): Promise<void> {
    const { store } = this.deps;
    if (jobStage(job) === 'queued' || receipt.end?.cause !== 'exit') return;
    if (jobStage(job) === 'running') {
      const target = outputsTarget(await store.leases.get(this.uid), job);
      const ending = await this.readEnding(job, receipt);
      if (!target || !ending) return;
      await holdEnding(this.deps, job, ending, target);
    }
    await refillSlot(this.deps, job);
  }

  /** Stores the last of the job's logs, and gives its ending. Undefined if they could not all be stored. */
  private async readEnding(job: JobRow, receipt: Receipt): Promise<Ending | undefined> {
    const { store } = this.deps;
    const logsAreWhole = await shipLogs(store, this.runner, job, receipt).catch(() => false);
    if (!logsAreWhole) return undefined;
    const ending = endingFromReceipt(receipt);
    return { ...ending, cause: await findCause(store, job.id, ending, receipt) };
  }

  /**
   * Ends a `merv_run` job with no workflow, which would cost several times as much as all the rest. If this is cut short,
   * the machine reports the job again. False if the job needs a workflow after all: to retry the shipping of its logs,
   * or to send a webhook that no crash can lose.
   */
  private async finishLaunch(job: JobRow, receipt: Receipt): Promise<boolean> {
    const { store, log } = this.deps;
    if (job.kind !== 'merv_run' || (await store.secrets.webhook(job.project_id))) return false;
    if (job.sealed_secrets !== null) await this.adoptHeirs(job);
    return this.limit(async () => {
      const ending = await this.readEnding(job, receipt);
      if (!ending) return false;
      await store.jobs.finish(job, ending);
      const { state, status, exit_code, reason } = ending;
      log.info({ sandbox_uid: this.uid, job_id: job.id, state, status, exit_code, reason }, 'job ended');
      return true;
    });
  }
}
