import { randomUUID } from 'node:crypto';
import { mkdir, open, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { measureDisk } from '../../contract/disk-space';
import type { Extent } from '../../contract/job';
import { KiB, MiB } from '../../contract/limits';
import { asStoreError, StoreFailed } from '../errors';

const WRITE_BUFFER_BYTES = MiB;
const READ_BUFFER_BYTES = 256 * KiB;
/** A write measures the disk before it begins, and again after this many bytes. */
const MEASURE_EVERY_BYTES = 4 * MiB;

/** Short-lived URLs with which a machine reaches one key by itself. */
export interface SignedUrls {
  toPut(key: string, length: number): Promise<string>;
  toGet(key: string): Promise<string>;
}

/** Bytes by key. Keys are made from our own ids, never from a caller's text. */
export interface Blobs {
  /** Only where the operator lets machines reach the store. */
  readonly signedUrls?: SignedUrls;
  /** The key appears only once all of it is stored. If `source` throws, nothing is. */
  put(key: string, source: AsyncIterable<Buffer> | Buffer[]): Promise<void>;
  /** Null if there is no such key. A range has at least one byte. */
  get(key: string, range?: Extent): Promise<Readable | null>;
  has(key: string): Promise<boolean>;
  remove(key: string): Promise<void>;
  /** Removes every key below `<folder>/`, and whatever an interrupted `put` left there. */
  removeFolder(folder: string): Promise<void>;
  /** Throws a `StoreFailed` or a `StoreUnavailable` unless blobs can be stored. */
  ping(): Promise<void>;
  close?(): void;
}

const isMissing = (error: unknown): boolean =>
  ['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '');

/** Blobs as files in the data folder. They never take the disk's reserve. */
export class FileBlobs implements Blobs {
  constructor(private readonly root: string) {}

  async put(key: string, source: AsyncIterable<Buffer> | Buffer[]): Promise<void> {
    const path = join(this.root, key);
    const part = `${path}.${randomUUID()}.part`;
    await mkdir(dirname(path), { recursive: true });
    try {
      // The file is opened before the stream starts. Otherwise, if the source failed at once, it could be created after
      // the removal below.
      const file = await open(part, 'w');
      await pipeline(
        this.whileThereIsRoom(source),
        file.createWriteStream({ flush: true, highWaterMark: WRITE_BUFFER_BYTES }),
      );
      await rename(part, path);
    } catch (error) {
      await rm(part, { force: true });
      throw error;
    }
    // The new name survives a power cut only once its folder has been synced.
    const folder = await open(dirname(path));
    await folder.sync().finally(() => folder.close());
  }

  async get(key: string, range?: Extent): Promise<Readable | null> {
    try {
      const file = await open(join(this.root, key));
      return file.createReadStream({
        start: range?.start,
        end: range && range.end - 1,
        highWaterMark: READ_BUFFER_BYTES,
      });
    } catch (error) {
      if (isMissing(error)) return null;
      throw error;
    }
  }

  has(key: string): Promise<boolean> {
    return stat(join(this.root, key)).then(
      () => true,
      (error) => (isMissing(error) ? false : Promise.reject(error)),
    );
  }

  remove(key: string): Promise<void> {
    return rm(join(this.root, key), { force: true });
  }

  removeFolder(folder: string): Promise<void> {
    // A `put` that is still under way can add a file to the folder after it was emptied.
    return rm(join(this.root, folder), { force: true, recursive: true, maxRetries: 3 });
  }

  async ping(): Promise<void> {
    const probe = join(this.root, `probe-${randomUUID()}`);
    try {
      await mkdir(this.root, { recursive: true });
      await this.requireRoom(0);
      await writeFile(probe, '');
      await rm(probe, { force: true });
    } catch (error) {
      throw asStoreError(error, 'write logs and files');
    }
  }

  private async *whileThereIsRoom(source: AsyncIterable<Buffer> | Buffer[]): AsyncIterable<Buffer> {
    let unmeasuredBytes = MEASURE_EVERY_BYTES;
    for await (const chunk of source) {
      unmeasuredBytes += chunk.length;
      if (unmeasuredBytes >= MEASURE_EVERY_BYTES) {
        await this.requireRoom(chunk.length);
        unmeasuredBytes = 0;
      }
      yield chunk;
    }
  }

  private async requireRoom(bytes: number): Promise<void> {
    if ((await measureDisk(this.root)).usableBytes > bytes) return;
    throw new StoreFailed("The store's disk is full, but for the reserve that it needs to end machines.");
  }
}
