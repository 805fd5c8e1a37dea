import { type Change, listChanges } from '../../contract/change';
import { invalid } from '../../contract/errors';
import { isLive } from '../../contract/lease';
import type { Lease } from '../../store/records/leases';
import { type PlanChanges, planUpdate } from '../../workflows/messages';
import type { ProjectContext } from '../context';
import { notRunning, recordNewerState } from './current-state';
import { autoExtendStep } from './draft';
import { normalizeRetain } from './rent-request';
import { resolveTarget, type Target } from './target';

export const SAFEGUARDS = ['retain', 'save_every_seconds', 'auto_extend', 'idle_timeout_seconds'] as const;

export interface UpdateRequest extends Target {
  retain?: string[];
  save_every_seconds?: number;
  auto_extend?: boolean;
  idle_timeout_seconds?: number;
  clear: (typeof SAFEGUARDS)[number][];
}

/** Changes what a live lease does by itself. */
export async function updateLease(
  context: ProjectContext,
  request: UpdateRequest,
): Promise<{ lease: Lease; changed: Change[] }> {
  const { store, workflows } = context;
  const setAndCleared = request.clear.find((name) => request[name] !== undefined);
  if (setAndCleared) throw invalid(setAndCleared, 'it is both set and cleared. Do one.');
  const changesRetain = request.retain !== undefined || request.clear.includes('retain');
  const retain = normalizeRetain(request.retain);
  const lease = await resolveTarget(context, request);
  if (!isLive(lease)) throw notRunning(lease);

  // The paths are a caller's text, so they go into the row and not into a history. They go first, so that a lease which
  // accepts the update below cannot have begun its last save without them.
  if (changesRetain) await store.leases.setRetain(lease.id, retain);
  const state = await workflows.update(lease.id, planUpdate, toPlanChanges(request, lease));
  await recordNewerState(context, lease, state);
  const updated = await store.leases.get(lease.id);
  return { lease: updated, changed: listChanges(toSafeguards(lease), toSafeguards(updated)) };
}

function toSafeguards({ retain, state: { plan } }: Lease): Record<(typeof SAFEGUARDS)[number], unknown> {
  return {
    retain: retain === null ? null : JSON.parse(retain),
    save_every_seconds: plan.save_every_seconds,
    auto_extend: Boolean(plan.auto_extend_seconds),
    idle_timeout_seconds: plan.idle_timeout_seconds,
  };
}

function toPlanChanges(request: UpdateRequest, { state }: Lease): PlanChanges {
  const { auto_extend, idle_timeout_seconds, save_every_seconds, clear } = request;
  const changes: PlanChanges = { save_every_seconds };
  if (auto_extend) changes.auto_extend_seconds = state.plan.auto_extend_seconds ?? autoExtendStep(state.time_limit);
  if (idle_timeout_seconds) changes.idle_timeout_seconds = idle_timeout_seconds;
  if (auto_extend === false || clear.includes('auto_extend')) changes.auto_extend_seconds = null;
  if (idle_timeout_seconds === 0 || clear.includes('idle_timeout_seconds')) changes.idle_timeout_seconds = null;
  if (clear.includes('save_every_seconds')) changes.save_every_seconds = null;
  return changes;
}
