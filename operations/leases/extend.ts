import { type Change, listChanges } from '../../contract/change';
import { Refusal } from '../../contract/errors';
import { newId } from '../../contract/ids';
import { isLive } from '../../contract/lease';
import type { Call, EarlierResult } from '../../store/records/calls';
import type { Lease } from '../../store/records/leases';
import { extendUpdate } from '../../workflows/messages';
import type { ProjectContext, Repeatable } from '../context';
import { notRunning, recordNewerState, refreshLease } from './current-state';
import { actingExperiment, resolveTarget, type Target } from './target';

export interface ExtendRequest extends Target, Repeatable {
  seconds: number;
}

/** Adds to a live lease's expiry. The lease's workflow admits the spend, and applies each extension's id only once. */
export async function extendLease(
  context: ProjectContext,
  request: ExtendRequest,
): Promise<{ lease: Lease; changed: Change[] }> {
  const { store, workflows, project } = context;
  const { idempotency_key, ...inputs } = request;
  const call = store.calls.describe(project.id, 'sandbox.extend', idempotency_key, inputs);
  const extension = (await store.calls.find(call)) ?? (await claimExtension(context, call, request));
  const lease = await store.leases.get(extension.sandbox_uid);
  try {
    if (!isLive(lease)) throw notRunning(lease);
    const state = await workflows.update(lease.id, extendUpdate, {
      id: extension.id,
      seconds: request.seconds,
      experiment: actingExperiment(lease, request),
    });
    const extended = await recordNewerState(context, lease, state);
    return {
      lease: extended,
      changed: listChanges({ time_limit: lease.state.time_limit }, { time_limit: extended.state.time_limit }),
    };
  } catch (error) {
    const wasRefused = error instanceof Refusal && error.code !== 'unavailable';
    if (!wasRefused) throw error;
    // An earlier try of the same call may have got through before the lease ended. Then its answer stands.
    const current = await refreshLease(context, await store.leases.get(lease.id));
    if (await store.admission.extensionHeld(current, extension.id)) return { lease: current, changed: [] };
    await store.calls.release(call, extension);
    throw error;
  }
}

/** Ties the key to one lease, so that a repeat cannot extend a machine that the experiment has rented since. */
async function claimExtension(context: ProjectContext, call: Call, target: Target): Promise<EarlierResult> {
  const { store, project } = context;
  const lease = await resolveTarget(context, target);
  await store.experiments.requireExecution(project, actingExperiment(lease, target));
  return store.calls.claim(call, { id: newId('ext'), sandbox_uid: lease.id });
}
