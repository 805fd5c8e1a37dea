import { unconfigured } from '../../store/records/accounts';
import { ALWAYS } from '../../store/spend/ledger';
import { HOUR, newProject, record, rent, setClock, terminate, type World, waitingFor } from './harness';

export function leasesSuite(world: World) {
  async function leased(ask = {}) {
    const project = await newProject(world.store);
    return { project, ...(await rent(world.store, project, ask)) };
  }

  test("another project's lease is not found", async () => {
    const { project, uid } = await leased();
    expect(await world.other.leases.get(uid, project)).toMatchObject({ status: 'provisioning', access: null });
    await expect(world.store.leases.get(uid, 'prj_other')).rejects.toMatchObject({ code: 'not_found' });
  });

  test('an older state never replaces a newer one, and a terminated lease never changes', async () => {
    const { uid } = await leased();
    await record(world.store, uid, { revision: 5, status: 'running', phase: 'ready' });
    await record(world.other, uid, { revision: 4, status: 'provisioning', phase: 'booting' });
    await terminate(world.store, uid, { reason: 'released' });
    await record(world.store, uid, { status: 'running', phase: 'ready' });
    expect(await world.store.leases.get(uid)).toMatchObject({ status: 'terminated', revision: 6 });
    const timeline = await world.store.leases.timeline(uid);
    expect(timeline.map(({ what }) => what)).toEqual(['requested', 'ready', 'terminated: released']);
  });

  test('a machine costs until its deletion is confirmed, and is charged once', async () => {
    setClock('2031-03-10T23:00Z');
    const { project, uid } = await leased();
    await record(world.store, uid, { status: 'cleanup_pending' });
    setClock(Date.now() + 3 * HOUR);
    expect((await world.store.spend.books(project, 0)).totals(ALWAYS)).toEqual({ accrued: 12, committed: 0 });
    await Promise.all([terminate(world.store, uid), terminate(world.other, uid)]);
    const { closed, open } = await world.store.spend.books(project, 0);
    expect(Object.fromEntries(closed.map(({ day, usd }) => [day, usd]))).toEqual({ '2031-03-10': 4, '2031-03-11': 8 });
    expect(open).toEqual([]);
  });

  test('a machine never made costs 0, and one with no price has no known cost', async () => {
    const [refused, unpriced] = [await leased(), await leased({ price: null })];
    setClock(Date.now() + HOUR);
    await terminate(world.store, refused.uid, { free: true });
    await terminate(world.store, unpriced.uid);
    expect((await world.store.leases.get(refused.uid)).cost_usd).toBe(0);
    expect((await world.store.leases.get(unpriced.uid)).cost_usd).toBeNull();
  });

  test('of two workers, one may send an order', async () => {
    const { uid } = await leased();
    const marks = await Promise.all(
      [world.store, world.other].map(({ leases }) => leases.markOrderSent(uid, 'merv-a')),
    );
    expect(marks.sort()).toEqual([false, true]);
    await world.store.leases.unmarkOrderSent(uid);
    expect(await world.store.leases.markOrderSent(uid, 'merv-a')).toBe(true);
  });

  test('an experiment means its running machines, then those provisioning, then its newest', async () => {
    const { project, uid: first } = await leased({ experiment: 'e' });
    const { uid: second } = await rent(world.store, project, { experiment: 'e', reuse: false });
    const meant = async (id: string) => (await world.store.leases.ofExperiment(project, id)).map((lease) => lease.id);
    await record(world.store, second, { status: 'running' });
    expect(await meant('e')).toEqual([second, first]);
    await record(world.store, second, { experiments: ['f'] });
    expect([await meant('e'), await meant('f')]).toEqual([[first], [second]]);
    await terminate(world.store, first);
    expect(await meant('e')).toEqual([first]);
  });

  test('pages go from newest to oldest and skip nothing, whatever the collation', async () => {
    const project = await newProject(world.store);
    const made = [];
    for (let i = 0; i < 40; i++) made.unshift((await rent(world.store, project)).uid);
    const listed = [];
    let page: string | undefined;
    do {
      const { items, next_page } = await world.store.leases.list(project, undefined, { limit: 7, page });
      listed.push(...items.map(({ id }) => id));
      page = next_page ?? undefined;
    } while (page);
    expect(listed).toEqual(made);

    const ids = ['key_0a', 'key_10', 'key_9z', 'key_a0'];
    const rows = ids.map((id) => ({ id, project_id: project, name: '', hash: id, created_at: 0 }));
    await world.store.db.insertInto('api_keys').values(rows).execute();
    const { items } = await world.store.projects.listKeys(project, { limit: 9 });
    expect(items.map(({ id }) => id)).toEqual(ids.toReversed());
  });

  test('a change in one store wakes a wait in another', async () => {
    const { uid } = await leased();
    const read = async () => (await world.other.leases.get(uid)).status;
    const { woken } = await waitingFor(world.other, uid, read, (status) => status === 'running');
    await record(world.store, uid, { status: 'running' });
    expect(await woken).toBe('running');
  });

  test('an account is swept until two days after its last machine', async () => {
    const account = world.store.accounts.identify('verda', { api_key: 'k' }, {});
    await world.store.accounts.save(account);
    const { uid } = await leased({ accountId: account.id });
    await terminate(world.store, uid);
    expect(await world.store.accounts.listInUse()).toContainEqual({ id: account.id, provider: 'verda' });
    setClock(Date.now() + 49 * HOUR);
    expect(await world.store.accounts.listInUse()).not.toContainEqual({ id: account.id, provider: 'verda' });
  });

  test('credentials are erased once no project, lease or stray machine needs them', async () => {
    const { accounts, removals } = world.store;
    const names = ['named', 'cleared', 'live', 'ended', 'stray', 'typed again'];
    const all = names.map((api_key) => accounts.identify('verda', { api_key }, {}));
    for (const account of all) await accounts.save(account);
    const [named, , live, ended, stray, typedAgain] = all;
    await accounts.configure(unconfigured(await newProject(world.store), 'verda'), { account_id: named.id });
    await leased({ accountId: live.id });
    await terminate(world.store, (await leased({ accountId: ended.id })).uid);
    await removals.begin(stray.id, { name: 'stray', id: null, region: null, publicKey: '' });

    async function keptAfter(hours: number) {
      setClock(Date.now() + hours * HOUR);
      await accounts.eraseUnneeded();
      const rows = await world.other.db.selectFrom('accounts').select('id').execute();
      return names.filter((_, index) => rows.some(({ id }) => id === all[index].id));
    }
    expect(await keptAfter(0)).toEqual(names);
    await accounts.save(typedAgain);
    expect(await keptAfter(0.1)).toEqual(['named', 'live', 'ended', 'stray', 'typed again']);
    expect(await accounts.listInUse()).toContainEqual({ id: stray.id, provider: 'verda' });
    expect(await keptAfter(48)).toEqual(['named', 'live', 'ended']);
    expect(await keptAfter(0.1)).toEqual(['named', 'live']);
  });

  test('an orphan keeps the time of its first sighting until it vanishes', async () => {
    setClock(1000);
    await world.store.orphans.recordSightings('acc', 'verda', ['a', 'b']);
    setClock(2000);
    await world.other.orphans.recordSightings('acc', 'verda', ['b', 'c']);
    expect(await world.store.orphans.list()).toMatchObject([
      { name: 'b', first_seen_at: 1000 },
      { name: 'c', first_seen_at: 2000 },
    ]);
  });
}
