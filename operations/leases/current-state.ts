import { Refusal } from '../../contract/errors';
import { isLive } from '../../contract/lease';
import { type LeaseState, leaseEnding } from '../../contract/lease-state';
import type { MachineAccess } from '../../contract/machine';
import type { Machine } from '../../machine/ssh/pool';
import type { Lease } from '../../store/records/leases';
import type { ServiceContext } from '../context';

/** A lease's row follows its workflow with a small delay. These functions close that gap where it matters. */

export interface RefreshedLease extends Lease {
  /** No worker answered, so this is the stored copy. */
  stale?: true;
}

export interface RunningLease extends Lease {
  access: MachineAccess;
  workdir: string;
  machine: Machine;
}

/** Stores a state that the workflow answered with, so that the next read of the row is not older than this result. */
export async function recordNewerState({ store }: ServiceContext, lease: Lease, state: LeaseState): Promise<Lease> {
  if (state.revision <= lease.revision) return lease;
  await store.leases.record(state);
  return store.leases.get(lease.id);
}

/** Asks the lease's workflow for its state. */
export async function refreshLease(context: ServiceContext, lease: Lease): Promise<RefreshedLease> {
  if (lease.status === 'terminated') return lease;
  const state = await context.workflows.readLeaseState(lease.id);
  if (state) return recordNewerState(context, lease, state);
  // A workflow that has just closed answers nothing, but has stored its end.
  const stored = await context.store.leases.get(lease.id);
  return stored.status === 'terminated' ? stored : { ...stored, stale: true };
}

export async function requireRunning(context: ServiceContext, stored: Lease): Promise<RunningLease> {
  const lease = stored.status === 'provisioning' ? await refreshLease(context, stored) : stored;
  const { access, state } = lease;
  if (state.status !== 'running' || access === null) throw notRunning(lease);
  return { ...lease, access, workdir: state.machine.workdir, machine: context.pool.machine(lease.id, access) };
}

export function notRunning({ id, state }: Lease): Refusal {
  const wayOut = isLive(state) ? 'Wait for it with sandbox.get.' : 'Rent another with sandbox.request.';
  const ending = leaseEnding(state);
  const why = ending ? ` (${ending.reason})` : '';
  return new Refusal('not_running', `${id} is ${state.status}${why}. ${wayOut}`, { status: state.status });
}

/** For an update that ends a lease. Gives undefined if the lease ended first, since that is what was wanted. */
export async function unlessAlreadyEnded<T>(update: Promise<T>): Promise<T | undefined> {
  try {
    return await update;
  } catch (error) {
    if (error instanceof Refusal && error.code === 'not_running') return undefined;
    throw error;
  }
}
