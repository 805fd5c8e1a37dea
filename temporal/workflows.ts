import {
  ApplicationFailure,
  type Client,
  WorkflowExecutionAlreadyStartedError,
  WorkflowNotFoundError,
  type WorkflowStartOptions,
  WorkflowUpdateFailedError,
} from '@temporalio/client';
import type { SignalDefinition, UpdateDefinition } from '@temporalio/common';
import { type ErrorBody, Refusal } from '../contract/errors';
import { isCopy } from '../contract/job';
import { isLive, type LeaseState } from '../contract/lease';
import type { Settings } from '../contract/settings';
import type { WebhookEvent } from '../contract/unattended';
import type { Store } from '../store';
import type { JobRow } from '../store/jobs';
import type { Lease } from '../store/leases';
import {
  followSignal,
  type LeaseInput,
  lookUpdate,
  searchAttributesOf,
  startOfTeardown,
  terminateUpdate,
} from '../workflows/messages';
import { registerSearchAttributes } from './register';

const CALL_MS = 12_000;
/** A stored row is a better answer than a long wait. */
const LOOK_MS = 3000;
/** Past anything that the dead run may still be writing. */
const RESUMED_REVISIONS = 1000;
/** Temporal's `TaskQueueType`. */
const WORKFLOW_TASKS = 1;

export type Health = 'missing' | 'failing' | 'open';

/** The calling side of the workflows. A lease whose workflow is dead is resumed from its row by whoever needs it. */
export class Workflows {
  private searchable?: Promise<boolean>;
  private readonly views = new Map<string, Promise<LeaseState | undefined>>();

  constructor(
    readonly client: Client,
    private readonly store: Store,
    private readonly settings: Settings,
  ) {}

  /** Registers the search attributes, once. */
  prepare(): Promise<boolean> {
    this.searchable ??= this.within(CALL_MS, () => registerSearchAttributes(this.client)).catch((error: unknown) => {
      this.searchable = undefined;
      throw error;
    });
    return this.searchable;
  }

  /** Starts the lease's workflow from its row, unless it is open. With `replace`, an open one is terminated first. */
  async start(lease: Lease, replace = false): Promise<void> {
    if (lease.status === 'terminated') return;
    const state = resumable(lease, this.settings.timings.listLagMs);
    const { offer } = state;
    const typedSearchAttributes = (await this.prepare()) ? searchAttributesOf(state) : undefined;
    await this.startOnce('leaseWorkflow', {
      workflowId: lease.id,
      args: [{ state, timings: this.settings.timings } satisfies LeaseInput],
      workflowIdConflictPolicy: replace ? 'TERMINATE_EXISTING' : 'FAIL',
      staticSummary: `Lease of ${offer.instance_type} at ${offer.provider}`,
      typedSearchAttributes,
    });
  }

  deliver(event: WebhookEvent): Promise<void> {
    const options = { workflowId: event.id, args: [event], staticSummary: `Webhook ${event.type}` };
    return this.startOnce('webhookWorkflow', { ...options, workflowIdReusePolicy: 'REJECT_DUPLICATE' });
  }

  /** Undefined if no worker answers. Callers at the same moment share one look. */
  view(uid: string): Promise<LeaseState | undefined> {
    // With one id, those that no worker has taken do not pile up against Temporal's limit.
    const look = (): Promise<void> =>
      this.client.workflow.getHandle(uid).executeUpdate(lookUpdate, { updateId: lookUpdate.name });
    const view =
      this.views.get(uid) ??
      this.within(LOOK_MS, look)
        .then(
          () => undefined,
          (error: unknown) => detailOf<LeaseState>(error, 'State'),
        )
        .finally(() => this.views.delete(uid));
    this.views.set(uid, view);
    return view;
  }

  /** A workflow's refusal is thrown as a `Refusal`. Any other error leaves open whether the update took effect. */
  update<Result, Request>(uid: string, update: UpdateDefinition<Result, [Request]>, request: Request): Promise<Result> {
    return this.toLease(uid, async () => {
      try {
        return await this.client.workflow.getHandle(uid).executeUpdate(update, { args: [request] });
      } catch (error) {
        const refusal = detailOf<ErrorBody>(error, 'Refusal');
        throw refusal ? new Refusal(refusal.code, refusal.message, refusal.details) : error;
      }
    });
  }

  /** A workflow that cannot take the update is replaced by one that starts out ending, and so orders nothing. */
  async terminate(uid: string, write_off: boolean): Promise<LeaseState> {
    try {
      return await this.update(uid, terminateUpdate, { write_off });
    } catch (error) {
      if (error instanceof Refusal || (await this.health(uid)) !== 'failing') throw error;
    }
    const lease = await this.store.leases.get(uid);
    const state = isLive(lease) ? { ...lease.state, ...startOfTeardown(lease.state, 'operator') } : lease.state;
    await this.start({ ...lease, state }, true);
    return this.update(uid, terminateUpdate, { write_off });
  }

