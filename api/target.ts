import { invalid, Refusal } from '../contract/errors';
import { isLive, type LeaseState } from '../contract/lease';
import type { Machine } from '../machine/pool';
import type { Lease } from '../store/leases';
import type { Context } from './tool';

export interface Target {
  sandbox_uid?: string;
  experiment_id?: string;
}

/** The machines that a target means, in the order in which it means them. Only an experiment can have none. */
export async function machinesOf(
  { store, project }: Context,
  { sandbox_uid, experiment_id }: Target,
): Promise<Lease[]> {
  if (sandbox_uid === undefined) {
    if (experiment_id === undefined)
      throw invalid('sandbox_uid', 'give it, or an experiment_id. sandbox.list shows both.');
    return store.leases.ofExperiment(project.id, experiment_id);
  }
  const lease = await store.leases.get(sandbox_uid, project.id);
  if (experiment_id === undefined || lease.state.experiments.includes(experiment_id)) return [lease];
  throw new Refusal(
    'not_found',
    `${lease.id} is not attached to that experiment. Use sandbox.attach, or leave experiment_id out.`,
  );
}

export async function machineOf(context: Context, target: Target): Promise<Lease> {
  const [lease] = await machinesOf(context, target);
  if (!lease) throw new Refusal('not_found', 'That experiment has no machine. Rent one with sandbox.request.');
  return lease;
}

/** A call that names only a machine acts as its oldest experiment. */
export const actingExperiment = (lease: Lease, { experiment_id }: Target): string | null =>
  experiment_id ?? lease.state.experiments[0] ?? null;

/** Stores a state that a workflow answered with, so that the caller's next read agrees with this reply. */
export async function adopt({ store }: Context, lease: Lease, state: LeaseState): Promise<Lease> {
  if (state.revision <= lease.revision) return lease;
  await store.leases.record(state);
  return store.leases.get(lease.id);
}

/** The lease as its workflow knows it. `stale` if no worker answered. */
export async function refresh(context: Context, lease: Lease): Promise<Lease & { stale?: true }> {
  if (lease.status === 'terminated') return lease;
  const state = await context.workflows.view(lease.id);
  if (state) return adopt(context, lease, state);
  // A workflow that has just closed answers nothing, but has stored its end.
  const stored = await context.store.leases.get(lease.id);
  return stored.status === 'terminated' ? stored : { ...stored, stale: true };
}

export function notRunning({ id, state }: Lease): Refusal {
  const wayOut = isLive(state) ? 'Wait for it with sandbox.get.' : 'Rent another with sandbox.request.';
  const why = state.end_reason ? ` (${state.end_reason})` : '';
  return new Refusal('not_running', `${id} is ${state.status}${why}. ${wayOut}`, { status: state.status });
}

export interface RunningLease extends Lease {
  workdir: string;
  machine: Machine;
}

export async function requireRunning(context: Context, stored: Lease): Promise<RunningLease> {
  const lease = stored.status === 'provisioning' ? await refresh(context, stored) : stored;
  const { status, workdir } = lease.state;
  if (status !== 'running' || workdir === null || lease.access === null) throw notRunning(lease);
  return { ...lease, workdir, machine: context.pool.machine(lease.id, lease.access) };
}
