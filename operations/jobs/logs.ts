import { isOpen, type Job, type Output, Stream } from '../../contract/job';
import type { JobRow } from '../../store/records/jobs';
import { storedExtent } from '../../store/records/logs';
import type { ServiceContext } from '../context';
import { bytesToRead, cutPage, type Range } from './log-page';

/** A running job's newest block is replaced as it grows, so a read can miss it and must look again. */
const READ_TRIES = 20;

export interface LogRead {
  /** The row that the page agrees with, which may be newer than the one given. */
  job: JobRow;
  output: Output;
}

export async function readLog(
  { store }: ServiceContext,
  given: JobRow,
  stream: Stream,
  range: Range,
): Promise<LogRead> {
  let job = given;
  for (let tries = 0; tries < READ_TRIES; tries++) {
    const bytes = await store.logs.read(job, stream, bytesToRead(storedExtent(job, stream), range));
    if (bytes) return { job, output: toOutput(job, stream, range, bytes) };
    job = await store.jobs.get(job.id);
  }
  throw new Error(`The store has lost a block of ${job.id}'s log.`);
}

function toOutput(job: JobRow, stream: Stream, range: Range, window: Buffer): Output {
  const stored = storedExtent(job, stream);
  const complete = !isOpen(job);
  const { start, end, bytes } = cutPage(stored, range, window, complete);
  return {
    stream,
    text: bytes.toString(),
    start,
    end,
    total_length: stored.end,
    available_start: stored.start,
    complete,
    truncated: start > 0 || end < stored.end,
  };
}

/** How much of each of a job's logs can be read. */
export function measureLogs(job: JobRow): Job['outputs'] {
  return Stream.options.map((stream) => {
    const { start, end } = storedExtent(job, stream);
    return { stream, total_length: end, available_start: start };
  });
}
