import { z } from 'zod';
import { Refusal } from '../../contract/errors';
import { newId } from '../../contract/ids';
import { isLive, LeaseStatus, Snapshot } from '../../contract/lease';
import { iso } from '../../contract/time';
import type { Lease } from '../../store/leases';
import { attachUpdate, extendUpdate } from '../../workflows/messages';
import { actingExperiment, adopt, machineOf, machinesOf, notRunning, refresh, requireRunning } from '../target';
import { agentTool, type Context } from '../tool';
import { askerOf, Facts, factsOf, snapshotOf } from '../views/lease';
import { id, idempotencyKey, nextPage, paging, publicKey, target, waitSeconds } from './fields';

const isSettled = ({ status }: Lease): boolean => status === 'running' || status === 'terminated';

export async function awaitSettled(
  { store, waiting }: Context,
  lease: Lease,
  seconds: number | undefined,
): Promise<Lease> {
  if (!seconds || isSettled(lease)) return lease;
  return store.changes.waitFor([lease.id], () => store.leases.get(lease.id), isSettled, waiting(seconds));
}

export const get = agentTool({
  name: 'sandbox.get',
  summary: "A machine's facts, with a fresh SSH certificate while it runs. The wait ends at running or terminated.",
  effect: 'reads',
  input: { ...target, public_key: publicKey.optional(), wait_seconds: waitSeconds },
  output: Facts.extend({ status: z.enum([...LeaseStatus.options, 'none']) }),
  async run(input, context) {
    const asker = askerOf(input);
    const [stored] = await machinesOf(context, input);
    if (!stored)
      return { status: 'none' as const, hint: 'That experiment has no machine. Rent one with sandbox.request.' };
    let lease = await refresh(context, stored);
    if (input.wait_seconds && !isSettled(lease)) {
      const waited = await awaitSettled(context, lease, input.wait_seconds);
      if (waited.revision > lease.revision) lease = waited;
    }
    return factsOf(context, lease, asker);
  },
});

export const list = agentTool({
  name: 'sandbox.list',
  summary: "The project's machines, newest first.",
  effect: 'reads',
  input: { status: LeaseStatus.optional(), ...paging },
  output: z.object({ sandboxes: z.array(Snapshot), next_page: nextPage }),
  async run({ status, ...page }, { store, project }) {
    const { items, next_page } = await store.leases.list(project.id, status, page);
    return { sandboxes: items.map(snapshotOf), next_page };
  },
});

export const attach = agentTool({
  name: 'sandbox.attach',
  summary: 'Share a running machine with another experiment.',
  effect: 'writes',
  input: { sandbox_uid: id, experiment_id: id, public_key: publicKey.optional() },
  output: Facts,
  async run(input, context) {
    const { store, workflows, project } = context;
    const asker = askerOf(input);
    const stored = await store.leases.get(input.sandbox_uid, project.id);
    await store.experiments.requireExecution(project, input.experiment_id);
    const lease = await requireRunning(context, stored);
    const state = await workflows.update(lease.id, attachUpdate, { experiment: input.experiment_id });
    return factsOf(context, await adopt(context, lease, state), asker);
  },
});

export const extend = agentTool({
  name: 'sandbox.extend',
  summary: "Add seconds to a live machine's expiry, if the limits allow.",
  effect: 'writes',
  input: { ...target, seconds: z.int().min(1).default(1800), idempotency_key: idempotencyKey },
  output: Snapshot.pick({ sandbox_uid: true, expires_at: true, time_limit: true }),
  async run({ idempotency_key, ...input }, context) {
    const { store, workflows, project } = context;
    const call = store.calls.describe(project.id, 'sandbox.extend', idempotency_key, input);
    let made = await store.calls.find(call);
    if (!made) {
      const named = await machineOf(context, input);
      await store.experiments.requireExecution(project, actingExperiment(named, input));
      made = await store.calls.claim(call, { id: newId('ext'), sandbox_uid: named.id });
    }
    let lease = await store.leases.get(made.sandbox_uid);
    try {
      if (!isLive(lease)) throw notRunning(lease);
      lease = await adopt(
        context,
        lease,
        await workflows.update(lease.id, extendUpdate, { id: made.id, seconds: input.seconds }),
      );
    } catch (error) {
      if (!(error instanceof Refusal) || error.code === 'unavailable') throw error;
      lease = await refresh(context, await store.leases.get(lease.id));
      if (!(await store.admission.extensionHeld(lease, made.id))) {
        await store.calls.release(call, made);
        throw error;
      }
    }
    return { sandbox_uid: lease.id, expires_at: iso(lease.state.expires_at), time_limit: lease.state.time_limit };
  },
});
