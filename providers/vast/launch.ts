import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { isSpot } from '../../contract/market';
import type { Offer } from '../../contract/offer';
import { CONTAINER_SSH_PORT, CONTAINER_USER, containerStart } from '../kit/container';
import { ORDER_TIMEOUT_MS, soldOut } from '../kit/ordering';
import { beforeOrder, type Order } from '../provider';
import type { VastApi } from './api';
import type { Settings } from './config';
import { hostId, toOffer, usualBid } from './offers';
import { type Slot, searchSlots } from './slots';

/** Vast.ai states a limit of 256 characters for `env`, and not whether it means names or values. */
const LONGEST_VARIABLE = 240;
const MOST_SLOTS_REMEMBERED = 1000;
/** Vast.ai gives each container its id, and a key that is good for it alone. */
const DELETE_SELF =
  'curl -sS -m 30 -X DELETE -H "Authorization: Bearer $CONTAINER_API_KEY" "$MERV_VAST_API/v0/instances/$CONTAINER_ID/"';

const Created = z.object({ new_contract: z.int().positive() });

/** Gives the function that places an order. */
export function openLauncher(api: VastApi, settings: Settings): (order: Order) => Promise<string> {
  /** When our last order for each slot ended. A search that began before then may show the slot as free. */
  const orderEndedAt = new LRUCache<number, number>({ max: MOST_SLOTS_REMEMBERED });

  return async (order) => {
    const { offer } = order;
    const searchedAt = performance.now();
    const narrowing = {
      ...(isSpot(offer) && { type: 'bid' }),
      machine_id: { eq: hostId(offer.instance_type) },
      num_gpus: { in: [offer.gpu_count] },
    };
    const slots = await beforeOrder(() => searchSlots(api, settings, { narrowing }));
    const isFree = ({ id }: Slot): boolean => (orderEndedAt.get(id) ?? 0) < searchedAt;
    const slot = slots.find((each) => isFree(each) && honoursOffer(each, offer));
    if (!slot) throw soldOut(offer);

    orderEndedAt.set(slot.id, Number.POSITIVE_INFINITY);
    try {
      return await rentSlot(api, settings, slot, order);
    } finally {
      orderEndedAt.set(slot.id, performance.now());
    }
  };
}

/** A price or a least bid can rise at any time, and the spend limits have admitted only the one that was offered. */
function honoursOffer(slot: Slot, offered: Offer): boolean {
  const now = toOffer(slot, offered.disk_gb ?? 0, isSpot(offered) ? usualBid(slot) : slot.dph_base);
  const isSameMachine = now.instance_type === offered.instance_type && now.disk_gb === offered.disk_gb;
  const isNoDearer = now.price_usd_per_hour !== null && now.price_usd_per_hour <= (offered.price_usd_per_hour ?? 0);
  return now.available && isSameMachine && isNoDearer;
}

async function rentSlot(api: VastApi, settings: Settings, slot: Slot, order: Order): Promise<string> {
  const { entrypoint, args, env } = containerStart(order, {
    longestValue: LONGEST_VARIABLE,
    deleteCommand: DELETE_SELF,
  });
  const body = {
    label: order.ref.name,
    image: order.image ?? settings.image,
    disk: order.offer.disk_gb,
    // In its SSH modes, Vast.ai lets the account's keys in and rewrites `authorized_keys` after some hours.
    runtype: 'args',
    onstart: entrypoint,
    args,
    user: CONTAINER_USER,
    env: { ...env, MERV_VAST_API: api.baseUrl, [`-p ${CONTAINER_SSH_PORT}:${CONTAINER_SSH_PORT}`]: '1' },
    price: isSpot(order.offer) ? usualBid(slot) : undefined,
    // A bid that loses would otherwise wait, and start a machine whenever it wins.
    cancel_unavail: true,
  };
  const options = { body, timeoutMs: ORDER_TIMEOUT_MS, pace: api.paces.create };
  const reply = await api.send('PUT', `/v0/asks/${slot.id}/`, options);
  // A refusal can come with a machine, stopped and billing for its disk. It is inspected and deleted like any other.
  const created = Created.safeParse(reply.json).data ?? api.read(reply, Created);
  return String(created.new_contract);
}
