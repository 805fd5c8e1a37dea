import type { Migration } from './migration';

/** Storage objects that are folders, an experiment's artifacts, and when each experiment was last used. */
export const folders: Migration = async ({ runSql }) => {
  await runSql(`
    alter table files add column is_folder integer not null default 0;
    create index files_by_experiment on files (project_id, experiment_id, created_at);
    create index files_by_age on files (project_id, created_at, id);
    alter table experiments add column used_at float8 not null default 0;
    update experiments set used_at = coalesce(
      (select max(created_at) from jobs
        where jobs.project_id = experiments.project_id and jobs.experiment_id = experiments.id),
      created_at);
    create index experiments_by_use on experiments (project_id, used_at, id)`);
};
