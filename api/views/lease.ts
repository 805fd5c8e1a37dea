import { z } from 'zod';
import { DATASET_FOLDER, Snapshot, SshAccess, WORKSPACE } from '../../contract/lease';
import { LIMITS } from '../../contract/limits';
import type { MachineAccess } from '../../contract/machine';
import { iso } from '../../contract/time';
import { knownHostsLine, sshCommand } from '../../machine/commands';
import { fingerprint, normalizePublicKey } from '../../machine/public-key';
import type { Lease } from '../../store/leases';
import { ALWAYS, costIn, roundUsd } from '../../store/ledger';
import type { Context } from '../tool';
import { type Advice, advice, hintOf } from '../tools/fields';

/** A receipt while the machine is provisioning, and the snapshot after that. */
export const Facts = Snapshot.partial().extend({
  status: Snapshot.shape.status,
  ssh: SshAccess.optional(),
  poll_after_seconds: z.number().optional(),
  stale: z.boolean().optional().describe('No worker answered, so this is the stored copy.'),
  ...advice,
});
export type Facts = z.infer<typeof Facts>;

const EXPIRING_SOON_MS = 600_000;

export function snapshotOf(lease: Lease): Snapshot {
  const { state } = lease;
  const { available: _, ...offer } = state.offer;
  const workdir = state.workdir ?? WORKSPACE;
  const cost = costOf(lease);
  return {
    sandbox_uid: lease.id,
    status: state.status,
    phase: state.phase,
    detail: state.detail,
    end_reason: state.end_reason,
    experiment_id: state.experiments[0] ?? null,
    active_experiment_ids: state.experiments,
    ...offer,
    gpus_seen: state.gpus_seen,
    cost_usd: cost === null ? null : roundUsd(cost),
    time_limit: state.time_limit,
    requested_at: iso(state.requested_at),
    ordered_at: iso(state.ordered_at),
    updated_at: iso(state.updated_at),
    expires_at: iso(state.expires_at),
    backstop_at: iso(state.backstop_at),
    terminated_at: iso(state.terminated_at),
    written_off: state.written_off,
    reachable: state.reachable,
    workdir,
    experiment_dir: workdir,
    dataset_dir: `${workdir}/${DATASET_FOLDER}`,
    ...unattendedOf(lease),
  };
}

function unattendedOf({ state, retain }: Lease): Partial<Snapshot> {
  const { plan, tries, retained, offer, order, ordered_at } = state;
  const { provider, instance_type, region, price_usd_per_hour } = offer;
  const current =
    ordered_at === null || order.missed
      ? []
      : [
          {
            provider,
            instance_type,
            region,
            price_usd_per_hour,
            outcome: 'ordered' as const,
            detail: null,
            at: iso(ordered_at),
          },
        ];
  return {
    attempts: plan?.search && [...(tries?.missed ?? []), ...current],
    auto_extend: plan?.auto_extend_seconds ? true : undefined,
    idle_timeout_seconds: plan?.idle_timeout_seconds,
    ...(retain !== null && {
      retain: JSON.parse(retain),
      retained_artifact_id: retained?.artifact_id ?? null,
      retain_error: retained?.error ?? null,
      retain_skipped: retained?.skipped,
    }),
  };
}

function costOf({ status, cost_usd, ordered_at, price_usd_per_hour: price }: Lease): number | null {
  if (status === 'terminated') return cost_usd;
  const earlier = cost_usd ?? 0;
  if (ordered_at === null) return earlier;
  return price === null ? null : earlier + costIn(ALWAYS, { from: ordered_at, to: Date.now() }, price);
}

/** Who is asking, as far as that decides the certificate. */
export interface Asker {
  experiment_id?: string;
  /** Normalised. */
  public_key?: string;
}

export const askerOf = ({ experiment_id, public_key }: Asker): Asker => ({
  experiment_id,
  public_key: public_key === undefined ? undefined : normalizePublicKey(public_key),
});

