import { newId } from '../../contract/ids';
import { unconfigured } from '../../store/records/accounts';
import { type Ask, HOUR, newProject, record, rent, setClock, terminate, type World } from './harness';

const refusedBy = (limit: string, details = {}) => ({ code: 'spend_limit', details: { limit, ...details } });
const TIMER = { by: 'timer', graceMs: 600_000 } as const;

export function admissionSuite(world: World) {
  const either = (i: number) => (i % 2 ? world.store : world.other);
  const twenty = <T>(call: (i: number) => Promise<T>) => Array.from({ length: 20 }, (_, i) => call(i));
  const extend = (id: string, project_id: string, seconds: number, key = newId('ext'), store = world.store) =>
    store.admission.extend({ id, project_id }, { id: key, seconds }, 600_000);
  beforeEach(() => void setClock('2031-03-10T12:00Z'));

  async function admitted(racers: Promise<unknown>[], refusal: object) {
    const results = await Promise.allSettled(racers);
    for (const result of results) if (result.status === 'rejected') expect(result.reason).toMatchObject(refusal);
    return results.filter(({ status }) => status === 'fulfilled').length;
  }

  test.each<[string, string, Ask]>([
    ['at noon', '2031-03-10T12:00Z', {}],
    ['with $4 on each side of midnight', '2031-03-10T23:00Z', { seconds: 7200 }],
    ['when only tomorrow is short', '2031-03-10T23:59Z', { seconds: 3660 }],
  ])('$10 left admits two of 20 racing requests of $4, %s', async (_, now, ask) => {
    setClock(now);
    const project = await newProject(world.store, { daily_limit_usd: 10 });
    const racers = twenty((i) => rent(either(i), project, ask));
    expect(await admitted(racers, refusedBy('daily_limit_usd'))).toBe(2);
    expect(await world.store.leases.notTerminated(project)).toHaveLength(2);
  });

  test('an extension after a missed expiry counts the overdue time once', async () => {
    const project = await newProject(world.store, { daily_limit_usd: 20 });
    const { uid } = await rent(world.store, project);
    setClock('2031-03-10T16:00Z');
    await expect(extend(uid, project, 4 * 3600 + 1)).rejects.toMatchObject(refusedBy('daily_limit_usd'));
    expect(await extend(uid, project, 4 * 3600)).toBe(Date.parse('2031-03-10T17:00Z'));
  });

  test('what was promised before midnight still counts after it', async () => {
    const project = await newProject(world.store, { daily_limit_usd: 14 });
    setClock('2031-03-10T23:59Z');
    await rent(world.store, project, { seconds: 3660 });
    setClock('2031-03-11T00:01Z');
    const racers = twenty((i) => rent(either(i), project));
    expect(await admitted(racers, refusedBy('daily_limit_usd', { resets_at: '2031-03-12T00:00:00.000Z' }))).toBe(2);
  });

  test('racing extensions and requests share one budget', async () => {
    const project = await newProject(world.store, { daily_limit_usd: 14 });
    const { uid } = await rent(world.store, project);
    const racers = twenty<unknown>((i) =>
      i % 4 < 2 ? extend(uid, project, 3600, newId('ext'), either(i)) : rent(either(i), project),
    );
    expect(await admitted(racers, refusedBy('daily_limit_usd'))).toBe(2);
  });

  test.each(['daily_limit_usd', 'monthly_limit_usd', 'experiment_limit_usd', 'max_price_usd_per_hour'])(
    '%s takes an exact fit, and refuses a cent more or no price',
    async (limit) => {
      const project = await newProject(world.store, { [limit]: 4 });
      const ask = (price: number | null) => rent(world.store, project, { price, experiment: 'e' });
      await expect(ask(null)).rejects.toMatchObject(refusedBy(limit, { size: 4, requested_usd: null }));
      await expect(ask(4.01)).rejects.toMatchObject(refusedBy(limit, { requested_usd: 4.01 }));
      await expect(ask(4)).resolves.toMatchObject({ reused: false });
    },
  );

  test('a limit of 0 is real, and admits only what is free', async () => {
    const project = await newProject(world.store, { daily_limit_usd: 0 });
    await expect(rent(world.store, project, { price: 0.01 })).rejects.toMatchObject(refusedBy('daily_limit_usd'));
    await expect(rent(world.store, project, { price: 0 })).resolves.toMatchObject({ reused: false });
  });

  test("a cloud's own limit binds that cloud alone", async () => {
    const project = await newProject(world.store);
    await world.store.accounts.configure(unconfigured(project, 'verda'), { daily_limit_usd: 5 });
    await rent(world.store, project, { provider: 'aws' });
    await rent(world.store, project);
    const refusal = refusedBy('daily_limit_usd', { provider: 'verda', committed_usd: 4 });
    await expect(rent(world.store, project)).rejects.toMatchObject(refusal);
    await expect(rent(world.store, project, { price: null })).rejects.toMatchObject(refusedBy('daily_limit_usd'));
  });

  test("a month's limit resets, and an experiment's never does", async () => {
    const project = await newProject(world.store, { monthly_limit_usd: 6, experiment_limit_usd: 5 });
    const { uid } = await rent(world.store, project, { experiment: 'a' });
    setClock(Date.now() + HOUR);
    await terminate(world.store, uid);
    setClock('2031-03-31T12:00Z');
    const monthly = refusedBy('monthly_limit_usd', { accrued_usd: 4, resets_at: '2031-04-01T00:00:00.000Z' });
    await expect(rent(world.store, project, { experiment: 'b' })).rejects.toMatchObject(monthly);
    setClock('2031-04-01T00:00Z');
    const forever = refusedBy('experiment_limit_usd', { accrued_usd: 4, resets_at: null });
    await expect(rent(world.store, project, { experiment: 'a' })).rejects.toMatchObject(forever);
    await rent(world.store, project, { experiment: 'b' });
  });

  test('max_sandboxes counts a machine until its deletion is confirmed', async () => {
    const project = await newProject(world.store, { max_sandboxes: 1 });
    const racers = twenty((i) => rent(either(i), project));
    expect(await admitted(racers, refusedBy('max_sandboxes'))).toBe(1);
    const { uid } = await Promise.any(racers);
    await extend(uid, project, 60);
    await record(world.store, uid, { status: 'cleanup_pending' });
    await expect(rent(world.store, project)).rejects.toMatchObject(refusedBy('max_sandboxes'));
    await expect(extend(uid, project, 60)).rejects.toMatchObject({ code: 'not_running' });
    await terminate(world.store, uid);
    await rent(world.store, project);
  });

  test('a paused project refuses requests and extensions', async () => {
    const project = await newProject(world.store);
    const { uid } = await rent(world.store, project);
    await world.other.projects.update(project, { paused: true });
    await expect(rent(world.store, project)).rejects.toMatchObject(refusedBy('paused'));
    await expect(extend(uid, project, 60)).rejects.toMatchObject(refusedBy('paused'));
  });

  test("a lease outlasts neither max_lifetime_seconds nor its cloud's backstop", async () => {
    const project = await newProject(world.store, { max_lifetime_seconds: 7200 });
    const until = (time: string) => ({
      code: 'lease_limit',
      details: { latest_expires_at: `2031-03-10T${time}:00.000Z` },
    });
    await expect(rent(world.store, project, { seconds: 7201 })).rejects.toMatchObject(until('14:00'));
    const { uid } = await rent(world.store, project);
    await extend(uid, project, 3600);
    await expect(extend(uid, project, 1)).rejects.toMatchObject(until('14:00'));
    const short = await rent(world.store, project, { backstop: { ...TIMER, longestLifeSeconds: 5400 } });
    await expect(extend(short.uid, project, 1201)).rejects.toMatchObject(until('13:20'));

    // As the last release ordered it: with a backstop that cannot be moved.
    const fixed = await rent(world.store, project);
    const { term } = (await world.store.leases.get(fixed.uid)).state;
    await record(world.store, fixed.uid, { term: { ...term, backstop_at: term.expires_at + HOUR / 2 } });
    await expect(extend(fixed.uid, project, 1201)).rejects.toMatchObject(until('13:20'));
    await extend(fixed.uid, project, 1200);
  });

  const retain = ['results'];
  test.each<[string, object, Ask, string]>([
    ['an hour past the expiry', {}, {}, '03-10T14:00'],
    ['a day past it with results to keep', {}, { retain }, '03-11T13:00'],
    ['backstop_seconds past it', { backstop_seconds: 7200 }, { retain }, '03-10T15:00'],
    ["when today's limit would be passed", { daily_limit_usd: 22 }, { retain }, '03-10T17:30'],
    ["when tomorrow's would be", { daily_limit_usd: 50 }, { retain }, '03-11T12:30'],
    ["when the experiment's would be", { experiment_limit_usd: 60 }, { retain, experiment: 'e' }, '03-11T03:00'],
    ['not before the grace ends, whatever the limit', { daily_limit_usd: 4 }, {}, '03-10T13:10'],
    ['nor whatever backstop_seconds is', { backstop_seconds: 0 }, { retain }, '03-10T13:10'],
    ['within the longest life', {}, { retain, backstop: { ...TIMER, longestLifeSeconds: 86_400 } }, '03-11T12:00'],
  ])('a backstop comes %s', async (_, rules, ask, time) => {
    const project = await newProject(world.store, rules);
    const { uid } = await rent(world.store, project, { backstop: TIMER, ...ask });
    const { state } = await world.store.leases.get(uid);
    const wanted = Date.parse(`2031-${time}Z`);
    expect(state.term.backstop_at).toBe(wanted);
    expect(await world.store.admission.planBackstop(state, state.term.backstop, TIMER, 0)).toBe(wanted);
  });

  test.each([
    ['daily_limit_usd', ['16:00', '16:00', '16:00']],
    ['experiment_limit_usd', ['18:00', '18:00', '24:00']],
  ])('machines that outlast the service together stay within %s', async (limit, times) => {
    const project = await newProject(world.store, { [limit]: 48 });
    const { store } = world;
    const uids = [];
    for (const experiment of ['a', 'a', 'b'])
      uids.push((await rent(store, project, { backstop: TIMER, retain, experiment, reuse: false })).uid);
    const backstops = [];
    for (const uid of uids) {
      const { state } = await store.leases.get(uid);
      backstops.push(await store.admission.planBackstop(state, state.term.backstop, TIMER, 0));
    }
    expect(backstops).toEqual(times.map((time) => Date.parse(`2031-03-10T${time}Z`)));
  });

  test('an extension whose grace would reach past the backstop commits nothing until that has moved', async () => {
    const project = await newProject(world.store);
    const { uid } = await rent(world.store, project, { backstop: TIMER });
    await expect(extend(uid, project, 3001)).rejects.toMatchObject({ expiry: Date.parse('2031-03-10T13:50:01Z') });
    expect(await extend(uid, project, 3000)).toBe(Date.parse('2031-03-10T13:50Z'));
  });

  test('one idempotency key rents one machine, under a race and after release, in its own project', async () => {
    const project = await newProject(world.store);
    const key = Array.from({ length: 500 }, () => newId('long')).join();
    const replies = await Promise.all(twenty((i) => rent(either(i), project, { key })));
    const [{ id: uid }, ...more] = await world.store.leases.notTerminated(project);
    expect(more).toEqual([]);
    expect(replies).toEqual(Array(20).fill({ uid, reused: false }));
    await terminate(world.store, uid);
    expect(await rent(world.other, project, { key })).toEqual({ uid, reused: false });
    await expect(rent(world.store, project, { key, price: 1 })).rejects.toMatchObject({ code: 'idempotency_conflict' });
    expect((await rent(world.store, await newProject(world.store), { key })).uid).not.toBe(uid);
  });

  test('a refusal does not use the key up', async () => {
    const project = await newProject(world.store, { daily_limit_usd: 1 });
    await expect(rent(world.store, project, { key: 'k' })).rejects.toMatchObject({ code: 'spend_limit' });
    await expect(rent(world.store, project, { key: 'k', price: 1 })).resolves.toMatchObject({ reused: false });
  });

  test('racing requests of one experiment share a machine, unless they ask for another', async () => {
    const project = await newProject(world.store);
    const replies = await Promise.all(twenty((i) => rent(either(i), project, { experiment: 'e' })));
    expect(new Set(replies.map(({ uid }) => uid)).size).toBe(1);
    expect(replies.filter(({ reused }) => !reused)).toHaveLength(1);
    await rent(world.store, project, { experiment: 'e', reuse: false });
    expect(await world.store.leases.ofExperiment(project, 'e')).toHaveLength(2);
  });

  test('a repeated extension counts once', async () => {
    const project = await newProject(world.store);
    const { uid } = await rent(world.store, project);
    const expiries = await Promise.all(twenty((i) => extend(uid, project, 3600, 'ext_once', either(i))));
    expect(expiries).toEqual(Array(20).fill(Date.now() + 2 * HOUR));
  });
}
