import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { Refusal } from '../../contract/errors';
import { KiB } from '../../contract/limits';
import type { PathKey } from './manifest';

// The `tar` package is not used here: it reads names only as UTF-8, and takes an archive that breaks off for a whole one.

/** One member of a tar, as its headers describe it. Nothing in it has been checked. */
export interface Member {
  type: 'file' | 'folder' | 'link' | 'hard link' | 'special';
  name: PathKey;
  linkName: PathKey;
  mode: number;
  modifiedMs: number;
  size: number;
  /** The records of its pax header. */
  attributes: Map<string, string>;
  /** What is not read of these before the next member is passed over. */
  bytes: AsyncIterable<Buffer>;
}

const BLOCK = 512;
const LONGEST_EXTENSION = 256 * KiB;
const MOST_EXTENSIONS = 8;
/** tar fills its last record with zeros, and a record is seldom larger than 10 KiB. */
const LONGEST_PADDING = 4096 * KiB;
const TYPES: Record<string, Member['type']> = {
  '\0': 'file',
  0: 'file',
  7: 'file',
  1: 'hard link',
  2: 'link',
  3: 'special',
  4: 'special',
  6: 'special',
  5: 'folder',
};
const EXTENSIONS = { longName: 'L', longLinkName: 'K', pax: 'x', globalPax: 'g' };

export const badArchive = (problem: string): Refusal =>
  new Refusal('invalid_input', `The archive cannot be used: ${problem}.`);

/** The members of a tar or a tar.gz, in GNU's or the POSIX format. It throws unless the archive ends as it should. */
export async function* readMembers(source: AsyncIterable<Buffer>): AsyncGenerator<Member> {
  const chunks = gunzipIfNeeded(source);
  const input = new ByteReader(chunks);
  try {
    for (let member = await readHeaders(input); member; member = await readHeaders(input)) {
      const end = input.position + member.size;
      yield { ...member, bytes: input.upTo(end) };
      for await (const _ of input.upTo(end + paddingAfter(member.size)));
    }
    await input.requireOnlyZeros();
  } finally {
    await chunks.return(undefined);
  }
}

async function* gunzipIfNeeded(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const iterator = source[Symbol.asyncIterator]();
  let start: Buffer = Buffer.alloc(0);
  while (start.length < 2) {
    const next = await iterator.next();
    if (next.done) break;
    start = Buffer.concat([start, next.value]);
  }
  async function* whole(): AsyncGenerator<Buffer> {
    yield start;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  const isGzip = start[0] === 0x1f && start[1] === 0x8b;
  try {
    yield* isGzip ? pipeline(Readable.from(whole()), createGunzip({ chunkSize: 256 * KiB }), () => {}) : whole();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code?.startsWith('Z_')) throw badArchive('its gzip is damaged or cut short');
    throw error;
  }
}

/** Null at the end of the archive. */
async function readHeaders(input: ByteReader): Promise<Omit<Member, 'bytes'> | null> {
  const attributes = new Map<string, string>();
  for (let extensions = 0; extensions <= MOST_EXTENSIONS; extensions++) {
    const header = await input.exactly(BLOCK);
    if (header.every((byte) => byte === 0)) return null;
    requireChecksum(header);
    const flag = header.toString('latin1', 156, 157);
    if (!Object.values(EXTENSIONS).includes(flag)) return describeMember(header, flag, attributes);

    const size = readNumber(header, 124, 12);
    if (size < 0 || size > LONGEST_EXTENSION) throw badArchive('a header is too long');
    const body = (await input.exactly(size + paddingAfter(size))).subarray(0, size);
    if (flag === EXTENSIONS.longName) attributes.set('path', readText(body, 0, size));
    if (flag === EXTENSIONS.longLinkName) attributes.set('linkpath', readText(body, 0, size));
    if (flag === EXTENSIONS.pax) addPaxRecords(body.toString('latin1'), attributes);
  }
  throw badArchive('a member has too many headers');
}

