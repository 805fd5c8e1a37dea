import { setTimeout as sleep } from 'node:timers/promises';
import { distance } from 'fastest-levenshtein';
import { LRUCache } from 'lru-cache';
import { errorMessage } from '../contract/errors';
import type { Account } from '../contract/machine';
import { admittedPrice, isSpot, offerKey } from '../contract/market';
import { type Filters, Market, type MarketFilter, type Offer } from '../contract/offer';
import { countSlots } from '../contract/task';
import type { Search } from '../contract/unattended';
import { type Clouds, findDefinition } from './clouds';
import { gpuModel } from './kit/gpu';
import type { Provider } from './provider';

export type { Filters };

export interface Listing {
  /** Available and cheapest first. */
  offers: Offer[];
  errors: { provider: string; message: string }[];
}

type Answer = { offers: Offer[] } | { error: string };

/** One question to one cloud about its offers, answered or not. */
interface Inquiry {
  askedAt: number;
  answer: Promise<Answer>;
}

const OFFERS_FRESH_MS = 30_000;
const ERROR_FRESH_MS = 5000;
const MOST_INQUIRIES = 1000;
const MOST_SUGGESTIONS = 5;
const NOT_ANSWERED: Answer = { error: 'It has not answered yet. Ask again shortly.' };
const MINIMUMS = ['gpu_count', 'gpu_memory', 'cpu', 'memory', 'disk_gb'] as const;

export const sameName = (a: string | null, b: string): boolean => a?.trim().toLowerCase() === b.trim().toLowerCase();

const hasGpuModel = (offer: Offer, typed: string): boolean => offer.gpu !== null && offer.gpu === gpuModel(typed);

const listMarkets = (filter: MarketFilter): Market[] => (filter === 'any' ? Market.options : [filter]);

export function matchesFilters(offer: Offer, filters: Filters): boolean {
  if (filters.market !== undefined && !listMarkets(filters.market).includes(offer.market ?? 'on_demand')) return false;
  if (filters.provider !== undefined && offer.provider !== filters.provider) return false;
  if (filters.region !== undefined && !sameName(offer.region, filters.region)) return false;
  if (filters.gpu !== undefined && !hasGpuModel(offer, filters.gpu)) return false;
  return MINIMUMS.every((name) => (offer[name] ?? 0) >= (filters[name] ?? 0));
}

export function suitsSearch(offer: Offer, search: Search): boolean {
  const { filters, instance_type, max_price_usd_per_hour: ceiling, select } = search;
  if (!matchesFilters(offer, filters)) return false;
  if (instance_type !== undefined && !sameName(offer.instance_type, instance_type)) return false;
  if (search.images && !search.images.some((way) => way === offer.images)) return false;

  const price = admittedPrice(offer);
  const isAffordable = ceiling === undefined || (price !== null && price <= ceiling);
  const isNamed = filters.provider !== undefined || instance_type !== undefined;
  const mustBeNamed = Boolean(select && findDefinition(offer.provider)?.selectedOnlyByName);
  return isAffordable && (isNamed || !mustBeNamed);
}

/** Sorts available offers first, then by price. An unknown price comes last, and spot only wins by being cheaper. */
function bestFirst(a: Offer, b: Offer): number {
  const price = (offer: Offer): number => offer.price_usd_per_hour ?? Number.MAX_VALUE;
  return Number(b.available) - Number(a.available) || price(a) - price(b) || Number(isSpot(a)) - Number(isSpot(b));
}

/** The offers that suit a search, best first. `listed` must be a listing's offers, in their order. */
export function rankForSearch(listed: Offer[], search: Search): Offer[] {
  const suitable = listed.filter((offer) => suitsSearch(offer, search));
  const { fill, avoid = [] } = search;
  if (!fill) return suitable;
  const slotsFilled = (offer: Offer): number => Math.min(fill.trials, countSlots(fill.slots, offer.gpu_count));
  const pricePerSlot = (offer: Offer): number => (offer.price_usd_per_hour ?? Number.MAX_VALUE) / slotsFilled(offer);
  const isAvoided = (offer: Offer): boolean => avoid.includes(offerKey(offer));
  // At the same price for each slot, the larger machine gets the trials done sooner.
  return suitable.sort(
    (a, b) =>
      Number(b.available) - Number(a.available) ||
      Number(isAvoided(a)) - Number(isAvoided(b)) ||
      pricePerSlot(a) - pricePerSlot(b) ||
      slotsFilled(b) - slotsFilled(a),
  );
}

