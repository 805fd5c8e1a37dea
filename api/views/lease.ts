import { DATASET_FOLDER, leaseWorkdir, type Snapshot } from '../../contract/lease';
import { type LeaseState, leaseEnding, readyMachine } from '../../contract/lease-state';
import { parseResults, parseSaving } from '../../contract/saving';
import { iso } from '../../contract/time';
import type { Lease } from '../../store/records/leases';
import { roundUsd } from '../../store/spend/ledger';
import { costSoFar, currentPrice } from '../../store/spend/prices';

export function toSnapshot(lease: Lease): Snapshot {
  const { state } = lease;
  const { available: _, ...offer } = state.offer;
  const workdir = leaseWorkdir(state);
  const { term } = state;
  const saving = parseSaving(lease);
  const results = parseResults(lease);
  const cost = costSoFar(lease, Date.now());
  return {
    sandbox_uid: lease.id,
    status: state.status,
    phase: state.phase,
    detail: [state.detail, saving?.problem, results?.losses].filter(Boolean).join(' ') || null,
    end_reason: leaseEnding(state)?.reason ?? null,
    experiment_id: state.experiments[0] ?? null,
    active_experiment_ids: state.experiments,
    ...offer,
    price_usd_per_hour: lease.prices === null ? offer.price_usd_per_hour : currentPrice(lease),
    market: offer.market ?? 'on_demand',
    gpus_seen: readyMachine(state)?.gpus_seen ?? null,
    cost_usd: cost === null ? null : roundUsd(cost),
    time_limit: state.time_limit,
    requested_at: iso(state.requested_at),
    ordered_at: iso(term?.ordered_at ?? null),
    updated_at: iso(state.updated_at),
    expires_at: iso(term?.expires_at ?? null),
    backstop_at: iso(term?.backstop_at ?? null),
    terminated_at: iso(lease.terminated_at),
    written_off: state.phase === 'written_off',
    reachable: isReachable(state),
    workdir,
    experiment_dir: workdir,
    dataset_dir: `${workdir}/${DATASET_FOLDER}`,
    saved_bytes: lease.saved_bytes,
    saving: saving && { done_bytes: saving.done_bytes, total_bytes: saving.total_bytes },
    rescued_artifact_id: results?.rescued_artifact_id ?? null,
    save_every_seconds: state.plan.save_every_seconds,
    attempts: listAttempts(lease),
    auto_extend: state.plan.auto_extend_seconds ? true : undefined,
    idle_timeout_seconds: state.plan.idle_timeout_seconds,
    image: state.plan.image,
    ...retainFields(lease),
  };
}

/** Null until a machine has been ready. */
function isReachable(state: LeaseState): boolean | null {
  if (state.status === 'terminated') return false;
  const machine = readyMachine(state);
  return machine && machine.unreachable_since === null;
}

/** The orders that came to nothing, and then the one that stands. Only a lease that may fail over shows them. */
function listAttempts({ state }: Lease): Snapshot['attempts'] {
  const { plan, search, offer, order, term } = state;
  if (!plan.search) return undefined;
  const missed = search?.missed ?? [];
  if (term === null || order.missed) return missed;
  const { provider, instance_type, region, price_usd_per_hour, market } = offer;
  return [
    ...missed,
    {
      provider,
      instance_type,
      region,
      price_usd_per_hour,
      market,
      outcome: 'ordered',
      detail: null,
      at: iso(term.ordered_at),
    },
  ];
}

function retainFields(lease: Lease): Partial<Snapshot> {
  const { retain, retained_artifact_id } = lease;
  if (retain === null && retained_artifact_id === null) return {};
  const retained = parseResults(lease)?.retained;
  return {
    retain: JSON.parse(retain ?? '[]'),
    retained_artifact_id: retained ? retained.artifact_id : retained_artifact_id,
    retain_error: retained?.error ?? null,
    retain_skipped: retained?.skipped,
  };
}
