import { Kysely, PostgresDialect, type PostgresPoolClient, sql } from 'kysely';
import { type ClientConfig, DatabaseError, Pool, TypeOverrides, types } from 'pg';
import { StoreUnavailable } from '../errors';
import type { Changes } from './changes';
import type { Engine } from './migrations';
import { PostgresFeed } from './postgres-feed';
import type { Db } from './tables';

const POOL_SIZE = 10;
const CONNECT_MS = 4000;
const STATEMENT_MS = 5000;
const IDLE_TRANSACTION_MS = 10_000;
const IDLE_CONNECTION_MS = 60_000;

/** SQLSTATEs of a lost link, a lack of resources, a shutdown or timeout, and a primary that has become a standby. */
const OUTAGE = /^(08|53|57|58|25006|25P03)/;
const LOGIN_REFUSED = /^28/;
const NO_SUCH_DATABASE = '3D000';

export const POSTGRES: Engine = {
  // The number is "merv" in ASCII.
  lock: (tx) => sql`select pg_advisory_xact_lock(1835364982)`.execute(tx),
  // Lists are paged by id, so text must sort by its bytes whatever the database's own collation is.
  adapt: (statement) => statement.replace(/\btext\b/g, 'text collate "C"'),
};

// Text from a caller or a machine can hold NUL, and PostgreSQL's text cannot. It is escaped with U+FFFF, which is no
// character, and so is U+FFFF itself.
const escapeNul = (value: unknown): unknown =>
  typeof value === 'string' ? value.replaceAll('\uffff', '\uffff1').replaceAll('\0', '\uffff0') : value;
const unescapeNul = (text: string): string => text.replaceAll('\uffff0', '\0').replaceAll('\uffff1', '\uffff');

function toStoreError(error: unknown): Error {
  const { code, message } = error as NodeJS.ErrnoException;
  if (!(error instanceof DatabaseError)) return new StoreUnavailable('database', code ?? message);
  if (OUTAGE.test(code ?? '')) return new StoreUnavailable('database', message);
  if (LOGIN_REFUSED.test(code ?? ''))
    return new Error('PostgreSQL refused the user or the password in MERV_DATABASE_URL.');
  if (code === NO_SUCH_DATABASE)
    return new Error('PostgreSQL has no database of the name in MERV_DATABASE_URL. Create it.');
  // The driver's own error is not passed on, because its `detail` quotes rows.
  return Object.assign(new Error(`PostgreSQL: ${message}`), { code });
}

/** A connection that met an outage is not asked again, so that its rollback does not wait out a second timeout. */
async function borrow(pool: Pool): Promise<PostgresPoolClient> {
  const client = await pool.connect().catch((error) => Promise.reject(toStoreError(error)));
  let outage: Error | undefined;
  async function query(text: string, values: readonly unknown[]): Promise<unknown> {
    if (outage) throw outage;
    try {
      return await client.query(text, values.map(escapeNul));
    } catch (cause) {
      const error = toStoreError(cause);
      if (error instanceof StoreUnavailable) outage = error;
      throw error;
    }
  }
  return { query, release: () => client.release(outage) } as PostgresPoolClient;
}

export function openPostgres(url: string, changes: Changes): Db {
  const parsers = new TypeOverrides();
  parsers.setTypeParser(types.builtins.TEXT, unescapeNul);
  // Counts would come as strings, and SQLite gives them as numbers.
  parsers.setTypeParser(types.builtins.INT8, Number);
  const config: ClientConfig = {
    connectionString: url,
    fallback_application_name: 'merv-sandboxes',
    connectionTimeoutMillis: CONNECT_MS,
    statement_timeout: STATEMENT_MS,
    // For a server that has gone silent, and so cannot enforce the one above.
    query_timeout: STATEMENT_MS + 1000,
    // A process that freezes or is cut off must not keep its project's lock.
    idle_in_transaction_session_timeout: IDLE_TRANSACTION_MS,
    keepAlive: true,
    types: parsers,
  };
  const pool = new Pool({ ...config, max: POOL_SIZE, idleTimeoutMillis: IDLE_CONNECTION_MS });
  // An unheard error would end the process. The pool drops an idle client, and a borrowed one fails its next query.
  pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
  changes.feed = new PostgresFeed(config, changes);
  return new Kysely({ dialect: new PostgresDialect({ pool: { connect: () => borrow(pool), end: () => pool.end() } }) });
}
