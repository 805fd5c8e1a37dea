import { activityInfo } from '@temporalio/activity';
import type { OrderState } from '../../contract/lease-state';
import type { MachineBackstop } from '../../machine/runner/backstop';
import { bootScript } from '../../machine/runner/bootstrap';
import { getDefinition } from '../../providers/clouds';
import { ProviderError } from '../../providers/provider';
import type { Lease } from '../../store/records/leases';
import type { Dependencies } from '../dependencies';
import { CloudMachine } from './cloud-machine';
import { notYet } from './not-yet';
import { Outages } from './outages';

export interface OrderResult {
  outcome: Exclude<OrderState['outcome'], 'seen'>;
  id: string | null;
  listsLag: boolean;
  noCapacity: boolean;
  denied?: boolean;
  /** With the outcome `unsent`: the cloud works, and will take the order once it has finished preparing for it. */
  isPreparing?: boolean;
  /** With the outcome `unsent`, this is set only if the cloud is down or preparing. */
  detail: string | null;
}

type Answer = Pick<OrderResult, 'outcome'> & Partial<OrderResult>;

/** How often an order whose reply was lost is sent, at a cloud where a repeat cannot rent a second machine. */
const IDEMPOTENT_TRIES = 6;
/** After the time of this many polls, the workflow is told that the cloud is not taking the order. */
const POLLS_BEFORE_CLOUD_IS_DOWN = 6;
const LONGEST_RETRY_MS = 30_000;

/** The same on every try of an order, since a backstop on a machine moves only once the machine has been set up. */
function backstopInUserData({ provider, state }: Lease): MachineBackstop | null {
  const by = getDefinition(provider).backstop?.by;
  const at = state.term?.backstop_at;
  return by && by !== 'scheduled_stop' && at ? { by, at } : null;
}

export function orderActivities(deps: Dependencies) {
  const { store, keys, settings } = deps;
  const outages = new Outages();

  async function send(uid: string, order: OrderState): Promise<Answer> {
    const lease = await store.leases.get(uid);
    const { status, offer, term } = lease.state;
    if (status !== 'provisioning') return { outcome: lease.order_sent === order.name ? 'unknown' : 'unsent' };
    // Some clouds name no region for what is sold out everywhere, and would take an order without one for a bad one.
    if (offer.available === false && offer.region === null) {
      return { outcome: 'refused', noCapacity: true, detail: `${offer.instance_type} is sold out everywhere.` };
    }

    const machine = new CloudMachine(deps, lease, order);
    const provider = await machine.provider();
    const { idempotentCreate } = getDefinition(lease.provider);
    const isFirstSend = await store.leases.markOrderSent(uid, order.name);
    if (!isFirstSend && !idempotentCreate) return { outcome: 'unknown', detail: 'The order was interrupted.' };

    try {
      const id = await provider.create({
        ref: machine.ref,
        offer,
        image: offer.images === 'per_machine' ? lease.state.plan.image : undefined,
        bootScript: (user) => bootScript(keys, uid, user, backstopInUserData(lease)),
        backstopAt: backstopInUserData(lease)?.at,
        orderedAt: term?.ordered_at ?? Date.now(),
        lifeEndsAt: term && (term.backstop ? term.backstop.latest_at : term.backstop_at),
      });
      outages.recordAnswer(lease.account_id);
      return { outcome: 'placed', id };
    } catch (error) {
      if (!(error instanceof ProviderError)) throw error;
      if (error.kind === 'retry_later' || error.kind === 'preparing') return retryLater(lease, error, isFirstSend);
      const replyWasLost = error.kind === 'unavailable';
      if (replyWasLost && idempotentCreate && activityInfo().attempt < IDEMPOTENT_TRIES) throw error;
      // The refusal of a repeat says nothing of what the first send did.
      if (replyWasLost || !isFirstSend) return { outcome: 'unknown', detail: error.message };
      outages.recordAnswer(lease.account_id);
      const { kind, message } = error;
      return { outcome: 'refused', detail: message, noCapacity: kind === 'no_capacity', denied: kind === 'denied' };
    }
  }

  /** The cloud has not read the order. This throws to have it sent again, unless the cloud is down. */
  async function retryLater(lease: Lease, error: ProviderError, isFirstSend: boolean): Promise<Answer> {
    if (isFirstSend) {
      await store.leases.unmarkOrderSent(lease.id);
      // The call itself has waited for a while, so the workflow is told at once and can show what is being waited for.
      if (error.kind === 'preparing') return { outcome: 'unsent', isPreparing: true, detail: error.message };
      // Queueing for our own pace is no failure of the cloud's, however long it takes.
      if (!error.isRoutineWait) outages.recordFailure(lease.account_id, error.message);

      const patienceMs = POLLS_BEFORE_CLOUD_IS_DOWN * settings.timings.pollMs;
      const outage = outages.findLongerThan(lease.account_id, patienceMs);
      const hasWaitedEnough = Date.now() - activityInfo().scheduledTimestampMs > patienceMs;
      if (outage && hasWaitedEnough) return { outcome: 'unsent', detail: outage.message };
    }
    throw notYet(error.message, error.retryAfterMs && Math.ceil(Math.min(error.retryAfterMs, LONGEST_RETRY_MS)));
  }

  return {
    /** Safe to retry: where a second order could rent a second machine, it is never sent. */
    async orderMachine(uid: string, order: OrderState): Promise<OrderResult> {
      const { listsLag } = getDefinition((await store.leases.get(uid)).provider);
      return { id: null, listsLag, noCapacity: false, detail: null, ...(await send(uid, order)) };
    },
  };
}
