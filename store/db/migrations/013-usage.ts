import type { Migration } from './migration';

/** Samples of what machines use, and for each job what it used, when it was last active, and why it failed. */
export const usage: Migration = async ({ runSql }) => {
  await runSql(`
    create table samples (
      sandbox_uid text not null, at float8 not null, step_ms integer not null, figures text not null,
      primary key (sandbox_uid, at));
    create index samples_by_age on samples (at);
    alter table jobs add column cause text;
    alter table jobs add column meter text;
    alter table jobs add column end_usage text;
    alter table jobs add column printed_at float8`);
};
