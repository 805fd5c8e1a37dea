import { Refusal } from '../../contract/errors';
import type { Account } from '../../contract/machine';
import { marketKey } from '../../contract/market';
import type { Filters, Offer } from '../../contract/offer';
import type { Search } from '../../contract/unattended';
import {
  type Listing,
  matchesFilters,
  nearestOffers,
  rankForSearch,
  sameName,
  suitsSearch,
} from '../../providers/catalog';
import { definitions } from '../../providers/registry';
import type { ProjectContext } from '../context';
import { askClouds, explainDisabledProvider, type FoundOffers } from './offers';

const ONLY_BY_NAME_NOTES = definitions
  .filter(({ selectedOnlyByName }) => selectedOnlyByName)
  .map(({ name }) => `Machines of "${name}" count only if it is named as the provider.`);

const MOST_NEAREST_OFFERS = 5;

export interface Choice {
  offer: Offer;
  account: Account;
}

export interface Chosen {
  outcome: 'chosen';
  /** The best offer of each cloud in each market, best first. There is at least one. */
  choices: Choice[];
}

/** The search does not single out one offer, and did not ask for the cheapest. */
export interface NeedsSelection extends FoundOffers {
  outcome: 'needs_selection';
  missing: 'instance_type' | 'provider';
}

/** Why nothing suits a search, and the offers that come closest. */
interface Mismatch {
  cause: string;
  nearest: Offer[];
}

export async function chooseOffers(context: ProjectContext, search: Search): Promise<Chosen | NeedsSelection> {
  const { filters, instance_type, select } = search;
  const accounts = await context.store.accounts.listEnabled(context.project.id, context.settings);
  const suits = (offer: Offer): boolean => suitsSearch(offer, search);
  const listing = await askClouds(context, accounts, filters, ({ offers }) => offers.some(suits));
  const suitable = rankForSearch(listing.offers, search);
  const choices = bestOfEachMarket(suitable, accounts);

  const providers = new Set(choices.map(({ offer }) => offer.provider));
  const isAmbiguous = instance_type === undefined || providers.size > 1;
  if (isAmbiguous && !select) {
    return {
      outcome: 'needs_selection',
      missing: instance_type === undefined ? 'instance_type' : 'provider',
      offers: suitable,
      errors: listing.errors,
      whyNoneAsked: explainDisabledProvider(accounts, filters.provider),
    };
  }
  if (choices.length === 0) throw await noOfferRefusal(context, accounts, search, listing);
  return { outcome: 'chosen', choices };
}

function bestOfEachMarket(bestFirst: Offer[], accounts: Account[]): Choice[] {
  const choices = new Map<string, Choice>();
  for (const offer of bestFirst) {
    const account = accounts.find(({ provider }) => provider === offer.provider);
    if (account && !choices.has(marketKey(offer))) choices.set(marketKey(offer), { offer, account });
  }
  return [...choices.values()];
}

async function noOfferRefusal(
  context: ProjectContext,
  accounts: Account[],
  search: Search,
  { offers, errors }: Listing,
): Promise<Refusal> {
  // A cloud that did not answer may well sell it, so the request is worth repeating.
  const noCloudAnswered = errors.length > 0 && offers.length === 0;
  if (noCloudAnswered) {
    const reasons = errors.map(({ message }) => message).join(' ');
    return new Refusal('unavailable', `Nothing was rented: ${reasons}`, { errors });
  }
  const { cause, nearest } = await findMismatch(context, accounts, search, offers);
  const sentences = [explainDisabledProvider(accounts, search.filters.provider) ?? cause];
  if (errors.length > 0) sentences.push(`No answer came from ${errors.map(({ provider }) => provider).join(', ')}.`);
  sentences.push('See details.nearest, or sandbox.options.');
  return new Refusal('unknown_offer', sentences.join(' '), { nearest: nearest.slice(0, MOST_NEAREST_OFFERS), errors });
}

async function findMismatch(
  context: ProjectContext,
  accounts: Account[],
  search: Search,
  listed: Offer[],
): Promise<Mismatch> {
  const { filters, instance_type } = search;
  const tooDear = listed.filter((offer) => suitsSearch(offer, { ...search, max_price_usd_per_hour: undefined }));
  if (tooDear[0]) {
    const { price_usd_per_hour: price, highest_price_usd_per_hour: highest } = tooDear[0];
    const rise = highest === undefined ? '' : `, which can rise to $${highest}`;
    const cost = price === null ? 'has no known price' : `costs $${price} an hour${rise}`;
    return { cause: `No offer meets max_price_usd_per_hour. The nearest ${cost}.`, nearest: tooDear };
  }

  if (filters.market === 'spot' && listed.length === 0) {
    const who = filters.provider ? `${filters.provider} lists no` : 'No enabled provider lists';
    const { offers } = await askClouds(context, accounts, { provider: filters.provider }, () => true);
    return { cause: `${who} spot machines. With market "any", one is rented on demand instead.`, nearest: offers };
  }

  const lacksOnlyImages = listed.some((offer) => suitsSearch(offer, { ...search, images: undefined }));
  if (lacksOnlyImages) {
    const kind = search.images?.includes('per_machine') ? 'an image' : 'an image that needs a login';
    const able = listed.filter((offer) => suitsSearch(offer, { ...search, instance_type: undefined, filters: {} }));
    return { cause: `No offer that passes the filters can run ${kind}.`, nearest: able };
  }

  // If the provider that was named lists nothing, the suggestions come from the others.
  const candidates = listed.length > 0 ? listed : (await askClouds(context, accounts, {}, () => true)).offers;
  if (instance_type === undefined) {
    return {
      cause: ['No offer passes the filters.', ...(filters.provider ? [] : ONLY_BY_NAME_NOTES)].join(' '),
      nearest: candidates.toSorted((a, b) => countFiltersMet(b, filters) - countFiltersMet(a, filters)),
    };
  }
  const isSold = listed.some((offer) => sameName(offer.instance_type, instance_type));
  const cause = isSold
    ? 'That instance_type is sold, but not with the region and minimums given.'
    : `No enabled provider lists that instance_type${filters.market === 'spot' ? ' as spot' : ''}.`;
  return { cause, nearest: nearestOffers(candidates, instance_type) };
}

function countFiltersMet(offer: Offer, filters: Filters): number {
  return Object.entries(filters).filter(([name, value]) => matchesFilters(offer, { [name]: value })).length;
}
