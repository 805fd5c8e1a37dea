import type { Kysely } from 'kysely';
import type { FileStatus } from '../contract/files';
import type { JobKind, JobState, Outcome } from '../contract/job';
import type { LeaseStatus } from '../contract/lease';
import type { ExperimentStatus } from '../contract/project';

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
  /** Never changed or removed, since a machine keeps the account that rented it. */
  accounts: { id: string; provider: string; sealed: string; settings: Json; created_at: number };
  project_providers: {
    project_id: string;
    provider: string;
    account_id: string | null;
    enabled: Flag;
    daily_limit_usd: number | null;
    verified_at: number | null;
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
    public_key: string;
    access: Json | null;
    /** The paths to capture when it ends. */
    retain: Json | null;
    /** The name of an order that may have reached the cloud. Set before it is sent. */
    order_sent: string | null;
    price_usd_per_hour: number | null;
    ordered_at: number | null;
    /** The expiry that admission allowed. Only admission moves it. */
    committed_until: number | null;
    terminated_at: number | null;
    cost_usd: number | null;
  };
  lease_events: { sandbox_uid: string; revision: number; at: number; status: LeaseStatus; what: string };
  /** `expires_at` is the expiry that it gave. Rows from format 1 have none. */
  extensions: { id: string; sandbox_uid: string; seconds: number; at: number; expires_at: number | null };
  attachments: {
    sandbox_uid: string;
    experiment_id: string;
    project_id: string;
    active: Flag;
    public_key: string | null;
  };
  /** What ended machines cost. Live ones are added up when asked. */
  spend_days: { project_id: string; day: string; provider: string; usd: number };
  experiments: { project_id: string; id: string; status: ExperimentStatus; closed_usd: number; created_at: number };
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
  };
  /** Artifacts, and storage objects (which have a `version`). */
  files: {
    id: string;
    project_id: string;
    name: string;
    version: number | null;
    kind: string;
    title: string | null;
    status: FileStatus;
    error: string | null;
    skipped: Json;
    sha256: string | null;
    size_bytes: number | null;
    blob: string | null;
    /** Set while an upload holds the single-use URL. */
    upload_claimed_at: number | null;
    job_id: string | null;
    sandbox_uid: string | null;
    experiment_id: string | null;
    created_at: number;
    /** Null when it is pinned, or has no bytes left to remove. */
    expires_at: number | null;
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
  };
  /** Machines with this deployment's mark and no lease. */
  orphans: { name: string; account_id: string; provider: string; first_seen_at: number };
  /** `machine` is a `MachineRef`. */
  removals: { account_id: string; name: string; machine: string };
}

export type Db = Kysely<Tables>;
