import { isKept } from '../../contract/files';
import { LIMITS } from '../../contract/limits';
import type { Store } from '..';
import { isDownloadable } from '../records/files';

/** Older files count as not stored. That errs towards saving a file twice, and bounds time and memory. */
const MOST_ARTIFACTS = 200;

/**
 * The stamps of a machine's files that are safe in storage. A stamp is a file's inode, size and times, so a file on
 * the machine that still has one of these has not changed since it was saved. `alsoUnfinished` adds the last save of
 * each artifact that is still being saved into.
 */
export async function storedStamps(
  store: Store,
  uid: string,
  { except, alsoUnfinished = false }: { except?: string; alsoUnfinished?: boolean } = {},
): Promise<Set<string>> {
  const stamps = new Set<string>();
  for (const artifact of await store.files.fromMachine(uid, MOST_ARTIFACTS)) {
    const counts = alsoUnfinished ? isDownloadable(artifact) : isKept(artifact);
    if (!counts || artifact.id === except) continue;
    try {
      for await (const entry of store.saves.entries(artifact)) {
        if (entry.kind === 'file') stamps.add(entry.stamp);
        if (stamps.size >= LIMITS.saveFiles) return stamps;
      }
    } catch {
      // What cannot be read now is not known to be safe.
    }
  }
  return stamps;
}