function describeMember(header: Buffer, flag: string, attributes: Map<string, string>): Omit<Member, 'bytes'> {
  const type = TYPES[flag];
  const isSparse = flag === 'S' || [...attributes.keys()].some((name) => name.startsWith('GNU.sparse.'));
  if (!type || isSparse)
    throw badArchive('it holds a sparse file or another unusual member. Pack it with plain tar -c');
  const hasPrefixField = header.toString('latin1', 257, 263) === 'ustar\0';
  const prefix = hasPrefixField ? readText(header, 345, 155) : '';
  const name = attributes.get('path') ?? (prefix && `${prefix}/`) + readText(header, 0, 100);
  const size = type === 'file' ? Number(attributes.get('size') ?? readNumber(header, 124, 12)) : 0;
  const seconds = Number(attributes.get('mtime') ?? readNumber(header, 136, 12));
  if (!Number.isSafeInteger(size) || size < 0 || !Number.isFinite(seconds)) throw badArchive('a header is damaged');
  const linkName = attributes.get('linkpath') ?? readText(header, 157, 100);
  return { type, name, linkName, mode: readNumber(header, 100, 8), modifiedMs: seconds * 1000, size, attributes };
}

/** Each record is "<its length> <name>=<value>\n". */
function addPaxRecords(text: string, attributes: Map<string, string>): void {
  for (let start = 0; start < text.length; ) {
    const length = Number.parseInt(text.slice(start, start + 20), 10);
    const [, name, value] = /^\d+ ([^=]+)=(.*)\n$/s.exec(text.slice(start, start + length)) ?? [];
    if (name === undefined || value === undefined) throw badArchive('a header is damaged');
    attributes.set(name, value);
    start += length;
  }
}

function requireChecksum(header: Buffer): void {
  // The checksum is taken with spaces in its own place.
  let sum = 8 * 0x20;
  for (let index = 0; index < BLOCK; index++) if (index < 148 || index >= 156) sum += header[index] ?? 0;
  if (sum !== readNumber(header, 148, 8)) throw badArchive('it is not a tar or a tar.gz, or it is damaged');
}

/** In octal, or in binary if its first bit is set. */
function readNumber(header: Buffer, offset: number, length: number): number {
  const isBinary = (header[offset] ?? 0) >= 0x80;
  if (isBinary && length === 12) return Number(header.readBigInt64BE(offset + 4));
  return Number.parseInt(readText(header, offset, length), 8) || 0;
}

function readText(bytes: Buffer, offset: number, length: number): string {
  const text = bytes.toString('latin1', offset, offset + length);
  const end = text.indexOf('\0');
  return end < 0 ? text : text.slice(0, end);
}

const paddingAfter = (size: number): number => (BLOCK - (size % BLOCK)) % BLOCK;

class ByteReader {
  position = 0;
  private unread: Buffer = Buffer.alloc(0);

  constructor(private readonly chunks: AsyncIterator<Buffer>) {}

  async *upTo(end: number): AsyncGenerator<Buffer> {
    while (this.position < end) {
      const piece = await this.take(end - this.position);
      if (!piece) throw badArchive('it ends too soon');
      yield piece;
    }
  }

  async exactly(length: number): Promise<Buffer> {
    const pieces: Buffer[] = [];
    for await (const piece of this.upTo(this.position + length)) pieces.push(piece);
    return Buffer.concat(pieces);
  }

  /** tar ends its archive properly even if it could not read a file, so the line that we hand out then adds a word. */
  async requireOnlyZeros(): Promise<void> {
    const start = this.position;
    for (let piece = await this.take(LONGEST_PADDING); piece; piece = await this.take(LONGEST_PADDING)) {
      if (this.position - start > LONGEST_PADDING || piece.some((byte) => byte !== 0))
        throw badArchive('tar failed to pack all of the folder, or something else follows the archive');
    }
  }

  private async take(mostBytes: number): Promise<Buffer | null> {
    while (this.unread.length === 0) {
      const next = await this.chunks.next();
      if (next.done) return null;
      this.unread = next.value;
    }
    const piece = this.unread.subarray(0, mostBytes);
    this.unread = this.unread.subarray(piece.length);
    this.position += piece.length;
    return piece;
  }
}

/** A member's name as a path within the archive's folder, which itself is `.`. Null if it leads out of it. */
export function keyWithinArchive(name: PathKey): PathKey | null {
  const steps = name.split('/').filter((step) => step !== '' && step !== '.');
  if (name.startsWith('/') || name.includes('\0') || steps.includes('..')) return null;
  return steps.join('/') || '.';
}
