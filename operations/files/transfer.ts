import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { Readable } from 'node:stream';
import { Refusal } from '../../contract/errors';
import { LIMITS } from '../../contract/limits';
import {
  ARTIFACT,
  downloadName,
  downloadSize,
  type FileRow,
  isDownloadable,
  StoreFailed,
} from '../../store/records/files';
import { ContentDamaged } from '../../store/saves/errors';
import { type FileEntry, keyFromName, type PathKey } from '../../store/saves/manifest';
import { type StoredTree, wholeFile } from '../../store/saves/trees';
import type { ServiceContext } from '../context';

/**
 * The bytes of uploads and downloads. These find a file in any project, so call them only for the holder of a signed
 * URL. For the same reason they are left out of the list of operations that tools can reach.
 */

export interface Upload {
  bytes: AsyncIterable<Buffer>;
  /** What the sender says is coming, so that too large a file is refused before it is sent. */
  declaredSize?: number;
  /** The bytes are a tar although the object is one file. That lets a sender leave out what the project has. */
  isArchive?: boolean;
}

export interface Download {
  name: string;
  size: number | null;
  bytes: Readable;
}

/** All of an artifact or an object, or with `key` one of its files. */
export async function openDownload(context: ServiceContext, id: string, key?: PathKey): Promise<Download> {
  const { files, saves } = context.store;
  const file = await getFile(context, id);
  if (key === undefined) return { name: downloadName(file), size: downloadSize(file), bytes: await files.open(file) };
  const tree = saves.tree(file);
  for await (const entry of isDownloadable(file) ? tree.entries() : []) {
    if (entry.kind !== 'file' || keyFromName(entry) !== key) continue;
    const bytes = Readable.from(readChecked(tree, entry), { objectMode: false });
    return { name: posix.basename(entry.path), size: entry.size, bytes };
  }
  throw new Refusal('not_found', 'That file is no longer kept.');
}

/** The last bytes are held back until the hash is known to be right, so that a damaged download breaks off short. */
async function* readChecked(tree: StoredTree, entry: FileEntry): AsyncGenerator<Buffer> {
  const hash = createHash('sha256');
  let held: Buffer | undefined;
  for await (const { bytes } of tree.read([wholeFile(entry)])) {
    for await (const chunk of bytes) {
      if (held) yield held;
      hash.update(chunk);
      held = chunk;
    }
  }
  if (hash.digest('hex') !== entry.sha256) throw new ContentDamaged(JSON.stringify(entry.path));
  if (held) yield held;
}

/** Only a success uses a file's URL up. Nothing is reserved before that, so a gateway that dies blocks no later try. */
export async function receiveUpload(context: ServiceContext, id: string, upload: Upload): Promise<FileRow> {
  const { files } = context.store;
  const file = await getFile(context, id);
  if (file.status === 'failed') await files.reopenUpload(id);
  else if (file.status !== 'uploading') throw usedAlready();

  const wasKept = await storeBytes(context, file, upload);
  const stored = await getFile(context, id);
  if (wasKept) return stored;
  const canBeSentAgain = stored.status === 'failed' || stored.status === 'uploading';
  if (canBeSentAgain) throw new Refusal('unavailable', 'Another upload to this URL got in the way. Send it again.');
  throw usedAlready();
}

const usedAlready = (): Refusal => new Refusal('forbidden', 'This URL was used already. Ask for a new one.');

/** Which of these contents an upload into the file need not send. */
export async function listStoredHashes(context: ServiceContext, id: string, hashes: string[]): Promise<string[]> {
  const file = await getFile(context, id);
  if (file.status !== 'uploading' && file.status !== 'failed') throw usedAlready();
  return context.store.saves.listStored(file.project_id, hashes);
}

async function storeBytes(
  { store: { files, saves } }: ServiceContext,
  file: FileRow,
  upload: Upload,
): Promise<boolean> {
  const maxBytes = file.kind === ARTIFACT ? LIMITS.uploadBytes : LIMITS.objectBytes;
  try {
    const isArchive = file.is_folder === 1 || (upload.isArchive && file.kind !== ARTIFACT);
    if (isArchive) return await saves.receiveArchive(file.id, upload.bytes);
    if ((upload.declaredSize ?? 0) > maxBytes) {
      throw new Refusal(
        'too_large',
        `The file is larger than the limit of ${maxBytes} bytes. storage.submit takes up to 50 GiB.`,
      );
    }
    return await files.receive(file, upload.bytes, maxBytes);
  } catch (error) {
    if (error instanceof Refusal) await files.refuseUpload(file.id, error.message);
    if (error instanceof StoreFailed) throw new Refusal('unavailable', `${error.message} Run the command again later.`);
    throw error;
  }
}

async function getFile({ store }: ServiceContext, id: string): Promise<FileRow> {
  const file = await store.files.find(id);
  if (!file) throw new Refusal('not_found', 'There is no such file.');
  return file;
}
