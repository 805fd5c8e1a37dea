import { condition } from '@temporalio/workflow';
import type { NextOffer } from '../../activities/cloud/search';
import { madeNoMachine, unsentOrder, type WaitingLease, wasAcceptedByCloud } from '../../contract/lease-state';
import { marketKey, offerKey } from '../../contract/market';
import type { Attempt, Search, SearchProgress } from '../../contract/unattended';
import { ONE_TRY, remoteActivities, storeActivities } from '../steps';
import { deleteUntilGone } from './delete';
import type { Lease } from './lease';

// Failover: how a lease gets from an order that came to nothing to the next offer, without ever holding two machines.

const MISSES_KEPT = 20;
const MOST_OFFERS_IN_A_ROUND = 50;
/** After this many refusals a cloud is left out, so that one account's quota cannot use up a round. */
const MOST_REFUSALS_FROM_A_CLOUD = 5;
/** Each is billed until it is found out, and a fault of the image or the settings would spoil every one. */
const MOST_UNFIT_MACHINES = 3;
const POLLS_BETWEEN_ROUNDS = 3;
const AFTER_FIRST_ORDER: SearchProgress = { orders: 1, missed: [], tried: [] };

function addMisses(progress: SearchProgress = AFTER_FIRST_ORDER, attempts: Attempt[] = []): SearchProgress {
  return {
    ...progress,
    missed: [...progress.missed, ...attempts].slice(-MISSES_KEPT),
    tried: [...progress.tried, ...attempts.map(offerKey)],
  };
}

function refusalsThisRound({ missed, tried }: SearchProgress, market: string): number {
  const refusals = missed.filter((attempt) => marketKey(attempt) === market && attempt.outcome === 'refused');
  return refusals.filter((attempt) => tried.includes(offerKey(attempt))).length;
}

interface Miss {
  noCapacity: boolean;
  /** The cloud's other offers would fare no better. */
  rulesOutCloud?: boolean;
  /** The machine came up, and could not be made ready for work. */
  wasUnfit?: boolean;
  /** The cloud says that it took the machine back. */
  preempted?: boolean;
  detail: string | null;
}

/** For an order that gave no machine to use. The lease ends, unless its plan says to look further. */
export function giveUpOrder(lease: Lease, { noCapacity, rulesOutCloud, wasUnfit, preempted, detail }: Miss): void {
  const { state } = lease;
  const { plan, offer, order } = state;
  const unfit = (state.search?.unfit ?? 0) + (wasUnfit ? 1 : 0);
  const looksFurther = plan.search && (noCapacity || plan.search.select) && unfit < MOST_UNFIT_MACHINES;
  if (looksFurther && state.status === 'provisioning' && state.term !== null) {
    const { provider, instance_type, region, price_usd_per_hour, market } = offer;
    const outcome = noCapacity ? 'no_capacity' : 'refused';
    const at = new Date().toISOString();
    const search = addMisses(state.search, [
      { provider, instance_type, region, price_usd_per_hour, market, outcome, detail, at },
    ]);
    if (wasUnfit) search.unfit = unfit;
    const wasRefusedOften = refusalsThisRound(search, marketKey(offer)) >= MOST_REFUSALS_FROM_A_CLOUD;
    if (rulesOutCloud || wasRefusedOften) search.tried.push(marketKey(offer));
    lease.become({ ...state, phase: 'withdrawing_the_order', order: { ...order, missed: true }, search, detail });
    return;
  }
  // An order of unknown outcome is not free yet. It becomes so only if the teardown finds no machine either.
  const free = Boolean(order.unbilled) || madeNoMachine(order);
  const failure = preempted ? 'preempted' : 'provision_failed';
  if (lease.isLive) lease.end(noCapacity ? 'no_capacity' : failure, detail, { free });
  else if (free) lease.changeEnding({ free });
}

/** Leaves the lease with no order, so that it costs nothing more. */
export async function withdrawOrder(lease: Lease): Promise<void> {
  if (lease.state.order.outcome === 'refused') {
    // There is no machine. If the order left a key behind and this step fails, the sweep removes the key.
    const { deleteMachine } = remoteActivities('Remove what the refused order left', ONE_TRY);
    await deleteMachine(lease.uid, lease.state.order).catch(() => {});
  } else if ((await deleteUntilGone(lease)) === 'written_off') {
    return;
  }
  await condition(() => lease.pendingExtensions === 0);

  const { state } = lease;
  const { order, term } = state;
  const wasBilled = term !== null && wasAcceptedByCloud(order) && !order.unbilled;
  const withoutOrder = {
    order: unsentOrder(order.name),
    term: null,
    withdrawn: wasBilled ? { from: term.ordered_at, to: Date.now() } : undefined,
  };
  if (state.status === 'provisioning') lease.become({ ...state, ...withoutOrder, phase: 'waiting_for_capacity' });
  else if (state.status === 'cleanup_pending') lease.become({ ...state, ...withoutOrder });
}

/** Leaves the lease with an admitted offer to order, or ended, or a little later with a new round to try. */
export async function findOffer(lease: Lease): Promise<void> {
  const wanted = lease.state.plan.search;
  if (!wanted) return lease.end('provision_failed');

  const roundIsOver = (lease.state.search?.tried.length ?? 0) >= MOST_OFFERS_IN_A_ROUND;
  const { admitNextOffer } = remoteActivities('Find and admit the next offer');
  const next: NextOffer = roundIsOver ? { refused: [] } : await admitNextOffer(lease.state, wanted);
  if (next.forbidden) lease.end('provision_failed', next.forbidden);
  const { state } = lease;
  if (state.phase !== 'waiting_for_capacity') return;

  const progress = addMisses(state.search, next.refused);
  if (next.admitted) await moveToOffer(lease, state, next.admitted, progress);
  else if (Date.now() >= wanted.until) endSearch(lease, progress);
  else await awaitNextRound(lease, wanted, progress);
}

async function moveToOffer(
  lease: Lease,
  waiting: WaitingLease,
  { offer, name, term }: NonNullable<NextOffer['admitted']>,
  progress: SearchProgress,
): Promise<void> {
  const search = { ...progress, orders: progress.orders + 1 };
  const order = unsentOrder(name);
  const state = lease.become({ ...waiting, phase: 'ordering', detail: null, term, offer, order, search });
  // The step that sends the order reads the offer from the row, so the row must have it first.
  await storeActivities('Store the new offer').recordLease(state);
}

function endSearch(lease: Lease, search: SearchProgress): void {
  lease.change({ search });
  const lastMiss = search.missed.at(-1);
  const metNoCapacity = !lastMiss || search.missed.some(({ outcome }) => outcome === 'no_capacity');
  // A lease that ends as `no_capacity` has cost nothing, which is not so if it had a machine.
  const wasSoldOut = metNoCapacity && !search.unfit;
  const detail = `No offer could be rented. ${lastMiss?.detail ?? 'All are sold out.'}`;
  lease.end(wasSoldOut ? 'no_capacity' : 'provision_failed', detail);
}

async function awaitNextRound(lease: Lease, { until }: Search, progress: SearchProgress): Promise<void> {
  if (progress.tried.length > 0) lease.change({ search: { ...progress, tried: [] } });
  const pauseMs = Math.min(POLLS_BETWEEN_ROUNDS * lease.timings.pollMs, until - Date.now());
  await condition(() => !lease.isLive, pauseMs, { summary: 'Before looking for capacity again' });
}
