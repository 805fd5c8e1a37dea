import prettyBytes from 'pretty-bytes';
import prettyMs from 'pretty-ms';
import type { Offer } from '../../contract/offer';
import { findDefinition } from '../../providers/clouds';

export const UNKNOWN = '–';

const SECOND_MS = 1000;
const MINUTE_MS = 60 * SECOND_MS;
/** A time that is only this far ahead counts as now. */
const NOW_TOLERANCE_MS = 5 * SECOND_MS;

const dollars = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD' });

export function usd(amount: number | null): string {
  if (amount === null) return UNKNOWN;
  const wouldRoundToZero = amount > 0 && amount < 0.005;
  return wouldRoundToZero ? '<$0.01' : dollars.format(amount);
}

export const formatRate = (usdPerHour: number | null): string =>
  usdPerHour === null ? 'No price' : `${usd(usdPerHour)}/h`;

export const formatBytes = (bytes: number | null): string =>
  bytes === null ? UNKNOWN : prettyBytes(bytes, { binary: true });

export function formatDuration(ms: number): string {
  if (ms < SECOND_MS) return '0s';
  const unitMs = ms < MINUTE_MS ? SECOND_MS : MINUTE_MS;
  return prettyMs(Math.floor(ms / unitMs) * unitMs, { unitCount: 2 });
}

export function relativeTime(time: number): string {
  const ahead = time - Date.now();
  if (Math.abs(ahead) < MINUTE_MS) return ahead > NOW_TOLERANCE_MS ? 'in under a minute' : 'just now';
  return ahead > 0 ? `in ${formatDuration(ahead)}` : `${formatDuration(-ahead)} ago`;
}

const utc = (options: Intl.DateTimeFormatOptions) => new Intl.DateTimeFormat('en-GB', { timeZone: 'UTC', ...options });
const days = utc({ day: 'numeric', month: 'short' });
const clocks = { short: utc({ timeStyle: 'short' }), medium: utc({ timeStyle: 'medium' }) };

export const formatDay = (time: number): string => days.format(time);

/** Times are shown in UTC, because the spend limits count UTC days. */
export const formatTime = (time: number, style: keyof typeof clocks = 'short'): string =>
  `${formatDay(time)}, ${clocks[style].format(time)} UTC`;

export const pluralize = (n: number, noun: string): string => `${n} ${noun}${n === 1 ? '' : 's'}`;

/** `ssh_port` becomes `SSH port`. */
export const humanize = (name: string): string =>
  name
    .replaceAll('_', ' ')
    .replace(/\b(api|cpu|gpu|id|json|ssh|url|usd)(?=s?\b)/g, (word) => word.toUpperCase())
    .replace(/^./, (first) => first.toUpperCase());

export const cloudTitle = (provider: string): string => findDefinition(provider)?.title ?? provider;

export const describeHardware = ({ gpu, gpu_count, instance_type }: Omit<Offer, 'available'>): string =>
  gpu ? `${gpu_count ?? 1}× ${gpu}` : instance_type;