/** The call's key, else the one that the named experiment last gave, else the renter's. */
async function keyFor({ store }: Context, lease: Lease, { experiment_id, public_key }: Asker): Promise<string> {
  if (experiment_id === undefined) return public_key ?? lease.public_key;
  const last = (await store.leases.attachment(lease.id, experiment_id))?.public_key;
  if (public_key && public_key !== last) await store.leases.rememberKey(lease, experiment_id, public_key);
  return public_key ?? last ?? lease.public_key;
}

export async function sshFor(context: Context, lease: Lease, asker: Asker): Promise<SshAccess> {
  const access = lease.access as MachineAccess;
  const key = await keyFor(context, lease, asker);
  const { certificate, expiresAt } = context.keys.certify(lease.id, key);
  return {
    host: access.host,
    port: access.port,
    user: access.user,
    certificate,
    certificate_expires_at: iso(expiresAt),
    key_fingerprint: fingerprint(key),
    host_public_key: access.hostKey,
    known_hosts: knownHostsLine(access),
    command: sshCommand(access),
  };
}

export async function factsOf(context: Context, lease: Lease & { stale?: true }, asker: Asker): Promise<Facts> {
  const snapshot = snapshotOf(lease);
  const { stale } = lease;
  if (lease.status === 'running') {
    return { ...snapshot, ssh: await sshFor(context, lease, asker), stale, hint: runningHint(lease) };
  }
  if (lease.status !== 'provisioning') return { ...snapshot, stale, ...endingAdvice(lease) };

  await keyFor(context, lease, asker);
  const { sandbox_uid, status, phase, detail, provider, instance_type, price_usd_per_hour, expires_at } = snapshot;
  const { experiment_id, public_key } = asker;
  const isOwnKey = experiment_id !== undefined || public_key === lease.public_key;
  return {
    ...{ sandbox_uid, status, phase, detail, provider, instance_type, price_usd_per_hour, expires_at, stale },
    attempts: snapshot.attempts,
    poll_after_seconds: provider === 'local' ? 1 : 10,
    hint: `${expires_at ? 'It is starting, and its time is counting.' : 'It is waiting for capacity, at no cost.'} Repeat the next call until it is running.`,
    next: {
      tool: 'sandbox.get',
      arguments: {
        sandbox_uid,
        experiment_id,
        public_key: isOwnKey ? undefined : public_key,
        wait_seconds: LIMITS.waitSeconds,
      },
    },
  };
}

function runningHint({ state }: Lease): string | undefined {
  const { offer, gpus_seen, reachable, expires_at, plan } = state;
  return hintOf(
    gpus_seen !== null &&
      gpus_seen < (offer.gpu_count ?? 0) &&
      `Warning: the machine shows ${gpus_seen} of the ${offer.gpu_count} GPUs that are paid for.`,
    reachable === false && 'It does not answer SSH now. Its jobs may well be running, and it still bills.',
    expires_at !== null &&
      !plan?.auto_extend_seconds &&
      expires_at - Date.now() < EXPIRING_SOON_MS &&
      'The lease ends within 10 minutes: use sandbox.extend, or keep your results now.',
    'Start work with sandbox.run. Release and expiry destroy whatever was not pulled or stored.',
  );
}

export function endingAdvice({ id, state }: Lease): Advice {
  if (state.status === 'cleanup_pending') {
    const next = { tool: 'sandbox.get', arguments: { sandbox_uid: id, wait_seconds: LIMITS.waitSeconds } };
    return { hint: 'It is being deleted, and bills until its cloud confirms that.', next };
  }
  const artifact_id = state.retained?.artifact_id;
  const hint = state.retained?.skipped
    ? 'Warning: some of its retain paths were not kept. artifact.get lists them in skipped.'
    : 'Its retain paths were kept.';
  if (artifact_id) return { hint, next: { tool: 'artifact.get', arguments: { artifact_id } } };
  if (state.end_reason !== 'no_capacity') return {};
  const next = { tool: 'sandbox.options', arguments: { gpu: state.offer.gpu ?? undefined } };
  return { hint: 'That offer was sold out. Choose another.', next };
}
