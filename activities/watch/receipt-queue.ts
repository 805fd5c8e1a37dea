import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage } from '../../contract/errors';
import type { Receipt } from '../../machine/runner/receipt';
import type { Runner } from '../../machine/runner/runner';
import type { Dependencies } from '../dependencies';
import { ReceiptHandler } from './receipts';

const RETRY_MS = 1000;
/** With more jobs than this waiting, `add` does not return, so that a flood of receipts cannot fill our memory. */
const MAX_WAITING_JOBS = 2000;
const BACKLOG_POLL_MS = 100;

/**
 * Acts on the receipts that come over one connection. Jobs are handled side by side, but each job's receipts one at a
 * time. A receipt says all that the earlier ones of its job did, so only the latest is kept.
 */
export class ReceiptQueue {
  private readonly latestByLabel = new Map<string, Receipt>();
  private readonly handler: ReceiptHandler;

  constructor(
    private readonly deps: Dependencies,
    private readonly sandboxUid: string,
    runner: Runner,
    /** What is still waiting then is dropped: the next connection reports every unfinished job again. */
    private readonly disconnected: AbortSignal,
  ) {
    this.handler = new ReceiptHandler(deps, sandboxUid, runner);
  }

  async add(receipt: Receipt): Promise<void> {
    const isBeingHandled = this.latestByLabel.has(receipt.label);
    this.latestByLabel.set(receipt.label, receipt);
    if (!isBeingHandled) void this.handleUntilCurrent(receipt.label);
    while (this.latestByLabel.size > MAX_WAITING_JOBS)
      await sleep(BACKLOG_POLL_MS, null, { signal: this.disconnected });
  }

  /** Never throws: a receipt that could not be acted on is tried again. */
  private async handleUntilCurrent(label: string): Promise<void> {
    let receipt = this.latestByLabel.get(label);
    while (receipt && !this.disconnected.aborted) {
      try {
        await this.handler.handle(receipt);
        const isStillLatest = this.latestByLabel.get(label) === receipt;
        if (isStillLatest) this.latestByLabel.delete(label);
      } catch (error) {
        const fields = { sandbox_uid: this.sandboxUid, label, error: errorMessage(error) };
        this.deps.log.warn(fields, 'could not act on a receipt');
        await sleep(RETRY_MS);
      }
      receipt = this.latestByLabel.get(label);
    }
  }
}
