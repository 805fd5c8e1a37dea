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
import { beginEnding, isLiveLease, type LeaseState, type OrderState, withExpiry } from '../contract/lease-state';
import type { Settings } from '../contract/settings';
import type { WebhookEvent } from '../contract/unattended';
import type { Store } from '../store';
import type { JobRow } from '../store/records/jobs';
import type { Lease } from '../store/records/leases';
import type { TaskRow } from '../store/tasks/tasks';
import {
  followSignal,
  type LeaseInput,
  leaseSearchAttributes,
  lookUpdate,
  newsSignal,
  SEARCH_ATTRIBUTES,
  type TaskInput,
  terminateUpdate,
} from '../workflows/messages';
import { registerSearchAttributes } from './register';

const CALL_MS = 12_000;
/** A read gives up this soon, because the stored row is a better answer than a long wait. */
const LOOK_MS = 3000;
/** A resumed lease skips this many revisions, to be past anything that its dead run's activities may still write. */
const RESUMED_REVISIONS = 1000;
/** Temporal's `TaskQueueType`. */
const WORKFLOW_TASKS = 1;
/** A task fails once or twice in the usual course of things, as when its worker dies. */
const ATTEMPTS_OF_A_HEALTHY_TASK = 2;
/** The largest page that Temporal gives by default. */
const LIST_PAGE = 1000;

export const OPEN_LEASES = "WorkflowType = 'leaseWorkflow' AND ExecutionStatus = 'Running'";

/** `missing`: it has no open run. `failing`: its workflow task fails again and again. */
export type Health = 'missing' | 'failing' | 'open';

/** The calling side of the workflows. A lease whose workflow is dead is resumed from its row by whoever needs it. */
export class Workflows {
  private searchable?: Promise<boolean>;
  private readonly pendingReads = new Map<string, Promise<LeaseState | undefined>>();

  constructor(
    readonly client: Client,
    private readonly store: Store,
    private readonly settings: Settings,
  ) {}

  /** Registers the search attributes, once. */
  prepare(): Promise<boolean> {
    this.searchable ??= this.withDeadline(CALL_MS, () => registerSearchAttributes(this.client)).catch(
      (error: unknown) => {
        this.searchable = undefined;
        throw error;
      },
    );
    return this.searchable;
  }

  /** Starts the lease's workflow from its row, unless it is open. With `replace`, an open one is terminated first. */
  async startLease(lease: Lease, { replace = false } = {}): Promise<void> {
    if (lease.status === 'terminated') return;
    const state = stateToResume(lease, this.settings.timings.listLagMs);
    const { offer } = state;
    const typedSearchAttributes = (await this.prepare()) ? leaseSearchAttributes(state) : undefined;
    await this.startOnce('leaseWorkflow', {
      workflowId: lease.id,
      args: [{ state, timings: this.settings.timings } satisfies LeaseInput],
      workflowIdConflictPolicy: replace ? 'TERMINATE_EXISTING' : 'FAIL',
      staticSummary: `Lease of ${offer.instance_type} at ${offer.provider}`,
      typedSearchAttributes,
    });
  }

  startWebhookDelivery(event: WebhookEvent): Promise<void> {
    const options = { workflowId: event.id, args: [event], staticSummary: `Webhook ${event.type}` };
    return this.startOnce('webhookWorkflow', { ...options, workflowIdReusePolicy: 'REJECT_DUPLICATE' });
  }

  /** Tells a task's workflow that its rows have changed, and starts one if it has none. */
  async wakeTask({ id, project_id, experiment_id }: TaskRow): Promise<void> {
    const attributes = [
      { key: SEARCH_ATTRIBUTES.project, value: project_id },
      { key: SEARCH_ATTRIBUTES.experiment, value: experiment_id === null ? [] : [experiment_id] },
    ];
    const typedSearchAttributes = (await this.prepare()) ? attributes : undefined;
    await this.withDeadline(CALL_MS, () =>
      this.client.workflow.signalWithStart('taskWorkflow', {
        workflowId: id,
        taskQueue: this.settings.taskQueue,
        args: [{ task_id: id, timings: this.settings.timings } satisfies TaskInput],
        signal: newsSignal,
        staticSummary: `Task ${id}`,
        typedSearchAttributes,
      }),
    );
  }

  /** Passes on news of a lease or a job to its task, if it has one. A task with no workflow is left to the sweep. */
  async tellTask(taskId: string | null | undefined): Promise<void> {
    if (taskId) await this.signalJob({ id: taskId }, newsSignal);
  }

  /** The state as the lease's workflow has it, or undefined if no worker answers. Callers at one moment share a read. */
  readLeaseState(uid: string): Promise<LeaseState | undefined> {
    // All reads have one update id, so that those which no worker takes do not pile up against Temporal's limit.
    const look = (): Promise<void> =>
      this.client.workflow.getHandle(uid).executeUpdate(lookUpdate, { updateId: lookUpdate.name });
    const read =
      this.pendingReads.get(uid) ??
      this.withDeadline(LOOK_MS, look)
        .then(
          () => undefined,
          (error: unknown) => failureDetail<LeaseState>(error, 'State'),
        )
        .finally(() => this.pendingReads.delete(uid));
    this.pendingReads.set(uid, read);
    return read;
  }

