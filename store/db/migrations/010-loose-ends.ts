import type { Migration } from './migration';

/** Format 10: jobs whose end has yet to be announced, and since when an account's credentials have not been needed. */
export const looseEnds: Migration = async ({ runSql }) => {
  await runSql(`
    alter table jobs add column announcement_due integer;
    create index jobs_to_announce on jobs (id) where announcement_due = 1;
    alter table accounts add column unneeded_since float8`);
};
