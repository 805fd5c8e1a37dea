import type { Dependencies } from '../dependencies';
import { announceMissedJobs } from '../webhooks';

const BATCH_ROWS = 500;

export function expiryActivities(deps: Dependencies) {
  const { store } = deps;
  return {
    /**
     * Removes the credentials, logs, files and samples whose time is over, and finishes what a crash or an outage left
     * half done. What needs no blob store comes first, so that an outage of that one does not hold it up.
     */
    async expireStored(): Promise<void> {
      await store.accounts.eraseUnneeded();
      await announceMissedJobs(deps);
      for (const records of [store.samples, store.logs, store.files, store.saves]) {
        let removed = BATCH_ROWS;
        while (removed === BATCH_ROWS) removed = await records.expire(Date.now(), BATCH_ROWS);
      }
      for (const id of await store.saves.listHalfClosed(BATCH_ROWS)) await store.saves.close(id);
    },
  };
}
