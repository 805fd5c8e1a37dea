import { errorMessage } from '../../contract/errors';
import { readyMachine } from '../../contract/lease-state';
import type { Figures } from '../../contract/usage';
import { parseJobSample, parseMachineSample } from '../../machine/runner/sample';
import { type Meter, parseMeter } from '../../operations/jobs/usage';
import type { Lease } from '../../store/records/leases';
import type { NewSample } from '../../store/records/samples';
import type { Dependencies } from '../dependencies';
import { announceStall } from '../webhooks';
import { batched } from './batched';
import { advanceMeter, type Reading } from './meter';

const THIN_EVERY_MS = 600_000;
/** Further jobs of one sample are left out, so that a machine cannot fill our memory. */
const MOST_WAITING_JOBS = 2000;
const REST_BETWEEN_WRITES_MS = 250;

type StoreSample = (sample: NewSample) => Promise<void>;

/** All of a worker's machines share their writes, because each write waits for the disk, and on SQLite so does the process. */
export function createSampleWriter({ store }: Dependencies): StoreSample {
  return batched((samples) => store.samples.add(samples), REST_BETWEEN_WRITES_MS);
}

/**
 * Stores the samples that come over one connection. It never makes the watch wait and never fails it: while the store
 * is slow only the latest sample is kept, and one that cannot be stored is dropped.
 */
export class UsageRecorder {
  private readonly gpuCount: number;
  private latest?: { figures: Figures; at: number };
  private storedAt = 0;
  private thinnedAt = Date.now();
  private waitingJobs = new Map<string, Reading>();
  private isStoring = false;

  constructor(
    private readonly deps: Dependencies,
    private readonly lease: Lease,
    private readonly storeSample: StoreSample,
  ) {
    const { state } = lease;
    this.gpuCount = Math.max(readyMachine(state)?.gpus_seen ?? 0, state.offer.gpu_count ?? 0);
  }

  /** Ignores a line that is no sample. */
  take(line: string): void {
    const at = Date.now();
    const figures = parseMachineSample(line, this.gpuCount);
    const sample = parseJobSample(line);
    if (figures) {
      const isTooSoon = at - (this.latest?.at ?? 0) < this.deps.settings.timings.sampleMs / 2;
      if (!isTooSoon) this.latest = { figures, at };
    } else if (sample && this.waitingJobs.size < MOST_WAITING_JOBS) {
      this.waitingJobs.set(sample.label, { sample, machine: this.latest?.figures, at });
    }
    if (!this.isStoring && this.hasNews) void this.storeUntilCurrent();
  }

  private get hasNews(): boolean {
    return this.waitingJobs.size > 0 || (this.latest?.at ?? 0) > this.storedAt;
  }

  private async storeUntilCurrent(): Promise<void> {
    this.isStoring = true;
    const warn = (error: unknown): void =>
      this.deps.log.warn({ sandbox_uid: this.lease.id, error: errorMessage(error) }, 'could not store a sample');
    while (this.hasNews) {
      await this.storeMachineSample().catch(warn);
      await this.storeJobSamples().catch(warn);
    }
    this.isStoring = false;
  }

  private async storeMachineSample(): Promise<void> {
    if (!this.latest || this.latest.at <= this.storedAt) return;
    const { figures, at } = this.latest;
    this.storedAt = at;
    await this.storeSample({ sandbox_uid: this.lease.id, at, figures });
    if (at - this.thinnedAt < THIN_EVERY_MS) return;
    this.thinnedAt = at;
    await this.deps.store.samples.thin(this.lease.id, at);
  }

  private async storeJobSamples(): Promise<void> {
    const { store, settings } = this.deps;
    const readings = this.waitingJobs;
    if (readings.size === 0) return;
    this.waitingJobs = new Map();
    const meters = new Map<string, Meter>();
    for (const job of await store.jobs.listUnfinished(this.lease.state)) {
      const reading = readings.get(job.label);
      if (!reading) continue;
      const meter = advanceMeter(job, reading, settings.timings.quietMs);
      // The webhook goes first. If it fails, or the worker dies, the next sample sends the same event again.
      if (meter.is_stalled && !parseMeter(job)?.is_stalled) await announceStall(this.deps, job, meter);
      meters.set(job.id, meter);
    }
    await store.jobs.setMeters(meters);
  }
}
