import { LRUCache } from 'lru-cache';

export interface Outage {
  firstFailureAt: number;
  lastFailureAt: number;
  /** What the last failure said. */
  message: string;
}

/** Orders are retried more often than this, so a failure that none has followed for this long is over. */
const FORGET_AFTER_MS = 120_000;
const MOST_ACCOUNTS = 1000;

/**
 * For each account, the run of failures that this worker's orders have met since the cloud last answered one.
 * It is kept by account and not by order, so that orders which are queueing learn of an outage before their own turn.
 */
export class Outages {
  private readonly byAccount = new LRUCache<string, Outage>({ max: MOST_ACCOUNTS, ttl: FORGET_AFTER_MS });

  recordFailure(accountId: string, message: string): void {
    const now = Date.now();
    const firstFailureAt = this.byAccount.get(accountId)?.firstFailureAt ?? now;
    this.byAccount.set(accountId, { firstFailureAt, lastFailureAt: now, message });
  }

  recordAnswer(accountId: string): void {
    this.byAccount.delete(accountId);
  }

  /** The account's outage, if its orders have kept failing for longer than `ms`. */
  findLongerThan(accountId: string, ms: number): Outage | undefined {
    const outage = this.byAccount.get(accountId);
    return outage && outage.lastFailureAt - outage.firstFailureAt > ms ? outage : undefined;
  }
}
