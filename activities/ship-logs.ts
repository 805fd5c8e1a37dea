import { type Extent, isOpen, Stream } from '../contract/job';
import { LIMITS } from '../contract/limits';
import { masked, spellingsOf, unfinished } from '../machine/mask';
import type { Receipt } from '../machine/receipt';
import { type Runner, SEGMENT_BYTES } from '../machine/runner';
import type { Store } from '../store';
import type { JobRow } from '../store/jobs';
import { BLOCK_BYTES, extentOf } from '../store/logs';

const segmentEnd = (offset: number): number => offset - (offset % SEGMENT_BYTES) + SEGMENT_BYTES;

/**
 * Brings the stored logs up to what `receipt` shows. The offsets live in the job's row, so any worker can go on from
 * another's. False if the machine no longer had some of those bytes.
 */
export async function shipLogs(store: Store, runner: Runner, first: JobRow, receipt: Receipt): Promise<boolean> {
  const secrets = spellingsOf(Object.values(store.jobs.secretsOf(first)));

  const read = async (stream: Stream, { start, end }: Extent): Promise<Buffer | null> => {
    const head = await runner.read(first.label, stream, start, Math.min(end, segmentEnd(start)));
    if (!head || end <= segmentEnd(start)) return head;
    const rest = await read(stream, { start: segmentEnd(start), end });
    return rest && Buffer.concat([head, rest]);
  };

  /** Secrets are masked before they are stored. One that lies across a cut is found by reading past both ends. */
  const readMasked = async (stream: Stream, wanted: Extent): Promise<Buffer | null> => {
    const margin = Math.max(...secrets.map(({ length }) => length));
    const start = Math.max(receipt[stream].start, wanted.start - margin);
    const bytes = await read(stream, { start, end: Math.min(receipt[stream].end, wanted.end + margin) });
    if (!bytes) return null;
    const mayGrow = receipt.phase === 'running' && start + bytes.length === receipt[stream].end;
    const certain = bytes.length - (mayGrow ? unfinished(bytes, secrets) : 0);
    return masked(bytes, secrets).subarray(wanted.start - start, Math.min(certain, wanted.end - start));
  };

  const ship = async (stream: Stream): Promise<boolean> => {
    const { start, end } = receipt[stream];
    const worthKeeping = Math.floor(Math.max(start, end - LIMITS.logKeptBytes) / BLOCK_BYTES) * BLOCK_BYTES;
    for (let job = first; isOpen(job) && extentOf(job, stream).end < end; ) {
      const stored = extentOf(job, stream).end;
      const from = Math.max(stored, worthKeeping);
      const bytes = await (secrets.length ? readMasked : read)(stream, {
        start: from,
        end: Math.min(end, segmentEnd(from)),
      });
      if (!bytes) return false;
      if (bytes.length === 0) break;
      await store.logs.append(job, stream, from, bytes);
      job = await store.jobs.get(job.id);
      if (isOpen(job) && extentOf(job, stream).end === stored)
        throw new Error(`The store has lost a block of ${job.id}'s log.`);
    }
    return true;
  };
  return (await Promise.all(Stream.options.map(ship))).every(Boolean);
}
