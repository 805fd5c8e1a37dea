import type { Migration } from './migration';

/** Prices that move during a lease, and what spot machines would have cost on demand. */
export const spot: Migration = async ({ runSql }) => {
  await runSql(`
    alter table leases add column prices text;
    alter table leases add column on_demand_usd_per_hour float8;
    alter table leases add column spot_savings_usd float8;
    alter table spend_days add column spot_usd float8 not null default 0;
    alter table spend_days add column spot_savings_usd float8 not null default 0`);
};
