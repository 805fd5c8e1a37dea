import type { Migration } from './migration';

/** Format 5: the progress of saves and copies, the pace of saves while work runs, and who pays for an extension. */
export const keepingResults: Migration = async ({ runSql }) => {
  await runSql(`
    create table transfers (
      id text primary key, sandbox_uid text not null, done_bytes float8 not null, total_bytes float8,
      stalled_ms float8 not null, problem text);
    create index transfers_by_machine on transfers (sandbox_uid);

    alter table leases add column saving text;
    alter table leases add column saved_bytes float8 not null default 0;
    alter table leases add column retained_artifact_id text;
    alter table leases add column payers text;
    alter table jobs add column saved_bytes float8 not null default 0;
    alter table files add column periodic_save_at float8;
    alter table files add column periodic_save_bytes float8;
    create index files_open on files (save_number) where status = 'uploading'`);
};
