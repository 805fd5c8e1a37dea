import { setTimeout as sleep } from 'node:timers/promises';
import { isLive } from '../../contract/lease';
import type { Lease } from '../../store/records/leases';
import type { Dependencies } from '../dependencies';

/** A chatty job changes its row many times a second, and not each change needs a look. */
const SHORTEST_PAUSE_MS = 1000;
/** A change is normally heard of at once. This is only for a notice that was lost. */
const LONGEST_PAUSE_MS = 300_000;

interface Follower {
  /** Gives the time at which it wants to look again, even if nothing changes. That may be infinity. */
  look(lease: Lease): Promise<number>;
  warn(error: unknown): void;
}

/** Has the follower look whenever the lease or one of its jobs changes, until the lease ends or `signal` aborts. */
export async function followLease(
  { store }: Dependencies,
  uid: string,
  signal: AbortSignal,
  { look, warn }: Follower,
): Promise<void> {
  while (!signal.aborted) {
    // Listening begins before the look, so that a change during it is not missed.
    const change = store.changes.listen([uid], signal);
    try {
      const lease = await store.leases.get(uid);
      if (!isLive(lease)) return;
      await change.wait(Math.min(await look(lease), Date.now() + LONGEST_PAUSE_MS));
    } catch (error) {
      warn(error);
    } finally {
      change.close();
    }
    await sleep(SHORTEST_PAUSE_MS, null, { signal }).catch(() => {});
  }
}
