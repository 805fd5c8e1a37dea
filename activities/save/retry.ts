import { setTimeout as sleep } from 'node:timers/promises';
import prettyMs from 'pretty-ms';
import { errorMessage, Refusal } from '../../contract/errors';
import { HostKeyChanged } from '../../machine/ssh/connection';
import { type Machine, MachineRefused } from '../../machine/ssh/pool';
import { StoreFailed, StoreUnavailable } from '../../store/errors';
import type { TransferRef, TransferRow } from '../../store/records/transfers';
import { askCloudAboutSilence } from '../cloud/outage';
import { connectToMachine, type Dependencies } from '../dependencies';
import { SaveInterrupted } from './save';
import type { Progress } from './transfer';

/** One try at a save or a copy. It must stop when `signal` aborts. */
export type Attempt<T> = (
  machine: Machine,
  signal: AbortSignal,
  onProgress: (progress: Progress) => void,
) => Promise<T>;

export class TransferStalled extends Error {
  override readonly name = 'TransferStalled';
}

const TICK_MS = 1000;
const FIRST_PAUSE_MS = 200;

/** Whether trying again would meet the same answer. An outage is never final. */
export const isFinal = (error: unknown): error is Error =>
  [Refusal, MachineRefused, HostKeyChanged, TransferStalled].some((kind) => error instanceof kind);

function isStoreOutage(error: unknown): boolean {
  if (error instanceof SaveInterrupted) return error.outage === 'store';
  return error instanceof StoreFailed || error instanceof StoreUnavailable;
}

/** The sentence that says why a transfer was given up. */
export function describeStall(stallMs: number, problem: string | null | undefined): string {
  return [`It made no progress for ${prettyMs(stallMs, { verbose: true })}.`, problem].filter(Boolean).join(' ');
}

/**
 * Counts the time in which a transfer gets no further, and shows its progress to callers. It
 * counts ticks and does not read the clock, so time in which no worker ran does not count.
 */
class StallClock {
  /** While this is set, the clock stands still. */
  outageIsOurs = false;
  private readonly stalled = new AbortController();
  private readonly ticker = setInterval(() => this.tick(), TICK_MS);
  private lastReported: number | undefined;
  private writing: Promise<void> | undefined;

  constructor(
    private readonly deps: Dependencies,
    private readonly row: TransferRow,
    /** A transfer that ends before its first tick is never written at all. */
    private isStored: boolean,
  ) {}

  get signal(): AbortSignal {
    return this.stalled.signal;
  }

  readonly noteProgress = ({ doneBytes, totalBytes, isKept }: Progress): void => {
    this.outageIsOurs = false;
    this.row.total_bytes = totalBytes;
    const storedMore = isKept === true && doneBytes > (this.lastReported ?? doneBytes);
    this.lastReported = doneBytes;
    // A copy that starts over has made no progress until it passes the point where it last broke.
    if (!storedMore && doneBytes <= this.row.done_bytes) return;
    Object.assign(this.row, { done_bytes: doneBytes, stalled_ms: 0, problem: null });
  };

  noteProblem(problem: string): void {
    this.row.problem = problem;
    this.lastReported = undefined;
    this.write();
  }

  /** A transfer that is not over keeps its row, from which the next attempt of the activity goes on. */
  async stop({ isOver }: { isOver: boolean }): Promise<void> {
    clearInterval(this.ticker);
    await this.writing;
    if (isOver && this.isStored) await this.deps.store.transfers.end(this.row);
  }

  private tick(): void {
    const { stallMs } = this.deps.settings.timings;
    if (!this.outageIsOurs) this.row.stalled_ms += TICK_MS;
    if (this.row.stalled_ms >= stallMs)
      this.stalled.abort(new TransferStalled(describeStall(stallMs, this.row.problem)));
    this.write();
  }

  /** The database may be the very thing that is down, and that must not end the transfer. */
  private write(): void {
    this.isStored = true;
    this.writing ??= this.deps.store.transfers
      .report({ ...this.row })
      .catch(() => {})
      .finally(() => {
        this.writing = undefined;
      });
  }
}

/**
 * Tries a save or a copy again and again, through outages of the link and of the store, for as long as it gets
 * further. It throws an error that `isFinal`, such as `TransferStalled`, or else the reason of `cancelled`.
 */
export async function retryWhileProgressing<T>(
  deps: Dependencies,
  transfer: TransferRef,
  cancelled: AbortSignal,
  attempt: Attempt<T>,
): Promise<T> {
  const earlier = await deps.store.transfers.find(transfer.id);
  const fresh = { ...transfer, done_bytes: 0, total_bytes: null, stalled_ms: 0, problem: null };
  const clock = new StallClock(deps, earlier ?? fresh, earlier !== undefined);
  const signal = AbortSignal.any([cancelled, clock.signal]);
  let isOver = true;
  try {
    return await retry(deps, transfer.sandbox_uid, clock, signal, attempt);
  } catch (error) {
    const cause = signal.aborted ? signal.reason : error;
    isOver = isFinal(cause);
    throw cause;
  } finally {
    await clock.stop({ isOver });
  }
}

async function retry<T>(
  deps: Dependencies,
  uid: string,
  clock: StallClock,
  signal: AbortSignal,
  attempt: Attempt<T>,
): Promise<T> {
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(pauseMs * 2, deps.settings.timings.pollMs)) {
    signal.throwIfAborted();
    // The lease is read each time, because its machine may have moved to another address.
    const lease = await deps.store.leases.get(uid);
    try {
      return await attempt(connectToMachine(deps, lease), signal, clock.noteProgress);
    } catch (error) {
      if (signal.aborted || isFinal(error)) throw error;
      const storeIsDown = isStoreOutage(error);
      clock.noteProblem(`${storeIsDown ? 'Waiting for the store' : 'Waiting for the machine'}: ${errorMessage(error)}`);
      clock.outageIsOurs = !storeIsDown && (await askCloudAboutSilence(deps, lease)).outageIsOurs;
    }
    await sleep(pauseMs, null, { signal });
  }
}
