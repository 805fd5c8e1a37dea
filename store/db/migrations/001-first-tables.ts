import type { Migration } from './migration';

/** Format 1: projects, leases, spend, experiments, jobs and files. */
export const firstTables: Migration = async ({ runSql }) => {
  await runSql(`
    create table projects (id text primary key, name text not null, rules text not null, created_at float8 not null);
    create table api_keys (
      id text primary key, project_id text not null, name text not null, hash text not null unique,
      created_at float8 not null, revoked_at float8);
    create table accounts (
      id text primary key, provider text not null, sealed text not null, settings text not null,
      created_at float8 not null);
    create table project_providers (
      project_id text not null, provider text not null, account_id text, enabled integer not null,
      daily_limit_usd float8, verified_at float8, primary key (project_id, provider));
    create table calls (
      project_id text not null, tool text not null, key text not null, fingerprint text not null, id text not null,
      sandbox_uid text not null, primary key (project_id, tool, key));

    create table leases (
      id text primary key, project_id text not null, experiment_id text, account_id text not null,
      provider text not null, status text not null, revision integer not null, state text not null,
      public_key text not null, access text, retain text, order_sent text, price_usd_per_hour float8, ordered_at float8,
      committed_until float8, terminated_at float8, cost_usd float8);
    create index leases_by_project on leases (project_id, id);
    create index leases_by_status on leases (status, project_id, id);
    create index leases_by_account on leases (account_id, terminated_at);
    create table lease_events (
      sandbox_uid text not null, revision integer not null, at float8 not null, status text not null,
      what text not null, primary key (sandbox_uid, revision));
    create table extensions (id text primary key, sandbox_uid text not null, seconds float8 not null, at float8 not null);
    create table attachments (
      sandbox_uid text not null, experiment_id text not null, project_id text not null, active integer not null,
      public_key text, primary key (sandbox_uid, experiment_id));
    create index attachments_by_experiment on attachments (project_id, experiment_id, sandbox_uid);
    create table spend_days (
      project_id text not null, day text not null, provider text not null, usd float8 not null,
      primary key (project_id, day, provider));
    create table orphans (
      name text primary key, account_id text not null, provider text not null, first_seen_at float8 not null);

    create table secrets (
      project_id text not null, name text not null, sealed text not null, updated_at float8 not null,
      primary key (project_id, name));
    create table audit (
      id text primary key, at float8 not null, caller text not null, tool text not null, outcome text not null,
      project_id text, sandbox_uid text, job_id text, subject text);
    create index audit_by_project on audit (project_id, id);

    create table experiments (
      project_id text not null, id text not null, status text not null, closed_usd float8 not null,
      created_at float8 not null, primary key (project_id, id));
    create index experiments_by_cost on experiments (project_id, closed_usd);
    create table experiment_events (
      id text primary key, project_id text not null, experiment_id text not null, at float8 not null,
      event text not null);
    create index experiment_events_in_order on experiment_events (project_id, experiment_id, id);

    create table jobs (
      id text primary key, project_id text not null, sandbox_uid text not null, experiment_id text, kind text not null,
      label text not null, name text not null, command text not null, spec text not null, sealed_env text,
      accepted integer not null, cancel_asked integer not null, state text not null, status text not null,
      exit_code integer, reason text, detail text, killed_leftovers integer, ending text, artifact_id text,
      created_at float8 not null, started_at float8, finished_at float8, stdout_start float8 not null,
      stdout_end float8 not null, stderr_start float8 not null, stderr_end float8 not null, logs_expire_at float8,
      sealed_secrets text, unique (sandbox_uid, label));
    create index jobs_by_machine on jobs (sandbox_uid, id);
    create index jobs_by_experiment on jobs (project_id, experiment_id, id);
    create index jobs_launched on jobs (sandbox_uid, id) where kind = 'merv_run';
    create index jobs_open on jobs (project_id, sandbox_uid, id) where status = 'running';
    create index jobs_by_log_expiry on jobs (logs_expire_at) where logs_expire_at is not null;

    create table files (
      id text primary key, project_id text not null, name text not null, version float8, kind text not null,
      title text, status text not null, error text, skipped text not null, sha256 text, size_bytes float8, blob text,
      upload_claimed_at float8, job_id text, sandbox_uid text, experiment_id text, created_at float8 not null,
      expires_at float8, unique (project_id, name, version));
    create index files_by_project on files (project_id, id);
    create index files_by_machine on files (sandbox_uid, id);
    create index files_by_expiry on files (expires_at) where expires_at is not null`);
};
