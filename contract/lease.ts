import { z } from 'zod';
import { type LeaseState, readyMachine } from './lease-state';
import { Market, Offer } from './offer';
import { Attempt } from './unattended';

export const LeaseStatus = z.enum(['provisioning', 'running', 'cleanup_pending', 'terminated']);
export type LeaseStatus = z.infer<typeof LeaseStatus>;

export const EndReason = z.enum([
  'released',
  'expired',
  'idle',
  'spend_limit',
  'operator',
  'machine_lost',
  'preempted',
  'no_capacity',
  'boot_timeout',
  'provision_failed',
]);
export type EndReason = z.infer<typeof EndReason>;

/** A live lease has not begun to end: it can be extended, and an experiment that asks for a machine reuses it. */
export const isLive = ({ status }: { status: LeaseStatus }): boolean =>
  status === 'provisioning' || status === 'running';

const time = z.string();

/** What callers are told of a lease. `lease-state.ts` has what its workflow knows. */
export const Snapshot = Offer.omit({ available: true }).extend({
  market: Market,
  sandbox_uid: z.string(),
  status: LeaseStatus,
  phase: z.string(),
  detail: z.string().nullable(),
  end_reason: EndReason.nullable(),
  experiment_id: z.string().nullable(),
  active_experiment_ids: z.array(z.string()),
  gpus_seen: z.number().nullable(),
  cost_usd: z.number().nullable(),
  time_limit: z.number(),
  requested_at: time,
  ordered_at: time.nullable(),
  updated_at: time,
  expires_at: time.nullable(),
  backstop_at: time.nullable(),
  terminated_at: time.nullable(),
  written_off: z.boolean(),
  reachable: z.boolean().nullable(),
  workdir: z.string(),
  experiment_dir: z.string(),
  dataset_dir: z.string(),
  saved_bytes: z.number().describe('What saves have moved off the machine so far.'),
  saving: z
    .object({ done_bytes: z.number(), total_bytes: z.number().nullable() })
    .nullable()
    .describe('The last saves and the copies that are under way.'),
  rescued_artifact_id: z.string().nullable(),
  // The fields from here on are present only if the request asked for that feature.
  attempts: z.array(Attempt).optional(),
  auto_extend: z.boolean().optional(),
  idle_timeout_seconds: z.number().optional(),
  image: z.string().optional(),
  retain: z.array(z.string()).optional(),
  save_every_seconds: z.number().optional(),
  retained_artifact_id: z.string().nullable().optional(),
  retain_error: z.string().nullable().optional(),
  retain_skipped: z.number().optional(),
});
export type Snapshot = z.infer<typeof Snapshot>;

export const SshAccess = z.object({
  host: z.string(),
  port: z.number(),
  user: z.string(),
  certificate: z.string(),
  certificate_expires_at: time,
  key_fingerprint: z.string(),
  host_public_key: z.string(),
  known_hosts: z.string(),
  command: z.string().describe('Logs in, once its three placeholders are replaced.'),
});
export type SshAccess = z.infer<typeof SshAccess>;

export const WORKSPACE = '/workspace';
export const DATASET_FOLDER = 'data';

/** The machine's workspace. Until a machine is ready, this is where it will most likely be. */
export const leaseWorkdir = (state: LeaseState): string => readyMachine(state)?.workdir ?? WORKSPACE;
