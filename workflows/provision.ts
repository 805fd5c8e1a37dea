import { sleep } from '@temporalio/workflow';
import type { Ordered } from '../activities/machines';
import { untilEnded } from './expiry';
import type { Lease } from './lease-state';
import { findOffer, miss, withdrawOrder } from './search';
import { causeOf, patient, unless } from './steps';

/** Leaves the lease running or ending. Only here does a failure end a lease: there is no work to lose yet. */
export async function provision(lease: Lease): Promise<void> {
  while (lease.state.status === 'provisioning') {
    if (lease.state.order.missed) await withdrawOrder(lease);
    else if (lease.state.ordered_at === null) await findOffer(lease);
    else await orderAndBoot(lease);
    if (lease.state.ordered_at === null && lease.measureHistory() && lease.quiet) await lease.continueAsNew();
  }
}

async function orderAndBoot(lease: Lease): Promise<void> {
  const deadline = (lease.state.ordered_at ?? Date.now()) + lease.timings.bootTimeoutMs;
  let ordering: Promise<void> = Promise.resolve();
  if (Date.now() >= (lease.state.expires_at ?? Number.POSITIVE_INFINITY)) lease.end('expired');
  // Outside the race below, because an order that is under way must be heard out before anything is deleted.
  else if (lease.state.order.outcome === 'unsent') ordering = order(lease);

  try {
    await unless(
      () => untilEnded(lease),
      async () => {
        await unless(
          () => sleep(Math.max(1, deadline - Date.now()), { summary: 'Until the order is given up' }),
          () => ordering,
        );
        if (lease.live && !lease.state.order.missed) await boot(lease, deadline);
      },
    );
  } catch (error) {
    lease.end(Date.now() >= deadline - lease.timings.pollMs ? 'boot_timeout' : 'provision_failed', causeOf(error));
  }
  await ordering;
}

async function order(lease: Lease): Promise<void> {
  const { offer, order, plan } = lease.state;
  const { orderMachine } = patient(`Order ${offer.instance_type} from ${offer.provider}`);
  const send = (): Promise<Ordered> =>
    orderMachine(lease.uid, order).catch((error) => ({
      outcome: 'unknown',
      id: null,
      listsLag: true,
      detail: causeOf(error),
      noCapacity: false,
    }));
  const cloudIsDown = ({ outcome, detail }: Ordered): boolean => lease.live && outcome === 'unsent' && detail !== null;

  let result = await send();
  // With nowhere else to go, it is waited for until the boot timeout.
  for (; cloudIsDown(result) && !plan?.search?.select; result = await send())
    if (result.detail !== lease.state.detail) lease.change({ detail: result.detail });

  const { id, detail, denied, noCapacity } = result;
  const outcome = cloudIsDown(result) ? 'refused' : result.outcome;
  const closesCloud = denied || cloudIsDown(result);
  const lag_until = Date.now() + (result.listsLag ? lease.timings.listLagMs : 0);
  const free = outcome === 'refused' || outcome === 'unsent';
  const phase = outcome === 'placed' ? 'booting' : 'looking_for_the_order';
  lease.change({ order: { ...order, outcome, id, lag_until, denied }, ...(lease.live && !free && { phase, detail }) });
  if (free) miss(lease, { noCapacity, closesCloud, detail });
}

async function boot(lease: Lease, deadline: number): Promise<void> {
  if (Date.now() >= deadline) throw new Error('The cloud did not take the order in time.');
  // Polling by retry policy adds nothing to the history.
  const until = (summary: string) =>
    patient(summary, {
      scheduleToCloseTimeout: Math.max(1000, deadline - Date.now()),
      retry: {
        initialInterval: lease.timings.pollMs / 20,
        backoffCoefficient: 1.4,
        maximumInterval: lease.timings.pollMs,
      },
    });

  const found = await until('Wait for the address').awaitAddress(lease.uid, lease.state.order);
  if (!lease.live) return;
  const order =
    found.id === null ? lease.state.order : { ...lease.state.order, id: found.id, outcome: 'seen' as const };
  if (!found.endpoint) {
    const { noCapacity, refused, detail = lease.state.detail } = found;
    lease.change({ order: { ...order, unbilled: noCapacity || refused } });
    return miss(lease, { noCapacity, detail });
  }
  lease.change({ order, phase: 'setting_up', detail: null });

  const { workdir, gpus } = await until('Install and test the runner').bootstrapMachine(
    lease.uid,
    order,
    found.endpoint,
  );
  if (lease.live) lease.change({ status: 'running', phase: 'ready', reachable: true, workdir, gpus_seen: gpus });
}
