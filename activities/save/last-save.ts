import type { Machine } from '../../machine/ssh/pool';
import type { Store } from '../../store';
import type { FileRow } from '../../store/records/files';
import { takesSaves } from '../../store/saves';
import type { CloseOptions } from '../../store/saves/closing';
import type { Dependencies } from '../dependencies';
import { isFinal, retryWhileProgressing } from './retry';
import { closeSave, SaveInterrupted, type SaveResult, saveFromMachine } from './save';
import type { SaveTarget } from './targets';
import type { Progress } from './transfer';

/** Makes one save of a target, and counts the bytes that it moved, also if it is cut short. */
export async function saveTarget(
  { store }: Dependencies,
  machine: Machine,
  { artifact, tree, readMoreStamps }: SaveTarget,
  signal: AbortSignal,
  onProgress?: (progress: Progress) => void,
): Promise<SaveResult> {
  let storedBefore: number | undefined;
  let movedBytes = 0;
  const noteProgress = (progress: Progress): void => {
    storedBefore ??= progress.doneBytes;
    movedBytes = Math.max(movedBytes, progress.doneBytes - storedBefore);
    onProgress?.(progress);
  };
  try {
    const request = { ...tree, artifactId: artifact.id, signal, onProgress: noteProgress };
    if (readMoreStamps)
      request.leaveOutStamps = new Set([...(tree.leaveOutStamps ?? []), ...(await readMoreStamps(machine))]);
    const result = await saveFromMachine(store, machine, request);
    movedBytes = result.movedBytes;
    return result;
  } finally {
    await store.transfers.countSaved(artifact.sandbox_uid, artifact.job_id, movedBytes);
  }
}

/**
 * Saves a target for the last time, waiting through outages for as long as it gets further, and closes its artifact
 * with whatever is stored by then. It throws only if it is cancelled, or if the database is down.
 */
export async function saveForLastTime(
  deps: Dependencies,
  target: SaveTarget,
  cancelled: AbortSignal,
  { keepMs }: { keepMs?: number } = {},
): Promise<FileRow> {
  const { store } = deps;
  const { id, job_id, sandbox_uid } = target.artifact;
  const created = await store.files.create(target.artifact);
  if (created.status !== 'uploading') return created;
  try {
    return await retryWhileProgressing(
      deps,
      { id: job_id ?? id, sandbox_uid },
      cancelled,
      async (machine, signal, onProgress) => {
        // An earlier try may have got as far as closing the artifact.
        const artifact = await store.files.find(id);
        if (artifact && takesSaves(artifact)) await saveTarget(deps, machine, target, signal, onProgress);
        return closeSave(store, id, { keepMs });
      },
    );
  } catch (error) {
    if (cancelled.aborted || !isFinal(error)) throw error;
    return closeIfStoreAllows(store, id, { keepMs, cutShortBy: error.message });
  }
}

/** No job and no lease waits for a store that will not take the closing. The artifact stays `uploading` for the sweep. */
export async function closeIfStoreAllows(store: Store, id: string, options: CloseOptions): Promise<FileRow> {
  try {
    return await closeSave(store, id, options);
  } catch (error) {
    const halfClosed = error instanceof SaveInterrupted && (await store.files.find(id));
    if (!halfClosed) throw error;
    return halfClosed;
  }
}

/** A sentence on what a closed artifact lacks of `what`, such as "its outputs". Null if it lacks nothing. */
export function describeShortfall(what: string, artifact: FileRow): string | null {
  if (artifact.status === 'partial' || artifact.status === 'uploading')
    return `Not all of ${what} were kept: ${artifact.error}`;
  if (artifact.status !== 'available')
    return `${what[0]?.toUpperCase()}${what.slice(1)} were not kept: ${artifact.error}`;
  return artifact.skipped === '[]' ? null : `Some of ${what} were skipped.`;
}
