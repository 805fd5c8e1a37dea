import { defineQuery, defineSignal, defineUpdate } from '@temporalio/workflow';
import type { EndReason, LeaseState } from '../contract/lease';
import type { Timings } from '../contract/settings';

/** Every name here is stored in open histories, so none may change. */

export interface LeaseInput {
  state: LeaseState;
  timings: Timings;
}

export interface JobInput {
  job_id: string;
  /** A copy between the machine and storage, not a command. */
  copy: boolean;
}

export interface ReleaseRequest {
  /** With it, a machine that another experiment shares is only detached. */
  experiment?: string;
}

export interface ReleaseVerdict {
  verdict: 'ending' | 'detached' | 'needs_checklist';
  state: LeaseState;
}

/** For operators. The service asks with `lookUpdate`. */
export const viewQuery = defineQuery<LeaseState>('view');
/**
 * Always rejected, so that it leaves nothing in the history, with the state as the rejection's detail. Not a query,
 * for the reason in `docs/architecture.md`.
 */
export const lookUpdate = defineUpdate<void>('look');

export const runUpdate = defineUpdate<void, [JobInput]>('run');
export const attachUpdate = defineUpdate<LeaseState, [{ experiment: string }]>('attach');
export const extendUpdate = defineUpdate<LeaseState, [{ id: string; seconds: number }]>('extend');
/** The first step of a release: the caller was shown a checklist with these jobs running. */
export const checklistUpdate = defineUpdate<LeaseState, [{ running_jobs: string[] }]>('checklist');
export const releaseUpdate = defineUpdate<ReleaseVerdict, [ReleaseRequest]>('release');
export const terminateUpdate = defineUpdate<LeaseState, [{ write_off: boolean }]>('terminate');

/** For operators: takes seconds, `{"seconds": n}` or nothing. */
export const extendSignal = defineSignal<[unknown?]>('extend');
/** For operators: one step, with no checklist. */
export const releaseSignal = defineSignal('release');
/** A job needs a workflow: a `merv_run` launch, or one whose workflow died. */
export const followSignal = defineSignal<[JobInput]>('follow');
export const reachableSignal = defineSignal<[{ reachable: boolean; detail: string | null }]>('reachable');

/** To a job: its receipt or its row has changed. */
export const receiptSignal = defineSignal('receipt');
export const cancelSignal = defineSignal('cancel');

export function startOfTeardown(
  state: LeaseState,
  end_reason: EndReason,
  detail: string | null = null,
): Partial<LeaseState> {
  const phase = state.status === 'running' && end_reason !== 'machine_lost' ? 'stopping_jobs' : 'deleting';
  return { status: 'cleanup_pending', phase, end_reason, detail, ending_at: Date.now(), checklist: null };
}

/** Watches run for days, so they have a queue and slots of their own. */
export const watchQueueOf = (taskQueue: string): string => `${taskQueue}-watches`;
export const webhookQueueOf = (taskQueue: string): string => `${taskQueue}-webhooks`;

export const SEARCH_ATTRIBUTES = {
  project: { name: 'MervProject', type: 'KEYWORD' },
  experiment: { name: 'MervExperiment', type: 'KEYWORD_LIST' },
  provider: { name: 'MervProvider', type: 'KEYWORD' },
  status: { name: 'MervStatus', type: 'KEYWORD' },
} as const;

export const searchAttributesOf = (state: LeaseState, status: string = state.status) => [
  { key: SEARCH_ATTRIBUTES.project, value: state.project_id },
  { key: SEARCH_ATTRIBUTES.experiment, value: state.experiments },
  { key: SEARCH_ATTRIBUTES.provider, value: state.offer.provider },
  { key: SEARCH_ATTRIBUTES.status, value: status },
];
