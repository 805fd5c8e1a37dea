import { type Extent, isOpen, Stream } from '../../contract/job';
import { LIMITS } from '../../contract/limits';
import { maskSecrets, partialSecretLength, secretSpellings } from '../../machine/runner/mask';
import type { Receipt } from '../../machine/runner/receipt';
import { type Runner, SEGMENT_BYTES } from '../../machine/runner/runner';
import type { Store } from '../../store';
import type { JobRow } from '../../store/records/jobs';
import { blockStart, storedExtent } from '../../store/records/logs';

/** The machine keeps a stream in files of `SEGMENT_BYTES`, and one read cannot cross from one into the next. */
const segmentEnd = (offset: number): number => offset - (offset % SEGMENT_BYTES) + SEGMENT_BYTES;

/**
 * Brings the stored logs up to what `receipt` shows. The offsets live in the job's row, so any worker can go on from
 * where another stopped. False if the machine no longer had some of those bytes.
 */
export async function shipLogs(store: Store, runner: Runner, job: JobRow, receipt: Receipt): Promise<boolean> {
  const secrets = secretSpellings(Object.values(store.jobSecrets.unsealSecrets(job)));

  /** Null if the machine no longer has all of the range. */
  async function read(stream: Stream, { start, end }: Extent): Promise<Buffer | null> {
    const boundary = segmentEnd(start);
    const head = await runner.read(job.label, stream, start, Math.min(end, boundary));
    if (!head || end <= boundary) return head;
    const rest = await read(stream, { start: boundary, end });
    return rest && Buffer.concat([head, rest]);
  }

  /** Reads with the job's secrets masked. It may give fewer bytes than were wanted, and the rest on a later call. */
  async function readMasked(stream: Stream, wanted: Extent): Promise<Buffer | null> {
    if (secrets.length === 0) return read(stream, wanted);
    const written = receipt[stream];
    // A secret may lie across either end of the range, so read past both by the length of the longest.
    const margin = Math.max(...secrets.map((secret) => secret.length));
    const start = Math.max(written.start, wanted.start - margin);
    const bytes = await read(stream, { start, end: Math.min(written.end, wanted.end + margin) });
    if (!bytes) return null;

    // The last bytes of a running job may be the first of a secret. They are held back until more has been written.
    const mayGrow = receipt.phase === 'running' && start + bytes.length === written.end;
    const heldBack = mayGrow ? partialSecretLength(bytes, secrets) : 0;
    const safeEnd = Math.min(bytes.length - heldBack, wanted.end - start);
    return maskSecrets(bytes, secrets).subarray(wanted.start - start, safeEnd);
  }

  async function shipStream(stream: Stream): Promise<boolean> {
    const written = receipt[stream];
    // The store keeps only the end of a long log, so earlier bytes are not even fetched.
    const firstWorthKeeping = blockStart(Math.max(written.start, written.end - LIMITS.logKeptBytes));
    let row = job;
    while (isOpen(row) && storedExtent(row, stream).end < written.end) {
      const storedEnd = storedExtent(row, stream).end;
      const start = Math.max(storedEnd, firstWorthKeeping);
      const bytes = await readMasked(stream, { start, end: Math.min(written.end, segmentEnd(start)) });
      if (!bytes) return false;
      if (bytes.length === 0) break;

      await store.logs.append(row, stream, start, bytes);
      row = await store.jobs.get(job.id);
      const madeNoProgress = isOpen(row) && storedExtent(row, stream).end === storedEnd;
      if (madeNoProgress) throw new Error(`The store has lost a block of ${job.id}'s log.`);
    }
    return true;
  }

  const streamsAreWhole = await Promise.all(Stream.options.map(shipStream));
  return streamsAreWhole.every(Boolean);
}
