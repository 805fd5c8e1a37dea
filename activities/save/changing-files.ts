import { KiB } from '../../contract/limits';
import type { Facts, PathKey } from '../../machine/files/facts';
import type { SaveSession } from '../../machine/files/session';

/** Linux stamps files from a clock that moves in ticks of up to 10 ms. Some file systems keep only whole seconds. */
const TICK_MS = 20;
const COARSE_TICK_MS = 2000;

const SNIFFED_BYTES = 8 * KiB;
/** Control characters other than those that a terminal's output has: bell, backspace, white space and escape. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what is looked for.
const BINARY_BYTE = /[\x00-\x06\x0e-\x1a\x1c-\x1f]/;

/** How long from `nowMs` until a write would be sure to change the file's stamp. Until then the stamp proves nothing. */
export function msUntilStampSettles({ changedMs }: Facts, nowMs: number): number {
  const tickMs = changedMs % 1000 === 0 ? COARSE_TICK_MS : TICK_MS;
  return Math.min(tickMs, Math.max(0, changedMs + tickMs - nowMs));
}

/** Whether a file with these bytes in it may be a log. A checkpoint that is being written only grows too. */
export function mayBeLog(key: PathKey, bytes: Buffer): boolean {
  if (/\.tfevents[^/]*$/.test(key)) return true;
  return !bytes.includes(0) && !BINARY_BYTE.test(bytes.toString('latin1', 0, SNIFFED_BYTES));
}

export const hasOnlyGrown = (before: Facts, after: Facts | undefined): after is Facts =>
  after?.inode === before.inode && after.size >= before.size;

export interface Reading {
  before: Facts;
  size: number;
  sha256: string;
  isLog: boolean;
}

/**
 * Settles a reading that stamps alone cannot vouch for. It holds if the file still starts with the very bytes that
 * were read, and either has not changed at all or is a log that has grown past them.
 */
export async function confirmReading(session: SaveSession, { before, size, sha256, isLog }: Reading): Promise<boolean> {
  const { sha256: digest, after } = await session.digest(before.key, size);
  if (digest !== sha256 || !hasOnlyGrown(before, after)) return false;
  if (after.stamp === before.stamp) return size === before.size;
  // Every file starts with nothing, also one that was caught just after it was emptied to be written again.
  return isLog && size > 0 && size >= before.size && after.size >= size && after.size > before.size;
}
