import type { Migration } from './migration';

/** Tasks, their trials and inputs, and which task a lease or a job belongs to. */
export const tasks: Migration = async ({ runSql }) => {
  await runSql(`
    create table tasks (
      id text primary key, project_id text not null, experiment_id text, name text not null, spec text not null,
      sealed text not null, state text not null, reason text, detail text, budget_usd float8, reserve_ms float8 not null,
      queued integer not null, running integer not null, succeeded integer not null, failed integer not null,
      cancelled integer not null, endings integer not null, failed_setup_job_id text, earlier_reason text,
      round integer not null,
      round_began_at float8 not null, created_at float8 not null, finished_at float8);
    create index tasks_by_project on tasks (project_id, id);
    create index tasks_open on tasks (id) where finished_at is null;

    create table trials (
      task_id text not null, number integer not null, params text not null, state text not null,
      attempts integer not null, retries_used integer not null, recoveries_used integer not null,
      cancel_asked integer not null, is_fallback integer not null, claimed_job_id text, job_id text, sandbox_uid text,
      slot integer, blocked_by text, exit_code integer, cause text, detail text, metrics text, artifact_id text,
      checkpoint_id text, earlier_checkpoint_id text, fallback_checkpoint_id text, primary key (task_id, number));
    create index trials_by_state on trials (task_id, state, number);
    create index trials_placed on trials (task_id, sandbox_uid) where sandbox_uid is not null;
    create index trials_blocked on trials (task_id, blocked_by) where blocked_by is not null;

    create table task_inputs (file_id text not null, task_id text not null, primary key (file_id, task_id));

    alter table leases add column task_id text;
    alter table leases add column preparation text;
    create index leases_by_task on leases (task_id, id) where task_id is not null;
    alter table jobs add column task_id text;
    alter table jobs add column trial integer;
    create index jobs_by_trial on jobs (task_id, trial, id) where task_id is not null`);
};
