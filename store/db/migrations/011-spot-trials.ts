import type { Migration } from './migration';

/** How many spot machines a trial has lost since it last got anywhere. */
export const spotTrials: Migration = async ({ runSql }) => {
  await runSql(`
    alter table trials add column spot_losses integer not null default 0;
    create index trials_losing on trials (task_id, number) where spot_losses > 0`);
};
