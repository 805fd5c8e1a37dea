import { createHash } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { KiB } from '../../contract/limits';
import type { Facts } from '../../machine/files/facts';
import type { SmallFiles } from '../../machine/files/session';
import type { Wanted } from '../../store/saves/draft';
import type { Content, FileEntry } from '../../store/saves/manifest';
import { PACK_BYTES } from '../../store/saves/packs';
import { confirmReading, hasOnlyGrown, mayBeLog, msUntilStampSettles, type Reading } from './changing-files';
import { REREAD_PAUSES_MS, type Transfer, toEntry } from './transfer';

/** Files up to this size go first of all: they are the metrics, configs and reports. */
const TINY_BYTES = 64 * KiB;
const SMALL_BYTES = PACK_BYTES / 4;
/** What a batch leaves free in its pack is for files that have grown since they were listed. */
const BATCH_BYTES = PACK_BYTES - SMALL_BYTES / 2;
const BATCH_FILES = 1000;
/** A batch's names are the arguments of one command. */
const BATCH_NAME_BYTES = 96 * KiB;

interface ReadFile extends Reading {
  bytes: Buffer;
}

/** Reads the small files many at a time, into packs. One that cannot be had this way stays wanted. */
export async function saveSmallFiles(transfer: Transfer): Promise<void> {
  const { draft } = transfer;
  // Within each class they go in the manifest's order, so that a download reads each pack from end to end.
  let changed = [
    ...(await readOnce(transfer, draft.wantedByPath(-1, TINY_BYTES))),
    ...(await readOnce(transfer, draft.wantedByPath(TINY_BYTES, SMALL_BYTES))),
  ];
  for (const pauseMs of REREAD_PAUSES_MS) {
    if (changed.length === 0) break;
    await transfer.pause(pauseMs);
    changed = await readOnce(transfer, changed);
  }
  for (const { key } of changed) transfer.giveUpChanging(key);
  await transfer.drain();
}

/** Gives the files that changed while they were read. */
async function readOnce(transfer: Transfer, files: Iterable<Wanted>): Promise<Wanted[]> {
  const changed: Wanted[] = [];
  let previous: { batch: Wanted[]; reply: Promise<SmallFiles> } | undefined;
  const takePrevious = async (): Promise<void> => {
    if (previous) changed.push(...(await takeBatch(transfer, previous.batch, await previous.reply)));
  };
  for (const batch of inBatches(files)) {
    const keys = batch.map(({ key }) => key);
    const reply = transfer.session.readSmall(keys, PACK_BYTES);
    await takePrevious();
    previous = { batch, reply };
  }
  await takePrevious();
  return changed;
}

function* inBatches(files: Iterable<Wanted>): Generator<Wanted[]> {
  let batch: Wanted[] = [];
  let bytes = 0;
  let nameBytes = 0;
  for (const file of files) {
    const isFull = batch.length === BATCH_FILES || bytes + file.size > BATCH_BYTES || nameBytes > BATCH_NAME_BYTES;
    if (isFull) {
      yield batch;
      batch = [];
      bytes = 0;
      nameBytes = 0;
    }
    batch.push(file);
    bytes += file.size;
    nameBytes += file.key.length;
  }
  if (batch.length > 0) yield batch;
}

/** Stores the files of a batch that were read whole, and gives those that changed. */
async function takeBatch(transfer: Transfer, batch: Wanted[], reply: SmallFiles): Promise<Wanted[]> {
  const whole: ReadFile[] = [];
  const doubtful: ReadFile[] = [];
  const changed: Wanted[] = [];
  const readAgain = ({ key, size }: Facts): void => {
    if (size <= SMALL_BYTES) changed.push({ key, size });
  };

  for (const { key } of batch) {
    const before = reply.before.get(key);
    const after = reply.after.get(key);
    const bytes = reply.contents.get(key);
    if (!transfer.isStillReadable(key, before) || !bytes) continue;
    transfer.movedBytes += bytes.length;

    const sha256 = createHash('sha256').update(bytes).digest('hex');
    const file = { before, bytes, size: bytes.length, sha256, isLog: false };
    const heldStill = after?.stamp === before.stamp && bytes.length === before.size;
    if (heldStill && msUntilStampSettles(before, reply.readAtMs) === 0) {
      whole.push(file);
      continue;
    }
    file.isLog = mayBeLog(key, bytes);
    if (heldStill || (file.isLog && hasOnlyGrown(before, after))) doubtful.push(file);
    else readAgain(after ?? before);
  }
  await storeInBackground(transfer, whole);
  if (doubtful.length === 0) return changed;

  await transfer.pause(Math.max(...doubtful.map(({ before }) => msUntilStampSettles(before, reply.readAtMs))));
  const verdicts = await Promise.all(doubtful.map((file) => confirmReading(transfer.session, file)));
  await storeInBackground(
    transfer,
    doubtful.filter((_, index) => verdicts[index]),
  );
  for (const { before } of doubtful.filter((_, index) => !verdicts[index])) readAgain(before);
  return changed;
}

/** Packs are written side by side, and recorded in order. */
async function storeInBackground(transfer: Transfer, files: ReadFile[]): Promise<void> {
  if (files.length === 0) return;
  const packed = packFiles(transfer, files);
  // It may fail before its turn to be awaited.
  packed.catch(() => {});
  await transfer.inBackground(async () => {
    const { entries, stored } = await packed;
    await transfer.keep(entries, stored);
    transfer.addProgress(entries.reduce((sum, { size }) => sum + size, 0));
  });
}

/** Puts the contents that the project does not have yet into one pack. */
async function packFiles(
  { writer }: Transfer,
  files: ReadFile[],
): Promise<{ entries: FileEntry[]; stored: Content[] }> {
  const distinct = new Map(files.filter(({ size }) => size > 0).map(({ sha256, bytes }) => [sha256, bytes]));
  const partsByHash = await writer.reuse([...distinct.keys()]);
  const fresh = [...distinct].filter(([sha256]) => !partsByHash.has(sha256));

  const stored: Content[] = [];
  if (fresh.length > 0) {
    const pack = await writer.writePack(Buffer.concat(fresh.map(([, bytes]) => bytes)));
    let offset = 0;
    for (const [sha256, bytes] of fresh) {
      const parts = [{ pack, offset, length: bytes.length, crc32: crc32(bytes) }];
      partsByHash.set(sha256, parts);
      stored.push({ sha256, size: bytes.length, parts });
      offset += bytes.length;
    }
  }
  const entries = files.map(({ before, sha256, size }) =>
    toEntry(before, { sha256, size, parts: partsByHash.get(sha256) ?? [] }),
  );
  return { entries, stored };
}
