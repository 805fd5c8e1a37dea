import type { Account } from '../../contract/machine';
import type { Filters } from '../../contract/offer';
import { type Listing, matchesFilters } from '../../providers/catalog';
import type { ProjectContext } from '../context';
import { withCanonicalProvider } from './names';

/** How long a slow cloud is waited for when the others' offers will do, and when they will not. */
const SHORT_WAIT_MS = 4000;
const LONG_WAIT_MS = 20_000;

export interface FoundOffers extends Listing {
  /** Set if no cloud was asked, because the project has not enabled the one named, or any. */
  whyNoneAsked?: string;
}

/** The offers that pass the filters, available and cheapest first. */
export async function findOffers(context: ProjectContext, asGiven: Filters): Promise<FoundOffers> {
  const filters = withCanonicalProvider(asGiven);
  const accounts = await context.store.accounts.listEnabled(context.project.id, context.settings);
  const { offers, errors } = await askClouds(context, accounts, filters, (listing) => listing.offers.length > 0);
  return {
    offers: offers.filter((offer) => matchesFilters(offer, filters)),
    errors,
    whyNoneAsked: explainDisabledProvider(accounts, filters.provider),
  };
}

/** Gives every offer of the provider named, or of all. Slow clouds get a longer wait unless `isEnough` holds. */
export async function askClouds(
  { catalog }: ProjectContext,
  accounts: Account[],
  { provider, disk_gb, market }: Filters,
  isEnough: (listing: Listing) => boolean,
): Promise<Listing> {
  const asked = accountsAt(accounts, provider);
  const diskGb = disk_gb || undefined;
  const listing = await catalog.list(asked, diskGb, SHORT_WAIT_MS, market);
  const allAnswered = listing.errors.length === 0;
  if (allAnswered || isEnough(listing)) return listing;
  return catalog.list(asked, diskGb, LONG_WAIT_MS, market);
}

/** Gives undefined if the provider, or with none named any provider, is enabled. */
export function explainDisabledProvider(accounts: Account[], provider: string | undefined): string | undefined {
  if (accountsAt(accounts, provider).length > 0) return undefined;
  const lack = provider ? `not enabled ${provider}` : 'no provider enabled';
  return `This project has ${lack}. The operator does that with provider.configure.`;
}

function accountsAt(accounts: Account[], provider: string | undefined): Account[] {
  return provider === undefined ? accounts : accounts.filter((account) => account.provider === provider);
}
