import type { Migration } from './migration';

/** Format 6: sign-outs, why a verification failed, what a call changed, and machines in the order of their end. */
export const consoleRecords: Migration = async ({ runSql }) => {
  await runSql(`
    create table sign_outs (session_id text primary key, expires_at float8 not null);
    alter table project_providers add column verify_error text;
    alter table audit add column changes text;
    create index leases_by_end on leases (status, terminated_at, id)`);
};
