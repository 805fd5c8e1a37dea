import { statfs } from 'node:fs/promises';
import { GiB } from './limits';
import type { Settings } from './settings';

// Ending a machine takes writes to two databases. So the end of their disk is a reserve, which nothing bulky may use.

export interface DiskSpace {
  freeBytes: number;
  totalBytes: number;
  /** What is free beyond the reserve. */
  usableBytes: number;
  /** `low` calls for a warning, and `full` means that only the reserve is left. */
  level: 'ample' | 'low' | 'full';
}

const RESERVE = { bytes: GiB, shareOfDisk: 0.1 };
const WARNING = { bytes: 5 * GiB, shareOfDisk: 0.2 };

export const keepsDataOnDisk = ({ databaseUrl, blobUrl }: Settings): boolean => !databaseUrl || !blobUrl;

/** Measures the disk that holds `folder`. */
export async function measureDisk(folder: string): Promise<DiskSpace> {
  const { bavail, blocks, bsize } = await statfs(folder);
  const totalBytes = blocks * bsize;
  // Some network file systems report no size at all.
  const freeBytes = totalBytes > 0 ? bavail * bsize : Number.POSITIVE_INFINITY;
  const smallerOf = ({ bytes, shareOfDisk }: typeof RESERVE): number => Math.min(bytes, shareOfDisk * totalBytes);
  const space = { freeBytes, totalBytes, usableBytes: freeBytes - smallerOf(RESERVE) };
  if (space.usableBytes <= 0) return { ...space, level: 'full' };
  return { ...space, level: freeBytes < smallerOf(WARNING) ? 'low' : 'ample' };
}
