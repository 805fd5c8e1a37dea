import {
  allHandlersFinished,
  CancellationScope,
  continueAsNew,
  log,
  startChild,
  workflowInfo,
} from '@temporalio/workflow';
import type { EndReason, LeaseState } from '../contract/lease';
import type { Timings } from '../contract/settings';
import { isSearchable, showLease } from './describe';
import { type JobInput, type LeaseInput, searchAttributesOf, startOfTeardown } from './messages';
import { causeOf, quick } from './steps';

/** A lease's state, and the few ways in which it changes. */
export class Lease {
  state: LeaseState;
  readonly timings: Timings;
  /** Extensions that are being admitted. Expiry waits for them, so that one which is confirmed holds. */
  extending = 0;
  /** Jobs taken on by this run. */
  jobsFollowed = 0;
  /** As last measured. */
  historyIsLong = false;
  private unfinished = 0;

  constructor({ state, timings }: LeaseInput) {
    this.state = state;
    this.timings = timings;
    showLease(state);
  }

  get uid(): string {
    return this.state.sandbox_uid;
  }

  get live(): boolean {
    return this.state.status === 'provisioning' || this.state.status === 'running';
  }

  /**
   * Call it only where a command goes out in the same workflow task, and never in a condition. Elsewhere a replay may
   * see another length, since it has no rejected updates and merges tasks that had no commands.
   */
  measureHistory(): boolean {
    const { historyLength, continueAsNewSuggested } = workflowInfo();
    this.historyIsLong ||= historyLength >= this.timings.historyEvents || continueAsNewSuggested;
    return this.historyIsLong;
  }

  /** True when nothing is under way that the end of this run would lose. */
  get quiet(): boolean {
    return this.unfinished === 0 && this.extending === 0 && allHandlersFinished();
  }

  /** The stored copy follows in the background: the history already has the change. */
  change(changes: Partial<LeaseState>): LeaseState {
    const before = this.state;
    const state = { ...before, ...changes, revision: before.revision + 1, updated_at: Date.now() };
    this.state = state;
    showLease(state, before);
    this.inBackground(() => quick(`Store: ${state.phase}`).recordLease(state));
    return state;
  }

  /** The one way out. The first reason stands. */
  end(end_reason: EndReason, detail: string | null = null): void {
    if (this.live) this.change(startOfTeardown(this.state, end_reason, detail));
  }

  /**
   * Gives a job its workflow, unless it has one. The child is abandoned, so that it outlives continue-as-new, and
   * reports through the store. Starting one again runs nothing twice: the machine's claim on the label sees to that.
   */
  follow(job: JobInput): void {
    this.jobsFollowed++;
    this.inBackground(() =>
      startChild(job.copy ? 'transferWorkflow' : 'jobWorkflow', {
        workflowId: job.job_id,
        args: [job],
        parentClosePolicy: 'ABANDON',
        cancellationType: 'ABANDON',
        workflowIdReusePolicy: 'ALLOW_DUPLICATE',
        staticSummary: `${job.copy ? 'Copy' : 'Job'} ${job.job_id} on ${this.uid}`,
        typedSearchAttributes: isSearchable() ? searchAttributesOf(this.state, 'queued') : undefined,
      }),
    );
  }

  /** Check `quiet` in the same turn. */
  continueAsNew(): Promise<never> {
    return continueAsNew({ state: this.state, timings: this.timings } satisfies LeaseInput);
  }

  /** The run does not end before `work` has. */
  inBackground(work: () => Promise<unknown>): void {
    this.measureHistory();
    this.unfinished++;
    CancellationScope.nonCancellable(work)
      .catch((error: Error) => {
        if (error.name !== 'WorkflowExecutionAlreadyStartedError') log.error(causeOf(error));
      })
      .finally(() => this.unfinished--);
  }
}
