import type { MachineRef } from '../../contract/machine';
import type { Db } from '../db/tables';

/** Stray machines that the sweep is deleting, each kept until its cloud says that it is gone. */
export class Removals {
  constructor(private readonly db: Db) {}

  /** A cloud's list may show only what is left of a machine, with no id. Such a `ref` never replaces one that has an id. */
  async begin(account_id: string, ref: MachineRef): Promise<void> {
    const machine = JSON.stringify(ref);
    await this.db
      .insertInto('removals')
      .values({ account_id, name: ref.name, machine })
      .onConflict((conflict) =>
        ref.id === null ? conflict.doNothing() : conflict.columns(['account_id', 'name']).doUpdateSet({ machine }),
      )
      .execute();
  }

  async list(account_id: string): Promise<MachineRef[]> {
    const rows = await this.db.selectFrom('removals').select('machine').where('account_id', '=', account_id).execute();
    return rows.map(({ machine }) => JSON.parse(machine));
  }

  async end(account_id: string, name: string): Promise<void> {
    await this.db
      .deleteFrom('removals')
      .where((where) => where.and({ account_id, name }))
      .execute();
  }
}
