import type { Migration } from './migration';

/** Format 2: the deletions of stray machines that are under way, and the expiry that each extension gave. */
export const removals: Migration = async ({ runSql }) => {
  await runSql(`
    create table removals (
      account_id text not null, name text not null, machine text not null, primary key (account_id, name));
    alter table extensions add column expires_at float8`);
};
