import { setTimeout as sleep } from 'node:timers/promises';
import { cancellationSignal } from '@temporalio/activity';
import { isCopy } from '../../contract/job';
import { type Ending, type LeaseState, leaseEnding } from '../../contract/lease-state';
import { LIMITS } from '../../contract/limits';
import type { Timings } from '../../contract/settings';
import type { Receipt } from '../../machine/runner/receipt';
import { Runner } from '../../machine/runner/runner';
import { HostKeyChanged } from '../../machine/ssh/connection';
import type { JobRow } from '../../store/records/jobs';
import type { Lease } from '../../store/records/leases';
import { receiptSignal } from '../../workflows/messages';
import { askCloudAboutSilence } from '../cloud/outage';
import { connectToMachine, type Dependencies } from '../dependencies';
import { saveForLastTime } from '../save/last-save';
import { rescueWorkspace } from '../save/rescue';
import { outputsTarget, retainTarget, type SaveTarget } from '../save/targets';
import { ReceiptHandler } from '../watch/receipts';
import { listAwaitedFiles } from './awaited-files';

const LOOK_MS = 3000;
const DYING_MS = 20_000;
const ASKED_STOP_SECONDS = 10;
/** When nobody asked for the ending, nobody is waiting for it, and a job has time for a last checkpoint. */
const UNASKED_STOP_SECONDS = 120;

export type StopTimings = Pick<Timings, 'graceMs' | 'unreachableMs'>;

/** The time from SIGTERM to SIGKILL: for a job that has no `stop_grace_seconds`, and at most. */
function stopGrace(ending: Ending | null): { defaultGraceSeconds: number; maxGraceSeconds: number } {
  const isHurried = ending === null || ending.hurry_at !== null;
  if (isHurried) return { defaultGraceSeconds: ASKED_STOP_SECONDS, maxGraceSeconds: ASKED_STOP_SECONDS };
  const wasAskedFor = ending.reason === 'released' || ending.reason === 'operator';
  return {
    defaultGraceSeconds: wasAskedFor ? ASKED_STOP_SECONDS : UNASKED_STOP_SECONDS,
    maxGraceSeconds: LIMITS.stopGraceSeconds,
  };
}

/** One attempt at finishing the work on a machine that is ending. The lease's workflow decides when time is up. */
class WindDown {
  /** Jobs that are still there well after their SIGKILL, as when they hang in a GPU's driver. */
  private unkillable: string[] = [];
  /** Since the jobs were stopped, how long the machine has been answering. */
  private answeredMs = 0;
  /** How long the machine has not answered while its cloud did. */
  private silentMs = 0;
  private checkedAt = Date.now();

  constructor(
    private readonly deps: Dependencies,
    private readonly uid: string,
    private readonly timings: StopTimings,
    private readonly signal: AbortSignal,
  ) {}

  async run(): Promise<void> {
    const lease = await this.readLease();
    const jobs = await this.deps.workflows.openJobs(lease);
    if (!(await this.stopJobs())) return;

    const retain = retainTarget(lease);
    const listOutputs = (of: JobRow[]): SaveTarget[] => of.flatMap((job) => outputsTarget(lease, job) ?? []);
    const asked = [...listOutputs(jobs), ...(retain ? [retain] : [])];
    // A job saves its own outputs once it is dead, which an unkillable one never is.
    const orphanedOutputs = listOutputs(jobs.filter(({ label }) => this.unkillable.includes(label)));
    const machineIsGone = new AbortController();
    const signal = AbortSignal.any([this.signal, machineIsGone.signal]);
    // The rescue does not wait for the other saves, because it has only the grace and they may take hours.
    const saves = Promise.all([
      retain && saveForLastTime(this.deps, retain, signal),
      ...orphanedOutputs.map((target) => saveForLastTime(this.deps, target, signal)),
      leaseEnding(lease.state)?.rescue && rescueWorkspace(this.deps, lease, asked, signal),
    ]);
    try {
      await this.awaitResults(saves);
    } finally {
      machineIsGone.abort();
    }
  }

