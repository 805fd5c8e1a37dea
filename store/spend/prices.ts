import { admittedPrice, isSpot, type PriceStep } from '../../contract/market';
import type { Offer } from '../../contract/offer';
import type { Tables } from '../db/tables';
import { ALWAYS, costIn, latestPrice, type Price, savingsIn } from './ledger';

// What a lease's row says of its price. Limits count on `price_usd_per_hour`, and the cost follows `prices`.

type Row = Tables['leases'];
type PriceColumns = Pick<Row, 'price_usd_per_hour' | 'prices' | 'on_demand_usd_per_hour'>;
type Charge = PriceColumns & Pick<Row, 'status' | 'ordered_at' | 'cost_usd' | 'spot_savings_usd'>;

export function toPriceColumns(offer: Offer, orderedAt: number): PriceColumns {
  const usdPerHour = offer.price_usd_per_hour;
  const steps: PriceStep[] | null = isSpot(offer) && usdPerHour !== null ? [{ from: orderedAt, usdPerHour }] : null;
  return {
    price_usd_per_hour: admittedPrice(offer),
    prices: steps && JSON.stringify(steps),
    on_demand_usd_per_hour: offer.on_demand_price_usd_per_hour ?? null,
  };
}

/** Null if it is not known. */
export const billedPrice = ({
  prices,
  price_usd_per_hour,
}: Pick<Row, 'prices' | 'price_usd_per_hour'>): Price | null =>
  prices === null ? price_usd_per_hour : JSON.parse(prices);

export function currentPrice(row: Pick<Row, 'prices' | 'price_usd_per_hour'>): number | null {
  const price = billedPrice(row);
  return price === null ? null : latestPrice(price);
}

/** What a lease has cost by `now`. Null if its machine's price is not known. */
export function costSoFar(lease: Charge, now: number): number | null {
  const { status, cost_usd, ordered_at } = lease;
  if (status === 'terminated') return cost_usd;
  const costOfEarlierOrders = cost_usd ?? 0;
  if (ordered_at === null) return costOfEarlierOrders;
  const price = billedPrice(lease);
  return price === null ? null : costOfEarlierOrders + costIn(ALWAYS, { from: ordered_at, to: now }, price);
}

/** How much more it would have cost on demand. Null if it has had no spot machine. */
export function savingsSoFar(lease: Charge, now: number): number | null {
  const { status, spot_savings_usd, ordered_at, prices, on_demand_usd_per_hour } = lease;
  if (status === 'terminated' || ordered_at === null || prices === null) return spot_savings_usd;
  const span = { from: ordered_at, to: now };
  return (spot_savings_usd ?? 0) + savingsIn(ALWAYS, span, JSON.parse(prices), on_demand_usd_per_hour);
}

/** `news` replaces what was known from its first step on. A step that changes nothing is left out. */
export function mergeSteps(known: PriceStep[], news: PriceStep[]): PriceStep[] {
  const newsBegin = news[0]?.from ?? ALWAYS.to;
  const steps = [...known.filter(({ from }) => from < newsBegin), ...news];
  return steps.filter(({ usdPerHour }, index) => usdPerHour !== steps[index - 1]?.usdPerHour);
}
