import { sql } from 'kysely';
import type { LeaseState } from '../../contract/lease-state';
import type { Db, Tables } from '../db/tables';
import { ALWAYS, costIn, dayContaining, dayName, listShares, type Period, periodsTouchedBy, savingsIn } from './ledger';
import { billedPrice } from './prices';

/**
 * Moves into the books whatever time on a machine this state shows as over, and gives the lease's closed cost. Until
 * the lease is terminated, that is only what its withdrawn orders cost. Null stands for a price that is not known.
 */
export async function closeCharges(
  tx: Db,
  row: Tables['leases'],
  state: LeaseState,
): Promise<Pick<Tables['leases'], 'cost_usd' | 'spot_savings_usd'>> {
  let closedUsd = row.cost_usd;
  let savedUsd = row.spot_savings_usd;
  const close = async (span: Period): Promise<void> => {
    const usd = await closeCharge(tx, row, span);
    if (usd !== null) closedUsd = usd + (closedUsd ?? 0);
    if (row.prices !== null)
      savedUsd = (savedUsd ?? 0) + savingsIn(ALWAYS, span, JSON.parse(row.prices), row.on_demand_usd_per_hour);
  };
  // The row stops showing an order as that order's charge is closed, so no charge is closed twice.
  if (state.withdrawn && state.withdrawn.from === row.ordered_at) await close(state.withdrawn);
  if (state.status === 'terminated') {
    if (state.ending.free || state.term === null) closedUsd ??= 0;
    else await close({ from: state.term.ordered_at, to: state.terminated_at });
  }
  return { cost_usd: closedUsd, spot_savings_usd: savedUsd };
}

/** Adds what a machine cost during `span` to the totals of its days and of its experiments. */
async function closeCharge(tx: Db, lease: Tables['leases'], span: Period): Promise<number | null> {
  const { project_id, provider, on_demand_usd_per_hour } = lease;
  const price = billedPrice(lease);
  // A free machine costs 0, and one with no known price has no known cost.
  if (!price) return price;
  for (const day of periodsTouchedBy(span, dayContaining)) {
    const usd = costIn(day, span, price);
    const spot_usd = lease.prices === null ? 0 : usd;
    const spot_savings_usd = savingsIn(day, span, price, on_demand_usd_per_hour);
    await tx
      .insertInto('spend_days')
      .values({ project_id, provider, day: dayName(day.from), usd, spot_usd, spot_savings_usd })
      .onConflict((conflict) =>
        conflict.columns(['project_id', 'day', 'provider']).doUpdateSet({
          usd: sql`spend_days.usd + ${usd}`,
          spot_usd: sql`spend_days.spot_usd + ${spot_usd}`,
          spot_savings_usd: sql`spend_days.spot_savings_usd + ${spot_savings_usd}`,
        }),
      )
      .execute();
  }
  for (const share of listShares(lease)) {
    await tx
      .updateTable('experiments')
      .set((row) => ({ closed_usd: row('closed_usd', '+', costIn(share, span, price)) }))
      .where('project_id', '=', project_id)
      .where('id', '=', share.experiment)
      .execute();
  }
  return costIn(ALWAYS, span, price);
}
