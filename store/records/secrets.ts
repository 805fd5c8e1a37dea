import type { Db } from '../db/tables';
import type { Sealer } from '../seal';

export interface Webhook {
  url: string;
  secret: string;
}

/** The webhook is stored as a secret of this name. No environment variable can have it, so no job can ask for it. */
export const WEBHOOK = ':webhook';

/** A project's named secrets and its webhook, sealed. */
export class Secrets {
  constructor(
    private readonly db: Db,
    private readonly sealer: Sealer,
  ) {}

  async set(project_id: string, name: string, value: string): Promise<void> {
    const columns = { sealed: this.sealer.seal(value, `${project_id} ${name}`), updated_at: Date.now() };
    await this.db
      .insertInto('secrets')
      .values({ project_id, name, ...columns })
      .onConflict((conflict) => conflict.columns(['project_id', 'name']).doUpdateSet(columns))
      .execute();
  }

  /** False if there was none. */
  async delete(project_id: string, name: string): Promise<boolean> {
    const query = this.db.deleteFrom('secrets').where((where) => where.and({ project_id, name }));
    return (await query.executeTakeFirstOrThrow()).numDeletedRows > 0;
  }

  list(projectId: string): Promise<{ name: string; updated_at: number }[]> {
    const query = this.db.selectFrom('secrets').select(['name', 'updated_at']).where('project_id', '=', projectId);
    return query.where('name', '!=', WEBHOOK).orderBy('name').execute();
  }

  async open(project_id: string, name: string): Promise<string | undefined> {
    const query = this.db.selectFrom('secrets').select('sealed');
    const row = await query.where((where) => where.and({ project_id, name })).executeTakeFirst();
    return row && this.sealer.open<string>(row.sealed, `${project_id} ${name}`);
  }

  /** The URL is sealed too, since many hold a token. */
  async webhook(projectId: string): Promise<Webhook | undefined> {
    const stored = await this.open(projectId, WEBHOOK);
    return stored === undefined ? undefined : JSON.parse(stored);
  }

  async listProjectsWithWebhook(): Promise<string[]> {
    const rows = await this.db.selectFrom('secrets').select('project_id').where('name', '=', WEBHOOK).execute();
    return rows.map(({ project_id }) => project_id);
  }

  async setWebhook(projectId: string, webhook: Webhook | null): Promise<void> {
    await (webhook ? this.set(projectId, WEBHOOK, JSON.stringify(webhook)) : this.delete(projectId, WEBHOOK));
  }
}
