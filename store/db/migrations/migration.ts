import type { Db } from '../tables';

export interface MigrationTools {
  /** Runs statements that are separated by `;`, written in SQL that SQLite and PostgreSQL both accept. */
  runSql(statements: string): Promise<void>;
  /**
   * The upgrade's transaction, for rows that have to be rewritten by code. Its types describe the newest format, so
   * name the columns that you read and write: those of later formats do not exist yet.
   */
  tx: Db;
}

/** Turns a database of one format into the next format. */
export type Migration = (tools: MigrationTools) => Promise<void>;
