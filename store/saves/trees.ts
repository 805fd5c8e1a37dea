import { createHash } from 'node:crypto';
import type { Readable } from 'node:stream';
import type { Extent } from '../../contract/job';
import type { Blobs } from '../blobs/blobs';
import type { Tables } from '../db/tables';
import { ContentDamaged } from './errors';
import { type Content, type Entry, type FileEntry, isEntry, nameFromKey } from './manifest';
import { PACK_BYTES, type Packs } from './packs';
import { describe, readExtent, readManifest, readParts } from './reading';
import { keyWithinArchive, type Member, readMembers } from './tar-members';

type FileRow = Tables['files'];

/** Some of a file, which is not empty unless the file is. */
export interface FileExtent extends Extent {
  file: FileEntry;
}

export interface ExtentWithBytes extends FileExtent {
  /** Read these before taking the next extent. */
  bytes: AsyncIterable<Buffer> | Iterable<Buffer>;
}

/** Some bytes of a blob, which a machine can fetch by itself. */
export interface BlobExtent extends Extent {
  key: string;
}

/** The files of an artifact or an object, however they are stored. */
export interface StoredTree {
  /** It is one file, and not a folder that has one file in it. */
  isSingleFile: boolean;
  entries(): AsyncIterable<Entry>;
  /** `extents` are in the order of `entries`. A reader of whole files checks their hashes itself. */
  read(extents: FileExtent[]): AsyncIterable<ExtentWithBytes>;
  /** Where the bytes are, in order. An archive cannot say. */
  locate?(extent: FileExtent): BlobExtent[];
}

export const wholeFile = (file: FileEntry): FileExtent => ({ file, start: 0, end: file.size });

const FILES_PER_FETCH = 1000;

/** A save, which is a manifest over packs. */
export class SavedTree implements StoredTree {
  constructor(
    readonly packs: Packs,
    private readonly manifest: Content,
    readonly isSingleFile: boolean,
  ) {}

  async *entries(): AsyncGenerator<Entry> {
    for await (const line of readManifest(this.packs, this.manifest)) if (isEntry(line)) yield line;
  }

  locate({ file, start, end }: FileExtent): BlobExtent[] {
    let partStart = 0;
    return file.parts.flatMap(({ pack, offset, length }) => {
      const [from, to] = [Math.max(0, start - partStart), Math.min(length, end - partStart)];
      partStart += length;
      return from < to ? [{ key: this.packs.key(pack), start: offset + from, end: offset + to }] : [];
    });
  }

  async *read(extents: FileExtent[]): AsyncGenerator<ExtentWithBytes> {
    for (const group of groupForFetching(extents)) {
      const fetched = await this.packs.readMany(group.flatMap(({ file }) => (file.parts.length > 1 ? [] : file.parts)));
      for (const extent of group) {
        const { file, start, end } = extent;
        const [onlyPart, secondPart] = file.parts;
        if (secondPart) {
          const isWhole = end - start === file.size;
          const bytes = isWhole
            ? readParts(this.packs, file.parts, describe(file))
            : readExtent(this.packs, file, extent);
          yield { ...extent, bytes };
          continue;
        }
        const bytes = onlyPart ? fetched.get(onlyPart) : Buffer.alloc(0);
        if (!bytes) throw new ContentDamaged(describe(file));
        yield { ...extent, bytes: [bytes.subarray(start, end)] };
      }
    }
  }
}

function* groupForFetching(extents: FileExtent[]): Generator<FileExtent[]> {
  let group: FileExtent[] = [];
  let groupBytes = 0;
  for (const extent of extents) {
    group.push(extent);
    groupBytes += extent.file.size;
    if (groupBytes < PACK_BYTES && group.length < FILES_PER_FETCH) continue;
    yield group;
    group = [];
    groupBytes = 0;
  }
  yield group;
}

async function openBlob(blobs: Blobs, { blob, name }: FileRow, range?: Extent): Promise<Readable> {
  const bytes = blob === null ? null : await blobs.get(blob, range);
  if (!bytes) throw new ContentDamaged(JSON.stringify(name));
  return bytes;
}

/** One file that a caller uploaded. */
export class UploadedFile implements StoredTree {
  readonly isSingleFile = true;

  constructor(
    private readonly blobs: Blobs,
    private readonly row: FileRow,
  ) {}

  async *entries(): AsyncGenerator<Entry> {
    const { name, created_at, sha256, size_bytes } = this.row;
    const content = { sha256: sha256 ?? '', size: size_bytes ?? 0, parts: [] };
    yield { kind: 'file', path: name, mode: 0o644, modifiedMs: created_at, stamp: '', ...content };
  }

  locate({ start, end }: FileExtent): BlobExtent[] {
    const key = this.row.blob;
    const extents: BlobExtent[] = [];
    for (let from = start; key !== null && from < end; from += PACK_BYTES)
      extents.push({ key, start: from, end: Math.min(end, from + PACK_BYTES) });
    return extents;
  }

  async *read(extents: FileExtent[]): AsyncGenerator<ExtentWithBytes> {
    for (const extent of extents) {
      const bytes = extent.start < extent.end ? await openBlob(this.blobs, this.row, extent) : undefined;
      try {
        yield { ...extent, bytes: bytes ?? [] };
      } finally {
        bytes?.destroy();
      }
    }
  }
}

/** An artifact that an earlier release stored as one tar.gz. It has no index, so each use reads it from the start. */
export class ArchivedTree implements StoredTree {
  readonly isSingleFile = false;

  constructor(
    private readonly blobs: Blobs,
    private readonly row: FileRow,
    private readonly signal?: AbortSignal,
  ) {}

  async *entries(): AsyncGenerator<Entry> {
    for await (const { member, stamp } of this.members()) {
      const key = keyWithinArchive(member.name);
      if (key === null || key === '.') continue;
      const attributes = { ...nameFromKey(key), mode: member.mode, modifiedMs: member.modifiedMs };
      if (member.type === 'folder') yield { kind: 'folder', ...attributes };
      if (member.type !== 'file') continue;
      const hash = createHash('sha256');
      for await (const chunk of member.bytes) hash.update(chunk);
      yield { kind: 'file', ...attributes, size: member.size, sha256: hash.digest('hex'), stamp, parts: [] };
    }
  }

  async *read(extents: FileExtent[]): AsyncGenerator<ExtentWithBytes> {
    const wanted = new Map(extents.map((extent) => [extent.file.stamp, extent]));
    if (wanted.size === 0) return;
    for await (const { member, stamp } of this.members()) {
      const extent = wanted.get(stamp);
      if (extent) yield { ...extent, bytes: cut(member.bytes, extent) };
      wanted.delete(stamp);
      if (wanted.size === 0) return;
    }
  }

  /** A member's place in the archive serves as its stamp. */
  private async *members(): AsyncGenerator<{ member: Member; stamp: string }> {
    const archive = await openBlob(this.blobs, this.row);
    const stop = (): void => void archive.destroy(this.signal?.reason);
    this.signal?.addEventListener('abort', stop);
    try {
      let index = 0;
      for await (const member of readMembers(archive)) yield { member, stamp: String(index++) };
    } finally {
      this.signal?.removeEventListener('abort', stop);
      archive.destroy();
    }
  }
}

async function* cut(chunks: AsyncIterable<Buffer>, { start, end }: Extent): AsyncGenerator<Buffer> {
  let position = 0;
  for await (const chunk of chunks) {
    if (position + chunk.length > start) yield chunk.subarray(Math.max(0, start - position), end - position);
    position += chunk.length;
    if (position >= end) return;
  }
}
