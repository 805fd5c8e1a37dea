import { type Facts, inodeInStamp, type PathKey } from '../../machine/files/facts';
import { ContentDamaged } from '../../store/saves/errors';
import { type Content, type Part, totalLength } from '../../store/saves/manifest';
import { PACK_BYTES } from '../../store/saves/packs';
import { readParts } from '../../store/saves/reading';
import { confirmReading, hasOnlyGrown, mayBeLog, msUntilStampSettles } from './changing-files';
import { DirectUpload } from './direct-upload';
import { allocateShared, HashThread } from './hash-thread';
import { REREAD_PAUSES_MS, type Transfer, toEntry } from './transfer';

const RANGE_BYTES = PACK_BYTES;
/** A log's last range is read again if it is shorter, or frequent saves would cut the log into ever more parts. */
const SHORTEST_KEPT_RANGE = RANGE_BYTES / 8;
/** How far a file may grow between its listing and its turn. Past that, the save's limit on bytes would not hold. */
const GROWTH_ALLOWED = 8 * RANGE_BYTES;

/** As much of a file as has been read. The reader's hash is of these bytes. */
interface Prefix {
  parts: Part[];
  size: number;
  isLog: boolean;
}

interface Range {
  buffer: Buffer;
  bytes: Buffer;
  /** It has a `part` if the machine has stored the range itself. */
  reply: Promise<{ wasRead: boolean; after: Facts | undefined; part?: Part }>;
}

/** Reads each file that is still wanted range by range, smallest first. `spareBytes` is what the limit leaves. */
export async function saveLargeFiles(transfer: Transfer, spareBytes: number): Promise<void> {
  const hash = new HashThread();
  try {
    const reader = new LargeFileReader(transfer, hash, spareBytes + GROWTH_ALLOWED);
    for (const { key, size } of transfer.draft.wantedBySize()) await reader.save(key, size);
  } finally {
    // The ranges that were read before a failure are still stored.
    await transfer.drain().finally(() => hash.close());
  }
}

class LargeFileReader {
  /** Buffers are used again, since the garbage collector is slow to free large ones. */
  private readonly spareBuffers: Buffer[] = [];
  private readonly direct: DirectUpload;
  private lastFile: { stamp: string; content: Content } | undefined;

  constructor(
    private readonly transfer: Transfer,
    private readonly hash: HashThread,
    private growthLeft: number,
  ) {
    this.direct = new DirectUpload(transfer);
  }

  async save(key: PathKey, listedSize: number): Promise<void> {
    const { transfer } = this;
    for (let attempt = 0; ; attempt++) {
      const { facts, nowMs } = await transfer.session.look(key);
      if (!transfer.isStillReadable(key, facts)) return;
      const growth = facts.size - listedSize;
      if (growth > this.growthLeft) return transfer.draft.omit(key, 'lacking', "It outgrew the save's limit.");

      const unsettledMs = msUntilStampSettles(facts, nowMs);
      if (unsettledMs > 0) await transfer.pause(unsettledMs);
      const outcome = await this.readOnce(facts);
      if (outcome === 'kept') {
        this.growthLeft -= growth;
        return;
      }
      if (outcome === 'unreadable') return transfer.giveUpUnreadable(key);
      const pauseMs = REREAD_PAUSES_MS[attempt];
      if (pauseMs === undefined) return transfer.giveUpChanging(key);
      await transfer.pause(pauseMs);
    }
  }

  private async readOnce(before: Facts): Promise<'kept' | 'changed' | 'unreadable'> {
    const { transfer } = this;
    if (this.lastFile?.stamp === before.stamp) {
      // It is another name for the file that was just read, as `last.ckpt` often is.
      await this.finish(before, this.lastFile.content);
      transfer.addProgress(before.size);
      return 'kept';
    }

    const prefix = await this.findStoredPrefix(before);
    transfer.addProgress(prefix.size);
    const outcome = await this.readRest(before, prefix);
    const sha256 = await this.hash.digest();
    const isWhole =
      outcome === 'held_still' ||
      (outcome === 'grew' && (await confirmReading(transfer.session, { before, ...prefix, sha256 })));
    if (isWhole) {
      await this.finish(before, { sha256, size: prefix.size, parts: prefix.parts });
      return 'kept';
    }
    await transfer.drain();
    transfer.draft.unfinished.delete(before.key);
    transfer.addProgress(-prefix.size);
    return outcome === 'unreadable' ? outcome : 'changed';
  }

  private async startOver(): Promise<Prefix> {
    await this.hash.reset();
    return { parts: [], size: 0, isLog: true };
  }

