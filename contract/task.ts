import { z } from 'zod';
import type { Filters } from './offer';
import { Cause, JobUsage } from './usage';

/** The state of a task, and of each of its trials. */
export const TaskState = z.enum(['queued', 'running', 'succeeded', 'failed', 'cancelled']);
export type TaskState = z.infer<typeof TaskState>;

export const isUnfinished = ({ state }: { state: TaskState }): boolean => state === 'queued' || state === 'running';

/** Why a task did not succeed. */
export const TaskReason = z.enum([
  'trials_failed',
  'setup_failed',
  'no_capacity',
  'provision_failed',
  'spend_limit',
  'execution_not_allowed',
  'cancel',
]);
export type TaskReason = z.infer<typeof TaskReason>;

export const TrialCounts = z.record(TaskState, z.number());
export type TrialCounts = z.infer<typeof TrialCounts>;

/** A trial's params or its metrics: JSON values by name. */
export const Values = z.record(z.string(), z.unknown());
export type Values = z.infer<typeof Values>;

/** A task as callers see it. */
export const Task = z.object({
  task_id: z.string(),
  name: z.string(),
  experiment_id: z.string().nullable(),
  state: TaskState,
  reason: TaskReason.nullable(),
  detail: z.string().nullable(),
  counts: TrialCounts,
  cost_usd: z.number().nullable(),
  on_demand_cost_usd: z.number().optional().describe('If it had spot machines: what the same time costs on demand.'),
  budget_usd: z.number().nullable(),
  saved_bytes: z.number(),
  sandbox_uids: z.array(z.string()).describe('Its live machines.'),
  rescued_artifact_ids: z.array(z.string()).describe('What trials wrote outside their folders.'),
  created_at: z.string(),
  finished_at: z.string().nullable(),
  cursor: z.string(),
  wait_url: z.string(),
});
export type Task = z.infer<typeof Task>;

export const countTrials = ({ counts }: Pick<Task, 'counts'>): number =>
  TaskState.options.reduce((sum, state) => sum + counts[state], 0);

export const Trial = z.object({
  trial: z.number(),
  params: Values,
  state: TaskState,
  attempts: z.number(),
  job_id: z.string().nullable().describe('Its latest attempt.'),
  exit_code: z.number().nullable(),
  cause: Cause.nullable(),
  usage: JobUsage.nullable().describe('Of its latest attempt.'),
  quiet_seconds: z.number().nullable(),
  detail: z.string().nullable(),
  metrics: Values.nullable(),
  artifact_id: z.string().nullable(),
});
export type Trial = z.infer<typeof Trial>;

/** The trials that failed in the same way. A failed `setup` has none. */
export const Failure = z.object({
  exit_code: z.number().nullable(),
  cause: Cause.nullable(),
  usage: JobUsage.nullable().describe('Of the job that is named here.'),
  count: z.number(),
  trials: z.array(z.number()).describe('The first of them.'),
  job_id: z.string().nullable(),
  detail: z.string().nullable(),
  stderr_tail: z.string(),
});
export type Failure = z.infer<typeof Failure>;

export const isSetupFailure = ({ count }: Pick<Failure, 'count'>): boolean => count === 0;

/** How a machine is divided among trials. */
export type Slots = { gpusPerTrial: number } | { trialsPerMachine: number };

/** A machine can have 256 unfinished jobs, and as many trials as it has slots may still be saving. */
export const MOST_SLOTS = 100;

/** With the market `any`, a trial that has lost this many spot machines since its last new checkpoint goes on demand. */
export const MOST_SPOT_LOSSES = 3;

export function countSlots(slots: Slots, gpus: number | null): number {
  const count = 'gpusPerTrial' in slots ? Math.floor((gpus ?? 0) / slots.gpusPerTrial) : slots.trialsPerMachine;
  return Math.max(1, Math.min(count, MOST_SLOTS));
}

/** Nobody watches a task, and its leases extend themselves, so a trial that hangs must end by itself. */
export const DEFAULT_STALL_TIMEOUT_SECONDS = 6 * 3600;

/** What a task was asked to do. It is stored with the task. The values of `env` and the texts of `files` are sealed apart. */
export interface TaskSpec {
  command: string;
  setup?: string;
  secrets?: string[];
  image?: string;
  registrySecret?: string;
  timeoutSeconds: number;
  /** 0 for never. */
  stallTimeoutSeconds: number;
  stopGraceSeconds?: number;
  saveEverySeconds?: number;
  filters: Filters;
  instanceType?: string;
  maxPriceUsdPerHour?: number;
  /** Each is an object or an artifact, at the version that it had at submission. */
  inputs: { fileId: string; path: string }[];
  hasFiles: boolean;
  slots: Slots;
  maxMachines: number;
  retries: number;
  maxRecoveries: number;
  waitForCapacitySeconds: number;
}

/** The variables that the service gives every attempt. */
export const TRIAL_VARIABLES = ['MERV_OUTPUT_DIR', 'MERV_TASK_ID', 'MERV_TRIAL', 'MERV_ATTEMPT'];

/** The folder of the workspace that holds each trial's own. Its name starts with a dot, so a rescue leaves it out. */
export const TRIALS_FOLDER = '.merv-trials';

/** How a param reaches a trial's environment: a text unchanged, and anything else as JSON. */
export const paramText = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value));
