import { z } from 'zod';
import { Offer } from './offer';
import { Attempt, type Plan, type Retained, type Tries } from './unattended';

export const LeaseStatus = z.enum(['provisioning', 'running', 'cleanup_pending', 'terminated']);
export type LeaseStatus = z.infer<typeof LeaseStatus>;

export const EndReason = z.enum([
  'released',
  'expired',
  'idle',
  'spend_limit',
  'operator',
  'machine_lost',
  'no_capacity',
  'boot_timeout',
  'provision_failed',
]);
export type EndReason = z.infer<typeof EndReason>;

export const isLive = ({ status }: { status: LeaseStatus }): boolean =>
  status === 'provisioning' || status === 'running';

/** What is known of the order at the cloud. It decides when "not found" may be believed. */
export interface OrderState {
  name: string;
  id: string | null;
  /** `unsent` and `refused` made no machine. After `unknown` one may exist. `seen` was shown by the cloud itself. */
  outcome: 'unsent' | 'refused' | 'unknown' | 'placed' | 'seen';
  /** Until then, the cloud's lists may not show the machine yet. */
  lag_until: number;
  /** It came to nothing, and is being withdrawn so that another offer can be tried. */
  missed?: true;
  /** The cloud turned it down after taking it, so what it shows never ran. */
  unbilled?: boolean;
  /** It was refused for its credentials. */
  denied?: boolean;
}

/**
 * All that a lease's workflow knows, with times in epoch milliseconds. It is the workflow's input, the answer to its
 * query and the stored row, so a lease can be resumed from any of them. It holds no secret.
 */
export interface LeaseState {
  sandbox_uid: string;
  project_id: string;
  /** Rises with each change, so that of two copies the newer is known. */
  revision: number;
  status: LeaseStatus;
  phase: string;
  detail: string | null;
  end_reason: EndReason | null;
  /** Oldest first. */
  experiments: string[];
  offer: Offer;
  order: OrderState;
  /** True once it is known that the cloud never made a machine to bill for. */
  free: boolean;
  /** When an earlier order's machine, which was given up for another, billed. */
  withdrawn?: { from: number; to: number };
  time_limit: number;
  requested_at: number;
  ordered_at: number | null;
  updated_at: number;
  expires_at: number | null;
  backstop_at: number | null;
  ending_at: number | null;
  /** When an operator asked for the machine to end at once. */
  hurry_at: number | null;
  terminated_at: number | null;
  write_off_asked: boolean;
  written_off: boolean;
  reachable: boolean | null;
  gpus_seen: number | null;
  /** Null until the machine has run. */
  workdir: string | null;
  /** The jobs that the standing release checklist showed as running. Null if none stands. */
  checklist: string[] | null;
  /** Since when the machine has not answered. */
  unreachable_at?: number | null;
  /** When its deletion was first asked for. */
  deleting_at?: number;
  plan?: Plan;
  tries?: Tries;
  retained?: Retained;
}

const time = z.string();

export const Snapshot = Offer.omit({ available: true }).extend({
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
  // Each of these is there only if it was asked for.
  attempts: z.array(Attempt).optional(),
  auto_extend: z.boolean().optional(),
  idle_timeout_seconds: z.number().optional(),
  retain: z.array(z.string()).optional(),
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
