import type { Migration } from './migration';

/** Format 12: the workers that are alive, and which of them watches each machine. */
export const watchShares: Migration = async ({ runSql }) => {
  await runSql(`
    create table watchers (id text primary key, seen_at float8 not null);
    create table watches (sandbox_uid text primary key, watcher_id text);
    create index watches_by_watcher on watches (watcher_id, sandbox_uid)`);
};
