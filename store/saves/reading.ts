import { createHash } from 'node:crypto';
import { StringDecoder } from 'node:string_decoder';
import type { Extent } from '../../contract/job';
import { ContentDamaged } from './errors';
import { type Content, type Entry, type FileEntry, isEntry, type ManifestLine, type Part } from './manifest';
import { PACK_BYTES, type Packs } from './packs';

const ENTRIES_PER_FETCH = 1000;

export interface EntryWithBytes {
  entry: Entry;
  /** Throws `ContentDamaged` before the last of a damaged file's bytes. Read it before taking the next entry. */
  bytes: AsyncIterable<Buffer> | Iterable<Buffer>;
}

/** Every part is checked against its CRC-32 in either case. `sha256` checks each file's hash too. */
export type Verification = 'sha256' | 'checksums';

/** Each part's bytes. The next part is fetched while the caller uses this one. */
export async function* readParts(packs: Packs, parts: Part[], what: string): AsyncGenerator<Buffer> {
  const fetchPart = (part: Part | undefined): Promise<Buffer | null> | null => {
    if (!part) return null;
    const bytes = packs.read(part);
    // It may fail before its turn to be awaited, or never get that turn.
    bytes.catch(() => {});
    return bytes;
  };
  let next = fetchPart(parts[0]);
  for (let index = 1; next; index++) {
    const bytes = await next;
    if (!bytes) throw new ContentDamaged(what);
    next = fetchPart(parts[index]);
    yield bytes;
  }
}

/** The hash is checked before the last part is given, so that a reader never has all of a damaged file. */
export async function* readContent(packs: Packs, content: Content, what: string): AsyncGenerator<Buffer> {
  const hash = createHash('sha256');
  let partsLeft = content.parts.length;
  for await (const bytes of readParts(packs, content.parts, what)) {
    hash.update(bytes);
    partsLeft--;
    if (partsLeft === 0 && hash.digest('hex') !== content.sha256) throw new ContentDamaged(what);
    yield bytes;
  }
}

/** Some of a file's bytes. Only the parts that hold them are fetched, and checked against their checksums. */
export async function* readExtent(packs: Packs, file: FileEntry, { start, end }: Extent): AsyncGenerator<Buffer> {
  let partStart = 0;
  for (const part of file.parts) {
    if (partStart < end && start < partStart + part.length) {
      const bytes = await packs.read(part);
      if (!bytes) throw new ContentDamaged(describe(file));
      yield bytes.subarray(Math.max(0, start - partStart), end - partStart);
    }
    partStart += part.length;
  }
}

export async function* readManifest(packs: Packs, manifest: Content): AsyncGenerator<ManifestLine> {
  const decoder = new StringDecoder();
  let unfinishedLine = '';
  for await (const bytes of readContent(packs, manifest, 'the list of files')) {
    let start = 0;
    for (let end = bytes.indexOf('\n'); end >= 0; end = bytes.indexOf('\n', start)) {
      yield JSON.parse(unfinishedLine + decoder.end(bytes.subarray(start, end)));
      unfinishedLine = '';
      start = end + 1;
    }
    unfinishedLine += decoder.write(bytes.subarray(start));
  }
}

export async function readFirstFile(packs: Packs, manifest: Content): Promise<FileEntry | undefined> {
  for await (const line of readManifest(packs, manifest)) if (line.kind === 'file') return line;
  return undefined;
}

/** The bytes of a manifest's only file. */
export async function* readSingleFile(packs: Packs, manifest: Content): AsyncGenerator<Buffer> {
  const file = await readFirstFile(packs, manifest);
  if (!file) throw new ContentDamaged('the list of files');
  yield* readContent(packs, file, describe(file));
}

/** A manifest's entries with their bytes. Small files are fetched many at a time. */
export async function* readEntries(
  packs: Packs,
  manifest: Content,
  verification: Verification,
): AsyncGenerator<EntryWithBytes> {
  for await (const group of groupForFetching(readManifest(packs, manifest))) {
    const fetched = await packs.readMany(group.flatMap((entry) => (hasOnePart(entry) ? entry.parts : [])));
    for (const entry of group) {
      if (entry.kind === 'folder') yield { entry, bytes: [] };
      else if (hasOnePart(entry)) yield { entry, bytes: takeFetched(entry, fetched, verification) };
      else if (verification === 'sha256') yield { entry, bytes: readContent(packs, entry, describe(entry)) };
      else yield { entry, bytes: readParts(packs, entry.parts, describe(entry)) };
    }
  }
}

export const describe = (file: FileEntry): string => JSON.stringify(file.path);

const hasOnePart = (entry: Entry): entry is FileEntry & { parts: [Part] } =>
  entry.kind === 'file' && entry.parts.length === 1;

async function* groupForFetching(lines: AsyncIterable<ManifestLine>): AsyncGenerator<Entry[]> {
  let group: Entry[] = [];
  let groupBytes = 0;
  for await (const line of lines) {
    if (!isEntry(line)) continue;
    group.push(line);
    if (line.kind === 'file') groupBytes += line.size;
    if (groupBytes >= PACK_BYTES || group.length === ENTRIES_PER_FETCH) {
      yield group;
      group = [];
      groupBytes = 0;
    }
  }
  yield group;
}

function* takeFetched(
  file: FileEntry & { parts: [Part] },
  fetched: Map<Part, Buffer>,
  verification: Verification,
): Generator<Buffer> {
  const bytes = fetched.get(file.parts[0]);
  if (!bytes) throw new ContentDamaged(describe(file));
  if (verification === 'sha256' && createHash('sha256').update(bytes).digest('hex') !== file.sha256)
    throw new ContentDamaged(describe(file));
  yield bytes;
}
