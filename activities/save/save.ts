import { createHash } from 'node:crypto';
import prettyBytes from 'pretty-bytes';
import { Refusal } from '../../contract/errors';
import type { Skipped } from '../../contract/files';
import { LIMITS } from '../../contract/limits';
import { type Found, listTree, type Tree } from '../../machine/files/listing';
import { SaveSession } from '../../machine/files/session';
import { type Command, Unreachable } from '../../machine/ssh/connection';
import { type Machine, MachineRefused } from '../../machine/ssh/pool';
import type { Store } from '../../store';
import { StoreFailed, StoreUnavailable } from '../../store/errors';
import type { FileRow } from '../../store/records/files';
import type { CloseOptions } from '../../store/saves/closing';
import { commitDraft, loadStored, NOT_REACHED } from '../../store/saves/commit';
import { Draft, type SaveEnding } from '../../store/saves/draft';
import { ContentDamaged } from '../../store/saves/errors';
import type { SaveWriter } from '../../store/saves/writer';
import { saveLargeFiles } from './large-files';
import { saveSmallFiles } from './small-files';
import { type Progress, Transfer } from './transfer';

export interface SaveRequest extends Tree {
  artifactId: string;
  /** Past this the largest files are left, and named. */
  maxBytes?: number;
  /** Files with these stamps are in storage already, and are left out without a word. */
  leaveOutStamps?: Set<string>;
  signal: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

export interface SaveResult {
  whole: boolean;
  /** Of the artifact as it now stands. */
  fileCount: number;
  savedBytes: number;
  /** The bytes of files that this save read from the machine. */
  movedBytes: number;
  /** The first of the files that are missing or out of date, each with the reason. */
  lacking: Skipped[];
}

/** An outage stopped a save. What it had finished is kept, and the next save goes on from there. */
export class SaveInterrupted extends Error {
  override readonly name = 'SaveInterrupted';