  /** A workflow's refusal is thrown as a `Refusal`. Any other error leaves open whether the update took effect. */
  update<Result, Request>(uid: string, update: UpdateDefinition<Result, [Request]>, request: Request): Promise<Result> {
    return this.sendToLease(uid, async () => {
      try {
        return await this.client.workflow.getHandle(uid).executeUpdate(update, { args: [request] });
      } catch (error) {
        const refusal = failureDetail<ErrorBody>(error, 'Refusal');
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
    const state = isLiveLease(lease.state) ? beginEnding(lease.state, 'operator') : lease.state;
    await this.startLease({ ...lease, state }, { replace: true });
    return this.update(uid, terminateUpdate, { write_off });
  }

  signal<Message>(uid: string, signal: SignalDefinition<[Message]>, message: Message): Promise<void> {
    return this.sendToLease(uid, () => this.client.workflow.getHandle(uid).signal(signal, message));
  }

  ensureJobWorkflow(job: JobRow): Promise<void> {
    return this.signal(job.sandbox_uid, followSignal, { job_id: job.id, copy: isCopy(job) });
  }

  /** False if the job has no open workflow. */
  async signalJob(job: Pick<JobRow, 'id'>, signal: SignalDefinition): Promise<boolean> {
    try {
      await this.withDeadline(CALL_MS, () => this.client.workflow.getHandle(job.id).signal(signal));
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
    if (status === 'running' && accepted) await this.ensureJobWorkflow(job);
  }

  /** The unfinished jobs that a lease has accepted. If a gateway did not live to note one, its workflow shows it. */
  async openJobs({ state }: Lease): Promise<JobRow[]> {
    const open: JobRow[] = [];
    for (const row of await this.store.jobs.listUnfinished(state)) {
      const isAccepted = row.accepted || (await this.health(row.id)) !== 'missing';
      const job = isAccepted && (await this.store.jobs.ensureAccepted(row));
      if (job) open.push(job);
    }
    return open;
  }

  async health(id: string): Promise<Health> {
    try {
      const { status, raw } = await this.withDeadline(CALL_MS, () => this.client.workflow.getHandle(id).describe());
      if (status.name !== 'RUNNING') return 'missing';
      return (raw.pendingWorkflowTask?.attempt ?? 0) > ATTEMPTS_OF_A_HEALTHY_TASK ? 'failing' : 'open';
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return 'missing';
      throw error;
    }
  }

  /** The leases that have an open run, at one call for a thousand. Temporal's list lags, so `health` has the last word. */
  async listOpenLeases(): Promise<Set<string>> {
    const request = { namespace: this.client.options.namespace, query: OPEN_LEASES, pageSize: LIST_PAGE };
    const uids = new Set<string>();
    let nextPageToken: Uint8Array | undefined;
    do {
      const page = await this.withDeadline(CALL_MS, () =>
        this.client.workflowService.listWorkflowExecutions({ ...request, nextPageToken }),
      );
      for (const { execution } of page.executions) uids.add(execution?.workflowId ?? '');
      nextPageToken = page.nextPageToken;
    } while (nextPageToken?.length);
    return uids;
  }

  /** Whether any worker has asked for work lately. Throws if Temporal does not answer. */
  async hasWorker(): Promise<boolean> {
    const { pollers } = await this.withDeadline(LOOK_MS, () =>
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
      await this.withDeadline(CALL_MS, () =>
        this.client.workflow.start(type, { ...options, taskQueue: this.settings.taskQueue }),
      );
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    }
  }

  /** If the lease has no open workflow, this resumes it from its row and sends again. */
  private async sendToLease<T>(uid: string, send: () => Promise<T>): Promise<T> {
    try {
      return await this.withDeadline(CALL_MS, send);
    } catch (error) {
      if (!(error instanceof WorkflowNotFoundError)) throw error;
    }
    const lease = await this.store.leases.get(uid);
    if (lease.status === 'terminated') {
      throw new Refusal('not_running', `${uid} is terminated. Rent another with sandbox.request.`, {
        status: lease.status,
      });
    }
    await this.startLease(lease);
    return this.withDeadline(CALL_MS, send);
  }

  private withDeadline<T>(ms: number, call: () => Promise<T>): Promise<T> {
    return this.client.withDeadline(Date.now() + ms, call);
  }
}

/** What a workflow said, if `error` is its failing an update with that type. */
function failureDetail<Detail>(error: unknown, type: 'Refusal' | 'State'): Detail | undefined {
  const cause = error instanceof WorkflowUpdateFailedError ? error.cause : undefined;
  return cause instanceof ApplicationFailure && cause.type === type ? (cause.details?.[0] as Detail) : undefined;
}

/** What a dead workflow had done but not yet stored is taken from the columns that its activities wrote. */
function stateToResume({ state, committed_until, order_sent }: Lease, listLagMs: number): LeaseState {
  const neverStarted = state.revision === 0 && order_sent === null;
  const revision = neverStarted ? 0 : state.revision + RESUMED_REVISIONS;

  // A lease that is still provisioning finds out for itself, when it tries to send the order again.
  const mayHaveOrdered =
    state.status !== 'provisioning' && state.order.outcome === 'unsent' && order_sent === state.order.name;
  const order: OrderState = mayHaveOrdered
    ? { ...state.order, outcome: 'unknown', lag_until: Date.now() + listLagMs }
    : state.order;

  const resumed = { ...state, revision, order };
  // Once a lease is ending, what is committed for it may be a hold for its saves, which is no extension.
  return committed_until === null || !isLiveLease(state) ? resumed : withExpiry(resumed, committed_until);
}