  /** The ranges that an interrupted save stored of this very file, or that are stored of a log that has grown since. */
  private async findStoredPrefix(before: Facts): Promise<Prefix> {
    const { draft, session } = this.transfer;
    const stored = draft.unfinished.get(before.key) ?? draft.storedFile(before.key);
    if (!stored || inodeInStamp(stored.stamp) !== before.inode) return this.startOver();
    if (stored.stamp === before.stamp) return (await this.hashStored(before.key, stored.parts)) ?? this.startOver();
    if (totalLength(stored.parts) >= before.size) return this.startOver();

    const endsShort = (stored.parts.at(-1)?.length ?? 0) < SHORTEST_KEPT_RANGE;
    const parts = endsShort ? stored.parts.slice(0, -1) : stored.parts;
    const prefix = await this.hashStored(before.key, parts, { onlyLog: true });
    if (!prefix || prefix.size === 0) return this.startOver();
    const { sha256 } = await session.digest(before.key, prefix.size);
    return sha256 === (await this.hash.digest()) ? prefix : this.startOver();
  }

  /** A hash's state cannot be stored, so it is made again from the store's copy. Null if that is of no use. */
  private async hashStored(key: PathKey, parts: Part[], { onlyLog = false } = {}): Promise<Prefix | null> {
    const prefix = { ...(await this.startOver()), parts: [...parts], size: totalLength(parts) };
    try {
      for await (const bytes of readParts(this.transfer.writer.packs, parts, 'a range')) {
        this.transfer.signal.throwIfAborted();
        prefix.isLog &&= mayBeLog(key, bytes);
        if (onlyLog && !prefix.isLog) return null;
        await this.hash.update(bytes);
      }
    } catch (error) {
      if (error instanceof ContentDamaged) return null;
      throw error;
    }
    return prefix;
  }

  /** Extends `prefix` to the size that the file had before. The file's facts are compared after every range. */
  private async readRest(before: Facts, prefix: Prefix): Promise<'held_still' | 'grew' | 'changed' | 'unreadable'> {
    let hasGrown = false;
    let next = this.requestRange(before, prefix.size);
    while (next) {
      const range = next;
      next = this.requestRange(before, prefix.size + range.bytes.length);
      const { wasRead, after } = await range.reply;
      prefix.isLog &&= mayBeLog(before.key, range.bytes);
      const heldStill = after?.stamp === before.stamp;
      const mayGoOn = heldStill || (prefix.isLog && hasOnlyGrown(before, after) && after.size > before.size);
      if (!wasRead || !mayGoOn) {
        await next?.reply;
        this.spareBuffers.push(range.buffer, ...(next ? [next.buffer] : []));
        return heldStill ? 'unreadable' : 'changed';
      }
      hasGrown ||= !heldStill;
      prefix.size += range.bytes.length;
      await this.storeRange(before, prefix.parts, range);
    }
    return hasGrown ? 'grew' : 'held_still';
  }

  private requestRange({ key, size }: Facts, offset: number): Range | null {
    if (offset >= size) return null;
    const length = Math.min(RANGE_BYTES, size - offset);
    const buffer = this.spareBuffers.pop() ?? allocateShared(RANGE_BYTES);
    const bytes = buffer.subarray(0, length);
    const reply = this.fillRange(key, offset, bytes);
    // It may fail before its turn to be awaited.
    reply.catch(() => {});
    return { buffer, bytes, reply };
  }

  private async fillRange(key: PathKey, offset: number, bytes: Buffer): Range['reply'] {
    const { transfer, direct } = this;
    const sent = direct.isPossible ? await direct.send(key, offset, bytes) : null;
    if (sent) {
      transfer.movedBytes += bytes.length;
      return { wasRead: true, ...sent };
    }
    let filled = 0;
    return transfer.session.readRange(key, { offset, length: bytes.length }, (piece) => {
      filled += piece.copy(bytes, filled);
      transfer.movedBytes += piece.length;
    });
  }

  /** Ranges are written side by side, and hashed and recorded in order. */
  private async storeRange({ key, stamp }: Facts, parts: Part[], { buffer, bytes, reply }: Range): Promise<void> {
    const { transfer } = this;
    const written = Promise.all([(await reply).part ?? transfer.writer.writePart(bytes), this.hash.update(bytes)]);
    // It may fail before its turn to be awaited.
    written.catch(() => {});
    await transfer.inBackground(async () => {
      const [part] = await written;
      this.spareBuffers.push(buffer);
      await transfer.writer.record({ kind: 'range', key, stamp, index: parts.length, part, previous: parts.at(-1) });
      parts.push(part);
      transfer.draft.unfinished.set(key, { stamp, parts });
      transfer.addProgress(part.length);
    });
  }

  /** `content.parts` is complete once the steps before this one have run. */
  private async finish(before: Facts, content: Content): Promise<void> {
    const { transfer } = this;
    this.lastFile = { stamp: before.stamp, content };
    await transfer.inBackground(async () => {
      const equalParts = (await transfer.writer.reuse([content.sha256])).get(content.sha256);
      const entry = toEntry(before, { ...content, parts: equalParts ?? content.parts });
      await transfer.keep([entry], equalParts ? [] : [content]);
    });
  }
}
