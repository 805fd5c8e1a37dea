import { DEFAULT_SAVE_SECONDS } from './saving';
/** The durations that a lease runs by. Each lease keeps those that it started with. */
export interface Timings {
  /** How long past its expiry a machine may wait for logs, saves and copies. */
  graceMs: number;
  /** The same wait after `sandbox.terminate`. */
  hurryMs: number;
  bootTimeoutMs: number;
  /** How long a new machine is given to show its GPUs, or to get over a failure of its set-up. */
  settleMs: number;
  /** How long a new machine may be missing from its cloud's lists. */
  listLagMs: number;
  /** How long an ending machine that does not answer is given to show its receipts. */
  unreachableMs: number;
  /** How long a save or a copy may make no progress before it is given up. */
  stallMs: number;
  /** How long a machine may be silent, while its cloud answers, before `auto_extend` stops. */
  silenceMs: number;
  /** The default pause between two saves while work runs. */
  saveEveryMs: number;
  /** How long the packs of a replaced save stay, so that a download of it can end. */
  readersGraceMs: number;
  /** How long a worker may be silent before the others take over the machines that it watches. */
  heartbeatTimeoutMs: number;
  /** The longest pause between two questions to a cloud while a machine boots. */
  pollMs: number;
  /** The longest pause between two attempts to delete. */
  deleteRetryMs: number;
  /** How long a deletion stays unconfirmed before it is called stuck. */
  stuckMs: number;
  /** How long the sweep leaves a machine of which it has no record. */
  orphanMs: number;
  /** The pause between two samples of what a machine uses. */
  sampleMs: number;
  /** How long a job may be quiet, with no CPU or GPU in use, before it is reported as stalled. */
  quietMs: number;
  /** The history length at which a lease continues as new. */
  historyEvents: number;
  /** Multiplies the pauses that keep to a cloud's rate limits. */
  paceScale: number;
}

export const DEFAULT_TIMINGS: Timings = {
  graceMs: 600_000,
  hurryMs: 30_000,
  bootTimeoutMs: 2_400_000,
  settleMs: 300_000,
  listLagMs: 180_000,
  unreachableMs: 60_000,
  stallMs: 1_800_000,
  silenceMs: 1_800_000,
  saveEveryMs: DEFAULT_SAVE_SECONDS * 1000,
  readersGraceMs: 900_000,
  heartbeatTimeoutMs: 6000,
  pollMs: 10_000,
  deleteRetryMs: 120_000,
  stuckMs: 600_000,
  orphanMs: 3_600_000,
  sampleMs: 15_000,
  quietMs: 900_000,
  historyEvents: 1000,
  paceScale: 1,
};

export const DEFAULT_SWEEP_SECONDS = 300;

/** What a deployment's variables decide about providers, for every project. */
export interface ProviderSettings {
  /** For each provider whose credentials come from variables: those credentials, or null if they are not set. */
  providerCredentials: Record<string, object | null>;
  /** The providers in which no project may rent, whatever it has stored. */
  providersOff: string[];
}

/** What a gateway or a worker is started with. `cli/settings.ts` reads it from the environment. */
export interface Settings extends ProviderSettings {
  dataDir: string;
  host: string;
  port: number;
  /** Absent: the address that the gateway listens on. */
  publicUrl?: string;
  adminKey: string;
  masterKey: string;
  databaseUrl?: string;
  blobUrl?: string;
  /** Whether machines send and fetch large files at the bucket itself. */
  blobDirect?: boolean;
  taskQueue: string;
  /** The base of links into Temporal UI. */
  temporalUi?: string;
  /** Whether machines may run on the service's own computer. */
  localProvider: boolean;
  /** Whether each machine on the service's own computer has a network of its own, or shares that computer's. */
  localNetwork: 'own' | 'host';
  /** By provider. */
  baseUrls: Record<string, string>;
  sweepSeconds: number;
  /** Called after each sweep that met no problem. It often holds a token. */
  heartbeatUrl?: string;
  logLevel: string;
  timings: Timings;
}
