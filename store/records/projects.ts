import { createHash, randomBytes } from 'node:crypto';
import { Refusal } from '../../contract/errors';
import { newId } from '../../contract/ids';
import { DEFAULT_RULES, type ProjectRules } from '../../contract/project';
import { type Page, type PageRequest, pageStartId, toPage } from '../db/page';
import type { Db, Tables } from '../db/tables';

export interface Project {
  id: string;
  name: string;
  rules: ProjectRules;
  created_at: number;
}

export type ApiKey = Omit<Tables['api_keys'], 'hash'>;

const KEY_COLUMNS = ['id', 'project_id', 'name', 'created_at', 'revoked_at'] as const;

const hashKey = (key: string): string => createHash('sha256').update(key).digest('hex');

function toProject(row: Tables['projects'] | undefined): Project {
  if (!row) throw new Refusal('not_found', 'There is no such project. project.list shows them.');
  return { ...row, rules: { ...DEFAULT_RULES, ...JSON.parse(row.rules) } };
}

/** A transaction that no other of the same project overlaps, in any process: it starts by locking the project's row. */
export function withProjectLock<T>(db: Db, id: string, work: (tx: Db, project: Project) => Promise<T>): Promise<T> {
  return db.transaction().execute(async (tx) => {
    // An update that changes nothing takes the lock in both databases. SQLite has no `select … for update`.
    const lock = tx.updateTable('projects').set((row) => ({ name: row.ref('name') }));
    const row = await lock.where('id', '=', id).returningAll().executeTakeFirst();
    return work(tx, toProject(row));
  });
}

export class Projects {
  constructor(private readonly db: Db) {}

  async create(name: string): Promise<Project> {
    const row = { id: newId('prj'), name, rules: '{}', created_at: Date.now() };
    await this.db.insertInto('projects').values(row).execute();
    return toProject(row);
  }

  async get(id: string): Promise<Project> {
    return toProject(await this.db.selectFrom('projects').selectAll().where('id', '=', id).executeTakeFirst());
  }

  async list(request: PageRequest): Promise<Page<Project>> {
    const query = this.db.selectFrom('projects').selectAll().where('id', '<', pageStartId(request));
    const rows = await query
      .orderBy('id', 'desc')
      .limit(request.limit + 1)
      .execute();
    return toPage(rows.map(toProject), request);
  }

  /** The ids of the other projects of the same name, in any letter case. The two databases fold case differently. */
  async listNamesakes({ id, name }: Pick<Project, 'id' | 'name'>): Promise<string[]> {
    const others = await this.db
      .selectFrom('projects')
      .select(['id', 'name'])
      .where('id', '!=', id)
      .orderBy('id')
      .execute();
    return others.filter((other) => other.name.toLowerCase() === name.toLowerCase()).map((other) => other.id);
  }

  update(id: string, { name, ...changes }: Partial<ProjectRules> & { name?: string }): Promise<Project> {
    return withProjectLock(this.db, id, async (tx, project) => {
      const given = Object.fromEntries(Object.entries(changes).filter(([, value]) => value !== undefined));
      const updated = { ...project, name: name ?? project.name, rules: { ...project.rules, ...given } };
      const columns = { name: updated.name, rules: JSON.stringify(updated.rules) };
      await tx.updateTable('projects').set(columns).where('id', '=', id).execute();
      return updated;
    });
  }

  /** Only the key's hash is stored. */
  async createKey(
    project_id: string,
    name: string,
    secret = `mk_${randomBytes(24).toString('hex')}`,
  ): Promise<ApiKey & { secret: string }> {
    const key = { id: newId('key'), project_id, name, created_at: Date.now(), revoked_at: null };
    await this.db
      .insertInto('api_keys')
      .values({ ...key, hash: hashKey(secret) })
      .execute();
    return { ...key, secret };
  }

  /** Finds revoked keys too. */
  findKey(secret: string): Promise<ApiKey | undefined> {
    return this.db.selectFrom('api_keys').select(KEY_COLUMNS).where('hash', '=', hashKey(secret)).executeTakeFirst();
  }

  async listKeys(projectId: string, request: PageRequest): Promise<Page<ApiKey>> {
    const query = this.db.selectFrom('api_keys').select(KEY_COLUMNS).where('project_id', '=', projectId);
    const rows = await query
      .where('id', '<', pageStartId(request))
      .orderBy('id', 'desc')
      .limit(request.limit + 1)
      .execute();
    return toPage(rows, request);
  }

  revokeKey(projectId: string, id: string): Promise<ApiKey | undefined> {
    return this.db
      .updateTable('api_keys')
      .set((row) => ({ revoked_at: row.fn.coalesce('revoked_at', row.val(Date.now())) }))
      .where('project_id', '=', projectId)
      .where('id', '=', id)
      .returning(KEY_COLUMNS)
      .executeTakeFirst();
  }
}
