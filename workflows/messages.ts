import { defineQuery, defineSignal, defineUpdate } from '@temporalio/workflow';
import type { Extension, LeaseState } from '../contract/lease-state';
import type { Timings } from '../contract/settings';
import type { Plan } from '../contract/unattended';

// What callers send to the workflows. The quoted names are stored in open histories, and operators type some of them.

export interface LeaseInput {
  state: LeaseState;
  timings: Timings;
}

export interface JobInput {
  job_id: string;
  /** True for a copy between the machine and storage, and false for a command. */
  copy: boolean;
  /** True for a command whose `outputs` are saved. */
  has_outputs?: boolean;
}

export interface ReleaseRequest {
  /** If this is given, a machine that another experiment shares is only detached. */
  experiment?: string;
  rescue?: boolean;
}

/** A field that is absent stays as it is, and null turns it off. */
export type PlanChanges = {
  [Field in Exclude<keyof Plan, 'search' | 'task' | 'image' | 'registry_secret'>]?: number | null;
};

export interface ReleaseVerdict {
  verdict: 'ending' | 'detached' | 'needs_checklist';
  state: LeaseState;
}

export interface Reachability {
  reachable: boolean;
  /** It answers, but shuts the service out or has lost its runner, and that cannot be repaired. */
  isDamaged?: boolean;
  detail: string | null;
  /** The machine's cloud does not answer either. */
  outageIsOurs?: boolean;
  /** The machine's cloud says that it is stopped. */
  isStopped?: boolean;
}

export interface TaskInput {
  task_id: string;
  timings: Timings;
}

/**
 * Why a task gives a machine back. `silent` and `stopped` machines are deleted with no attempt to save, and
 * `budget_spent` leaves the saves no more time than an operator's `sandbox.terminate` does.
 */
export type GiveBack = 'unneeded' | 'silent' | 'stopped' | 'unfit' | 'budget_low' | 'budget_spent';

export interface GiveBackRequest {
  why: GiveBack;
  /** With `budget_spent`: when the deletion must begin, for the budget to hold. */
  delete_by?: number;
}

/** Shows operators the lease's state in Temporal UI. The service itself reads it with `lookUpdate`. */
export const viewQuery = defineQuery<LeaseState>('view');
/**
 * Reads the lease's state. The update is always rejected, so that it leaves nothing in the history, and the state is
 * the rejection's detail. `docs/leases.md` says why a query will not do.
 */
export const lookUpdate = defineUpdate<void>('look');

export const runUpdate = defineUpdate<void, [JobInput]>('run');
export const attachUpdate = defineUpdate<LeaseState, [{ experiment: string }]>('attach');
export const extendUpdate = defineUpdate<LeaseState, [Extension]>('extend');
export const planUpdate = defineUpdate<LeaseState, [PlanChanges]>('plan');
/** The first step of a release: the caller was shown a checklist with these jobs running. */
export const checklistUpdate = defineUpdate<LeaseState, [{ running_jobs: string[] }]>('checklist');
export const releaseUpdate = defineUpdate<ReleaseVerdict, [ReleaseRequest]>('release');
export const terminateUpdate = defineUpdate<LeaseState, [{ write_off: boolean }]>('terminate');

/** Lets an operator extend a lease by hand. `parseExtendSignal` says what it takes. */
export const extendSignal = defineSignal<[unknown?]>('extend');
/** Lets an operator end a lease in one step, with no checklist. */
export const releaseSignal = defineSignal('release');
/** Asks the lease to give a job a workflow. The job is a `merv_run` launch, or one whose workflow died. */
export const followSignal = defineSignal<[JobInput]>('follow');
/** Tells the lease that its machine has stopped or started answering. */
export const reachableSignal = defineSignal<[Reachability]>('reachable');
/** Tells the lease that its machine has done nothing for its idle timeout, as far as the watch has seen. */
export const seemsIdleSignal = defineSignal<[null]>('seems_idle');
/** Tells the lease that its cloud no longer has its machine. */
export const machineLostSignal = defineSignal<[{ detail: string; preempted?: boolean }]>('machine_lost');
/** Tells the lease that its cloud has given notice of taking the machine back. */
export const noticeSignal = defineSignal<[null]>('notice');
/** Tells the lease that its project's limits have changed, which may move its backstop. */
export const limitsChangedSignal = defineSignal<[null]>('limits_changed');

/** Ends a task's lease in one step. */
export const giveBackUpdate = defineUpdate<LeaseState, [GiveBackRequest]>('give_back');

/** Tells a task that its row, one of its leases or one of its jobs has changed. */
export const newsSignal = defineSignal('news');

/** Tells a job that its receipt or its row has changed. */
export const receiptSignal = defineSignal('receipt');
export const cancelSignal = defineSignal('cancel');

const DEFAULT_EXTENSION_SECONDS = 1800;

/** Takes `600`, `"600"`, `{"seconds": 600}` or nothing, as typed in Temporal UI. Null for anything else. */
export function parseExtendSignal(input: unknown): number | null {
  const isObject = typeof input === 'object' && input !== null;
  const given = isObject ? (input as { seconds?: unknown }).seconds : input;
  const seconds = typeof given === 'string' ? Number(given) : (given ?? DEFAULT_EXTENSION_SECONDS);
  return typeof seconds === 'number' && Number.isSafeInteger(seconds) && seconds > 0 ? seconds : null;
}

/** Webhooks have a queue of their own, so that a receiver that hangs holds up nothing else. */
export const webhookQueue = (taskQueue: string): string => `${taskQueue}-webhooks`;

export const SEARCH_ATTRIBUTES = {
  project: { name: 'MervProject', type: 'KEYWORD' },
  experiment: { name: 'MervExperiment', type: 'KEYWORD_LIST' },
  provider: { name: 'MervProvider', type: 'KEYWORD' },
  status: { name: 'MervStatus', type: 'KEYWORD' },
} as const;

/** What operators can filter by in Temporal UI. A job has its lease's attributes, with a status of its own. */
export const leaseSearchAttributes = (state: LeaseState, status: string = state.status) => [
  { key: SEARCH_ATTRIBUTES.project, value: state.project_id },
  { key: SEARCH_ATTRIBUTES.experiment, value: state.experiments },
  { key: SEARCH_ATTRIBUTES.provider, value: state.offer.provider },
  { key: SEARCH_ATTRIBUTES.status, value: status },
];