  /** Stops every command, and passes on their receipts. False if the machine cannot be read. */
  private async stopJobs(): Promise<boolean> {
    let firstAnswerAt: number | undefined;
    for (;;) {
      const answer = await this.ask(async (runner, lease) => ({
        runner,
        receipts: await runner.close(stopGrace(leaseEnding(lease.state))),
      }));
      if (!answer) return false;
      await this.passOn(answer.runner, answer.receipts);
      const alive = answer.receipts.filter(({ phase }) => phase === 'running');
      firstAnswerAt ??= Date.now();
      const latestKillAt = firstAnswerAt + LIMITS.stopGraceSeconds * 1000;
      const mayStillDie = alive.some(({ killAt }) => Date.now() < (killAt ?? latestKillAt) + DYING_MS);
      if (mayStillDie) continue;
      this.unkillable = alive.map(({ label }) => label);
      return true;
    }
  }

  private async passOn(runner: Runner, receipts: Receipt[]): Promise<void> {
    const handler = new ReceiptHandler(this.deps, this.uid, runner);
    await Promise.all(receipts.map((receipt) => handler.handle(receipt)));
    for (const job of await this.awaitedJobs()) await this.deps.workflows.wakeJob(job, receiptSignal);
  }

  /** Returns once the saves and every job have ended, or the machine is past reading. */
  private async awaitResults(saves: Promise<unknown>): Promise<void> {
    const { changes } = this.deps.store;
    let savesHaveEnded = false;
    saves
      .finally(() => {
        savesHaveEnded = true;
        changes.deliver(this.uid);
      })
      .catch(() => {});
    const isFinished = async (): Promise<boolean> => savesHaveEnded && (await this.awaitedJobs()).length === 0;
    for (;;) {
      const wait = { until: Date.now() + LOOK_MS, signal: this.signal };
      if (await changes.waitFor([this.uid], isFinished, (finished) => finished, wait)) break;
      if (!(await this.ask((runner) => runner.ping().then(() => true)))) return;
      this.answeredMs += LOOK_MS;
    }
    await saves;
  }

  /** Asks the machine until it answers. Undefined once it is not worth waiting for any longer. */
  private async ask<T>(question: (runner: Runner, lease: Lease) => Promise<T>): Promise<T | undefined> {
    for (;;) {
      this.signal.throwIfAborted();
      const lease = await this.readLease();
      try {
        const answer = await question(new Runner(connectToMachine(this.deps, lease)), lease);
        this.silentMs = 0;
        this.checkedAt = Date.now();
        return answer;
      } catch (error) {
        if (error instanceof HostKeyChanged || !(await this.isWorthWaitingFor(lease))) return undefined;
      }
      await sleep(Math.min(LOOK_MS, this.timings.unreachableMs / 4), null, { signal: this.signal });
    }
  }

  private async isWorthWaitingFor(lease: Lease): Promise<boolean> {
    const hasAskedSaves = (await listAwaitedFiles(this.deps, lease)).length > 0;
    const hasOtherWork = leaseEnding(lease.state)?.rescue || (await this.awaitedJobs()).length > 0;
    if (!hasAskedSaves && !hasOtherWork) return false;

    const { found, outageIsOurs } = await askCloudAboutSilence(this.deps, lease);
    const isDown = found !== undefined && found.state !== 'up' && found.state !== 'starting';
    if (isDown) return false;
    if (!outageIsOurs) this.silentMs += Date.now() - this.checkedAt;
    this.checkedAt = Date.now();
    // A save that was asked for is waited for like any stalled one, until the workflow gives it up.
    return hasAskedSaves || this.silentMs <= this.timings.unreachableMs;
  }

  /** A command that cannot be killed, or whose end cannot be stored, must not keep the machine. A save or a copy may. */
  private async awaitedJobs(): Promise<JobRow[]> {
    const open = await this.deps.workflows.openJobs(await this.readLease());
    const isTransferring = (job: JobRow): boolean => isCopy(job) || job.ending !== null;
    const mayStillEnd = (job: JobRow): boolean =>
      !this.unkillable.includes(job.label) && this.answeredMs < this.timings.graceMs;
    return open.filter((job) => isTransferring(job) || mayStillEnd(job));
  }

  private readLease(): Promise<Lease> {
    return this.deps.store.leases.get(this.uid);
  }
}

export function stopWorkActivities(deps: Dependencies) {
  return {
    /** Stops every command, saves the `retain` paths, makes the rescue, and waits while the jobs store their results. */
    async finishWork(state: LeaseState, timings: StopTimings): Promise<void> {
      // The steps below read from the row how the lease is ending, and the row may not have caught up yet.
      await deps.store.leases.record(state);
      await new WindDown(deps, state.sandbox_uid, timings, cancellationSignal()).run();
    },
  };
}
