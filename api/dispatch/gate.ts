import { TokenBucket } from 'limiter';
import { type Refusal, rateLimited } from '../../contract/errors';
import { LIMITS } from '../../contract/limits';
import { LaunchQueues } from './launch-queues';

/** A caller that has been quiet may make two seconds' worth of calls at once. */
const BURST_CALLS = 2 * LIMITS.callsPerSecond;

interface Usage {
  openCalls: number;
  allowance: TokenBucket;
}

/** Keeps one caller from crowding out another, and ends all waits when the gateway stops. */
export class Gate {
  draining = false;
  readonly launches = new LaunchQueues();
  private readonly usageByCaller = new Map<string, Usage>();
  private readonly openCalls = new Set<AbortController>();

  /** Runs `work` as one of a caller's calls, with a signal that aborts when the caller has gone or the gateway stops. */
  async admit<T>(
    callerId: string,
    callerGone: AbortSignal | undefined,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const usage = this.findUsage(callerId);
    if (usage.openCalls >= LIMITS.heldCalls) throw pastLimit(`${LIMITS.heldCalls} calls at once. Let some end first`);
    if (!usage.allowance.tryRemoveTokens(1)) {
      throw pastLimit(`${LIMITS.callsPerSecond} calls a second. Use wait_seconds instead of polling`);
    }
    const call = new AbortController();
    const abort = (): void => call.abort();
    if (this.draining || callerGone?.aborted) abort();
    callerGone?.addEventListener('abort', abort);
    this.openCalls.add(call);
    usage.openCalls++;
    try {
      return await work(call.signal);
    } finally {
      usage.openCalls--;
      this.openCalls.delete(call);
      callerGone?.removeEventListener('abort', abort);
    }
  }

  /** How many calls and waits are open now. */
  get held(): number {
    return this.openCalls.size;
  }

  /** Ends every wait, now and from now on. Calls still do their work. */
  drain(): void {
    this.draining = true;
    for (const call of this.openCalls) call.abort();
  }

  private findUsage(callerId: string): Usage {
    const known = this.usageByCaller.get(callerId);
    if (known) return known;
    const allowance = new TokenBucket({
      bucketSize: BURST_CALLS,
      tokensPerInterval: LIMITS.callsPerSecond,
      interval: 'second',
    });
    // The library's buckets start empty, which would refuse a caller's first call.
    allowance.content = BURST_CALLS;
    const usage = { openCalls: 0, allowance };
    this.usageByCaller.set(callerId, usage);
    return usage;
  }
}

const pastLimit = (limit: string): Refusal => rateLimited(`A key may make ${limit}.`, 1);
