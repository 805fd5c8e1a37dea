import { setMaxListeners } from 'node:events';
import { Gate } from '../../../api/dispatch/gate';
import { LIMITS } from '../../../contract/limits';
import { Changes } from '../../../store/db/changes';

describe('the gate', () => {
  beforeEach(() => jest.useFakeTimers());
  afterEach(() => jest.useRealTimers());
  const quick = async () => 'done';

  test('lets a key make two seconds of calls at once, then only its rate', async () => {
    const gate = new Gate();
    const admitted = async (who: string) => {
      const calls = await Promise.allSettled(
        Array.from({ length: 3 * LIMITS.callsPerSecond }, () => gate.admit(who, undefined, quick)),
      );
      return calls.filter(({ status }) => status === 'fulfilled').length / LIMITS.callsPerSecond;
    };
    expect([await admitted('a'), await admitted('a'), await admitted('b')]).toEqual([2, 0, 2]);
    jest.advanceTimersByTime(1000);
    expect(await admitted('a')).toBe(1);
  });

  test("holds only so many of a key's calls, and a drain ends them", async () => {
    const gate = new Gate();
    const waits = Array.from({ length: LIMITS.heldCalls }, () => {
      jest.advanceTimersByTime(10);
      return gate.admit('a', undefined, (signal) => new Promise((end) => signal.addEventListener('abort', end)));
    });
    await expect(gate.admit('a', undefined, quick)).rejects.toMatchObject({ code: 'rate_limited' });
    expect(await gate.admit('b', undefined, quick)).toBe('done');
    gate.drain();
    await Promise.all(waits);
    expect(gate.held).toBe(0);
  });

  /** Sends `count` launches, whose jobs start only when `start` is called. */
  function flood(gate: Gate, project: string, count: number, signal = new AbortController().signal) {
    setMaxListeners(0, signal);
    const submitted: number[] = [];
    const refused = [];
    const starts: (() => void)[] = [];
    for (let n = 0; n < count; n++) {
      const awaitStart = () => new Promise<void>((start) => starts.push(start));
      gate.launches
        .inTurn(project, signal, { submit: async () => submitted.push(n), awaitStart })
        .catch((error) => refused.push(error));
    }
    return { submitted, refused, start: () => starts.shift()() };
  }

  test("lets a few of a project's launches through, queues more in order, and refuses the rest at once", async () => {
    const gate = new Gate();
    const [greedy, other] = [flood(gate, 'a', 300), flood(gate, 'b', 1)];
    await jest.advanceTimersByTimeAsync(0);
    expect([greedy.submitted, other.submitted]).toEqual([[0, 1, 2, 3], [0]]);
    expect(greedy.refused).toHaveLength(300 - LIMITS.launchesAtOnce - LIMITS.waitingLaunches);
    expect(greedy.refused[0]).toMatchObject({ code: 'rate_limited', details: { retry_after_seconds: 5 } });
    greedy.start();
    await jest.advanceTimersByTimeAsync(0);
    expect(greedy.submitted).toEqual([0, 1, 2, 3, 4]);
  });

  test('passes on the turn of a job that never starts, and refuses what has waited too long', async () => {
    const gate = new Gate();
    const stuck = flood(gate, 'a', 100);
    await jest.advanceTimersByTimeAsync(2000);
    expect(stuck.submitted).toHaveLength(2 * LIMITS.launchesAtOnce);
    await jest.advanceTimersByTimeAsync(LIMITS.launchWaitMs);
    expect(stuck.submitted.length + stuck.refused.length).toBe(100);
    expect(stuck.refused.length).toBeGreaterThan(50);
    expect(flood(gate, 'a', 9).submitted).toHaveLength(LIMITS.launchesAtOnce);
  });

  test('never launches for a caller who left the queue', async () => {
    const gone = new AbortController();
    const { submitted, refused } = flood(new Gate(), 'a', 10, gone.signal);
    gone.abort();
    await jest.advanceTimersByTimeAsync(LIMITS.launchWaitMs);
    expect([submitted.length, refused.length]).toEqual([4, 6]);
  });

  test('a crowd of waits on one job is woken in turns, all of it, and holds up no other wait', async () => {
    const changes = new Changes();
    const woken = { crowded: 0, other: 0 };
    for (const topic of [...Array(LIMITS.heldCalls).fill('crowded'), 'other']) {
      const change = changes.listen([topic]);
      void change.wait(Date.now() + 30_000).then(() => {
        woken[topic]++;
        change.close();
      });
    }
    changes.publish('crowded', 'crowded', 'other');
    await jest.advanceTimersByTimeAsync(0);
    expect(woken).toEqual({ crowded: 16, other: 1 });
    await jest.advanceTimersByTimeAsync(1500);
    expect(woken.crowded).toBe(LIMITS.heldCalls);
  });
});