  constructor(
    readonly outage: 'link' | 'store',
    cause: Error,
  ) {
    super(cause.message, { cause });
  }
}

/** A file that goes before its turn was probably replaced by one that the listing lacks, so the tree is listed again. */
const MOST_LISTINGS = 3;
const REFUSAL_EXIT_CODE = 66;

/**
 * Makes one save into an artifact, and leaves it `uploading`. Whatever it throws, the files that it finished are kept:
 * `SaveInterrupted` for an outage, a `Refusal` that trying again would meet too, `SaveSuperseded` if the artifact is
 * closed or a newer save has begun, or the signal's reason.
 */
export async function saveFromMachine(store: Store, machine: Machine, request: SaveRequest): Promise<SaveResult> {
  try {
    request.signal.throwIfAborted();
    const writer = await store.saves.begin(request.artifactId);
    return await withSession(machine, request, async (session) => {
      let movedBytes = 0;
      for (let listings = 1; ; listings++) {
        const pass = await saveOnce(session, writer, request);
        movedBytes += pass.movedBytes;
        if (pass.sawRemoval && listings < MOST_LISTINGS) continue;
        const { file_count, saved_bytes } = writer.artifact;
        const whole = writer.pointer?.shortfall === null;
        return { whole, fileCount: file_count ?? 0, savedBytes: saved_bytes ?? 0, movedBytes, lacking: pass.lacking };
      }
    });
  } catch (error) {
    request.signal.throwIfAborted();
    throw classifyError(error);
  }
}

/**
 * Ends all saving into an artifact: `available` if its last save was whole and nothing cut it short, `partial` if it
 * holds any file, and else `failed`. It needs no machine, and does nothing to an artifact that is closed.
 */
export function closeSave(store: Store, artifactId: string, options: CloseOptions = {}): Promise<FileRow> {
  return store.saves.close(artifactId, options).catch((error) => Promise.reject(classifyError(error)));
}

export function classifyError(error: unknown): unknown {
  if (error instanceof StoreUnavailable || error instanceof StoreFailed) return new SaveInterrupted('store', error);
  if (error instanceof MachineRefused && error.code === REFUSAL_EXIT_CODE)
    return new Refusal('not_found', error.message);
  // Any other exit is that of a program that was killed, or could not be started for want of memory.
  if (error instanceof Unreachable || error instanceof MachineRefused) return new SaveInterrupted('link', error);
  return error;
}

/** Returns only once `work` has, also when the link breaks, and does not mind what becomes of the link afterwards. */
export async function withSession<T>(
  machine: Machine,
  { folder, signal }: Pick<SaveRequest, 'folder' | 'signal'>,
  work: (session: SaveSession) => Promise<T>,
): Promise<T> {
  let working: Promise<T> | undefined;
  async function converse(command: Command): Promise<T> {
    working = work(new SaveSession(command));
    const result = await working;
    command.stdin.end();
    return result;
  }
  try {
    return await machine.transfer(['serve', folder], signal, converse, 'save');
  } catch (error) {
    if (working) return working;
    throw error;
  }
}

interface Pass {
  movedBytes: number;
  lacking: Skipped[];
  sawRemoval: boolean;
}

/** Lists the tree, reads what is new, and writes a manifest. */
async function saveOnce(session: SaveSession, writer: SaveWriter, request: SaveRequest): Promise<Pass> {
  const maxBytes = Math.min(request.maxBytes ?? LIMITS.saveBytes, LIMITS.saveBytes);
  const draft = new Draft();
  try {
    const hash = createHash('sha256');
    const problem = await listTree(session, request, (found) => {
      if (found.kind === 'file' && request.leaveOutStamps?.has(found.stamp)) return;
      hash.update(summarize(found));
      draft.addListed(found);
    });
    const listingHash = hash.digest('hex');

    const isUnchanged = !problem && listingHash === writer.pointer?.listingHash && !(await writer.lastRecordedAt());
    if (isUnchanged && (await writer.packs.haveAll(writer.pointer?.content.parts ?? []))) {
      await writer.update({ saved_at: Date.now(), save_unfinished: 0 });
      const savedBytes = writer.artifact.saved_bytes ?? 0;
      request.onProgress?.({ doneBytes: savedBytes, totalBytes: savedBytes });
      return { movedBytes: 0, lacking: [], sawRemoval: false };
    }

    await loadStored(writer, draft).catch((error) => {
      // The machine still has its files, so a damaged manifest only means that more of them are read.
      if (!(error instanceof ContentDamaged)) throw error;
    });
    const limit = `${prettyBytes(maxBytes, { binary: true })} and ${LIMITS.saveFiles} files`;
    draft.leaveOutPast(maxBytes, LIMITS.saveFiles, `It did not fit in the save's limit of ${limit}.`);

    await writer.recordWanted(draft.largestWanted());
    const transfer = new Transfer(session, writer, draft, request.signal, request.onProgress);
    await readWantedFiles(transfer, maxBytes);
    const { movedBytes, sawRemoval } = transfer;
    let ending: SaveEnding = 'whole';
    if (problem || sawRemoval) ending = 'cut_short';
    else if (draft.count('lacking').files > 0) ending = 'lacking';
    const lacking = await commitDraft(writer, draft, { ending, problem, listingHash, savedAt: Date.now() });
    return { movedBytes, lacking, sawRemoval };
  } finally {
    draft.close();
  }
}

/** All that a manifest takes from the listing, and all that tells whether a file has changed. */
function summarize(found: Found): string {
  const details = found.kind === 'skipped' ? found.reason : `${found.stamp} ${found.linkTarget}`;
  return `${found.key}\0${details}\0`;
}

async function readWantedFiles(transfer: Transfer, maxBytes: number): Promise<void> {
  const { writer, draft } = transfer;
  const spareBytes = Math.max(0, maxBytes - draft.count('kept', 'wanted').bytes);
  try {
    await saveSmallFiles(transfer);
    await saveLargeFiles(transfer, spareBytes);
  } catch (error) {
    await transfer.drain().catch(() => {});
    // The journal already holds all that was finished. A manifest adds that it can be read at once, and names the rest.
    try {
      draft.giveUpWanted(NOT_REACHED);
      await commitDraft(writer, draft, { ending: 'cut_short', savedAt: Date.now() });
    } catch {
      // The first error is the one to report.
    }
    throw error;
  }
}
