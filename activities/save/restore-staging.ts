import { Refusal } from '../../contract/errors';
import type { Destination } from '../../machine/files/destination';
import { type Facts, type PathKey, toText } from '../../machine/files/facts';
import type { SignedUrls } from '../../store/blobs/blobs';
import type { FileEntry } from '../../store/saves/manifest';
import { PACK_BYTES } from '../../store/saves/packs';
import { type ExtentWithBytes, type StoredTree, wholeFile } from '../../store/saves/trees';
import { packForMachine } from './restore-tar';
import type { Progress } from './transfer';

type Files = Map<PathKey, FileEntry>;

interface SmallFile {
  key: PathKey;
  file: FileEntry;
  bytes: Buffer;
}

/** Files up to this size go many at a time as a tar. A larger one goes alone, and can go on from any byte. */
const SMALL_BYTES = PACK_BYTES;
const BATCH_BYTES = PACK_BYTES;
const BATCH_FILES = 2000;
/** While one batch is sent, the machine unpacks and hashes the ones before it. */
const BATCHES_AT_ONCE = 3;
/** Hashing what is there counts as progress, and so is done in parts. */
const BYTES_PER_HASHING = 128 * PACK_BYTES;

/** A machine that fetches from the bucket reports its progress, and gets fresh URLs, after this many packs. */
const PIECES_PER_FETCH = 8;

const arrivedDamaged = (key: PathKey): Refusal =>
  new Refusal('invalid_input', `What arrived for ${toText(key)} does not have the expected SHA-256.`);

/** Gets files into the stage on a machine, and has the machine check each one's hash. */
export class Staging {
  private readonly progress: Progress;
  /** How much of each large file is in the stage, and counted as progress. */
  private readonly heldBytes = new Map<PathKey, number>();

  constructor(
    private readonly tree: StoredTree,
    private readonly stage: Destination,
    allFiles: Files,
    private readonly onProgress?: (progress: Progress) => void,
  ) {
    this.progress = { doneBytes: 0, totalBytes: [...allFiles.values()].reduce((sum, { size }) => sum + size, 0) };
    this.addProgress(0);
  }

  /** The files of which `folder` has no exact copy. `found` is what it has at their paths. */
  async leaveOutEqual(folder: Destination, files: Files, found: Map<PathKey, Facts>): Promise<Files> {
    const rest = new Map(files);
    const alike = [...files].filter(([key, file]) => looksAlike(file, found.get(key)));
    for (const group of inGroupsToHash(alike)) {
      const hashes = await folder.hash(group.map(([key]) => key));
      for (const [key, { sha256, size }] of group) {
        if (hashes.get(key) !== sha256) continue;
        rest.delete(key);
        this.addProgress(size);
      }
    }
    return rest;
  }

  /** `staged` is what an earlier try left in the stage. With `urls` the machine fetches what it can by itself. */
  async fill(files: Files, staged: Map<PathKey, Facts>, urls?: SignedUrls): Promise<void> {
    const large = [...files].filter(([, { size }]) => size > SMALL_BYTES);
    for (const [key, file] of large) {
      const left = staged.get(key);
      if (left?.type === 'file' && left.size <= file.size) this.hold(key, file, left.size);
    }
    for (const [key, file] of large) if (!urls || !(await this.haveFetched(key, file, urls))) break;
    await this.send(files);
  }

  /** The last byte is always left to be sent, since that is the step in which the machine hashes the file. */
  private hold(key: PathKey, file: FileEntry, bytes: number): void {
    const held = Math.min(bytes, file.size - 1);
    this.addProgress(held - (this.heldBytes.get(key) ?? 0));
    this.heldBytes.set(key, held);
  }

  /** False if the machine could not fetch it. What it did get is kept. */
  private async haveFetched(key: PathKey, file: FileEntry, urls: SignedUrls): Promise<boolean> {
    let size = this.heldBytes.get(key) ?? 0;
    const pieces = this.tree.locate?.({ file, start: size, end: file.size }) ?? [];
    while (pieces.length > 0) {
      const group = pieces.splice(0, PIECES_PER_FETCH);
      const expected = group.reduce((sum, { start, end }) => sum + end - start, size);
      const signed = await Promise.all(group.map(async (piece) => ({ ...piece, url: await urls.toGet(piece.key) })));
      size = await this.stage.fetch(key, size, signed);
      this.hold(key, file, size);
      if (size !== expected) return false;
    }
    return true;
  }

