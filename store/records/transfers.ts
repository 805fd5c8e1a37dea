import type { Saving } from '../../contract/saving';
import type { Changes } from '../db/changes';
import type { Db, Tables } from '../db/tables';

export type TransferRow = Tables['transfers'];
export type TransferRef = Pick<TransferRow, 'id' | 'sandbox_uid'>;

function addUp(transfers: TransferRow[]): Saving {
  const sum = (sizes: (number | null)[]): number => sizes.reduce<number>((total, size) => total + (size ?? 0), 0);
  const totals = transfers.map(({ total_bytes }) => total_bytes);
  return {
    done_bytes: sum(transfers.map(({ done_bytes }) => done_bytes)),
    total_bytes: totals.includes(null) ? null : sum(totals),
    problem: transfers.find(({ problem }) => problem !== null)?.problem ?? null,
  };
}

/**
 * The progress of the last saves and the copies that are under way. A transfer has the id of its job, or of its
 * artifact if it has no job. Its row lets another worker go on counting where a dead one stopped.
 */
export class Transfers {
  constructor(
    private readonly db: Db,
    private readonly changes: Changes,
  ) {}

  find(id: string): Promise<TransferRow | undefined> {
    return this.db.selectFrom('transfers').selectAll().where('id', '=', id).executeTakeFirst();
  }

  async report(transfer: TransferRow): Promise<void> {
    await this.change(transfer, transfer.problem, (tx) =>
      tx
        .insertInto('transfers')
        .values(transfer)
        .onConflict((conflict) => conflict.column('id').doUpdateSet(transfer))
        .execute(),
    );
  }

  async end(transfer: TransferRef): Promise<void> {
    await this.change(transfer, null, (tx) => tx.deleteFrom('transfers').where('id', '=', transfer.id).execute());
  }

  /** Counts bytes that a save has moved off a machine, for the machine and for the job whose outputs they are. */
  async countSaved(sandbox_uid: string, jobId: string | null, bytes: number): Promise<void> {
    if (bytes === 0) return;
    const leases = this.db.updateTable('leases').set((row) => ({ saved_bytes: row('saved_bytes', '+', bytes) }));
    await leases.where('id', '=', sandbox_uid).execute();
    const jobs = this.db.updateTable('jobs').set((row) => ({ saved_bytes: row('saved_bytes', '+', bytes) }));
    if (jobId !== null) await jobs.where('id', '=', jobId).execute();
  }

  /** Makes a change to a transfer, and shows it on the lease and on the transfer's job. */
  private async change(
    { id, sandbox_uid }: TransferRef,
    problem: string | null,
    write: (tx: Db) => Promise<unknown>,
  ): Promise<void> {
    await this.db.transaction().execute(async (tx) => {
      const lease = tx.updateTable('leases').where('id', '=', sandbox_uid);
      // This write locks the lease's row, so that two transfers do not each store a sum that lacks the other.
      const locked = await lease.set({ saving: null }).where('results', 'is', null).executeTakeFirstOrThrow();
      // A transfer that hangs may outlive its machine.
      if (locked.numUpdatedRows === 0n) return;
      await write(tx);
      const underWay = await tx.selectFrom('transfers').selectAll().where('sandbox_uid', '=', sandbox_uid).execute();
      if (underWay.length > 0) await lease.set({ saving: JSON.stringify(addUp(underWay)) }).execute();
      await tx
        .updateTable('jobs')
        .set({ detail: problem })
        .where('id', '=', id)
        .where('status', '=', 'running')
        .execute();
    });
    this.changes.publish(id);
  }
}
