import type { Offer } from '../../contract/offer';

/** The address at which a machine of most clouds asks about itself. */
export const METADATA_ORIGIN = 'http://169.254.169.254';

/** A spot offer whose price stays as it is for the whole rental. */
export function withFixedSpotPrice(spot: Offer, onDemand: Offer | undefined): Offer {
  return { ...spot, on_demand_price_usd_per_hour: onDemand?.price_usd_per_hour ?? undefined };
}

/**
 * The spot offers of a cloud whose prices move, but never past those on demand. Both lists have the same machines in
 * the same order. One that lacks either price is left out: it is not sold as spot, or no limit could be kept with it.
 */
export function withMovingSpotPrices(spot: Offer[], onDemand: Offer[]): Offer[] {
  return spot.flatMap((offer, index) => {
    const price = offer.price_usd_per_hour;
    const usual = onDemand[index]?.price_usd_per_hour;
    if (!price || !usual) return [];
    return { ...offer, on_demand_price_usd_per_hour: usual, highest_price_usd_per_hour: Math.max(price, usual) };
  });
}

const SPOT_SUFFIX = /-spot$/i;

export const isNamedSpot = ({ instance_type }: Offer): boolean => SPOT_SUFFIX.test(instance_type);

/** For a cloud that sells spot machines as types of their own, whose names end in `-spot`. */
export function pickNamedSpot(offers: Offer[]): Offer[] {
  return offers.filter(isNamedSpot).map((spot) => {
    const usualType = spot.instance_type.replace(SPOT_SUFFIX, '');
    return withFixedSpotPrice(
      spot,
      offers.find(({ instance_type }) => instance_type === usualType),
    );
  });
}
