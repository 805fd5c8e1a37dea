import { Rate } from '../kit/price';
import { cacheFor } from '../kit/sdk/cache';
import { waitAtMost } from '../kit/sdk/deadline';
import type { Api } from './api';

/** A workspace's dollars an hour for each part of a sandbox, under Modal's keys. A key may be missing. */
export type Rates = Record<string, string>;

const RATES_FRESH_MS = 3_600_000;
/** Offers can do without the rates, so they do not wait long for them. */
const RATES_WAIT_MS = 3000;

/** The first of `keys` that has a usable rate. */
export const findRate = (rates: Rates, ...keys: string[]): number | undefined =>
  keys.map((key) => Rate.parse(rates[key]) ?? undefined).find(Boolean);

/** Gives a function that never fails: if Modal does not answer, it gives the last rates that were read, or none. */
export function openRates(api: Api): () => Promise<Rates> {
  let lastKnown: Rates = {};
  const read = cacheFor(RATES_FRESH_MS, async () => {
    const reply = await api.read(({ cpClient }) => cpClient.workspaceBillingRates({}));
    lastKnown = reply.rates;
    return reply.rates;
  });
  return async () => {
    // Loading the SDK takes a while, and is no sign that Modal is slow.
    await api.load();
    return waitAtMost(RATES_WAIT_MS, read('workspace'), 'Modal is slow to give its rates.').catch(() => lastKnown);
  };
}
