import { buffer } from 'node:stream/consumers';
import { Refusal } from '../../contract/errors';
import type { Extent, Stream } from '../../contract/job';
import { KiB, LIMITS } from '../../contract/limits';
import type { Blobs } from '../blobs/blobs';
import type { Changes } from '../db/changes';
import type { Db } from '../db/tables';
import { asStoreError } from '../errors';
import type { JobRow } from './jobs';

/** Stored logs are cut at multiples of this, so changing it would make them unreadable. */
export const BLOCK_BYTES = 256 * KiB;

export const storedExtent = (job: JobRow, stream: Stream): Extent => ({
  start: job[`${stream}_start`],
  end: job[`${stream}_end`],
});

export const blockStart = (offset: number): number => offset - (offset % BLOCK_BYTES);

/** A block is named by the offset at which it ends, so a key's bytes never change, whoever writes them. */
const blockKey = (job: JobRow, stream: Stream, end: number): string => `logs/${job.id}/${stream}.${end}`;

/** The blocks that a range touches. The first begins at its block's start, and the last ends where the range does. */
function blocksTouching({ start, end }: Extent): Extent[] {
  const blocks: Extent[] = [];
  for (let at = blockStart(start); at < end; at += BLOCK_BYTES)
    blocks.push({ start: at, end: Math.min(at + BLOCK_BYTES, end) });
  return blocks;
}

/** Each stream is a run of fixed-size blocks in the blob store. The job's row says which bytes there are. */
export class Logs {
  constructor(
    private readonly db: Db,
    private readonly blobs: Blobs,
    private readonly changes: Changes,
  ) {}

  /** Null if the stream has moved on since `job` was read: read the job again. */
  async read(job: JobRow, stream: Stream, range: Extent): Promise<Buffer | null> {
    const bytes = await this.readBlocks(job, stream, range);
    if (bytes) return bytes;
    const now = await this.db.selectFrom('jobs').selectAll().where('id', '=', job.id).executeTakeFirstOrThrow();
    const { start, end } = storedExtent(now, stream);
    const hasMovedOn = start > range.start || end !== storedExtent(job, stream).end;
    if (hasMovedOn) return null;
    throw new Refusal(
      'not_found',
      `Some of the bytes from ${range.start} to ${range.end} of this ${stream} are gone from the store. Read another range.`,
    );
  }

  /** Null if a block is missing. */
  private async readBlocks(job: JobRow, stream: Stream, range: Extent): Promise<Buffer | null> {
    if (range.start >= range.end) return Buffer.alloc(0);
    const parts: Buffer[] = [];
    for (const block of blocksTouching(range)) {
      const key = blockKey(job, stream, Math.min(block.start + BLOCK_BYTES, storedExtent(job, stream).end));
      const part = await this.blobs.get(key, {
        start: Math.max(0, range.start - block.start),
        end: block.end - block.start,
      });
      if (!part) return null;
      parts.push(await buffer(part));
    }
    return Buffer.concat(parts);
  }

  /**
   * Adds bytes at the stream's end, or at a later block's start if those between have expired on the machine.
   * Does nothing if the job has ended or another writer got there first.
   */
  async append(job: JobRow, stream: Stream, offset: number, bytes: Buffer): Promise<void> {
    const old = storedExtent(job, stream);
    const from = blockStart(offset);
    if (bytes.length === 0) return;
    const continuesAtEnd = offset === old.end;
    const skipsToLaterBlock = offset > old.end && offset === from;
    if (!continuesAtEnd && !skipsToLaterBlock)
      throw new Error(`A log that ends at ${old.end} cannot go on at ${offset}.`);

    // A blob cannot grow, so the last block is read and then written again with the new bytes.
    const head = await this.readBlocks(job, stream, { start: from, end: offset });
    if (!head) {
      // If the row has not moved on, it was restored from a backup without its last block. The machine sends it again.
      await this.setExtent(job, stream, { start: old.start, end: from });
      return;
    }
    const whole = Buffer.concat([head, bytes]);
    const end = from + whole.length;
    await Promise.all(
      blocksTouching({ start: from, end }).map((block) =>
        this.blobs.put(blockKey(job, stream, block.end), [whole.subarray(block.start - from, block.end - from)]),
      ),
    ).catch((error) => Promise.reject(asStoreError(error, 'take the log')));

    const firstStored = continuesAtEnd ? old.start : offset;
    const firstWorthKeeping = blockStart(Math.max(0, end - LIMITS.logKeptBytes));
    const start = Math.max(firstStored, firstWorthKeeping);
    const isRecorded = await this.setExtent(job, stream, { start, end });
    if (!isRecorded) return;

    const hasExpired = (block: Extent): boolean => block.end <= start;
    const wasRewritten = (block: Extent): boolean => block.end % BLOCK_BYTES !== 0;
    const outdated = blocksTouching(old).filter((block) => hasExpired(block) || wasRewritten(block));
    await Promise.all(outdated.map((block) => this.blobs.remove(blockKey(job, stream, block.end))));
  }

  /** Removes the logs that have been kept long enough, `limit` jobs at most. Gives how many it did. */
  async expire(now: number, limit: number): Promise<number> {
    const jobs = await this.db.selectFrom('jobs').select('id').where('logs_expire_at', '<', now).limit(limit).execute();
    for (const { id } of jobs) {
      // The row stops naming the bytes before they go, and stays due until they have gone, so a crash here is harmless.
      const job = this.db.updateTable('jobs').where('id', '=', id);
      await job.set((row) => ({ stdout_start: row.ref('stdout_end'), stderr_start: row.ref('stderr_end') })).execute();
      await this.blobs.removeFolder(`logs/${id}`);
      await job.set({ logs_expire_at: null }).execute();
    }
    return jobs.length;
  }

  /** False if the job has ended, or its stream no longer ends where `job` says. */
  private async setExtent(job: JobRow, stream: Stream, { start, end }: Extent): Promise<boolean> {
    const { numUpdatedRows } = await this.db
      .updateTable('jobs')
      .set({ [`${stream}_start`]: start, [`${stream}_end`]: end, printed_at: Date.now() })
      .where((where) => where.and({ id: job.id, status: 'running', [`${stream}_end`]: storedExtent(job, stream).end }))
      .executeTakeFirstOrThrow();
    if (numUpdatedRows) this.changes.publish(job.id);
    return numUpdatedRows > 0;
  }
}
