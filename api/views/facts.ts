import { z } from 'zod';
import { Snapshot, SshAccess } from '../../contract/lease';
import { DAY_MS, LIMITS } from '../../contract/limits';
import { parseResults } from '../../contract/saving';
import { Sample } from '../../contract/usage';
import type { LeaseAccess } from '../../operations/leases/ssh-access';
import type { Lease } from '../../store/records/leases';
import { type Advice, joinHints } from './advice';
import { toSnapshot } from './lease';
import { machineAdvice } from './machine-advice';

export const latestUsage = Sample.nullable()
  .optional()
  .describe('While it runs: the latest sample, or null if none is under 30 s old.');

/** A short receipt while the machine is provisioning, and the whole snapshot after that. */
export const Facts = Snapshot.partial().extend({
  status: Snapshot.shape.status,
  ssh: SshAccess.nullable().optional().describe('Null until a call gives a public_key.'),
  usage: latestUsage,
  poll_after_seconds: z.number().optional(),
  stale: z.boolean().optional().describe('No worker answered, so this is the stored copy.'),
  ...machineAdvice,
});
export type Facts = z.infer<typeof Facts>;

export function toFacts(access: LeaseAccess): Facts {
  const { lease, ssh, usage = null } = access;
  const { stale } = lease;
  if (lease.status === 'provisioning') return toReceipt(access);
  const snapshot = toSnapshot(lease);
  if (lease.status === 'running') return { ...snapshot, ssh, usage, stale, hint: runningHint(snapshot) };
  return { ...snapshot, stale, ...endingAdvice(lease) };
}

function toReceipt({ lease, subject, bootsAtOnce }: LeaseAccess): Facts {
  const snapshot = toSnapshot(lease);
  const { sandbox_uid, provider, expires_at } = snapshot;
  const { experiment_id, public_key } = subject;
  const progress = expires_at ? 'It is starting, and its time is counting.' : 'It is waiting for capacity, at no cost.';
  // The next call need not repeat a key that the experiment or the lease remembers.
  const keyIsRemembered = experiment_id !== undefined || public_key === lease.public_key;
  return {
    sandbox_uid,
    status: snapshot.status,
    phase: snapshot.phase,
    detail: snapshot.detail,
    provider,
    instance_type: snapshot.instance_type,
    market: snapshot.market,
    price_usd_per_hour: snapshot.price_usd_per_hour,
    expires_at,
    stale: lease.stale,
    attempts: snapshot.attempts,
    poll_after_seconds: bootsAtOnce ? 1 : 10,
    hint: `${progress} Repeat the next call until it is running.`,
    next: {
      tool: 'sandbox.get',
      arguments: {
        sandbox_uid,
        experiment_id,
        public_key: keyIsRemembered ? undefined : public_key,
        wait_seconds: LIMITS.waitSeconds,
      },
    },
  };
}

function runningHint(snapshot: Snapshot): string | undefined {
  const { gpu_count, gpus_seen, reachable, market, workdir, dataset_dir, expires_at, auto_extend } = snapshot;
  const lacksGpus = gpus_seen !== null && gpus_seen < (gpu_count ?? 0);
  return joinHints(
    lacksGpus && `Warning: the machine shows ${gpus_seen} of the ${gpu_count} GPUs that are paid for.`,
    reachable === false && 'It does not answer SSH now. Its jobs may well be running, and it still bills.',
    market === 'spot' && 'It is a spot machine: its cloud may take it back at any time, with all that is not saved.',
    `Start work with sandbox.run. Write results to a folder in ${workdir} and give that as outputs, which saves it. Datasets go in ${dataset_dir}.`,
    `The lease ends at ${expires_at}, unless ${auto_extend ? 'a running job' : 'sandbox.extend'} adds time.`,
    'A release destroys what is not in storage, and any other ending rescues only some.',
  );
}

/** What to do about a machine that is being deleted or is gone. */
export function endingAdvice(lease: Lease): Advice {
  const snapshot = toSnapshot(lease);
  const { sandbox_uid, status, phase, end_reason, gpu } = snapshot;
  if (status === 'cleanup_pending') {
    const hint =
      phase === 'stopping_jobs'
        ? 'Its jobs are being stopped and its results saved. It is then deleted, and bills until its cloud confirms that.'
        : 'It is being deleted, and bills until its cloud confirms that.';
    return { hint, next: { tool: 'sandbox.get', arguments: { sandbox_uid, wait_seconds: LIMITS.waitSeconds } } };
  }
  if (end_reason === 'no_capacity') {
    const next = { tool: 'sandbox.options', arguments: { gpu: gpu ?? undefined } };
    return { hint: 'That offer was sold out. Choose another.', next };
  }
  return resultsAdvice(snapshot, parseResults(lease)?.losses);
}

/** `next` leads to the rescue if there is one, since nobody asked for that and it is the first to expire. */
function resultsAdvice(snapshot: Snapshot, losses: string | null | undefined): Advice {
  const { rescued_artifact_id, retained_artifact_id } = snapshot;
  const rescueDays = LIMITS.rescueKeptMs / DAY_MS;
  const hint = joinHints(
    retained_artifact_id && describeRetained(snapshot),
    rescued_artifact_id &&
      `Files of its workspace were rescued as ${rescued_artifact_id}, which is kept for only ${rescueDays} days.`,
    losses && 'detail says what could not be kept.',
  );
  const artifact_id = rescued_artifact_id ?? retained_artifact_id;
  return { hint, next: artifact_id ? { tool: 'artifact.get', arguments: { artifact_id } } : undefined };
}

function describeRetained({ retain, retained_artifact_id, retain_error, retain_skipped }: Snapshot): string {
  if (!retain?.length)
    return `Its retain paths were cleared, so ${retained_artifact_id} is only an earlier save of them.`;
  const retainedAll = !retain_error && !retain_skipped;
  return retainedAll
    ? `Its retain paths were kept as ${retained_artifact_id}.`
    : `Warning: some of its retain paths were not kept. artifact.get says what ${retained_artifact_id} lacks.`;
}
