import { sleep } from '@temporalio/workflow';
import type { OrderResult } from '../../activities/cloud/order';
import { madeNoMachine, type OrderState, type StartingLease, type Term } from '../../contract/lease-state';
import { describeError, remoteActivities, runUntil } from '../steps';
import { confirmBackstop } from './backstop';
import { endAtExpiry } from './expiry';
import type { Lease } from './lease';
import { findOffer, giveUpOrder, withdrawOrder } from './search';
import { setUpMachine } from './set-up';

/** Leaves the lease running or ending. Only here does a failure end a lease, since there is no work to lose yet. */
export async function provision(lease: Lease): Promise<void> {
  while (lease.state.status === 'provisioning') {
    const { order, term } = lease.state;
    if (order.missed) await withdrawOrder(lease);
    else if (term === null) await findOffer(lease);
    else await orderAndBoot(lease, term);
    // Only a wait for capacity can go on for long enough to fill a history.
    if (lease.state.term === null) await lease.continueAsNewIfLong();
  }
}

/** Undefined once the lease has ended, which it may have during any step. */
function stillStarting({ state }: Lease): StartingLease | undefined {
  return state.status === 'provisioning' && state.term !== null ? state : undefined;
}

async function orderAndBoot(lease: Lease, term: Term): Promise<void> {
  if (Date.now() >= term.expires_at) return lease.end('expired');
  const deadline = term.ordered_at + lease.timings.bootTimeoutMs;
  // This is outside the race below, because an order that is under way must be heard out before anything is deleted.
  const ordering = lease.state.order.outcome === 'unsent' ? placeOrder(lease) : Promise.resolve();

  const bootOnceOrdered = async (): Promise<void> => {
    await runUntil({
      stop: () => sleep(Math.max(1, deadline - Date.now()), { summary: 'Until the order is given up' }),
      work: () => ordering,
    });
    if (lease.isLive && !lease.state.order.missed) await boot(lease, deadline);
  };
  try {
    await runUntil({ stop: () => endAtExpiry(lease), work: bootOnceOrdered });
  } catch (error) {
    // A step that polls gives up as much as one poll before the deadline.
    const ranOutOfTime = Date.now() >= deadline - lease.timings.pollMs;
    lease.end(ranOutOfTime ? 'boot_timeout' : 'provision_failed', describeError(error));
  }
  await ordering;
}

async function placeOrder(lease: Lease): Promise<void> {
  const { offer, plan } = lease.state;
  const unsent = lease.state.order;
  const { orderMachine } = remoteActivities(`Order ${offer.instance_type} from ${offer.provider}`);
  const send = (): Promise<OrderResult> =>
    orderMachine(lease.uid, unsent).catch((error) => ({
      outcome: 'unknown',
      id: null,
      listsLag: true,
      detail: describeError(error),
      noCapacity: false,
    }));
  const wasPutOff = ({ outcome, detail }: OrderResult): boolean =>
    lease.isLive && outcome === 'unsent' && detail !== null;

  let result = await send();
  // A lease waits for a cloud that is only preparing, or if it has no other to turn to, until the boot timeout ends it.
  const hasOtherClouds = plan.search?.select;
  while (wasPutOff(result) && (result.isPreparing || !hasOtherClouds)) {
    if (result.detail !== lease.state.detail) lease.change({ detail: result.detail });
    result = await send();
  }

  const { id, detail, denied, noCapacity, listsLag } = result;
  const cloudIsDown = wasPutOff(result);
  const order: OrderState = {
    ...unsent,
    id,
    denied,
    outcome: cloudIsDown ? 'refused' : result.outcome,
    lag_until: Date.now() + (listsLag ? lease.timings.listLagMs : 0),
  };
  const starting = stillStarting(lease);
  if (madeNoMachine(order)) {
    lease.change({ order });
    giveUpOrder(lease, { noCapacity, detail, rulesOutCloud: denied || cloudIsDown });
  } else if (starting) {
    lease.become({
      ...starting,
      order,
      detail,
      phase: order.outcome === 'placed' ? 'booting' : 'looking_for_the_order',
    });
  } else {
    lease.change({ order });
  }
}

async function boot(lease: Lease, deadline: number): Promise<void> {
  if (Date.now() >= deadline) throw new Error('The cloud did not take the order in time.');
  const { pollMs } = lease.timings;
  // These steps throw until they are done. Polling by a retry policy adds nothing to the history.
  const polling = (summary: string) =>
    remoteActivities(summary, {
      scheduleToCloseTimeout: Math.max(1000, deadline - Date.now()),
      retry: { initialInterval: pollMs / 20, backoffCoefficient: 1.4, maximumInterval: pollMs },
    });

  const found = await polling('Wait for the address').awaitAddress(lease.uid, lease.state.order);
  const booted = stillStarting(lease);
  if (!booted) return;
  const order: OrderState = found.id === null ? booted.order : { ...booted.order, id: found.id, outcome: 'seen' };
  if (!found.endpoint) {
    const { noCapacity, refused, preempted, detail = booted.detail } = found;
    lease.change({ order: { ...order, unbilled: noCapacity || refused } });
    return giveUpOrder(lease, { noCapacity, preempted, detail });
  }
  lease.become({ ...booted, order, phase: 'setting_up', detail: null });

  const result = await setUpMachine(lease, order, found.endpoint, polling);
  if (result.outcome !== 'ready') {
    const preempted = result.outcome === 'unfit' && result.preempted;
    return giveUpOrder(lease, { noCapacity: false, wasUnfit: true, preempted, detail: result.detail });
  }
  await confirmBackstop(lease);
  const ready = stillStarting(lease);
  if (!ready) return;
  const machine = { workdir: result.workdir, gpus_seen: result.gpus, unreachable_since: null };
  lease.become({ ...ready, status: 'running', phase: 'ready', detail: null, machine, checklist: null });
}
