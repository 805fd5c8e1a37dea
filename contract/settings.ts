/** The durations that a lease runs by. Each lease keeps those that it started with. */
export interface Timings {
  /** How long past its expiry a machine may wait for logs, captures and copies. */
  graceMs: number;
  /** The same wait after `sandbox.terminate`. */
  hurryMs: number;
  bootTimeoutMs: number;
  /** How long a new machine may be missing from its cloud's lists. */
  listLagMs: number;
  /** How long an ending machine that does not answer is given to show its receipts. */
  unreachableMs: number;
  /** How long a dead worker's activities go unnoticed. */
  heartbeatTimeoutMs: number;
  /** The longest pause between two questions to a cloud while a machine boots. */
  pollMs: number;
  /** The longest pause between two attempts to delete. */
  deleteRetryMs: number;
  /** How long a deletion stays unconfirmed before it is called stuck. */
  stuckMs: number;
  /** How long the sweep leaves a machine of which it has no record. */
  orphanMs: number;
  /** The history length at which a lease continues as new. */
  historyEvents: number;
  /** Multiplies the pauses that keep to a cloud's rate limits. */
  paceScale: number;
}

export const DEFAULT_TIMINGS: Timings = {
  graceMs: 600_000,
  hurryMs: 30_000,
  bootTimeoutMs: 2_400_000,
  listLagMs: 180_000,
  unreachableMs: 60_000,
  heartbeatTimeoutMs: 30_000,
  pollMs: 10_000,
  deleteRetryMs: 120_000,
  stuckMs: 600_000,
  orphanMs: 3_600_000,
  historyEvents: 1000,
  paceScale: 1,
};

export const DEFAULT_SWEEP_SECONDS = 300;

/** What a gateway or a worker is started with. `cli/settings.ts` reads it from the environment. */
export interface Settings {
  dataDir: string;
  host: string;
  port: number;
  /** Absent: the address that the gateway listens on. */
  publicUrl?: string;
  adminKey: string;
  masterKey: string;
  databaseUrl?: string;
  blobUrl?: string;
  taskQueue: string;
  /** The base of links into Temporal UI. */
  temporalUi?: string;
  localProvider: boolean;
  /** By provider. */
  baseUrls: Record<string, string>;
  modal?: { token_id: string; token_secret: string };
  sweepSeconds: number;
  logLevel: string;
  timings: Timings;
}
