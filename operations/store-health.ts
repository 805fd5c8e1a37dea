import prettyBytes from 'pretty-bytes';
import { keepsDataOnDisk, measureDisk } from '../contract/disk-space';
import { inTime } from '../contract/in-time';
import { MiB } from '../contract/limits';
import { StoreFailed, StoreUnavailable } from '../store/errors';
import type { ServiceContext } from './context';

/** Anyone may read these sentences, with no key, so none passes on a driver's message. */
export interface StoreHealth {
  /** Why the store cannot do all its work now. */
  problem?: string;
  /** What the operator should see to, although the store works. */
  warnings: string[];
}

const PROBE_MS = 4000;
/** With less than this, a database may fail at its next write. */
const LEAST_FREE_BYTES = MiB;

const FILES_ARE_MISSING =
  'The blob store lacks files that it once held. If its folder or bucket was moved or is not mounted, put it back.';

export async function checkStore(context: ServiceContext): Promise<StoreHealth> {
  try {
    return await inTime(probe(context), PROBE_MS);
  } catch (error) {
    if (error instanceof StoreFailed) return { problem: error.message, warnings: [] };
    const part = error instanceof StoreUnavailable ? error.part : 'store';
    return { problem: `The ${part} does not answer.`, warnings: [] };
  }
}

async function probe({ store, settings }: ServiceContext): Promise<StoreHealth> {
  const disk = keepsDataOnDisk(settings) ? await measureDisk(settings.dataDir) : undefined;
  // The database's ping only reads, which a full disk still allows.
  if (disk && disk.freeBytes < LEAST_FREE_BYTES) return { problem: "The data folder's disk is full.", warnings: [] };
  await store.ping();

  const warnings: string[] = [];
  if (disk && disk.level !== 'ample') {
    warnings.push(`The data folder's disk has only ${prettyBytes(disk.freeBytes, { binary: true })} free. Make room.`);
  }
  if (await store.files.hasLostOldest()) warnings.push(FILES_ARE_MISSING);
  return { warnings };
}
