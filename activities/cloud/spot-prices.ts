import { errorMessage } from '../../contract/errors';
import { wasAcceptedByCloud } from '../../contract/lease-state';
import { offerKey, type PriceStep } from '../../contract/market';
import type { Lease } from '../../store/records/leases';
import type { Dependencies } from '../dependencies';
import { CloudMachine } from './cloud-machine';

const hasMovingPrice = ({ state }: Lease): boolean =>
  state.offer.highest_price_usd_per_hour !== undefined && wasAcceptedByCloud(state.order);

async function readPrices(deps: Dependencies, lease: Lease, since: number): Promise<PriceStep[]> {
  const { offer } = lease.state;
  const machine = new CloudMachine(deps, lease);
  const provider = await machine.provider();
  if (provider.spotPriceHistory) return provider.spotPriceHistory(machine.ref, offer, since);
  // This cloud tells only today's price, so a change counts from when it is seen.
  const offers = (await provider.spotOffers?.(offer.disk_gb ?? undefined)) ?? [];
  const usdPerHour = offers.find(
    (each) => offerKey({ ...each, market: 'spot' }) === offerKey(offer),
  )?.price_usd_per_hour;
  return usdPerHour ? [{ from: Date.now(), usdPerHour }] : [];
}

/** Brings the books up to date with what a spot machine costs. If the cloud does not say, the last known price stands. */
export async function followSpotPrice(deps: Dependencies, lease: Lease): Promise<void> {
  if (!hasMovingPrice(lease) || lease.ordered_at === null) return;
  try {
    await deps.store.leases.recordPrices(lease, await readPrices(deps, lease, lease.ordered_at));
  } catch (error) {
    deps.log.warn({ sandbox_uid: lease.id, error: errorMessage(error) }, 'cannot read the spot price');
  }
}

export async function followSpotPricesAt(deps: Dependencies, accountId: string): Promise<void> {
  const leases = await deps.store.leases.listOpenSpot(accountId);
  for (const lease of leases) await followSpotPrice(deps, lease);
}
