import {
  allHandlersFinished,
  CancellationScope,
  continueAsNew,
  log,
  startChild,
  workflowInfo,
} from '@temporalio/workflow';
import type { EndReason } from '../../contract/lease';
import {
  beginEnding,
  type Ending,
  type EndingLease,
  isLiveLease,
  type LeaseBasics,
  type LeaseState,
} from '../../contract/lease-state';
import type { Timings } from '../../contract/settings';
import { isSearchable, showLease } from '../describe';
import { type JobInput, type LeaseInput, leaseSearchAttributes } from '../messages';
import { describeError, storeActivities } from '../steps';

/**
 * A lease's state, and the few ways in which it changes. Handlers run at every `await`, so code that awaits reads
 * `state` again afterwards.
 */
export class Lease {
  state: LeaseState;
  readonly timings: Timings;
  /** How many extensions are being admitted. The expiry waits for them, so that one which is confirmed holds. */
  pendingExtensions = 0;
  /** How many jobs this run has taken on. A change in it tells that a job came between two moments. */
  jobsStarted = 0;
  /** Set when the watch says that the idle timeout has passed. `endWhenIdle` then has a look. */
  seemsIdle = false;
  /** Set by whatever changes where the backstop belongs. `keepBackstop` then has a look. */
  backstopNeedsReview = false;
  backstopIsMoving = false;
  /** What `measureHistory` last found. */
  historyIsLong = false;
  private pendingBackgroundWork = 0;

  constructor({ state, timings }: LeaseInput) {
    this.state = state;
    this.timings = timings;
    showLease(state);
  }

  get uid(): string {
    return this.state.sandbox_uid;
  }

  get isLive(): boolean {
    return isLiveLease(this.state);
  }

  /** For the teardown, all through which this holds: no handler takes a lease out of `cleanup_pending`. */
  get endingState(): EndingLease {
    if (this.state.status !== 'cleanup_pending') throw new Error(`The lease is ${this.state.status}, and not ending.`);
    return this.state;
  }

  /** True when nothing is in flight that the end of this run would lose. */
  get hasNoPendingWork(): boolean {
    const stepsAreDone = this.pendingBackgroundWork === 0 && this.pendingExtensions === 0 && !this.backstopIsMoving;
    return stepsAreDone && allHandlersFinished();
  }

  /** Every change comes here. The stored copy follows in the background, since the history already has the change. */
  become(next: LeaseState): LeaseState {
    const before = this.state;
    const state = { ...next, revision: before.revision + 1, updated_at: Date.now() };
    this.state = state;
    showLease(state, before);
    this.runInBackground(() => storeActivities(`Store: ${state.phase}`).recordLease(state));
    return state;
  }

  /** Changes fields that a lease has in every state. */
  change(changes: Partial<LeaseBasics>): LeaseState {
    return this.become({ ...this.state, ...changes });
  }

  /** Does nothing unless the lease is ending. */
  changeEnding(changes: Partial<Ending>, basics: Partial<LeaseBasics> = {}): void {
    const { state } = this;
    if (state.status === 'cleanup_pending')
      this.become({ ...state, ...basics, ending: { ...state.ending, ...changes } });
  }

  /** Begins the teardown, which is the only way out of a lease. If it has begun already, the first reason stands. */
  end(reason: EndReason, detail: string | null = null, more: Partial<Ending> = {}): void {
    if (isLiveLease(this.state)) this.become(beginEnding(this.state, reason, detail, more));
  }

  /**
   * Gives a job its workflow, unless it has one. The child is abandoned, so that it outlives continue-as-new, and it
   * reports through the store. Starting one again runs nothing twice, because the machine lets a label be claimed once.
   */
  startJobWorkflow(job: JobInput): void {
    this.jobsStarted++;
    this.runInBackground(() =>
      startChild(job.copy ? 'transferWorkflow' : 'jobWorkflow', {
        workflowId: job.job_id,
        args: [job],
        parentClosePolicy: 'ABANDON',
        cancellationType: 'ABANDON',
        workflowIdReusePolicy: 'ALLOW_DUPLICATE',
        staticSummary: `${job.copy ? 'Copy' : 'Job'} ${job.job_id} on ${this.uid}`,
        typedSearchAttributes: isSearchable() ? leaseSearchAttributes(this.state, 'queued') : undefined,
      }),
    );
  }

  /** Starts `work` without waiting for it. This run of the workflow does not end before the work has. */
  runInBackground(work: () => Promise<unknown>): void {
    this.measureHistory();
    this.pendingBackgroundWork++;
    CancellationScope.nonCancellable(work)
      .catch((error: Error) => {
        if (error.name !== 'WorkflowExecutionAlreadyStartedError') log.error(describeError(error));
      })
      .finally(() => this.pendingBackgroundWork--);
  }

  /**
   * Notes whether the history has grown long enough to continue as new. Call this only where a command goes out in the
   * same workflow task, and never in a `condition`. Anywhere else a replay may see another length, because it has no
   * rejected updates, and merges tasks that had no commands.
   */
  measureHistory(): void {
    const { historyLength, continueAsNewSuggested } = workflowInfo();
    this.historyIsLong ||= historyLength >= this.timings.historyEvents || continueAsNewSuggested;
  }

  /** Continue-as-new drops whatever is in flight, so this does nothing while work is pending. Otherwise it never returns. */
  async continueAsNewIfLong(): Promise<void> {
    this.measureHistory();
    if (this.historyIsLong && this.hasNoPendingWork) {
      await continueAsNew({ state: this.state, timings: this.timings } satisfies LeaseInput);
    }
  }
}
