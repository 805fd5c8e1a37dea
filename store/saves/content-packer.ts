import { createHash } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { Refusal } from '../../contract/errors';
import { type Content, type Part, totalLength } from './manifest';
import { PACK_BYTES } from './packs';
import type { SaveWriter } from './writer';

const SMALL_BYTES = PACK_BYTES / 4;
const BATCH_FILES = 1000;

interface Waiting {
  content: Content;
  /** Null for content that the sender says is stored already. */
  bytes: Buffer | null;
}

/** Stores the files of an upload, each content once. What it gives has its size and its parts only after `flush`. */
export class ContentPacker {
  private waiting: Waiting[] = [];
  private waitingBytes = 0;

  constructor(private readonly writer: SaveWriter) {}

  async add(size: number, chunks: AsyncIterable<Buffer>): Promise<Content> {
    if (size > SMALL_BYTES) return this.addLarge(size, chunks);
    const pieces: Buffer[] = [];
    for await (const chunk of chunks) pieces.push(chunk);
    const bytes = Buffer.concat(pieces);
    const content = { sha256: createHash('sha256').update(bytes).digest('hex'), size, parts: [] };
    if (size > 0) await this.addToBatch({ content, bytes });
    return content;
  }

  async addStored(sha256: string): Promise<Content> {
    const content = { sha256, size: 0, parts: [] };
    await this.addToBatch({ content, bytes: null });
    return content;
  }

  /** Puts the waiting contents that the project does not have into one pack. */
  async flush(): Promise<void> {
    const batch = this.waiting.splice(0);
    this.waitingBytes = 0;
    const partsByHash = await this.writer.reuse([...new Set(batch.map(({ content }) => content.sha256))]);
    const fresh = new Map<string, Buffer>();
    for (const { content, bytes } of batch)
      if (bytes && !partsByHash.has(content.sha256)) fresh.set(content.sha256, bytes);

    if (fresh.size > 0) {
      const pack = await this.writer.writePack(Buffer.concat([...fresh.values()]));
      const stored: Content[] = [];
      let offset = 0;
      for (const [sha256, bytes] of fresh) {
        const parts = [{ pack, offset, length: bytes.length, crc32: crc32(bytes) }];
        partsByHash.set(sha256, parts);
        stored.push({ sha256, size: bytes.length, parts });
        offset += bytes.length;
      }
      await this.offer(stored);
    }
    for (const { content } of batch) {
      const parts = partsByHash.get(content.sha256);
      if (!parts)
        throw new Refusal('invalid_input', 'A file was left out that the project does not have. Send it again.');
      content.parts = parts;
      content.size = totalLength(parts);
    }
  }

  private async addToBatch(waiting: Waiting): Promise<void> {
    const length = waiting.bytes?.length ?? 0;
    if (this.waiting.length === BATCH_FILES || this.waitingBytes + length > PACK_BYTES) await this.flush();
    this.waiting.push(waiting);
    this.waitingBytes += length;
  }

  private async addLarge(size: number, chunks: AsyncIterable<Buffer>): Promise<Content> {
    const hash = createHash('sha256');
    const parts: Part[] = [];
    let writing: Promise<Part> | undefined;
    try {
      for await (const range of inRanges(chunks)) {
        hash.update(range);
        if (writing) parts.push(await writing);
        writing = this.writer.writePart(range);
        // It may fail while the next range is received.
        writing.catch(() => {});
      }
    } finally {
      if (writing) parts.push(await writing);
    }
    const content = { sha256: hash.digest('hex'), size, parts };
    const equalParts = (await this.writer.reuse([content.sha256])).get(content.sha256);
    if (equalParts) return { ...content, parts: equalParts };
    await this.offer([content]);
    return content;
  }

  /** If the upload breaks off, the next one need not send these again. */
  private offer(stored: Content[]): Promise<void> {
    return this.writer.record({ kind: 'files', entries: [] }, stored);
  }
}

async function* inRanges(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let range = Buffer.allocUnsafe(PACK_BYTES);
  let filled = 0;
  for await (const chunk of chunks) {
    for (let taken = 0; taken < chunk.length; ) {
      const copied = chunk.copy(range, filled, taken);
      taken += copied;
      filled += copied;
      if (filled < PACK_BYTES) continue;
      yield range;
      range = Buffer.allocUnsafe(PACK_BYTES);
      filled = 0;
    }
  }
  if (filled > 0) yield range.subarray(0, filled);
}
