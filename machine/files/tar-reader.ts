import { KiB } from '../../contract/limits';
import type { PathKey } from './facts';
import { malformedReply, type ReplyReader } from './replies';

// The `tar` package is not used here: it reads names only as UTF-8, and cannot stop where the archive ends.

const BLOCK = 512;
/** tar fills its last record with zeros. This is the `--blocking-factor` in `scripts/save`. */
const RECORD = 64 * BLOCK;
const LONGEST_NAME = 8 * KiB;
const REGULAR_FILE = '0';
const LONG_NAME = 'L';

/** The regular files of an archive in GNU tar's format. Those that would take it past `maxBytes` are passed over. */
export async function readTar(replies: ReplyReader, maxFiles: number, maxBytes: number): Promise<Map<PathKey, Buffer>> {
  const contents = new Map<PathKey, Buffer>();
  let bytesLeft = maxBytes;
  let offset = 0;
  let longName: string | undefined;
  // Each file has at most two headers, and an empty one ends the archive.
  for (let headers = 0; headers <= 2 * maxFiles; headers++) {
    const header = await replies.bytes(BLOCK);
    if (header[0] === 0) {
      const end = offset + 2 * BLOCK;
      await skip(replies, BLOCK + paddingAfter(end, RECORD));
      return contents;
    }
    const size = parseSize(header);
    const type = header.toString('latin1', 156, 157);
    if (type === LONG_NAME) {
      if (size > LONGEST_NAME) throw malformedReply('a name is too long');
      longName = textBeforeNul(await replies.bytes(size));
    } else {
      const name = longName ?? textBeforeNul(header.subarray(0, 100));
      longName = undefined;
      if (type === REGULAR_FILE && size <= bytesLeft) {
        contents.set(name.slice('./'.length), await replies.bytes(size));
        bytesLeft -= size;
      } else {
        await skip(replies, size);
      }
    }
    await skip(replies, paddingAfter(size, BLOCK));
    offset += BLOCK + size + paddingAfter(size, BLOCK);
  }
  throw malformedReply('it sent more files than were asked for');
}

const paddingAfter = (size: number, unit: number): number => (unit - (size % unit)) % unit;

const skip = (replies: ReplyReader, length: number): Promise<void> => replies.stream(length, () => {});

function textBeforeNul(bytes: Buffer): string {
  const end = bytes.indexOf(0);
  return bytes.toString('latin1', 0, end < 0 ? bytes.length : end);
}

function parseSize(header: Buffer): number {
  const isBinary = header[124] === 0x80;
  const size = isBinary ? Number(header.readBigUInt64BE(128)) : Number.parseInt(header.toString('latin1', 124, 136), 8);
  if (!Number.isSafeInteger(size) || size < 0) throw malformedReply('a file has no size');
  return size;
}
