import { randomBytes } from 'node:crypto';
import { rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Dependencies } from '../activities/dependencies';
import { announceLowDisk } from '../activities/webhooks';
import { keepsDataOnDisk, measureDisk } from '../contract/disk-space';
import { errorMessage } from '../contract/errors';
import { DAY_MS, MiB } from '../contract/limits';

const LOOK_MS = 1000;
const RETRY_MS = 10_000;
const BALLAST = { bytes: 32 * MiB, shareOfDisk: 0.05 };

/**
 * Looks after the data folder's disk until `stopped` aborts. This is no workflow, because Temporal's own database may be
 * on that disk. The two parts run apart, so that a warning which waits for Temporal cannot hold back the ballast.
 */
export async function watchDisk(deps: Dependencies, stopped: AbortSignal): Promise<void> {
  if (!keepsDataOnDisk(deps.settings)) return;
  async function repeat(step: () => Promise<void>): Promise<void> {
    while (!stopped.aborted) {
      let pauseMs = LOOK_MS;
      try {
        await step();
      } catch (error) {
        deps.log.warn({ error: errorMessage(error) }, "could not look after the data folder's disk");
        pauseMs = RETRY_MS;
      }
      await sleep(pauseMs, null, { signal: stopped, ref: false }).catch(() => {});
    }
  }
  void repeat(createWarner(deps));
  await repeat(() => adjustBallast(deps));
}

/**
 * The service keeps out of the disk's reserve, but other programs and jobs on local machines do not. The ballast is a
 * file that only takes up room, and is deleted when they have used the rest, so that the databases can go on writing.
 */
async function adjustBallast({ settings, log }: Dependencies): Promise<void> {
  const file = join(settings.dataDir, 'ballast');
  const { freeBytes, totalBytes, level } = await measureDisk(settings.dataDir);
  const wantedBytes = Math.floor(Math.min(BALLAST.bytes, BALLAST.shareOfDisk * totalBytes));
  const heldBytes = (await stat(file).catch(() => undefined))?.size ?? 0;
  if (heldBytes > 0 && freeBytes < wantedBytes / 2) {
    await rm(file, { force: true });
    log.error("the data folder's disk is full, so its ballast was deleted");
  } else if (heldBytes < wantedBytes && level !== 'full') {
    // The bytes are random, because some file systems compress.
    await writeFile(file, randomBytes(wantedBytes));
  }
}

/** Warns of each level once a day. */
function createWarner(deps: Dependencies): () => Promise<void> {
  let lastOccasion: string | undefined;
  return async () => {
    const space = await measureDisk(deps.settings.dataDir);
    const occasion = `${space.level} on day ${Math.floor(Date.now() / DAY_MS)}`;
    if (space.level === 'ample' || occasion === lastOccasion) return;
    deps.log.warn({ free_bytes: space.freeBytes }, `the data folder's disk is ${space.level}`);
    await announceLowDisk(deps, space, occasion);
    lastOccasion = occasion;
  };
}
