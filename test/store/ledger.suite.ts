import fc from 'fast-check';
import { DAY_MS } from '../../contract/limits';
import { ALWAYS, costIn, dayContaining, monthContaining, periodsTouchedBy } from '../../store/spend/ledger';
import { newProject, rent, setClock, terminate, type World } from './harness';

const MINUTE = 60_000;

/** Shortly before an ordinary midnight, the ends of both kinds of February and of a short month, and a new year. */
const eve = fc
  .tuple(
    fc.constantFrom('2031-03-11', '2031-03-01', '2032-02-29', '2032-03-01', '2031-05-01', '2032-01-01'),
    fc.integer({ min: 0, max: 600 }),
  )
  .map(([day, minutes]) => Date.parse(day) - minutes * MINUTE);

const step = fc.record({
  action: fc.constantFrom('rent', 'rent', 'extend', 'end'),
  pause: fc.integer({ min: 0, max: 240 }),
  minutes: fc.integer({ min: 1, max: 900 }),
  centsPerMinute: fc.integer({ min: 0, max: 9 }),
});

interface Machine {
  uid: string;
  from: number;
  to: number;
  centsPerMinute: number;
  ended?: boolean;
}

/** The model: whole cents, counted minute by minute under the name of each day and month. */
function centsByPeriod(machines: Machine[], now: number) {
  const cents = new Map<string, number>();
  for (const { from, to, centsPerMinute, ended } of machines) {
    for (let at = from; at < (ended ? to : Math.max(to, now)); at += MINUTE)
      for (const name of namesOf(at)) cents.set(name, (cents.get(name) ?? 0) + centsPerMinute);
  }
  return cents;
}

const known = new Map<number, string[]>();
function namesOf(at: number) {
  if (!known.has(at))
    known.set(
      at,
      [10, 7].map((length) => new Date(at).toISOString().slice(0, length)),
    );
  return known.get(at) as string[];
}

export function ledgerSuite(world: World) {
  test('days and months divide a span with no gap and no overlap', () => {
    const length = fc.oneof(fc.integer({ min: 1, max: DAY_MS }), fc.integer({ min: 1, max: 400 * DAY_MS }));
    const property = fc.property(eve, length, fc.constantFrom(dayContaining, monthContaining), (from, ms, periodOf) => {
      const span = { from, to: from + ms };
      const costs = periodsTouchedBy(span, periodOf).map((period) => costIn(period, span, 32.77));
      expect(Math.min(...costs)).toBeGreaterThan(0);
      expect(costs.reduce((a, b) => a + b)).toBeCloseTo((ms / 3_600_000) * 32.77, 6);
    });
    fc.assert(property, { seed: 20310301, numRuns: 300 });
  });

  test('admission and the books agree with a count of every minute', async () => {
    const verdicts = new Set<string>();
    const property = fc.asyncProperty(eve, fc.array(step, { minLength: 6, maxLength: 12 }), async (start, steps) => {
      const { store } = world;
      const project = await newProject(store, { daily_limit_usd: 50, monthly_limit_usd: 55 });
      let [now, machines]: [number, Machine[]] = [start, []];
      for (const { action, pause, minutes, centsPerMinute } of steps) {
        now += pause * MINUTE;
        setClock(now);
        const live = machines.find(({ ended, to }) => !ended && (action === 'end' || to >= now));
        if (live && action === 'end') {
          await terminate(store, live.uid);
          Object.assign(live, { to: now, ended: true });
          continue;
        }
        const old = action === 'extend' ? live : undefined;
        const from = old?.to ?? now;
        const next = { uid: '', from, centsPerMinute, ...old, to: from + minutes * MINUTE };
        const wanted = [...machines.filter((machine) => machine !== old), next];
        const cents = centsByPeriod(wanted, now);
        const fits = [...centsByPeriod([{ ...next, from }], now).keys()].every(
          (name) => (cents.get(name) ?? 0) <= (name.length === 10 ? 5000 : 5500),
        );
        const asked = old
          ? store.admission.extend(
              { id: old.uid, project_id: project },
              { id: `${project} ${now} ${from}`, seconds: minutes * 60 },
              0,
            )
          : rent(store, project, { price: centsPerMinute * 0.6, seconds: minutes * 60, experiment: 'e', reuse: false });
        const verdict = await asked.then(
          (reply) => {
            if (typeof reply === 'object') next.uid = reply.uid;
            machines = wanted;
            return 'admitted';
          },
          (error) => error.details.limit,
        );
        expect(verdict === 'admitted').toBe(fits);
        verdicts.add(verdict);
      }

      const books = await world.other.spend.books(project, monthContaining(start).from);
      let all = 0;
      for (const [name, cents] of centsByPeriod(machines, now)) {
        const { accrued, committed } = books.totals(
          (name.length === 10 ? dayContaining : monthContaining)(Date.parse(name)),
        );
        expect(accrued + committed).toBeCloseTo(cents / 100, 6);
        if (name.length === 10) all += cents / 100;
      }
      const experiment = await store.experiments.get(project, 'e');
      for (const { accrued, committed } of [books.totals(ALWAYS), books.experimentTotals(experiment)])
        expect(accrued + committed).toBeCloseTo(all, 6);
    });
    await fc.assert(property, { seed: 20320229, numRuns: 25 });
    expect([...verdicts].sort()).toEqual(['admitted', 'daily_limit_usd', 'monthly_limit_usd']);
  });

  test('a spot machine is committed at its highest price, and costs what the price was on each day', async () => {
    const at = (time: string) => Date.parse(`2031-03-${time}Z`);
    setClock(at('10T22:00'));
    const project = await newProject(world.store);
    const { uid } = await rent(world.store, project, {
      price: 1,
      onDemandPrice: 5,
      seconds: 6 * 3600,
      experiment: 'e',
    });
    const lease = await world.store.leases.get(uid);
    const readBooks = () => world.other.spend.books(project, 0);
    expect((await readBooks()).totals(ALWAYS)).toEqual({ accrued: 0, committed: 30 });

    setClock(at('11T02:00'));
    await world.store.leases.recordPrices(lease, [{ from: at('10T23:00'), usdPerHour: 4 }]);
    // The cloud's history corrects what was known.
    await world.store.leases.recordPrices(lease, [
      { from: at('10T23:00'), usdPerHour: 2 },
      { from: at('11T01:00'), usdPerHour: 3 },
    ]);
    expect((await readBooks()).totals(ALWAYS)).toEqual({ accrued: 8, committed: 10 });
    expect((await readBooks()).spotTotals(ALWAYS)).toEqual({ paid: 8, onDemand: 20 });

    await terminate(world.store, uid);
    await world.store.leases.recordPrices(lease, [{ from: 0, usdPerHour: 9 }]);
    const books = await readBooks();
    expect(['10T00:00', '11T00:00'].map((day) => books.spotTotals(dayContaining(at(day))))).toEqual([
      { paid: 3, onDemand: 10 },
      { paid: 5, onDemand: 10 },
    ]);
    expect(books.experimentTotals(await world.store.experiments.get(project, 'e')).accrued).toBe(8);
    expect(await world.store.leases.get(uid)).toMatchObject({ cost_usd: 8, spot_savings_usd: 12 });
  });
}
