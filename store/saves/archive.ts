import { crc32 } from 'node:zlib';
import { type Entry, pathBytes } from './manifest';
import type { EntryWithBytes } from './reading';

// A closed artifact's row holds the SHA-256 of what this file produces, so not one byte of it may ever change.
// That is why no library writes it: their output differs between versions, and they take names only as UTF-8.

const BLOCK = 512;
export const END_OF_TAR = Buffer.alloc(2 * BLOCK);
const NAME_BYTES = 100;
const LARGEST_OCTAL = 8 ** 11 - 1;
const TYPE_FLAGS = { file: '0', folder: '5', longName: 'L' };

/** No name, no time, and an unknown system. */
const GZIP_HEADER = Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff]);
const GZIP_TRAILER_BYTES = 8;
const STORED_HEADER_BYTES = 5;
const STORED_BYTES = 0xffff;

export const paddingAfter = (size: number): number => (BLOCK - (size % BLOCK)) % BLOCK;

function tarName(entry: Entry): Buffer {
  const name = pathBytes(entry);
  return entry.kind === 'folder' ? Buffer.concat([name, Buffer.from('/')]) : name;
}

/** How many bytes an entry takes in the tar. */
export function tarBytes(entry: Entry): number {
  const nameLength = tarName(entry).length;
  const longName = nameLength > NAME_BYTES ? BLOCK + nameLength + 1 + paddingAfter(nameLength + 1) : 0;
  const size = entry.kind === 'file' ? entry.size : 0;
  return longName + BLOCK + size + paddingAfter(size);
}

/** The size of the download, from the sum of its entries' `tarBytes`. */
export function downloadBytes(entriesBytes: number): number {
  const tarSize = entriesBytes + END_OF_TAR.length;
  const blocks = Math.floor(tarSize / STORED_BYTES) + 1;
  return GZIP_HEADER.length + tarSize + blocks * STORED_HEADER_BYTES + GZIP_TRAILER_BYTES;
}

/** A tar.gz of the entries, in GNU tar's format and not compressed. */
export async function* packArchive(entries: AsyncIterable<EntryWithBytes>): AsyncGenerator<Buffer> {
  const gzip = new StoredGzip();
  yield GZIP_HEADER;
  for await (const { entry, bytes } of entries) {
    for (const header of headersFor(entry)) gzip.write(header);
    for await (const chunk of bytes) {
      gzip.write(chunk);
      for (const block of gzip.takeFullBlocks()) yield block;
    }
    if (entry.kind === 'file') gzip.write(END_OF_TAR.subarray(0, paddingAfter(entry.size)));
    for (const block of gzip.takeFullBlocks()) yield block;
  }
  gzip.write(END_OF_TAR);
  yield* gzip.end();
}

function headersFor(entry: Entry): Buffer[] {
  const name = tarName(entry);
  const size = entry.kind === 'file' ? entry.size : 0;
  const seconds = Math.min(Math.max(0, Math.floor(entry.modifiedMs / 1000)), LARGEST_OCTAL);
  const header = tarHeader(name, TYPE_FLAGS[entry.kind], size, entry.mode, seconds);
  if (name.length <= NAME_BYTES) return [header];
  const announcement = tarHeader(Buffer.from('././@LongLink'), TYPE_FLAGS.longName, name.length + 1, 0, 0);
  return [announcement, name, Buffer.alloc(1 + paddingAfter(name.length + 1)), header];
}

export function tarHeader(name: Buffer, typeFlag: string, size: number, mode: number, seconds: number): Buffer {
  const header = Buffer.alloc(BLOCK);
  const writeOctal = (value: number, offset: number, digits: number): void => {
    header.write(value.toString(8).padStart(digits, '0'), offset, 'latin1');
  };
  name.copy(header, 0, 0, NAME_BYTES);
  // Set-id bits are dropped: whoever unpacks it would become the files' owner.
  writeOctal(mode & 0o777, 100, 7);
  writeOctal(0, 108, 7); // The owner.
  writeOctal(0, 116, 7); // The group.
  if (size <= LARGEST_OCTAL) {
    writeOctal(size, 124, 11);
  } else {
    header[124] = 0x80; // The size is in binary.
    header.writeBigUInt64BE(BigInt(size), 128);
  }
  writeOctal(seconds, 136, 11);
  header.write(typeFlag, 156, 'latin1');
  header.write('ustar  ', 257, 'latin1');

  // The checksum is taken with spaces in its own place.
  header.fill(' ', 148, 156);
  let checksum = 0;
  for (let index = 0; index < BLOCK; index++) checksum += header[index] ?? 0;
  writeOctal(checksum, 148, 6);
  header[154] = 0;
  return header;
}

/** Deflate's stored blocks. All but the last are full, so the output does not depend on how the input was cut up. */
class StoredGzip {
  private fullBlocks: Buffer[] = [];
  private block = Buffer.allocUnsafe(STORED_HEADER_BYTES + STORED_BYTES);
  private filled = 0;
  private checksum = 0;
  private totalBytes = 0;

  write(bytes: Buffer): void {
    for (let taken = 0; taken < bytes.length; ) {
      const copied = bytes.copy(this.block, STORED_HEADER_BYTES + this.filled, taken);
      taken += copied;
      this.filled += copied;
      if (this.filled === STORED_BYTES) this.closeBlock({ isLast: false });
    }
  }

  takeFullBlocks(): Buffer[] {
    return this.fullBlocks.splice(0);
  }

  end(): Buffer[] {
    this.closeBlock({ isLast: true });
    const trailer = Buffer.alloc(GZIP_TRAILER_BYTES);
    trailer.writeUInt32LE(this.checksum, 0);
    trailer.writeUInt32LE(this.totalBytes % 2 ** 32, 4);
    return [...this.takeFullBlocks(), trailer];
  }

  private closeBlock({ isLast }: { isLast: boolean }): void {
    const block = this.block.subarray(0, STORED_HEADER_BYTES + this.filled);
    block[0] = isLast ? 1 : 0;
    block.writeUInt16LE(this.filled, 1);
    block.writeUInt16LE(this.filled ^ 0xffff, 3);
    if (this.filled > 0) this.checksum = crc32(block.subarray(STORED_HEADER_BYTES), this.checksum);
    this.totalBytes += this.filled;
    this.fullBlocks.push(block);
    this.block = Buffer.allocUnsafe(STORED_HEADER_BYTES + STORED_BYTES);
    this.filled = 0;
  }
}
