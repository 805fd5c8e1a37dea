import type { Changes } from '../db/changes';
import type { Db, Tables } from '../db/tables';

export type Watcher = Tables['watchers'];

/** The topic of changes that says that a machine needs a watcher. */
export const UNCLAIMED_WATCHES = 'watches';

/** Which worker watches which machine. A watch is asked for by its lease, and removed when that is terminated. */
export class Watches {
  constructor(
    private readonly db: Db,
    private readonly changes: Changes,
  ) {}

  /** Offers the machine to all workers. If one watches it already, the watch begins anew. */
  async request(sandbox_uid: string): Promise<void> {
    await this.db
      .insertInto('watches')
      .values({ sandbox_uid, watcher_id: null })
      .onConflict((conflict) => conflict.column('sandbox_uid').doUpdateSet({ watcher_id: null }))
      .execute();
    this.changes.publish(UNCLAIMED_WATCHES);
  }

  async end(sandbox_uid: string): Promise<void> {
    await this.db.deleteFrom('watches').where('sandbox_uid', '=', sandbox_uid).execute();
  }

  /** Gives the watcher up to `most` machines that have none, and answers their ids. One that was evicted gets none. */
  async claim(watcher_id: string, most: number): Promise<string[]> {
    const unclaimed = this.db.selectFrom('watches').select('sandbox_uid').where('watcher_id', 'is', null).limit(most);
    const claimed = await this.db
      .updateTable('watches')
      .set({ watcher_id })
      .where('sandbox_uid', 'in', unclaimed)
      // PostgreSQL tests this again after it has waited for another watcher's claim of the same row.
      .where('watcher_id', 'is', null)
      .where(({ exists }) => exists(this.db.selectFrom('watchers').select('id').where('id', '=', watcher_id)))
      .returning('sandbox_uid')
      .execute();
    return claimed.map(({ sandbox_uid }) => sandbox_uid);
  }

  async listShare(watcherId: string): Promise<string[]> {
    const rows = await this.db
      .selectFrom('watches')
      .select('sandbox_uid')
      .where('watcher_id', '=', watcherId)
      .execute();
    return rows.map(({ sandbox_uid }) => sandbox_uid);
  }

  /** Notes that the watcher is alive, and gives all the others. */
  async beat(id: string): Promise<Watcher[]> {
    const seen_at = Date.now();
    await this.db
      .insertInto('watchers')
      .values({ id, seen_at })
      .onConflict((conflict) => conflict.column('id').doUpdateSet({ seen_at }))
      .execute();
    return this.db.selectFrom('watchers').selectAll().where('id', '!=', id).execute();
  }

  /** Offers a watcher's machines to the others. With `seen_at`, it does nothing if the watcher has beaten since. */
  async evict({ id, seen_at }: Pick<Watcher, 'id'> & Partial<Watcher>): Promise<void> {
    await this.db.transaction().execute(async (tx) => {
      const watcher = tx.deleteFrom('watchers').where((where) => where.and({ id, seen_at }));
      const { numDeletedRows } = await watcher.executeTakeFirstOrThrow();
      if (numDeletedRows > 0)
        await tx.updateTable('watches').set({ watcher_id: null }).where('watcher_id', '=', id).execute();
    });
    this.changes.publish(UNCLAIMED_WATCHES);
  }
}
