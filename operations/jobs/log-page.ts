import type { Extent } from '../../contract/job';

/** Cuts a log's bytes into pages that split no UTF-8 character. All offsets count from the start of the log. */

export type Range = { tail: number } | { offset: number; limit: number };

/** A character is one lead byte and up to this many more. */
const MOST_CONTINUATION_BYTES = 3;

type ByteAt = (offset: number) => number | undefined;

/** The bytes that `cutPage` needs to see: the range, and enough on each side to find whole characters. */
export function bytesToRead(stored: Extent, range: Range): Extent {
  const { start, end } = clampRange(stored, range);
  return {
    start: Math.max(stored.start, start - MOST_CONTINUATION_BYTES),
    // A page's start can move forward past a broken character, and its end past one more.
    end: Math.min(stored.end, end + 2 * MOST_CONTINUATION_BYTES),
  };
}

/** `bytes` are those that `bytesToRead` names. Until the log is `complete`, a half-written character is held back. */
export function cutPage(stored: Extent, range: Range, bytes: Buffer, complete: boolean): Extent & { bytes: Buffer } {
  const firstRead = bytesToRead(stored, range).start;
  const byteAt: ByteAt = (offset) => bytes[offset - firstRead];
  let { start, end } = clampRange(stored, range);

  // A tail leaves out a character that it would split, and a read from an offset takes all of it.
  const first = characterAt(byteAt, start);
  if (first.start < start) start = 'tail' in range ? first.end : first.start;
  start = Math.max(start, firstIntactOffset(byteAt, stored));

  if (end < stored.end) {
    // The page ends before the character at its end, unless that would leave it empty and the reader stuck.
    const last = characterAt(byteAt, Math.max(start, end));
    end = last.start > start ? last.start : Math.min(stored.end, last.end);
  }
  const endsWhereLogGrows = end === stored.end && !complete;
  if (endsWhereLogGrows && end > start) {
    const last = characterAt(byteAt, end - 1);
    if (!last.isWhole) end = last.start;
  }
  return { start, end, bytes: bytes.subarray(start - firstRead, end - firstRead) };
}

function clampRange({ start, end }: Extent, range: Range): Extent {
  if ('tail' in range) return { start: Math.max(start, end - range.tail), end };
  const from = Math.min(end, Math.max(start, range.offset));
  return { start: from, end: Math.min(end, from + range.limit) };
}

/** When the start of a log has expired, what is left may begin with the rest of a character. */
function firstIntactOffset(byteAt: ByteAt, stored: Extent): number {
  if (stored.start === 0) return 0;
  let offset = stored.start;
  while (offset < stored.start + MOST_CONTINUATION_BYTES && isContinuation(byteAt(offset))) offset++;
  return offset;
}

/** The character that holds the byte at `offset`. A byte that belongs to none counts as a character of its own. */
function characterAt(byteAt: ByteAt, offset: number): Extent & { isWhole: boolean } {
  let lead = offset;
  while (offset - lead < MOST_CONTINUATION_BYTES && isContinuation(byteAt(lead))) lead--;
  const belongsToLead = byteAt(offset) !== undefined && offset < lead + declaredLength(byteAt(lead));
  const start = belongsToLead ? lead : offset;
  const declaredEnd = start + declaredLength(byteAt(start));
  let end = start + 1;
  while (end < declaredEnd && isContinuation(byteAt(end))) end++;
  return { start, end, isWhole: end === declaredEnd };
}

function isContinuation(byte: number | undefined): boolean {
  return byte !== undefined && (byte & 0b1100_0000) === 0b1000_0000;
}

/** How many bytes a character has, by its first. */
function declaredLength(lead = 0): number {
  if (lead >= 0b1111_1000) return 1;
  if (lead >= 0b1111_0000) return 4;
  if (lead >= 0b1110_0000) return 3;
  if (lead >= 0b1100_0000) return 2;
  return 1;
}
