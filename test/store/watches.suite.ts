import pino from 'pino';
import { WatchShare } from '../../activities/watch/share';
import { until } from '../support/until';
import { HOUR, newProject, rent, terminate, type World } from './harness';

export function watchesSuite(world: World) {
  const stops: (() => Promise<void>)[] = [];
  afterEach(async () => {
    await Promise.all(stops.splice(0).map((stop) => stop()));
    for (const table of ['watches', 'watchers'] as const) await world.store.db.deleteFrom(table).execute();
  });

  /** A worker's share, whose watches only note that they are open. `begun` has an entry for each that began. */
  function startWorker(store, { heartbeatTimeoutMs = HOUR, failures = 0 } = {}) {
    const watches: { uid: string; signal: AbortSignal }[] = [];
    const deps = { store, settings: { timings: { heartbeatTimeoutMs } }, log: pino({ level: 'silent' }) };
    const stopping = new AbortController();
    const running = new WatchShare(deps, async (uid, signal) => {
      if (failures-- > 0) throw new Error('Temporal is down.');
      watches.push({ uid, signal });
      await new Promise((resolve) => signal.addEventListener('abort', resolve));
    }).run(stopping.signal);
    const stop = () => {
      stopping.abort();
      return running;
    };
    stops.push(stop);
    const open = () => watches.filter(({ signal }) => !signal.aborted).map(({ uid }) => uid);
    return { stop, open, begun: watches };
  }

  test('each machine gets one watcher, and a worker that stops hands its share over at once', async () => {
    const uids = Array.from({ length: 250 }, (_, n) => `sbx_${1000 + n}`);
    const unclaimed = uids.map((sandbox_uid) => ({ sandbox_uid, watcher_id: null }));
    await world.store.db.insertInto('watches').values(unclaimed).execute();
    const [one, two] = [startWorker(world.store), startWorker(world.other)];
    await until(() => expect([...one.open(), ...two.open()].sort()).toEqual(uids));
    expect(one.begun.length + two.begun.length).toBe(uids.length);
    await one.stop();
    await until(() => expect([one.open(), two.open().sort()]).toEqual([[], uids]));
  });

  test.each([
    ['a dead worker', 0],
    ['a dead worker whose clock was ahead', HOUR],
  ])('the machines of %s are taken over', async (_, aheadMs) => {
    const { watches, db } = world.store;
    await db
      .insertInto('watchers')
      .values({ id: 'dead', seen_at: Date.now() + aheadMs })
      .execute();
    await watches.request('sbx_1');
    expect(await watches.claim('dead', 9)).toEqual(['sbx_1']);
    const heir = startWorker(world.other, { heartbeatTimeoutMs: 200 });
    await until(() => expect(heir.open()).toEqual(['sbx_1']));

    await heir.stop();
    expect(await watches.claim('dead', 9)).toEqual([]);
  });

  test('a worker that beats keeps its machines, however far behind its clock is', async () => {
    const { watches } = world.store;
    let seen_at = 0;
    const beat = jest.spyOn(watches, 'beat').mockImplementation(async () => [{ id: 'slow', seen_at: seen_at++ }]);
    const evict = jest.spyOn(watches, 'evict');
    startWorker(world.store, { heartbeatTimeoutMs: 40 });
    await until(() => beat.mock.calls.length > 10);
    expect(evict).not.toHaveBeenCalled();
  });

  test('an eviction that comes after a new beat does nothing', async () => {
    const { watches } = world.store;
    await watches.beat('woken');
    await watches.request('sbx_1');
    await watches.claim('woken', 9);
    await watches.evict({ id: 'woken', seen_at: 1 });
    expect(await watches.listShare('woken')).toEqual(['sbx_1']);
  });

  test('a watch begins again after a failure and when it is asked for anew, and ends with its lease', async () => {
    const { uid } = await rent(world.store, await newProject(world.store));
    const worker = startWorker(world.other, { heartbeatTimeoutMs: 400, failures: 1 });
    for (const times of [1, 2]) {
      await world.store.watches.request(uid);
      await until(() => expect([worker.begun.length, worker.open()]).toEqual([times, [uid]]));
    }
    await terminate(world.store, uid);
    await until(() => expect(worker.open()).toEqual([]));
  });
}
