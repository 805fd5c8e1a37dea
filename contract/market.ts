import type { Offer } from './offer';

// The workflow bundle loads this file, so it may import only types.

export const isSpot = ({ market }: Pick<Offer, 'market'>): boolean => market === 'spot';

/** The price that every limit counts on for time to come: the highest that the offer could reach. */
export const admittedPrice = (offer: Pick<Offer, 'price_usd_per_hour' | 'highest_price_usd_per_hour'>): number | null =>
  offer.highest_price_usd_per_hour ?? offer.price_usd_per_hour;

/** From this time on, until the next step, a machine costs this much. The first step also covers all earlier time. */
export interface PriceStep {
  from: number;
  usdPerHour: number;
}

/** Names a cloud's market. Each has its own stock, quotas and permissions, so one can refuse what the other sells. */
export const marketKey = (offer: Pick<Offer, 'provider' | 'market'>): string =>
  isSpot(offer) ? `${offer.provider} spot` : offer.provider;

export const offerKey = (offer: Pick<Offer, 'provider' | 'market' | 'instance_type' | 'region'>): string =>
  `${marketKey(offer)} ${offer.instance_type} ${offer.region}`;
