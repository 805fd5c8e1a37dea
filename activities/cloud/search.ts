import { Refusal } from '../../contract/errors';
import type { LeaseState, Term } from '../../contract/lease-state';
import { marketKey, offerKey } from '../../contract/market';
import type { Offer } from '../../contract/offer';
import { allowsExecution } from '../../contract/project';
import { iso } from '../../contract/time';
import type { Attempt, Search } from '../../contract/unattended';
import { rankForSearch } from '../../providers/catalog';
import { backstopRules } from '../../providers/clouds';
import type { Dependencies } from '../dependencies';

export interface NextOffer {
  /** Offers that a limit ruled out on the way. */
  refused: Attempt[];
  admitted?: { offer: Offer; name: string; term: Term };
  /** Why the lease's experiment may no longer rent. */
  forbidden?: string;
}

/** How long a slow cloud's list of offers is waited for. */
const LISTING_MS = 20_000;

function refusedAttempt(offer: Offer, refusal: Refusal): Attempt {
  const { provider, instance_type, region, price_usd_per_hour, market } = offer;
  const outcome = refusal.code === 'lease_limit' ? 'lease_limit' : 'spend_limit';
  return {
    provider,
    instance_type,
    region,
    price_usd_per_hour,
    market,
    outcome,
    detail: refusal.message,
    at: iso(Date.now()),
  };
}

export function searchActivities({ store, catalog, keys, settings }: Dependencies) {
  return {
    /** Admits the cheapest offer that is in stock and not yet tried. It orders nothing, so it is safe to retry. */
    async admitNextOffer(state: LeaseState, search: Search): Promise<NextOffer> {
      // Admission reads the row, which must show by now that the last order was withdrawn.
      await store.leases.record(state);
      const [experiment] = state.experiments;
      const project = await store.projects.get(state.project_id);
      const status = experiment === undefined ? 'running' : await store.experiments.use(project, experiment);
      if (!allowsExecution(status, project.rules)) return { refused: [], forbidden: `Its experiment is ${status}.` };

      const { provider: named, disk_gb, market } = search.filters;
      const enabled = await store.accounts.listEnabled(state.project_id, settings);
      const accounts = enabled.filter(({ provider }) => named === undefined || provider === named);
      const { offers } = await catalog.list(accounts, disk_gb || undefined, LISTING_MS, market);

      const refused: Attempt[] = [];
      const ruledOut = new Set(state.search?.tried);
      for (const offer of rankForSearch(offers, search).filter(({ available }) => available)) {
        const { provider } = offer;
        const account = accounts.find((each) => each.provider === provider);
        if (!account || ruledOut.has(marketKey(offer)) || ruledOut.has(offerKey(offer))) continue;
        try {
          const backstop = backstopRules(provider, settings.timings.graceMs);
          const term = await store.admission.reorder(state, { offer, accountId: account.id, backstop });
          const name = keys.machineName(state.sandbox_uid, (state.search?.orders ?? 0) + 1);
          return { refused, admitted: { offer, term, name } };
        } catch (error) {
          if (!(error instanceof Refusal)) throw error;
          // That market's other offers cost more, so they would be refused too.
          ruledOut.add(marketKey(offer));
          refused.push(refusedAttempt(offer, error));
        }
      }
      return { refused };
    },
  };
}
