import type { LeaseState } from '../../contract/lease-state';
import type { Db, Tables } from '../db/tables';

export async function saveAttachment(
  db: Db,
  { sandbox_uid, project_id }: LeaseState,
  experiment_id: string,
  values: Partial<Pick<Tables['attachments'], 'active' | 'public_key'>>,
): Promise<void> {
  await db
    .insertInto('attachments')
    .values({ sandbox_uid, project_id, experiment_id, active: 0, ...values })
    .onConflict((conflict) => conflict.columns(['sandbox_uid', 'experiment_id']).doUpdateSet(values))
    .execute();
}

/** Stores which experiments were attached or detached between two states of a lease. */
export async function recordAttachments(tx: Db, old: LeaseState, next: LeaseState): Promise<void> {
  for (const id of new Set([...old.experiments, ...next.experiments])) {
    const isAttached = next.experiments.includes(id);
    if (isAttached !== old.experiments.includes(id)) await saveAttachment(tx, next, id, { active: isAttached ? 1 : 0 });
  }
}

/** Which experiments use which machines. */
export class Attachments {
  constructor(private readonly db: Db) {}

  /** An attachment stays after its experiment was detached, with `active` at 0. */
  find(sandbox_uid: string, experiment_id: string): Promise<Tables['attachments'] | undefined> {
    const query = this.db.selectFrom('attachments').selectAll();
    return query.where((where) => where.and({ sandbox_uid, experiment_id })).executeTakeFirst();
  }

  /** Every machine that the experiment was ever attached to, newest first. */
  async listOfExperiment(project_id: string, experiment_id: string): Promise<Tables['attachments'][]> {
    const query = this.db.selectFrom('attachments').selectAll().orderBy('sandbox_uid', 'desc');
    return query.where((where) => where.and({ project_id, experiment_id })).execute();
  }

  /** Which experiments use each of the project's live machines, oldest machine first. */
  listLive(projectId: string): Promise<{ sandbox_uid: string; experiment_id: string }[]> {
    return this.db
      .selectFrom('leases')
      .innerJoin('attachments', 'attachments.sandbox_uid', 'leases.id')
      .select(['attachments.sandbox_uid', 'attachments.experiment_id'])
      .where('leases.project_id', '=', projectId)
      .where('leases.status', 'in', ['provisioning', 'running'])
      .where('attachments.active', '=', 1)
      .orderBy('leases.id')
      .execute();
  }

  /** Keeps the key that an experiment last gave, for which its next certificates are made. */
  rememberKey(lease: LeaseState, experimentId: string, public_key: string): Promise<void> {
    return saveAttachment(this.db, lease, experimentId, { public_key });
  }
}
