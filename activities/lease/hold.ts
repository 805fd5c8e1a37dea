import prettyMs from 'pretty-ms';
import { Refusal } from '../../contract/errors';
import { parseSaving } from '../../contract/saving';
import { Runner } from '../../machine/runner/runner';
import type { Lease } from '../../store/records/leases';
import { askCloudAboutSilence } from '../cloud/outage';
import { connectToMachine, type Dependencies } from '../dependencies';
import { describeStall } from '../save/retry';
import { listAwaitedFiles } from './awaited-files';

/** How the saves on a machine that is ending are getting on. */
export interface SavesReview {
  /** The artifacts and objects that were asked for, and are not finished. */
  awaited: string[];
  /** This differs from the last review's exactly if something has moved since. */
  progressMark: string;
  outageIsOurs: boolean;
  /** What to say if the saves are given up now for having stalled. */
  stallMessage: string;
}

export function holdActivities(deps: Dependencies) {
  const { store, settings } = deps;

  async function isOurOutage(lease: Lease): Promise<boolean> {
    try {
      await new Runner(connectToMachine(deps, lease)).ping();
      return false;
    } catch {
      return (await askCloudAboutSilence(deps, lease)).outageIsOurs;
    }
  }

  return {
    async reviewSaves(uid: string): Promise<SavesReview> {
      const outageIsOurs = await isOurOutage(await store.leases.get(uid));
      const lease = await store.leases.get(uid);
      const awaited = await listAwaitedFiles(deps, lease);
      const saving = parseSaving(lease);
      return {
        awaited,
        progressMark: `${awaited.length} files, ${saving?.done_bytes ?? 0} bytes`,
        outageIsOurs,
        stallMessage: describeStall(settings.timings.stallMs, saving?.problem),
      };
    },

    /** Admits `ms` more on a machine that has been held past its grace for `heldMs`. Gives the reason if it may not. */
    async admitHold(uid: string, heldMs: number, ms: number): Promise<{ ms: number } | { refusal: string }> {
      const lease = await store.leases.get(uid);
      const longestMs = (await store.projects.get(lease.project_id)).rules.max_save_seconds * 1000;
      if (heldMs >= longestMs) {
        const longest = prettyMs(longestMs, { verbose: true });
        return { refusal: `The machine was held for ${longest} past its grace, the project's max_save_seconds.` };
      }
      const admittedMs = Math.min(ms, longestMs - heldMs);
      try {
        await store.admission.hold(lease, Date.now() + admittedMs);
        return { ms: admittedMs };
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        return { refusal: `The spend limit ${error.details.limit} did not allow the machine to be held any longer.` };
      }
    },
  };
}
