import { crc32 } from 'node:zlib';
import pLimit from 'p-limit';
import { KiB } from '../../contract/limits';
import type { Blobs, SignedUrls } from '../blobs/blobs';
import { asStoreError } from '../errors';
import type { Part } from './manifest';

/** The most that a pack holds. It is just under the size at which one upload to S3 becomes several calls. */
export const PACK_BYTES = 8_000_000;

/** Reading over a gap of this size is cheaper than another call. */
const GAP_BYTES = 16 * KiB;
const READS_AT_ONCE = 8;

/** Neighbouring parts of one pack, which are fetched together. */
interface Span {
  pack: string;
  start: number;
  end: number;
  parts: Part[];
}

/** The bytes of one project's packs. Whether a pack may be written or removed is decided elsewhere. */
export class Packs {
  constructor(
    private readonly blobs: Blobs,
    private readonly projectId: string,
  ) {}

  async write(pack: string, bytes: Buffer): Promise<void> {
    await this.blobs.put(this.key(pack), [bytes]).catch(throwAsStoreError);
  }

  get signedUrls(): SignedUrls | undefined {
    return this.blobs.signedUrls;
  }

  /** What a machine has put there, which has no checksum yet. It is shorter if some is missing. */
  readUnchecked(pack: string, length: number): Promise<Buffer> {
    return this.readSpan({ pack, start: 0, end: length, parts: [] }).catch(throwAsStoreError);
  }

  /** A part's bytes, or null if they are gone or fail their checksum. */
  async read(part: Part): Promise<Buffer | null> {
    return (await this.readMany([part])).get(part) ?? null;
  }

  /** Leaves out the parts that are gone or fail their checksum. */
  async readMany(parts: Part[]): Promise<Map<Part, Buffer>> {
    const found = new Map<Part, Buffer>();
    await pLimit(READS_AT_ONCE).map(joinNeighbours(parts), async (span) => {
      const spanBytes = await this.readSpan(span).catch(throwAsStoreError);
      for (const part of span.parts) {
        const start = part.offset - span.start;
        const bytes = spanBytes.subarray(start, start + part.length);
        if (bytes.length === part.length && crc32(bytes) === part.crc32) found.set(part, bytes);
      }
    });
    return found;
  }

  /** Those of the packs that the blob store no longer has. */
  async findMissing(packs: string[]): Promise<Set<string>> {
    const isThere = await pLimit(READS_AT_ONCE).map(packs, (pack) =>
      this.blobs.has(this.key(pack)).catch(throwAsStoreError),
    );
    return new Set(packs.filter((_, index) => !isThere[index]));
  }

  async haveAll(parts: Part[]): Promise<boolean> {
    return (await this.findMissing(parts.map(({ pack }) => pack))).size === 0;
  }

  remove(pack: string): Promise<void> {
    return this.blobs.removeFolder(this.folder(pack));
  }

  private async readSpan({ pack, start, end }: Span): Promise<Buffer> {
    const stream = await this.blobs.get(this.key(pack), { start, end });
    const bytes = Buffer.allocUnsafe(end - start);
    let filled = 0;
    for await (const chunk of stream ?? []) filled += (chunk as Buffer).copy(bytes, filled);
    return bytes.subarray(0, filled);
  }

  /** A pack has a folder of its own, so that its removal also takes what an interrupted write left. */
  private folder(pack: string): string {
    return `saves/${this.projectId}/${pack}`;
  }

  key(pack: string): string {
    return `${this.folder(pack)}/pack`;
  }
}

function joinNeighbours(parts: Part[]): Span[] {
  const spans: Span[] = [];
  const lastSpanByPack = new Map<string, Span>();
  for (const part of parts.toSorted((a, b) => a.offset - b.offset)) {
    const end = part.offset + part.length;
    const last = lastSpanByPack.get(part.pack);
    if (last && part.offset <= last.end + GAP_BYTES) {
      last.end = Math.max(last.end, end);
      last.parts.push(part);
    } else {
      const span = { pack: part.pack, start: part.offset, end, parts: [part] };
      spans.push(span);
      lastSpanByPack.set(part.pack, span);
    }
  }
  return spans;
}

function throwAsStoreError(error: unknown): never {
  throw asStoreError(error, 'write or read saved files');
}
