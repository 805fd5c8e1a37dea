import type { Db, Tables } from '../db/tables';
import { costIn, dayName, listShares, type OpenCharge, openTotals, type Period, savingsIn } from './ledger';
import { billedPrice } from './prices';

export const NOT_TERMINATED = ['provisioning', 'running', 'cleanup_pending'] as const;

export interface Totals {
  /** Dollars that have been spent. */
  accrued: number;
  /** Dollars that will be spent if every live machine runs until its expiry. */
  committed: number;
}

/** What spot machines have cost, and what the same time would have cost on demand. */
export interface SpotTotals {
  paid: number;
  onDemand: number;
}

const isDayIn = (period: Period, day: string): boolean => Date.parse(day) >= period.from && Date.parse(day) < period.to;

/** One project's spend at one moment: ended machines by day, and each machine that may still bill. */
export class Books {
  private constructor(
    readonly open: OpenCharge[],
    readonly closed: Tables['spend_days'][],
    readonly now: number,
  ) {}

  /** Days before `since` are not read, so totals are right only for periods from that day on. */
  static async read(db: Db, projectId: string, since: number, now: number): Promise<Books> {
    const leases = await db
      .selectFrom('leases')
      .select(['provider', 'experiment_id', 'payers', 'price_usd_per_hour', 'ordered_at', 'committed_until'])
      .select(['prices', 'on_demand_usd_per_hour'])
      .where('status', 'in', NOT_TERMINATED)
      .where('project_id', '=', projectId)
      .execute();
    const closed = await db
      .selectFrom('spend_days')
      .selectAll()
      .where('project_id', '=', projectId)
      .where('day', '>=', dayName(since))
      .execute();
    const open = leases.map((lease) => ({
      provider: lease.provider,
      shares: listShares(lease),
      usdPerHour: lease.price_usd_per_hour ?? 0,
      price: billedPrice(lease) ?? 0,
      spot: lease.prices === null ? undefined : { onDemandUsdPerHour: lease.on_demand_usd_per_hour },
      from: lease.ordered_at ?? now,
      to: lease.committed_until ?? now,
    }));
    return new Books(open, closed, now);
  }

  /** `period` must be made of whole days, because ended machines are added up by day. */
  totals(period: Period, provider?: string): Totals {
    const matches = (entry: { provider: string }): boolean => !provider || entry.provider === provider;
    const { accrued, committed } = openTotals(this.open.filter(matches), period, this.now);
    const closed = this.closed
      .filter((entry) => matches(entry) && isDayIn(period, entry.day))
      .reduce((sum, { usd }) => sum + usd, 0);
    return { accrued: accrued + closed, committed };
  }

  /** `period` must be made of whole days. */
  spotTotals(period: Period): SpotTotals {
    let paid = 0;
    let savings = 0;
    for (const entry of this.closed.filter(({ day }) => isDayIn(period, day))) {
      paid += entry.spot_usd;
      savings += entry.spot_savings_usd;
    }
    for (const { spot, from, price } of this.open) {
      if (!spot) continue;
      paid += costIn(period, { from, to: this.now }, price);
      savings += savingsIn(period, { from, to: this.now }, price, spot.onDemandUsdPerHour);
    }
    return { paid, onDemand: paid + savings };
  }

  experimentTotals({ id, closed_usd }: Pick<Tables['experiments'], 'id' | 'closed_usd'>): Totals {
    const totals = { accrued: closed_usd, committed: 0 };
    for (const charge of this.open) {
      for (const share of charge.shares.filter(({ experiment }) => experiment === id)) {
        const { accrued, committed } = openTotals([charge], share, this.now);
        totals.accrued += accrued;
        totals.committed += committed;
      }
    }
    return totals;
  }
}

export class Spend {
  constructor(private readonly db: Db) {}

  books(projectId: string, since = Date.now()): Promise<Books> {
    // One snapshot, or a machine that ends between the two reads is counted twice.
    const snapshot = this.db.transaction().setIsolationLevel('repeatable read');
    return snapshot.execute((tx) => Books.read(tx, projectId, since, Date.now()));
  }

  /** The experiments that have cost most, and those that have a machine now. */
  async experiments(projectId: string, books: Books, limit: number): Promise<Tables['experiments'][]> {
    const all = this.db.selectFrom('experiments').selectAll().where('project_id', '=', projectId);
    const live = [...new Set(books.open.flatMap(({ shares }) => shares).flatMap(({ experiment }) => experiment ?? []))];
    const costliest = await all.where('closed_usd', '>', 0).orderBy('closed_usd', 'desc').limit(limit).execute();
    const current = live.length ? await all.where('id', 'in', live).execute() : [];
    return [...current, ...costliest.filter(({ id }) => !live.includes(id))];
  }
}
