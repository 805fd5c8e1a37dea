import { mkdirSync, rmdirSync, watch } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'better-sqlite3';
import {
  CompiledQuery,
  type DatabaseConnection,
  type Driver,
  Kysely,
  type SqliteDatabase,
  SqliteDialect,
  SqliteDriver,
  type TransactionSettings,
} from 'kysely';
import { LRUCache } from 'lru-cache';
import { StoreUnavailable } from '../errors';
import type { Changes, Feed } from './changes';
import type { Engine } from './migrations';
import type { Db } from './tables';

const LOCK_TIMEOUT_MS = 10_000;
const LONGEST_PAUSE_MS = 16;
const STATEMENTS_KEPT = 500;
/** A longer statement lists many rows or ids. It seldom comes again, and would keep much memory. */
const LONGEST_KEPT_STATEMENT = 2000;

/** A migration needs no lock of its own here: every transaction holds the one write lock from its start. */
export const SQLITE: Engine = { lock: async () => {}, adapt: (statement) => statement };

/** Waits for another process's lock by trying again, because SQLite's own wait would stop this one's event loop. */
async function retryWhileLocked<T>(attempt: () => T | Promise<T>): Promise<T> {
  const deadline = Date.now() + LOCK_TIMEOUT_MS;
  for (let pause = 1; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
    try {
      return await attempt();
    } catch (error) {
      const { code = '', message } = error as NodeJS.ErrnoException;
      const isLocked = code.startsWith('SQLITE_BUSY');
      const diskFailed = /^SQLITE_(FULL|IOERR)/.test(code);
      if (!isLocked && !diskFailed) throw error;
      if (diskFailed || Date.now() > deadline) throw new StoreUnavailable('database', message);
    }
    await sleep(pause);
  }
}

/** Kysely compiles every query anew, which takes SQLite longer than running most of ours does. */
function withKeptStatements(database: Database.Database): SqliteDatabase {
  const statements = new LRUCache<string, Database.Statement>({
    max: STATEMENTS_KEPT,
    memoMethod: (text) => database.prepare(text),
  });
  return {
    prepare: (text) => (text.length > LONGEST_KEPT_STATEMENT ? database.prepare(text) : statements.memo(text)),
    close: () => database.close(),
    get inTransaction() {
      return database.inTransaction;
    },
  };
}

class NonBlockingDriver extends SqliteDriver {
  constructor(private readonly database: Database.Database) {
    super({ database: withKeptStatements(database) });
  }

  override async acquireConnection(): Promise<DatabaseConnection> {
    const connection = await super.acquireConnection();
    return {
      executeQuery: (query) => retryWhileLocked(() => connection.executeQuery(query)),
      streamQuery: (query, size) => connection.streamQuery(query, size),
    };
  }

  /** Takes the write lock at once. Our transactions that ask for an isolation level only read, so they take none. */
  override async beginTransaction(connection: DatabaseConnection, settings?: TransactionSettings): Promise<void> {
    await connection.executeQuery(CompiledQuery.raw(settings?.isolationLevel ? 'begin' : 'begin immediate'));
  }

  /** On a full disk SQLite has rolled back by itself, and a second rollback's error would hide the cause. */
  override async rollbackTransaction(connection: DatabaseConnection): Promise<void> {
    if (this.database.inTransaction) await super.rollbackTransaction(connection);
  }
}

export async function openSqlite(dataDir: string, changes: Changes): Promise<Db> {
  mkdirSync(dataDir, { recursive: true, mode: 0o700 });
  const database = new Database(join(dataDir, 'merv.db'), { timeout: 0 });
  // Without `secure_delete`, an erased credential would stay in the file's free space.
  const pragmas = 'pragma journal_mode = wal; pragma synchronous = full; pragma secure_delete = on';
  await retryWhileLocked(() => database.exec(pragmas));
  changes.feed = folderFeed(join(dataDir, 'changes'), changes);
  const dialect = new SqliteDialect({ database });
  dialect.createDriver = (): Driver => new NonBlockingDriver(database);
  return new Kysely({ dialect });
}

/** SQLite has no notifications, so processes on one host pass topics as short-lived names in a watched folder. */
function folderFeed(folder: string, changes: Changes): Feed {
  mkdirSync(folder, { recursive: true });
  const ownPrefix = `${process.pid}-${Math.random().toString(36).slice(2)}.`;
  const watcher = watch(folder, { persistent: false }, (_event, name) => {
    if (name && !name.startsWith(ownPrefix)) changes.deliver(name.slice(name.indexOf('.') + 1));
  }).on('error', () => {});
  return {
    send(topic) {
      try {
        mkdirSync(join(folder, ownPrefix + topic));
        rmdirSync(join(folder, ownPrefix + topic));
      } catch {
        // The change itself is stored, and waiters read again by themselves.
      }
    },
    close: async () => watcher.close(),
  };
}

/** Holds a lock on `file` that the system frees when this process ends, however it ends. Null if another holds it. */
export function lockFile(file: string): { release(): void } | null {
  const database = new Database(file, { timeout: 0 });
  try {
    database.exec('begin exclusive');
    return { release: () => void database.close() };
  } catch (error) {
    database.close();
    if ((error as { code?: string }).code === 'SQLITE_BUSY') return null;
    throw error;
  }
}
