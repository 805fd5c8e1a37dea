import { DAY_MS } from '../../contract/limits';
import type { PriceStep } from '../../contract/market';

// The arithmetic of spend. Days and months are those of UTC.

export const HOUR_MS = 3_600_000;

export interface Period {
  from: number;
  to: number;
}

/** Dollars an hour: fixed, or as they changed. */
export type Price = number | PriceStep[];

/** A machine that is not yet confirmed gone. It accrues until then, and is committed until its expiry. */
export interface OpenCharge extends Period {
  /** What time to come is counted at. */
  usdPerHour: number;
  /** What past time has cost. */
  price: Price;
  /** Set for a spot machine, with its price on demand if that is known. */
  spot?: { onDemandUsdPerHour: number | null };
  provider: string;
  shares: Share[];
}

/** From this time on, this experiment pays for the machine. */
export interface Payer {
  from: number;
  experiment: string | null;
}

/** The time for which one experiment pays. */
export type Share = Period & Pick<Payer, 'experiment'>;

/** Divides all time among a lease's payers. The renter pays until the first extension that another experiment needed. */
export function listShares(lease: { experiment_id: string | null; payers: string | null }): Share[] {
  const payers: Payer[] = [{ from: ALWAYS.from, experiment: lease.experiment_id }, ...JSON.parse(lease.payers ?? '[]')];
  return payers.map((payer, index) => ({ ...payer, to: payers[index + 1]?.from ?? ALWAYS.to }));
}

/** The experiment that pays for the lease's latest time, and for whatever comes after it. */
export const lastPayer = (lease: Parameters<typeof listShares>[0]): string | null =>
  listShares(lease).at(-1)?.experiment ?? null;

export const ALWAYS: Period = { from: 0, to: Number.POSITIVE_INFINITY };

export const dayName = (at: number): string => new Date(at).toISOString().slice(0, 10);

export function dayContaining(at: number): Period {
  const from = Math.floor(at / DAY_MS) * DAY_MS;
  return { from, to: from + DAY_MS };
}

export function monthContaining(at: number): Period {
  const date = new Date(at);
  const year = date.getUTCFullYear();
  const month = date.getUTCMonth();
  return { from: Date.UTC(year, month), to: Date.UTC(year, month + 1) };
}

/** Every day or month that `span` touches. */
export function periodsTouchedBy(span: Period, periodContaining: (at: number) => Period): Period[] {
  const periods: Period[] = [];
  for (let at = span.from; at < span.to; at = periodContaining(at).to) periods.push(periodContaining(at));
  return periods;
}

/** What a machine that bills throughout `span` costs within `period`. */
export function costIn(period: Period, span: Period, price: Price): number {
  const overlap = { from: Math.max(period.from, span.from), to: Math.min(period.to, span.to) };
  if (typeof price === 'number') return (Math.max(0, overlap.to - overlap.from) * price) / HOUR_MS;
  return price.reduce((sum, { from, usdPerHour }, index) => {
    const step = { from: index === 0 ? ALWAYS.from : from, to: price[index + 1]?.from ?? ALWAYS.to };
    return sum + costIn(step, overlap, usdPerHour);
  }, 0);
}

/** How much more the same time would have cost on demand. Nothing, where that price is not known. */
export function savingsIn(period: Period, span: Period, price: Price, onDemandUsdPerHour: number | null): number {
  return onDemandUsdPerHour === null ? 0 : costIn(period, span, onDemandUsdPerHour) - costIn(period, span, price);
}

export const latestPrice = (price: Price): number =>
  typeof price === 'number' ? price : (price.at(-1)?.usdPerHour ?? 0);

/** Within `period`: what these machines have cost up to `now`, and what they will cost from now until they expire. */
export function openTotals(charges: OpenCharge[], period: Period, now: number): { accrued: number; committed: number } {
  let accrued = 0;
  let committed = 0;
  for (const { from, to, usdPerHour, price } of charges) {
    accrued += costIn(period, { from, to: now }, price);
    committed += costIn(period, { from: Math.max(from, now), to }, usdPerHour);
  }
  return { accrued, committed };
}

/** To a millionth of a dollar, which is far above floating point's error and far below a cent. */
export const roundUsd = (usd: number): number => Math.round(usd * 1e6) / 1e6;