/** The few offers whose names are most like `wanted`, one for each type. */
export function nearestOffers(offers: Offer[], wanted: string): Offer[] {
  const typed = wanted.toLowerCase();
  const unlikeness = (offer: Offer): number => {
    const name = offer.instance_type.toLowerCase();
    if (name === typed) return 0;
    if (name.includes(typed) || hasGpuModel(offer, typed)) return 1;
    return 1 + distance(name, typed);
  };
  // A map keeps the last value for a key, so the reversal keeps the first offer of each type.
  const byType = new Map(offers.toReversed().map((offer) => [`${offer.provider} ${offer.instance_type}`, offer]));
  const nearestFirst = [...byType.values()].sort((a, b) => unlikeness(a) - unlikeness(b) || bestFirst(a, b));
  return nearestFirst.slice(0, MOST_SUGGESTIONS);
}

async function readOffers(provider: Provider, diskGb: number | undefined, market: Market): Promise<Offer[]> {
  if (market === 'on_demand') return (await provider.offers(diskGb)).map((offer) => ({ ...offer, market }));
  const offers = (await provider.spotOffers?.(diskGb)) ?? [];
  return offers.map((offer) => ({ ...offer, market, preemptible: true }));
}

/** Offers from several clouds, asked side by side and briefly cached. */
export class Catalog {
  // The cache's own `fetch` does not tell when a load that is under way began, which `list` needs to know.
  private readonly inquiries = new LRUCache<string, Inquiry>({ max: MOST_INQUIRIES, ttlResolution: 0, perf: Date });

  constructor(
    private readonly clouds: Clouds,
    private readonly cacheScale = 1,
  ) {}

  /** A cloud is waited for until `patienceMs` after it was asked, so one that hangs delays only the first caller. */
  async list(
    accounts: Account[],
    diskGb: number | undefined,
    patienceMs: number,
    markets: MarketFilter = 'on_demand',
  ): Promise<Listing> {
    const listing: Listing = { offers: [], errors: [] };
    const timers = new AbortController();
    const questions = accounts.flatMap((account) => listMarkets(markets).map((market) => ({ account, market })));
    const hasFailed = ({ provider }: Account): boolean => listing.errors.some((error) => error.provider === provider);
    await Promise.all(
      questions.map(async ({ account, market }) => {
        const inquiry = this.inquire(account, diskGb, market);
        const leftMs = Math.max(1, inquiry.askedAt + patienceMs - Date.now());
        const answer = await Promise.race([inquiry.answer, sleep(leftMs, NOT_ANSWERED, { signal: timers.signal })]);
        if ('offers' in answer) listing.offers = listing.offers.concat(answer.offers);
        else if (!hasFailed(account)) listing.errors.push({ provider: account.provider, message: answer.error });
      }),
    );
    timers.abort();
    listing.offers.sort((a, b) => bestFirst(a, b) || a.provider.localeCompare(b.provider));
    return listing;
  }

  /** An inquiry is shared for as long as it is unanswered, and for a short time after. */
  private inquire(account: Account, diskGb: number | undefined, market: Market): Inquiry {
    const key = `${account.id} ${diskGb} ${market}`;
    const known = this.inquiries.get(key);
    if (known) return known;

    this.inquiries.purgeStale();
    const asking = readOffers(this.clouds.connect(account), diskGb, market);
    const answer = asking.then(
      (offers): Answer => ({ offers }),
      (error): Answer => ({ error: errorMessage(error) }),
    );
    const inquiry = { askedAt: Date.now(), answer };
    this.inquiries.set(key, inquiry);
    answer.then((result) => {
      const freshMs = ('error' in result ? ERROR_FRESH_MS : OFFERS_FRESH_MS) * this.cacheScale;
      // To the cache, a time limit of 0 means none.
      this.inquiries.set(key, inquiry, { ttl: Math.max(1, freshMs) });
    });
    return inquiry;
  }
}