  signal<Message>(uid: string, signal: SignalDefinition<[Message]>, message: Message): Promise<void> {
    return this.toLease(uid, () => this.client.workflow.getHandle(uid).signal(signal, message));
  }

  follow(job: JobRow): Promise<void> {
    return this.signal(job.sandbox_uid, followSignal, { job_id: job.id, copy: isCopy(job) });
  }

  /** False if the job has no open workflow. */
  async signalJob(job: Pick<JobRow, 'id'>, signal: SignalDefinition): Promise<boolean> {
    try {
      await this.within(CALL_MS, () => this.client.workflow.getHandle(job.id).signal(signal));
      return true;
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return false;
      throw error;
    }
  }

  /** Signals the job, or gives it a workflow. A new one reads the row and the receipt first, so it misses nothing. */
  async wakeJob(job: JobRow, signal: SignalDefinition): Promise<void> {
    if (await this.signalJob(job, signal)) return;
    const { status, accepted } = await this.store.jobs.get(job.id);
    if (status === 'running' && accepted) await this.follow(job);
  }

  /** The unfinished jobs that a lease has accepted. If a gateway did not live to note one, its workflow shows it. */
  async openJobs({ state }: Lease): Promise<JobRow[]> {
    const open: JobRow[] = [];
    for (const row of await this.store.jobs.openOn(state)) {
      const isAccepted = row.accepted || (await this.health(row.id)) !== 'missing';
      const job = isAccepted && (await this.store.jobs.accepted(row));
      if (job) open.push(job);
    }
    return open;
  }

  async health(id: string): Promise<Health> {
    try {
      const { status, raw } = await this.within(CALL_MS, () => this.client.workflow.getHandle(id).describe());
      if (status.name !== 'RUNNING') return 'missing';
      return (raw.pendingWorkflowTask?.attempt ?? 0) > 2 ? 'failing' : 'open';
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return 'missing';
      throw error;
    }
  }

  /** Whether any worker has asked for work lately. Throws if Temporal does not answer. */
  async hasWorker(): Promise<boolean> {
    const { pollers } = await this.within(LOOK_MS, () =>
      this.client.workflowService.describeTaskQueue({
        namespace: this.client.options.namespace,
        taskQueue: { name: this.settings.taskQueue },
        taskQueueType: WORKFLOW_TASKS,
      }),
    );
    return pollers.length > 0;
  }

  private async startOnce(type: string, options: Omit<WorkflowStartOptions, 'taskQueue'>): Promise<void> {
    try {
      await this.within(CALL_MS, () =>
        this.client.workflow.start(type, { ...options, taskQueue: this.settings.taskQueue }),
      );
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    }
  }

  private async toLease<T>(uid: string, send: () => Promise<T>): Promise<T> {
    try {
      return await this.within(CALL_MS, send);
    } catch (error) {
      if (!(error instanceof WorkflowNotFoundError)) throw error;
    }
    const lease = await this.store.leases.get(uid);
    if (lease.status === 'terminated') {
      throw new Refusal('not_running', `${uid} is terminated. Rent another with sandbox.request.`, {
        status: lease.status,
      });
    }
    await this.start(lease);
    return this.within(CALL_MS, send);
  }

  private within<T>(ms: number, call: () => Promise<T>): Promise<T> {
    return this.client.withDeadline(Date.now() + ms, call);
  }
}

/** What a workflow said, if `error` is its failing an update with that type. */
function detailOf<Detail>(error: unknown, type: 'Refusal' | 'State'): Detail | undefined {
  const cause = error instanceof WorkflowUpdateFailedError ? error.cause : undefined;
  return cause instanceof ApplicationFailure && cause.type === type ? (cause.details?.[0] as Detail) : undefined;
}

/** What a dead workflow had done but not yet stored is taken from the columns that its activities wrote. */
function resumable({ state, committed_until, order_sent }: Lease, listLagMs: number): LeaseState {
  const untouched = state.revision === 0 && order_sent === null;
  const { ordered_at, order } = state;
  const mayBeSent = state.status !== 'provisioning' && order.outcome === 'unsent' && order_sent === order.name;
  return {
    ...state,
    revision: untouched ? 0 : state.revision + RESUMED_REVISIONS,
    expires_at: ordered_at === null ? null : committed_until,
    time_limit: committed_until && ordered_at ? Math.round((committed_until - ordered_at) / 1000) : state.time_limit,
    order: mayBeSent ? { ...order, outcome: 'unknown', lag_until: Date.now() + listLagMs } : order,
  };
}
