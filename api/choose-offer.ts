import { Refusal } from '../contract/errors';
import type { Account } from '../contract/machine';
import type { Offer } from '../contract/offer';
import type { Search } from '../contract/unattended';
import { type Listing, matches, nearest, sameName, suits } from '../providers/catalog';
import { disabledHint, listOffers } from './offers';
import type { Context } from './tool';
import { hintOf } from './tools/fields';

export interface Choice {
  offer: Offer;
  account: Account;
}

export interface NeedsSelection {
  status: 'needs_selection';
  options: Offer[];
  errors: Listing['errors'];
  hint: string;
}

const OPTIONS_SHOWN = 10;

/** The best offer of each cloud that may be rented, best first, or why the caller must choose. */
export async function chooseOffers(context: Context, search: Search): Promise<Choice[] | NeedsSelection> {
  const { filters, instance_type, select } = search;
  const accounts = await context.store.accounts.enabled(context.project.id, context.settings);
  const fits = (offer: Offer): boolean => suits(offer, search);
  const listing = await listOffers(context, accounts, filters, ({ offers }) => offers.some(fits));
  const found = listing.offers.filter(fits);
  const choices = found
    .filter((offer, i) => found.findIndex(({ provider }) => provider === offer.provider) === i)
    .flatMap((offer) =>
      accounts.filter(({ provider }) => provider === offer.provider).map((account) => ({ offer, account })),
    );

  if (!select && (instance_type === undefined || choices.length > 1)) {
    const missing =
      instance_type === undefined
        ? 'an instance_type and its provider, or with select: "cheapest"'
        : 'a provider, since several sell that type';
    const hint =
      disabledHint(accounts, filters.provider) ??
      (found.length ? `Call again with ${missing}.` : 'No offer matches. Try fewer filters.');
    return {
      status: 'needs_selection',
      options: found.slice(0, OPTIONS_SHOWN),
      errors: listing.errors,
      hint: `Nothing was rented. ${hint}`,
    };
  }
  if (choices.length === 0) throw await whyNone(context, accounts, search, listing);
  return choices;
}

async function whyNone(
  context: Context,
  accounts: Account[],
  search: Search,
  { offers, errors }: Listing,
): Promise<Refusal> {
  const { filters, instance_type } = search;
  // A cloud that did not answer may well sell it.
  if (errors.length > 0 && offers.length === 0) {
    return new Refusal('unavailable', `Nothing was rented: ${errors.map(({ message }) => message).join(' ')}`, {
      errors,
    });
  }
  const unknown = (cause: string, near: Offer[]): Refusal => {
    const silent = errors.length > 0 && `No answer came from ${errors.map(({ provider }) => provider).join(', ')}.`;
    const message = hintOf(
      disabledHint(accounts, filters.provider) ?? cause,
      silent,
      'See details.nearest, or sandbox.options.',
    );
    return new Refusal('unknown_offer', message ?? cause, { nearest: near.slice(0, 5), errors });
  };

  const dearer = offers.filter((offer) => suits(offer, { ...search, max_price_usd_per_hour: undefined }));
  if (dearer[0]) {
    const price = dearer[0].price_usd_per_hour;
    return unknown(
      `No offer meets max_price_usd_per_hour. The nearest ${price === null ? 'has no known price' : `costs $${price} an hour`}.`,
      dearer,
    );
  }
  const all = offers.length ? offers : (await listOffers(context, accounts, {}, () => true)).offers;
  if (instance_type === undefined) {
    const met = (offer: Offer): number =>
      Object.entries(filters).filter(([name, value]) => matches(offer, { [name]: value })).length;
    return unknown(
      `No offer passes the filters.${filters.provider ? '' : ' Local machines count only with provider "local".'}`,
      all.toSorted((a, b) => met(b) - met(a)),
    );
  }
  const isListed = offers.some((offer) => sameName(offer.instance_type, instance_type));
  const cause = isListed
    ? 'That instance_type is sold, but not with the region and minimums given.'
    : 'No enabled provider lists that instance_type.';
  return unknown(cause, nearest(all, instance_type));
}
