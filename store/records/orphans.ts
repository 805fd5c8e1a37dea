import type { Db, Tables } from '../db/tables';

export type Orphan = Tables['orphans'];

/** Machines that carry this deployment's mark but have no lease on record. */
export class Orphans {
  constructor(private readonly db: Db) {}

  /** Makes `names` the account's orphans, and gives them with the time at which each was first seen. */
  async recordSightings(account_id: string, provider: string, names: string[]): Promise<Orphan[]> {
    await this.db
      .deleteFrom('orphans')
      .where('account_id', '=', account_id)
      .$if(names.length > 0, (query) => query.where('name', 'not in', names))
      .execute();
    if (names.length === 0) return [];
    await this.db
      .insertInto('orphans')
      .values(names.map((name) => ({ name, account_id, provider, first_seen_at: Date.now() })))
      .onConflict((conflict) => conflict.doNothing())
      .execute();
    return this.db.selectFrom('orphans').selectAll().where('name', 'in', names).execute();
  }

  list(): Promise<Orphan[]> {
    return this.db.selectFrom('orphans').selectAll().orderBy('first_seen_at').execute();
  }
}
