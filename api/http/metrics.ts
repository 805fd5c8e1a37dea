import { collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import { inTime } from '../../contract/in-time';
import { leaseEnding } from '../../contract/lease-state';
import type { Store } from '../../store';
import { currentPrice } from '../../store/spend/prices';
import type { Gate } from '../dispatch/gate';

/** How long a scrape waits for the store. Prometheus gives up after 10 s by default. */
const STORE_MS = 8000;

/** Prometheus metrics. Those of machines and jobs are read from the store, so every gateway reports the same. */
export class Metrics {
  readonly registry = new Registry();
  private readonly calls = new Histogram({
    name: 'merv_call_seconds',
    help: 'How long tool calls took, waits included.',
    labelNames: ['tool', 'outcome'],
    buckets: [0.005, 0.02, 0.1, 0.5, 2, 10, 35],
    registers: [this.registry],
  });
  private readonly machines = this.gauge('merv_machines', 'Machines that may be billing.', ['provider', 'status']);
  private readonly usdPerHour = this.gauge('merv_usd_per_hour', 'What all those machines cost together.');
  private readonly oldestDeletion = this.gauge(
    'merv_oldest_pending_deletion_seconds',
    'Age of the oldest unconfirmed deletion.',
  );
  private readonly orphans = this.gauge('merv_orphans', 'Machines with our mark and no lease.');
  private readonly jobs = this.gauge('merv_jobs', 'Jobs on record, by outcome.', ['state', 'status']);
  private readonly storeUp = this.gauge('merv_store_up', 'Whether the database answered this scrape.');
  private readonly heldCalls = this.gauge('merv_held_calls', 'Calls and waits that this gateway holds open.');

  constructor(
    private readonly store: Store,
    private readonly gate: Gate,
  ) {
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 200 });
  }

  observe(tool: string, outcome: string, ms: number): void {
    this.calls.observe({ tool, outcome }, ms / 1000);
  }

  /** During an outage of the store its figures are left out, since an old one or a 0 would read as good news. */
  async render(): Promise<string> {
    const isUp = await inTime(this.readStore(), STORE_MS).then(
      () => true,
      () => false,
    );
    const storeGauges = [this.machines, this.usdPerHour, this.oldestDeletion, this.orphans, this.jobs];
    if (!isUp) storeGauges.forEach(removeSamples);
    this.storeUp.set(Number(isUp));
    this.heldCalls.set(this.gate.held);
    return this.registry.metrics();
  }

  private async readStore(): Promise<void> {
    const { leases, orphans, db } = this.store;
    const [open, orphanRows, outcomes] = await Promise.all([
      leases.notTerminated(),
      orphans.list(),
      db
        .selectFrom('jobs')
        .select((row) => ['state', 'status', row.fn.countAll().as('count')])
        .where('accepted', '=', 1)
        .groupBy(['state', 'status'])
        .execute(),
    ]);
    this.machines.reset();
    for (const { provider, status } of open) this.machines.inc({ provider, status });
    this.usdPerHour.set(open.reduce((sum, lease) => sum + (currentPrice(lease) ?? 0), 0));
    const now = Date.now();
    this.oldestDeletion.set(
      Math.max(0, ...open.map(({ state }) => now - (leaseEnding(state)?.began_at ?? now))) / 1000,
    );
    this.orphans.set(orphanRows.length);
    this.jobs.reset();
    for (const { state, status, count } of outcomes) this.jobs.set({ state, status }, Number(count));
  }

  private gauge(name: string, help: string, labelNames: string[] = []): Gauge {
    return new Gauge({ name, help, labelNames, registers: [this.registry] });
  }
}

/** A reset alone leaves a gauge that has no labels at 0. */
function removeSamples(gauge: Gauge): void {
  gauge.reset();
  gauge.remove({});
}