  private async send(files: Files): Promise<void> {
    const keys = new Map([...files].map(([key, file]) => [file, key]));
    const extents = [...files].map(([key, file]) => ({
      ...wholeFile(file),
      start: this.heldBytes.get(key) ?? 0,
    }));

    const underWay: Promise<void>[] = [];
    const toSendAgain: Files = new Map();
    let batch: SmallFile[] = [];
    let batchBytes = 0;
    const sendBatch = async (): Promise<void> => {
      const sent = this.sendSmall(batch);
      // It may fail before its turn to be awaited.
      sent.catch(() => {});
      underWay.push(sent);
      batch = [];
      batchBytes = 0;
      if (underWay.length >= BATCHES_AT_ONCE) await underWay.shift();
    };

    for await (const extent of this.tree.read(extents)) {
      const { file } = extent;
      const key = keys.get(file) as PathKey;
      if (file.size > SMALL_BYTES) {
        if (!(await this.sendLarge(key, extent))) toSendAgain.set(key, file);
        continue;
      }
      batch.push({ key, file, bytes: await collect(extent) });
      batchBytes += file.size;
      if (batchBytes >= BATCH_BYTES || batch.length === BATCH_FILES) await sendBatch();
    }
    if (batch.length > 0) await sendBatch();
    await Promise.all(underWay);
    if (toSendAgain.size > 0) await this.send(toSendAgain);
  }

  private async sendSmall(batch: SmallFile[]): Promise<void> {
    const members = batch.map(({ key, file: { mode, modifiedMs }, bytes }) => ({ key, mode, modifiedMs, bytes }));
    await this.stage.unpack([packForMachine(members.map((member) => ({ type: 'file', ...member })))]);
    const hashes = await this.stage.hash(batch.map(({ key }) => key));
    const damaged = batch.find(({ key, file }) => hashes.get(key) !== file.sha256);
    if (damaged) throw arrivedDamaged(damaged.key);
    this.addProgress(batch.reduce((sum, { file }) => sum + file.size, 0));
  }

  /** False if what the stage held of the file turns out to be wrong. */
  private async sendLarge(key: PathKey, { file, start, bytes }: ExtentWithBytes): Promise<boolean> {
    const sha256 = await this.stage.append({ ...file, key }, start, this.counted(bytes));
    if (sha256 === file.sha256) return true;
    if (start === 0) throw arrivedDamaged(key);
    this.addProgress(-file.size);
    this.heldBytes.delete(key);
    return false;
  }

  private async *counted(chunks: ExtentWithBytes['bytes']): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      yield chunk;
      this.addProgress(chunk.length);
    }
  }

  private addProgress(doneBytes: number): void {
    this.progress.doneBytes += doneBytes;
    this.onProgress?.({ ...this.progress });
  }
}

function looksAlike({ size, mode, modifiedMs }: FileEntry, facts: Facts | undefined): boolean {
  if (facts?.type !== 'file') return false;
  return facts.size === size && facts.mode === (mode & 0o777) && Math.abs(facts.modifiedMs - modifiedMs) < 1;
}

function* inGroupsToHash(files: [PathKey, FileEntry][]): Generator<[PathKey, FileEntry][]> {
  let start = 0;
  let bytes = 0;
  for (const [index, [, { size }]] of files.entries()) {
    bytes += size;
    if (bytes < BYTES_PER_HASHING && index < files.length - 1) continue;
    yield files.slice(start, index + 1);
    start = index + 1;
    bytes = 0;
  }
}

async function collect({ bytes }: ExtentWithBytes): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for await (const chunk of bytes) chunks.push(chunk);
  return chunks.length === 1 && chunks[0] ? chunks[0] : Buffer.concat(chunks);
}
