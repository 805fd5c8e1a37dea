import { setTimeout as sleep } from 'node:timers/promises';
import { ProviderError } from '../provider';

/** A call that would queue for longer is refused, so that the wait happens in a durable timer and not in memory. */
const LONGEST_WAIT_MS = 5_000;
const LONGEST_URGENT_WAIT_MS = 20_000;

/**
 * Spaces out one account's calls in this process, to stay within a cloud's published rate limit.
 *
 * A token bucket such as the `limiter` package's cannot do this. It does not say how long a new call would wait behind
 * those that are queued already, which is what decides between queueing and refusing. Nor can it pause for as long as
 * a cloud's `Retry-After` asks.
 */
export class Pace {
  private nextFreeAt = 0;
  private pausedUntil = 0;

  /** After a quiet time, up to `burst` calls go at once. That is only for a cloud that counts calls over a long window. */
  constructor(
    private readonly intervalMs: number,
    private readonly burst = 1,
  ) {}

  /**
   * Waits for this call's turn, or throws `retry_later` with the time to wait. An `urgent` call, such as a delete, may
   * queue for longer than the others, so that a burst of them cannot starve it.
   */
  async turn(urgent = false): Promise<void> {
    const now = Date.now();
    const oldestUnusedTurn = now - (this.burst - 1) * this.intervalMs;
    const turnAt = Math.max(oldestUnusedTurn, this.nextFreeAt, this.pausedUntil);
    const waitMs = turnAt - now;
    if (waitMs > (urgent ? LONGEST_URGENT_WAIT_MS : LONGEST_WAIT_MS)) {
      // A pause means that the cloud has turned a call away. Without one, only our own calls are in the way.
      const isRoutineWait = this.pausedUntil <= now;
      throw new ProviderError('retry_later', "Waiting for the cloud's rate limit.", waitMs, { isRoutineWait });
    }
    this.nextFreeAt = turnAt + this.intervalMs;
    if (waitMs > 0) await sleep(waitMs);
  }

  /** Gives out no turn for the next `ms`, because the cloud has asked us to slow down. */
  pause(ms: number): void {
    this.pausedUntil = Math.max(this.pausedUntil, Date.now() + ms);
  }
}

/**
 * Lets any number of callers share few reads of one list. A read starts no sooner than `restMs` after the last ended.
 *
 * Each caller gets the result of a read that began after it asked, so a machine that is missing from it is not just too
 * new. That is why this is no cache: `lru-cache`'s `fetch` would hand a caller the read that is under way already.
 */
export function sharedRead<T>(restMs: number, read: () => Promise<T>): () => Promise<T> {
  let currentReadEnded: Promise<void> = Promise.resolve();
  let nextRead: Promise<T> | undefined;
  let restUntil = 0;

  async function readAfterRest(): Promise<T> {
    await currentReadEnded;
    const restLeftMs = restUntil - Date.now();
    if (restLeftMs > 0) await sleep(restLeftMs);

    // This read begins now, so whoever asks from here on must wait for another.
    nextRead = undefined;
    const result = read();
    currentReadEnded = Promise.allSettled([result]).then(() => {
      restUntil = Date.now() + restMs;
    });
    return result;
  }

  return () => {
    nextRead ??= readAfterRest();
    return nextRead;
  };
}
