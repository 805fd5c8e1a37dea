import { sql } from 'kysely';
import type { Db } from '../tables';
import { firstTables } from './001-first-tables';
import { removals } from './002-removals';
import { leaseStates } from './003-lease-states';
import { saves } from './004-saves';
import { keepingResults } from './005-keeping-results';
import { consoleRecords } from './006-console';
import { folders } from './007-folders';
import { spot } from './008-spot';
import { tasks } from './009-tasks';
import { looseEnds } from './010-loose-ends';
import { spotTrials } from './011-spot-trials';
import { watchShares } from './012-watches';
import { usage } from './013-usage';
import type { Migration } from './migration';

/**
 * A database has format N once the first N of these have run. A migration that was released is never edited: add a
 * file, and put it at the end of this list.
 */
export const MIGRATIONS: Migration[] = [
  firstTables,
  removals,
  leaseStates,
  saves,
  keepingResults,
  consoleRecords,
  folders,
  spot,
  tasks,
  looseEnds,
  spotTrials,
  watchShares,
  usage,
];

/** What a migration must do differently on SQLite and on PostgreSQL. */
export interface Engine {
  /** When two processes start at once, this makes the second wait until the first one's transaction has ended. */
  lock(tx: Db): Promise<unknown>;
  /** Rewrites one statement of a migration for this database. */
  adapt(statement: string): string;
}

/**
 * Brings the database to this release's format, or refuses it and changes nothing.
 *
 * Kysely's `Migrator` cannot do this job, for three reasons:
 * - On SQLite it uses no transaction and takes no lock between processes, so a crash would leave half a format, and
 *   two processes that start together would both migrate.
 * - It creates its own tables before anything can be checked, and opens its own transaction on PostgreSQL. A wrong
 *   master key or a newer format must be refused under the same lock, with nothing written.
 * - It keeps its progress in a table of its own. Released versions read `meta.version`, and that is how they know to
 *   refuse a database that is too new for them.
 */
export async function migrate(db: Db, engine: Engine, masterKeyCheck: string, migrations = MIGRATIONS): Promise<void> {
  await db.transaction().execute(async (tx) => {
    await engine.lock(tx);
    await sql`create table if not exists meta (name text primary key, value text not null)`.execute(tx);

    const storedFormat = Number(await readOrInitialize(tx, 'version', '0'));
    const newestFormat = migrations.length;
    if (storedFormat > newestFormat) {
      throw new Error(
        `The database has format version ${storedFormat}, and this release knows only ${newestFormat}. Upgrade merv-sandboxes.`,
      );
    }
    const storedKeyCheck = await readOrInitialize(tx, 'master_key_check', masterKeyCheck);
    if (storedKeyCheck !== masterKeyCheck) {
      throw new Error(
        'The master key is not the one that this database was made with. Set MERV_MASTER_KEY to that one.',
      );
    }

    const runSql = async (statements: string): Promise<void> => {
      for (const statement of statements.split(';').filter((text) => text.trim() !== '')) {
        await sql.raw(engine.adapt(statement)).execute(tx);
      }
    };
    for (const migration of migrations.slice(storedFormat)) await migration({ runSql, tx });
    await tx
      .updateTable('meta')
      .set({ value: String(newestFormat) })
      .where('name', '=', 'version')
      .execute();
  });
}

/** Gives the value that `meta` has under `name`. A new database has none, and gets `initial`. */
async function readOrInitialize(tx: Db, name: string, initial: string): Promise<string> {
  const row = await tx
    .insertInto('meta')
    .values({ name, value: initial })
    // An update that changes nothing, because `do nothing` would return no row.
    .onConflict((conflict) => conflict.column('name').doUpdateSet({ name }))
    .returning('value')
    .executeTakeFirstOrThrow();
  return row.value;
}
