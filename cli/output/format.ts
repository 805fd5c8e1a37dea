import prettyBytes from 'pretty-bytes';
import prettyMs from 'pretty-ms';
import type { Job } from '../../contract/job';
import type { Offer } from '../../contract/offer';

type Maybe<T> = T | null | undefined;

const SECOND_MS = 1000;
const MINUTE_MS = 60 * SECOND_MS;
/** From this length on, a duration is rounded to minutes. */
const LONG_DURATION_MS = 10 * MINUTE_MS;

export function formatUsd(amount: Maybe<number>): string {
  if (amount == null) return 'unknown';
  const isUnderTenCents = amount > 0 && amount < 0.1;
  return `$${amount.toFixed(isUnderTenCents ? 3 : 2)}`;
}

export const formatRate = (usdPerHour: Maybe<number>): string =>
  usdPerHour == null ? 'an unknown price' : `${formatUsd(usdPerHour)}/h`;

/** Such as "$1.20/h (spot, can rise to $4.00/h)". */
export function formatOfferRate(offer: Partial<Offer>): string {
  const { price_usd_per_hour: price, market, highest_price_usd_per_hour: highest } = offer;
  if (market !== 'spot') return formatRate(price);
  return `${formatRate(price)} (spot${highest === undefined ? '' : `, can rise to ${formatRate(highest)}`})`;
}

/** For a table's cell. */
export const formatOfferPrice = ({ price_usd_per_hour, market }: Partial<Offer>): string =>
  `${market === 'spot' ? 'spot ' : ''}${formatUsd(price_usd_per_hour)}`;

export const formatBytes = (count: Maybe<number>): string => (count == null ? 'size unknown' : prettyBytes(count));

export function formatMemory(mebibytes: Maybe<number>): string | null {
  if (mebibytes == null) return null;
  const gigabytes = mebibytes / 1024;
  const decimals = gigabytes < 10 ? 1 : 0;
  return `${Number(gigabytes.toFixed(decimals))} GB`;
}

export const formatGpus = ({ gpu, gpu_count }: { gpu?: Maybe<string>; gpu_count?: Maybe<number> }): string | null =>
  gpu ? `${gpu_count ?? '?'}x ${gpu}` : null;

export function formatDuration(ms: number): string {
  const unitMs = ms < LONG_DURATION_MS ? SECOND_MS : MINUTE_MS;
  const units = Math.max(1, Math.round(ms / unitMs));
  return prettyMs(units * unitMs, { unitCount: 2 });
}

export const timeUntil = (time: string): string => formatDuration(Date.parse(time) - Date.now());

export const timeAgo = (time: string): string => `${formatDuration(Date.now() - Date.parse(time))} ago`;

/** How long a job ran, or has run so far. */
export function formatRunTime({ started_at, finished_at }: Job): string | null {
  if (!started_at) return null;
  const end = finished_at ? Date.parse(finished_at) : Date.now();
  return formatDuration(end - Date.parse(started_at));
}

/** Such as "a, b and 3 more". */
export function shortList(names: string[], most = 5): string {
  const shown = names.slice(0, most).join(', ');
  return names.length > most ? `${shown} and ${names.length - most} more` : shown;
}
