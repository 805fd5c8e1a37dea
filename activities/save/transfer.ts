import { setTimeout as sleep } from 'node:timers/promises';
import { CANNOT_BE_READ, type Facts, type PathKey, reasonToSkip } from '../../machine/files/facts';
import type { SaveSession } from '../../machine/files/session';
import type { Draft } from '../../store/saves/draft';
import { type Content, type FileEntry, nameFromKey } from '../../store/saves/manifest';
import type { SaveWriter } from '../../store/saves/writer';

export interface Progress {
  /** The bytes of this save's files that are durably stored, by this save or an earlier one. */
  doneBytes: number;
  totalBytes: number;
  /** Bytes that are done outlast a broken link, so any more of them is progress, also in a file that is read again. */
  isKept?: boolean;
}

/** The pauses before a file that changed while it was read is read again. */
export const REREAD_PAUSES_MS = [100, 300, 900];

/** How many steps may wait for the store while the next bytes are read. Each holds up to a pack in memory. */
const STEPS_BEHIND = 2;

/** What the reading of small and of large files share in one save. */
export class Transfer {
  movedBytes = 0;
  /** Whether a listed file was gone when its turn came. */
  sawRemoval = false;
  private readonly progress: Progress;
  private readonly steps: Promise<void>[] = [];
  private lastStep: Promise<void> = Promise.resolve();

  constructor(
    readonly session: SaveSession,
    readonly writer: SaveWriter,
    readonly draft: Draft,
    readonly signal: AbortSignal,
    private readonly onProgress?: (progress: Progress) => void,
  ) {
    this.progress = { doneBytes: draft.count('kept').bytes, totalBytes: draft.count('kept', 'wanted').bytes };
    this.addProgress(0);
  }

  addProgress(doneBytes: number): void {
    this.progress.doneBytes += doneBytes;
    // A file may have grown since it was listed.
    this.progress.totalBytes = Math.max(this.progress.totalBytes, this.progress.doneBytes);
    this.onProgress?.({ ...this.progress, isKept: true });
  }

  /** Runs `step` after the earlier ones, and waits only if the store has fallen behind. A failure ends all later ones. */
  async inBackground(step: () => Promise<void>): Promise<void> {
    this.lastStep = this.lastStep.then(step);
    // It may fail before its turn to be awaited.
    this.lastStep.catch(() => {});
    this.steps.push(this.lastStep);
    if (this.steps.length > STEPS_BEHIND) await this.steps.shift();
  }

  /** Waits until all that was read is stored. */
  drain(): Promise<void> {
    return this.lastStep;
  }

  pause(ms: number): Promise<void> {
    return sleep(ms, undefined, { signal: this.signal });
  }

  /** Makes files durable. `stored` is the content that was written for them, and not reused. */
  async keep(entries: FileEntry[], stored: Content[]): Promise<void> {
    await this.writer.record({ kind: 'files', entries }, stored);
    for (const entry of entries) this.draft.keep(entry);
  }

  /** Whether a listed file is still one that can be read. If not, the draft is told why. */
  isStillReadable(key: PathKey, facts: Facts | undefined): facts is Facts {
    if (!facts || facts.type === 'folder') {
      this.sawRemoval = true;
      this.draft.omit(key, 'lacking', 'It was removed before it could be read.');
      return false;
    }
    const reason = reasonToSkip(facts);
    if (reason) this.draft.omit(key, 'skipped', reason);
    return reason === undefined;
  }

  giveUpChanging(key: PathKey): void {
    this.draft.omit(key, 'lacking', 'It kept changing while it was read.');
  }

  /** Its permissions allow a read, so the fault is the disk's, and any earlier copy must stay. */
  giveUpUnreadable(key: PathKey): void {
    this.draft.omit(key, 'lacking', CANNOT_BE_READ);
  }
}

export function toEntry({ key, mode, modifiedMs, stamp }: Facts, { sha256, size, parts }: Content): FileEntry {
  return { kind: 'file', ...nameFromKey(key), mode, modifiedMs, size, sha256, stamp, parts, provisional: true };
}
