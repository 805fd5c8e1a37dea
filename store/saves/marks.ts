import pLimit from 'p-limit';
import type { Blobs } from '../blobs/blobs';
import type { Db } from '../db/tables';
import { withProjectLock } from '../records/projects';
import { Packs } from './packs';

// A mark says that an artifact needs a pack, and a pack with no mark is garbage. Marks are set, and packs condemned,
// only under their project's lock. So a save either marks a pack in time or learns that it cannot use it.

export const ROWS_PER_STATEMENT = 1000;
const REMOVALS_AT_ONCE = 8;

export function* inBatches<T>(items: T[]): Generator<T[]> {
  for (let start = 0; start < items.length; start += ROWS_PER_STATEMENT)
    yield items.slice(start, start + ROWS_PER_STATEMENT);
}

/** Marks those of the packs that are not condemned, and gives them. Call it under the project's lock. */
export async function markPacks(tx: Db, file_id: string, packIds: string[]): Promise<Set<string>> {
  const marked = new Set<string>();
  for (const batch of inBatches(packIds)) {
    const live = await tx
      .selectFrom('packs')
      .select('id')
      .where('id', 'in', batch)
      .where('condemned', '=', 0)
      .execute();
    if (live.length === 0) continue;
    await tx
      .insertInto('pack_marks')
      .values(live.map(({ id }) => ({ file_id, pack_id: id })))
      .onConflict((conflict) => conflict.doNothing())
      .execute();
    for (const { id } of live) marked.add(id);
  }
  return marked;
}

/** One page of the packs that an artifact has marked, in order. */
export async function listMarks(db: Db, fileId: string, after = ''): Promise<string[]> {
  const marks = await db
    .selectFrom('pack_marks')
    .select('pack_id')
    .where('file_id', '=', fileId)
    .where('pack_id', '>', after)
    .orderBy('pack_id')
    .limit(ROWS_PER_STATEMENT)
    .execute();
  return marks.map(({ pack_id }) => pack_id);
}

/** Takes an artifact's marks off the packs, and has the collector look at them from `collect_after` on. */
export async function unmarkPacks(tx: Db, fileId: string, packIds: string[], collect_after: number): Promise<void> {
  if (packIds.length === 0) return;
  await tx.deleteFrom('pack_marks').where('file_id', '=', fileId).where('pack_id', 'in', packIds).execute();
  await tx.updateTable('packs').set({ collect_after }).where('id', 'in', packIds).execute();
}

/** Looks at up to `limit` packs that have lost a mark, and removes those with none left. Gives how many it looked at. */
export async function collectGarbage(db: Db, blobs: Blobs, now: number, limit: number): Promise<number> {
  const due = await db
    .selectFrom('packs')
    .select(['id', 'project_id'])
    .where('collect_after', '<=', now)
    .limit(Math.min(limit, ROWS_PER_STATEMENT))
    .execute();
  for (const projectId of new Set(due.map((pack) => pack.project_id))) {
    const candidates = due.filter((pack) => pack.project_id === projectId).map((pack) => pack.id);
    const condemned = await withProjectLock(db, projectId, (tx) => condemnUnmarked(tx, candidates, now));
    if (condemned.length === 0) continue;
    const packs = new Packs(blobs, projectId);
    await pLimit(REMOVALS_AT_ONCE).map(condemned, async (id) => {
      await db.deleteFrom('contents').where('last_pack_id', '=', id).execute();
      await packs.remove(id);
    });
    // The rows go last, so that a collection that is interrupted is finished by the next.
    await db.deleteFrom('packs').where('id', 'in', condemned).execute();
  }
  return due.length;
}

async function condemnUnmarked(tx: Db, candidates: string[], now: number): Promise<string[]> {
  const stillMarked = tx.selectFrom('pack_marks').select('pack_id').where('pack_id', 'in', candidates);
  await tx.updateTable('packs').set({ collect_after: null }).where('id', 'in', stillMarked).execute();
  const rows = await tx
    .updateTable('packs')
    .set({ condemned: 1 })
    .where('id', 'in', candidates)
    .where('collect_after', '<=', now)
    .returning('id')
    .execute();
  return rows.map(({ id }) => id);
}
