import { toSnapshot } from '../../api/views/lease';
import type { Snapshot } from '../../contract/lease';
import { findDefinition } from '../../providers/clouds';
import type { Store } from '../../store';
import { HOUR_MS } from '../../store/spend/ledger';
import { formatRate, formatUsd, timeUntil } from '../output/format';

// What goes on costing money while the service is off.

export const listLiveMachines = async (store: Store): Promise<Snapshot[]> =>
  (await store.leases.notTerminated()).map(toSnapshot);

/** A cloud's machine is paid for even if its price is not known. One's own is free unless it was given a price. */
export function isPaid({ provider, price_usd_per_hour }: Snapshot): boolean {
  if (price_usd_per_hour !== null) return price_usd_per_hour > 0;
  const definition = findDefinition(provider);
  return !definition?.borrowed && !definition?.runsOnServiceHost;
}

const isBilling = (machine: Snapshot): boolean => machine.ordered_at !== null && isPaid(machine);

function describeFate(machine: Snapshot): string {
  const { provider, ordered_at, backstop_at, price_usd_per_hour: price } = machine;
  if (ordered_at === null) return 'not ordered yet, so it costs nothing';
  if (!isPaid(machine)) return 'free';
  if (backstop_at === null) return `${formatRate(price)}, and NOTHING ENDS IT`;
  const hoursLeft = (Date.parse(backstop_at) - Date.now()) / HOUR_MS;
  const parts = findDefinition(provider)?.backstop?.leavesBilling;
  const remainder = parts ? `, but the bill for its ${parts} goes on` : '';
  if (hoursLeft <= 0) return `${formatRate(price)}, and should have ended itself at ${backstop_at}${remainder}`;
  const cost = price === null ? '' : `, ${formatUsd(price * hoursLeft)} more`;
  return `${formatRate(price)}, and ends itself at ${backstop_at} (in ${timeUntil(backstop_at)}${cost})${remainder}`;
}

function describeTotal(billing: Snapshot[]): string[] {
  if (billing.length === 0) return [];
  const usdPerHour = billing.reduce((sum, { price_usd_per_hour }) => sum + (price_usd_per_hour ?? 0), 0);
  const hasUnpriced = billing.some(({ price_usd_per_hour }) => price_usd_per_hour === null);
  const rates = `${formatRate(usdPerHour)}, or ${formatUsd(usdPerHour * 24)} a day`;
  return [
    `Billing goes on at ${rates}${hasUnpriced ? ', besides what has no known price' : ''}.`,
    'While the service is off no lease expires and no result is saved. Start it again to release them.',
  ];
}

export function describeLiveMachines(machines: Snapshot[]): string {
  if (machines.length === 0) return 'No machine is live.';
  const lines = machines.map((machine) => {
    const { sandbox_uid, provider, instance_type, status } = machine;
    return `  ${sandbox_uid}  ${provider} ${instance_type}  ${status}  ${describeFate(machine)}`;
  });
  const heading = 'These machines are still live, and their jobs go on:';
  return [heading, ...lines, ...describeTotal(machines.filter(isBilling))].join('\n');
}
