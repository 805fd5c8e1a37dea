import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage } from '../../contract/errors';
import { newId } from '../../contract/ids';
import { UNCLAIMED_WATCHES, type Watcher } from '../../store/records/watches';
import type { Dependencies } from '../dependencies';

/** Watches one machine, and resolves once its lease needs that no more or `signal` has aborted. */
export type Watch = (uid: string, signal: AbortSignal) => Promise<void>;

const MOST_WATCHES = 5000;
/** A dead worker's machines are claimed in batches with a pause between, so that they spread over those that live. */
const CLAIMS_AT_ONCE = 100;
const CLAIM_PAUSE_MS = 50;
const BEATS_PER_TIMEOUT = 4;
/**
 * A worker is dead only once this one has seen it miss that many beats. Its time alone would not do: its clock may be
 * wrong, or the database may have been down for everyone.
 */
const LEAST_MISSED_BEATS = 2;
const RETRY_MS = 1000;

/**
 * The machines that one worker watches. The shares are kept in the store and a worker has one heartbeat for all of its
 * own, so a machine that is only watched costs Temporal nothing. For a moment two workers may watch the same machine,
 * which is safe: whatever a watch does can be repeated.
 */
export class WatchShare {
  private readonly id = newId('wkr');
  private readonly watching = new Map<string, AbortController>();
  private others = new Map<string, Watcher & { missedBeats: number }>();

  constructor(
    private readonly deps: Pick<Dependencies, 'store' | 'settings' | 'log'>,
    private readonly watch: Watch,
  ) {}

  /** Never throws. Once `stopped` aborts, it hands its machines to the other workers and resolves. */
  async run(stopped: AbortSignal): Promise<void> {
    const { store, settings } = this.deps;
    const beatMs = settings.timings.heartbeatTimeoutMs / BEATS_PER_TIMEOUT;
    let nextBeatAt = 0;
    while (!stopped.aborted) {
      // Listening begins before the look, so that a request during it is not missed.
      const change = store.changes.listen([UNCLAIMED_WATCHES], stopped);
      let mayBeMore = false;
      try {
        // This clock cannot be set back, as the time of day can.
        if (performance.now() >= nextBeatAt) {
          nextBeatAt = performance.now() + beatMs;
          await this.evictTheDead(await store.watches.beat(this.id));
        }
        mayBeMore = await this.updateShare();
      } catch (error) {
        // The watches that it has go on meanwhile.
        this.warn(error, 'could not update the share of machines to watch');
      }
      if (mayBeMore) await sleep(CLAIM_PAUSE_MS);
      else await change.wait(Date.now() + Math.ceil(nextBeatAt - performance.now()) + 1);
      change.close();
    }
    for (const uid of this.watching.keys()) this.stopWatching(uid);
    await store.watches.evict({ id: this.id }).catch((error) => this.warn(error, 'could not hand the watches over'));
  }

  private async evictTheDead(watchers: Watcher[]): Promise<void> {
    const { store, settings, log } = this.deps;
    const before = this.others;
    this.others = new Map();
    for (const watcher of watchers) {
      const last = before.get(watcher.id);
      const missedBeats = last?.seen_at === watcher.seen_at ? last.missedBeats + 1 : 0;
      this.others.set(watcher.id, { ...watcher, missedBeats });

      const isSilent = Date.now() - watcher.seen_at > settings.timings.heartbeatTimeoutMs;
      // A dead worker's last beat can lie in the future, if its clock was wrong.
      const hasMissedAll = missedBeats > BEATS_PER_TIMEOUT;
      if ((isSilent && missedBeats >= LEAST_MISSED_BEATS) || hasMissedAll) {
        log.warn({ worker: watcher.id }, 'a worker has gone silent, so its machines are taken over');
        await store.watches.evict(watcher);
      }
    }
  }

  /** Claims machines that nobody watches, and lets go of those that are no longer its own. True if more may be waiting. */
  private async updateShare(): Promise<boolean> {
    const { watches } = this.deps.store;
    const room = Math.max(0, Math.min(CLAIMS_AT_ONCE, MOST_WATCHES - this.watching.size));
    const claimed = await watches.claim(this.id, room);
    // One that it was watching already has been asked for anew.
    for (const uid of claimed) this.stopWatching(uid);

    const share = new Set(await watches.listShare(this.id));
    for (const uid of this.watching.keys()) if (!share.has(uid)) this.stopWatching(uid);
    for (const uid of share) if (!this.watching.has(uid)) void this.keepWatching(uid);
    return claimed.length === CLAIMS_AT_ONCE;
  }

  private stopWatching(uid: string): void {
    this.watching.get(uid)?.abort();
    this.watching.delete(uid);
  }

  /** Never throws: a watch that fails, as in an outage of the store or of Temporal, is begun again. */
  private async keepWatching(uid: string): Promise<void> {
    const controller = new AbortController();
    this.watching.set(uid, controller);
    while (!controller.signal.aborted) {
      try {
        await this.watch(uid, controller.signal);
        if (!controller.signal.aborted) await this.deps.store.watches.end(uid);
        return;
      } catch (error) {
        if (!controller.signal.aborted) this.warn(error, 'a watch failed, and is begun again', uid);
        await sleep(RETRY_MS, null, { signal: controller.signal }).catch(() => {});
      }
    }
  }

  private warn(error: unknown, message: string, sandbox_uid?: string): void {
    this.deps.log.warn({ sandbox_uid, error: errorMessage(error) }, message);
  }
}
