import type { Kysely } from 'kysely';
import type { FileStatus } from '../../contract/files';
import type { JobKind, JobState, Outcome } from '../../contract/job';
import type { LeaseStatus } from '../../contract/lease';
import type { ExperimentStatus } from '../../contract/project';
import type { TaskReason, TaskState, TrialCounts } from '../../contract/task';
import type { Cause } from '../../contract/usage';

/** Text that holds JSON. Times are epoch milliseconds and flags are 0 or 1, which SQLite and PostgreSQL read alike. */
type Json = string;
type Flag = 0 | 1;

export interface Tables {
  meta: { name: string; value: string };
  projects: { id: string; name: string; rules: Json; created_at: number };
  api_keys: {
    id: string;
    project_id: string;
    name: string;
    hash: string;
    created_at: number;
    revoked_at: number | null;
  };
  /** Its credentials and settings never change, since a machine keeps the account that rented it. */
  accounts: {
    id: string;
    provider: string;
    sealed: string;
    settings: Json;
    created_at: number;
    /** When the sweep first found that no project and no lease needs it. */
    unneeded_since: number | null;
  };
  project_providers: {
    project_id: string;
    provider: string;
    account_id: string | null;
    enabled: Flag;
    daily_limit_usd: number | null;
    verified_at: number | null;
    /** What the last verification found wrong. */
    verify_error: string | null;
  };
  /** Idempotency keys. `id` is the job, extension or lease that the call made. */
  calls: { project_id: string; tool: string; key: string; fingerprint: string; id: string; sandbox_uid: string };
  leases: {
    id: string;
    project_id: string;
    /** The experiment that rented it, and so pays for it. */
    experiment_id: string | null;
    account_id: string;
    provider: string;
    status: LeaseStatus;
    revision: number;
    state: Json;
    /** Empty if it was rented without a key. */
    public_key: string;
    access: Json | null;
    /** The paths to capture when it ends. */
    retain: Json | null;
    /** The name of an order that may have reached the cloud. Set before it is sent. */
    order_sent: string | null;
    /** The sum of its transfers, as a `Saving`. Null while there is none. */
    saving: Json | null;
    saved_bytes: number;
    /** Its `Results`, once nothing more can come off the machine. */
    results: Json | null;
    /** Set from the first save of its `retain` paths on. */
    retained_artifact_id: string | null;
    /** The experiments that took over the cost with an extension, as `Payer[]`. Null if only the renter pays. */
    payers: Json | null;
    /** The price that it was admitted at: the highest that it can reach. */
    price_usd_per_hour: number | null;
    /** What a spot machine's price really was, as `PriceStep[]`. Null for a machine on demand. */
    prices: Json | null;
    on_demand_usd_per_hour: number | null;
    /** How much more than `cost_usd` the same time would have cost on demand. Null if none of it was spot. */
    spot_savings_usd: number | null;
    ordered_at: number | null;
    /** The expiry that admission allowed. Only admission moves it. */
    committed_until: number | null;
    terminated_at: number | null;
    cost_usd: number | null;
    /** The task that rented it, and how far that task has come in making it ready, as a `Preparation`. */
    task_id: string | null;
    preparation: Json | null;
  };
  lease_events: { sandbox_uid: string; revision: number; at: number; status: LeaseStatus; what: string };
  /** `expires_at` is the expiry that it gave. */
  extensions: { id: string; sandbox_uid: string; seconds: number; at: number; expires_at: number };
  attachments: {
    sandbox_uid: string;
    experiment_id: string;
    project_id: string;
    active: Flag;
    public_key: string | null;
  };
  /** What ended machines cost. Live ones are added up when asked. */
  spend_days: {
    project_id: string;
    day: string;
    provider: string;
    usd: number;
    /** The part of `usd` that was for spot machines, and how much more they would have cost on demand. */
    spot_usd: number;
    spot_savings_usd: number;
  };
  experiments: {
    project_id: string;
    id: string;
    status: ExperimentStatus;
    closed_usd: number;
    created_at: number;
    used_at: number;
  };
  experiment_events: { id: string; project_id: string; experiment_id: string; at: number; event: Json };
  jobs: {
    id: string;
    project_id: string;
    sandbox_uid: string;
    experiment_id: string | null;
    kind: JobKind;
    label: string;
    name: string;
    command: string;
    spec: Json;
    sealed_env: string | null;
    /** Kept while it runs, to mask its logs. */
    sealed_secrets: string | null;
    /** 0 until the lease has taken the job on. Such a row is shown to nobody. */
    accepted: Flag;
    cancel_asked: Flag;
    state: JobState;
    status: Outcome['status'];
    exit_code: number | null;
    reason: Outcome['reason'] | null;
    detail: string | null;
    killed_leftovers: Flag | null;
    /** The ending that was read, kept while `outputs` is captured. */
    ending: Json | null;
    artifact_id: string | null;
    created_at: number;
    started_at: number | null;
    finished_at: number | null;
    stdout_start: number;
    stdout_end: number;
    stderr_start: number;
    stderr_end: number;
    logs_expire_at: number | null;
    cause: Cause | null;
    /** A `Meter`, once the job has been sampled. */
    meter: Json | null;
    /** An `EndUsage`, if its receipt gave one. */
    end_usage: Json | null;
    /** When its logs last grew. */
    printed_at: number | null;
    saved_bytes: number;
    /** 1 from its end until its `job.finished` is on its way, if its project has a webhook. */
    announcement_due: 1 | null;
    /** The task that started it. `trial` is null for a job that prepares one of the task's machines. */
    task_id: string | null;
    trial: number | null;
  };
  /** Its counts are those of its trials, kept here so that reading a task costs the same at any size. */
  tasks: TrialCounts & {
    id: string;
    project_id: string;
    experiment_id: string | null;
    name: string;
    spec: Json;
    sealed: string;
    state: TaskState;
    /** Set from the moment that the task begins to wind down. */
    reason: TaskReason | null;
    detail: string | null;
    budget_usd: number | null;
    /** The time that the budget keeps in hand on each machine, for stopping and saving its trials. */
    reserve_ms: number;
    /** How often a trial has ended. */
    endings: number;
    failed_setup_job_id: string | null;
    /** Why its last round ended. That still holds for the trials that were not resumed. */
    earlier_reason: TaskReason | null;
    /** A round begins with the submission, and with each resume of a finished task. */
    round: number;
    round_began_at: number;
    created_at: number;
    finished_at: number | null;
  };
  trials: {
    task_id: string;
    number: number;
    params: Json;
    state: TaskState;
    attempts: number;
    retries_used: number;
    recoveries_used: number;
    /** The spot machines that it has lost since its last new checkpoint. Counted only where it could go on demand. */
    spot_losses: number;
    cancel_asked: Flag;
    /** Its next or current attempt is the one more try from an earlier checkpoint, which is not counted. */
    is_fallback: Flag;
    /** The id that its next attempt will have, from when it is given a slot until that job is accepted. */
    claimed_job_id: string | null;
    job_id: string | null;
    /** Set from when it is given a slot until its attempt is settled. */
    sandbox_uid: string | null;
    slot: number | null;
    /** A machine on which its last attempt may still be alive. No attempt starts until that is ruled out. */
    blocked_by: string | null;
    exit_code: number | null;
    cause: Cause | null;
    detail: string | null;
    metrics: Json | null;
    artifact_id: string | null;
    /** The save that its next attempt goes on from, and the last before it that differs in more than logs. */
    checkpoint_id: string | null;
    earlier_checkpoint_id: string | null;
    /** What the earlier checkpoint was when the current attempt began. During a fallback, the one that it displaced. */
    fallback_checkpoint_id: string | null;
  };
  task_inputs: { file_id: string; task_id: string };
  /** What a machine used. A sample with a `step_ms` above 0 is the peak of those in one step of that length. */
  samples: { sandbox_uid: string; at: number; step_ms: number; figures: Json };
  /** Artifacts, and storage objects (which have a `version`). */
  files: {
    id: string;
    project_id: string;
    name: string;
    version: number | null;
    kind: string;
    /** Set for a storage object that is a folder. */
    is_folder: Flag;
    title: string | null;
    status: FileStatus;
    error: string | null;
    skipped: Json;
    sha256: string | null;
    size_bytes: number | null;
    blob: string | null;
    /** A `ManifestPointer`. A file that has one is a save, and has no `blob`. */
    manifest: Json | null;
    /** Counts the saves that have begun. Only the latest may change anything. */
    save_number: number;
    /** Set from the moment that a save begins until it has run to its end. */
    save_unfinished: Flag;
    saved_at: number | null;
    file_count: number | null;
    saved_bytes: number | null;
    /** When the last save while work ran was over, and what it moved. These set the time of the next. */
    periodic_save_at: number | null;
    periodic_save_bytes: number | null;
    job_id: string | null;
    sandbox_uid: string | null;
    experiment_id: string | null;
    created_at: number;
    /** Null when it is pinned, or has no bytes left to remove. */
    expires_at: number | null;
  };
  /** The blobs of saves. The collector looks at one from `collect_after` on, and removes it once it is `condemned`. */
  packs: { id: string; project_id: string; condemned: Flag; collect_after: number | null };
  /** Each says that a file needs a pack. */
  pack_marks: { file_id: string; pack_id: string };
  /** Where a project keeps the content with a hash. A row goes with the pack that holds its last part. */
  contents: { project_id: string; sha256: string; parts: Json; last_pack_id: string };
  /** What saves have finished since a file's last manifest. `step` is a `JournalStep`. */
  save_journal: { file_id: string; save_number: number; position: number; at: number; step: Json };
  transfers: {
    id: string;
    sandbox_uid: string;
    /** The furthest that it has ever got. */
    done_bytes: number;
    total_bytes: number | null;
    /** The counted time since it last got further. */
    stalled_ms: number;
    problem: string | null;
  };
  secrets: { project_id: string; name: string; sealed: string; updated_at: number };
  audit: {
    id: string;
    at: number;
    caller: string;
    tool: string;
    outcome: string;
    project_id: string | null;
    sandbox_uid: string | null;
    job_id: string | null;
    subject: string | null;
    /** The settings that the call changed, as `Change[]`. */
    changes: Json | null;
  };
  /** Console sessions that were ended, each with the time when its cookie expires anyway. */
  sign_outs: { session_id: string; expires_at: number };
  /** The workers that watch machines, each with the time of its last heartbeat. */
  watchers: { id: string; seen_at: number };
  /** The machines to watch. One with no `watcher_id` waits for a worker to claim it. */
  watches: { sandbox_uid: string; watcher_id: string | null };
  /** Machines with this deployment's mark and no lease. */
  orphans: { name: string; account_id: string; provider: string; first_seen_at: number };
  /** `machine` is a `MachineRef`. */
  removals: { account_id: string; name: string; machine: string };
}

export type Db = Kysely<Tables>;
