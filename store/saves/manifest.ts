import { isUtf8 } from 'node:buffer';

// The shapes in this file are stored. docs/save-format.md describes them.

/** A stretch of a pack. */
export interface Part {
  pack: string;
  offset: number;
  length: number;
  crc32: number;
}

/** A run of bytes, and where the store keeps it. */
export interface Content {
  sha256: string;
  size: number;
  parts: Part[];
}

export interface Named {
  /** Relative, with no `.` or `..`. Bytes that are not UTF-8 read as U+FFFD. */
  path: string;
  /** The path's true bytes in base64, only if they are not UTF-8. */
  rawPath?: string;
}

interface Attributes extends Named {
  mode: number;
  modifiedMs: number;
  /** What the link said, if the machine had a link here. The entry itself is what the link led to. */
  linkTarget?: string;
}

export interface FolderEntry extends Attributes {
  kind: 'folder';
}

export interface FileEntry extends Attributes, Content {
  kind: 'file';
  /** The file's inode, size and times when it was read. While they are the same, it is not read again. */
  stamp: string;
  /** No whole save has held this copy yet. */
  provisional?: true;
  /** The machine no longer had it at the last save. */
  removed?: true;
}

export type Entry = FileEntry | FolderEntry;

/** The first ranges of a large file, from which a later save goes on. */
export interface Unfinished {
  stamp: string;
  parts: Part[];
}

/** What a save did not take. One that is `skipped` cannot be saved, and one that is `lacking` should have been. */
export interface Omission extends Named {
  kind: 'skipped' | 'lacking';
  reason: string;
  unfinished?: Unfinished;
}

export type ManifestLine = Entry | Omission;

/** What an artifact's row says of its newest manifest. */
export interface ManifestPointer {
  content: Content;
  downloadBytes: number;
  /** What the save lacks and why, in words. Null if it is whole. */
  shortfall: string | null;
  /** Of the listing that a whole save was made from. The same listing again needs no new manifest. */
  listingHash: string | null;
  /** The download is the manifest's only file as it is, and no archive. */
  isSingleFile?: true;
}

/** What a save has made durable since the last manifest. */
export type JournalStep =
  /** The largest files that the latest save set out to read, so that they can be named if it never ends. */
  | { kind: 'wanted'; keys: PathKey[] }
  | { kind: 'files'; entries: FileEntry[] }
  /** `part` is number `index` of the file, and continues the run of parts that ends in `previous`. */
  | { kind: 'range'; key: PathKey; stamp: string; index: number; part: Part; previous?: Part };

/** A path with one character for each of its bytes, since a file's name need not be UTF-8. */
export type PathKey = string;

const NOT_ASCII = /[\u0080-\uffff]/;

export function nameFromKey(key: PathKey): Named {
  if (!NOT_ASCII.test(key)) return { path: key };
  const bytes = Buffer.from(key, 'latin1');
  return isUtf8(bytes) ? { path: bytes.toString() } : { path: bytes.toString(), rawPath: bytes.toString('base64') };
}

export const pathBytes = ({ path, rawPath }: Named): Buffer =>
  rawPath === undefined ? Buffer.from(path) : Buffer.from(rawPath, 'base64');

export const keyFromName = (named: Named): PathKey =>
  NOT_ASCII.test(named.path) ? pathBytes(named).toString('latin1') : named.path;

export const isEntry = (line: ManifestLine): line is Entry => line.kind === 'file' || line.kind === 'folder';

export const totalLength = (parts: Part[]): number => parts.reduce((sum, part) => sum + part.length, 0);

export const parsePointer = ({ manifest }: { manifest: string | null }): ManifestPointer | null =>
  manifest === null ? null : JSON.parse(manifest);

/** The parts that must be kept for as long as this line is. */
export function partsUsedBy(line: ManifestLine): Part[] {
  if (line.kind === 'file') return line.parts;
  if (line.kind === 'folder') return [];
  return line.unfinished?.parts ?? [];
}
