import { createHash } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { Refusal } from '../../contract/errors';
import type { Extent } from '../../contract/job';
import { LIMITS } from '../../contract/limits';
import type { FolderItem, View, ViewRange } from '../../contract/view';
import { isWithin } from '../../machine/files/paths';
import { toIsoTime } from '../../machine/files/read';
import type { FileRow } from '../../store/records/files';
import { ContentDamaged } from '../../store/saves/errors';
import type { Entry, FileEntry } from '../../store/saves/manifest';
import type { StoredTree } from '../../store/saves/trees';
import type { ProjectContext } from '../context';
import { entriesToShow, listSecretsToMask, viewFile, viewFolder } from './view';

/** An artifact or an object, and the folder at which its files are to be seen. */
export interface Mount {
  source: FileRow;
  folder: string;
}

export interface StoredView {
  view: View;
  /** Only for a file: what holds it, and its entry there. */
  found?: { source: FileRow; entry: FileEntry };
}

/**
 * Views a path among stored files. Where several mounts have it, the first one's file is shown, and their folders are
 * merged. Undefined if none has it.
 */
export async function viewStored(
  context: ProjectContext,
  mounts: Mount[],
  path: string,
  range: ViewRange,
): Promise<StoredView | undefined> {
  const items = new Map<string, FolderItem>();
  let isFolder = path === '.';
  try {
    for (const { source, folder } of mounts.filter((mount) => areRelated(mount.folder, path))) {
      const tree = context.store.saves.tree(source, AbortSignal.timeout(LIMITS.callMs));
      for await (const entry of tree.entries()) {
        const entryPath = folder === '.' ? entry.path : `${folder}/${entry.path}`;
        if (!holds(path, entryPath)) continue;
        if (entryPath === path && entry.kind === 'file') {
          if (isFolder) continue;
          const file = { path, size: entry.size, read: (extent: Extent) => readStored(tree, entry, extent) };
          const view = await viewFile(file, range, () => listSecretsToMask(context, source.sandbox_uid));
          return { view, found: { source, entry } };
        }
        isFolder = true;
        if (entryPath !== path) addItem(items, path, entryPath, entry);
      }
    }
  } catch (error) {
    throw error instanceof ContentDamaged ? new Refusal('not_found', error.message) : error;
  }
  if (!isFolder) return undefined;
  const shown = entriesToShow(range);
  const sorted = [...items.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
  return { view: viewFolder(path, sorted.slice(shown.start, shown.end + 1), shown) };
}

const holds = (folder: string, path: string): boolean => folder === '.' || isWithin(folder, path);
const areRelated = (a: string, b: string): boolean => holds(a, b) || holds(b, a);

/** A save of `a/b` has no entry for `a`, so a folder is also known by what lies in it. */
function addItem(items: Map<string, FolderItem>, folder: string, entryPath: string, entry: Entry): void {
  const slash = entryPath.indexOf('/', folder === '.' ? 0 : folder.length + 1);
  const path = slash < 0 ? entryPath : entryPath.slice(0, slash);
  if (items.has(path)) return;
  const size_bytes = slash < 0 && entry.kind === 'file' ? entry.size : null;
  const modified_at = slash < 0 ? toIsoTime(entry.modifiedMs) : null;
  items.set(path, { path, kind: size_bytes === null ? 'folder' : 'file', size_bytes, modified_at });
}

/** A stored file never shrinks, so too few bytes are damage. If all of the file is read, its hash is checked too. */
async function readStored(tree: StoredTree, file: FileEntry, extent: Extent): Promise<Buffer> {
  for await (const { bytes } of tree.read([{ file, ...extent }])) {
    // Leaving this loop closes the blob, so the bytes must have arrived by then.
    const read = await buffer(asAsync(bytes));
    const isComplete = read.length === extent.end - extent.start;
    const hasWrongHash = read.length === file.size && createHash('sha256').update(read).digest('hex') !== file.sha256;
    if (isComplete && !hasWrongHash) return read;
  }
  throw new ContentDamaged(JSON.stringify(file.path));
}

async function* asAsync(chunks: AsyncIterable<Buffer> | Iterable<Buffer>): AsyncGenerator<Buffer> {
  yield* chunks;
}
