import { isDeepStrictEqual } from 'node:util';
import Database from 'better-sqlite3';
import { StoreFailed } from '../errors';
import {
  type Entry,
  type FileEntry,
  type FolderEntry,
  type JournalStep,
  keyFromName,
  type ManifestLine,
  nameFromKey,
  type Part,
  type PathKey,
  type Unfinished,
} from './manifest';

/** One path of a machine's listing. */
export type Listed =
  | { kind: 'file'; key: PathKey; size: number; stamp: string; linkTarget?: string }
  | { kind: 'folder'; key: PathKey; mode: number; modifiedMs: number; linkTarget?: string }
  | { kind: 'skipped'; key: PathKey; reason: string };

/** A file that has yet to be read. */
export interface Wanted {
  key: PathKey;
  size: number;
}

/** `whole`: nothing is lacking. `lacking`: it ran to its end without some files. `cut_short`: it did not. */
export type SaveEnding = 'whole' | 'lacking' | 'cut_short';

interface Row {
  key: PathKey;
  /** Null if the listing does not have the path. */
  state: 'wanted' | 'kept' | 'folder' | 'lacking' | 'skipped' | null;
  reason: string | null;
  link_target: string | null;
  /** The newest entry that is stored for the path, in JSON. */
  entry: string | null;
}

const SCHEMA = `
  pragma journal_mode = off;
  pragma cache_size = -8000;
  create table paths (
    key text primary key, state text, size real, stamp text, reason text, link_target text, entry text);
  begin`;

const ROWS_PER_READ = 1000;

/**
 * The next manifest while it is being made: what the machine has, beside what is stored of it.
 * It is a temporary SQLite database, which spills to a nameless file, so memory does not grow with the tree.
 */
export class Draft {
  /** The large files of which only the first ranges are stored. */
  readonly unfinished = new Map<PathKey, Unfinished>();
  private readonly database = new Database('').exec(SCHEMA);
  private readonly statements = new Map<string, Database.Statement>();
  private hasEarlierEntries = false;

  close(): void {
    this.database.close();
  }

  addListed(listed: Listed): void {
    const insert = `insert or replace into paths (key, state, size, stamp, reason, link_target, entry)
      values (?, ?, ?, ?, ?, ?, ?)`;
    const { key } = listed;
    if (listed.kind === 'file') {
      this.run(insert, key, 'wanted', listed.size, listed.stamp, null, listed.linkTarget ?? null, null);
    } else if (listed.kind === 'folder') {
      const { mode, modifiedMs, linkTarget } = listed;
      const entry: FolderEntry = { kind: 'folder', ...nameFromKey(key), mode, modifiedMs, linkTarget };
      this.run(insert, key, 'folder', null, null, null, null, JSON.stringify(entry));
    } else {
      this.run(insert, key, 'skipped', null, null, listed.reason, null, null);
    }
  }

  /** Takes in an entry of the last manifest. Call it after the listing is in. */
  addEarlier(entry: Entry): void {
    this.hasEarlierEntries = true;
    this.store(entry);
  }

  /** Takes in a step that an interrupted save recorded. Call it after the last manifest is in. */
  addStep(step: JournalStep): void {
    if (step.kind === 'wanted') return;
    if (step.kind === 'files') {
      this.hasEarlierEntries = true;
      for (const entry of step.entries) this.replace(entry);
      return;
    }
    const { key, stamp, index, part, previous } = step;
    const leadsToPart = (parts: Part[] | undefined): parts is Part[] =>
      parts !== undefined && isDeepStrictEqual(parts[index - 1], previous);
    // A range follows those of the same reading, or those of a log's last copy, or is the first.
    let parts = this.unfinished.get(key)?.parts;
    if (!leadsToPart(parts)) parts = this.storedFile(key)?.parts ?? [];
    if (!leadsToPart(parts)) return;
    parts.splice(index, parts.length, part);
    this.unfinished.set(key, { stamp, parts });
  }

  /** Notes a file that this save has read and stored. */
  keep(entry: FileEntry): void {
    const key = this.replace(entry);
    this.run(`update paths set state = 'kept' where key = ?`, key);
  }

  omit(key: PathKey, state: 'lacking' | 'skipped', reason: string): void {
    const upsert = `insert into paths (key, state, reason) values (?, ?, ?)
      on conflict do update set state = excluded.state, reason = excluded.reason`;
    this.run(upsert, key, state, reason);
  }

  dropEntry(key: PathKey): void {
    this.run('update paths set entry = null where key = ?', key);
  }

  /** Gives up the largest files until the rest are within the limits. */
  leaveOutPast(maxBytes: number, maxFiles: number, reason: string): void {
    const { files, bytes } = this.count('wanted', 'kept');
    if (files <= maxFiles && bytes <= maxBytes) return;
    const update = `update paths set state = 'lacking', reason = ? where state = 'wanted' and key in (
      select key from (
        select key, sum(size) over smallest as bytes, row_number() over smallest as files from paths
        where state in ('wanted', 'kept') window smallest as (order by size, key))
      where bytes > ? or files > ?)`;
    this.run(update, reason, maxBytes, maxFiles);
  }

  giveUpWanted(reason: string): void {
    this.run(`update paths set state = 'lacking', reason = ? where state = 'wanted'`, reason);
  }

  count(...states: ('wanted' | 'kept' | 'lacking')[]): { files: number; bytes: number } {
    const select = `select count(*) as files, total(size) as bytes from paths where state in (${states.map(() => '?')})`;
    return this.all<{ files: number; bytes: number }>(select, ...states)[0] ?? { files: 0, bytes: 0 };
  }

  /** The wanted files of at most `maxSize` bytes and more than `minSize`, in the manifest's order. */
  *wantedByPath(minSize: number, maxSize: number): Generator<Wanted> {
    const select = `select key, size from paths where key > ? and state = 'wanted' and size > ? and size <= ?
      order by key limit ${ROWS_PER_READ}`;
    yield* inPages((last?: Wanted) => this.all<Wanted>(select, last?.key ?? '', minSize, maxSize));
  }

  /** The wanted files, smallest first. Names for the same file follow each other. */
  *wantedBySize(): Generator<Wanted> {
    type Found = Wanted & { stamp: string };
    const select = `select key, size, stamp from paths where state = 'wanted' and (size, stamp, key) > (?, ?, ?)
      order by size, stamp, key limit ${ROWS_PER_READ}`;
    yield* inPages((last?: Found) => this.all<Found>(select, last?.size ?? -1, last?.stamp ?? '', last?.key ?? ''));
  }

  largestWanted(): PathKey[] {
    const select = `select key from paths where state = 'wanted' order by size desc limit ${ROWS_PER_READ}`;
    return this.all<Wanted>(select).map(({ key }) => key);
  }

  storedFile(key: PathKey): FileEntry | undefined {
    const [row] = this.all<Row>('select entry from paths where key = ?', key);
    const entry: Entry | undefined = row?.entry ? JSON.parse(row.entry) : undefined;
    return entry?.kind === 'file' ? entry : undefined;
  }

  /** The manifest, in the order of its paths' bytes. */
  *lines(ending: SaveEnding): Generator<ManifestLine> {
    const select = `select key, state, reason, link_target, entry from paths where key > ?
      order by key limit ${ROWS_PER_READ}`;
    for (const row of inPages((last?: Row) => this.all<Row>(select, last?.key ?? ''))) {
      const entry = entryToWrite(row, ending);
      if (entry) yield entry;
      if (row.state === 'skipped' || row.state === 'lacking') {
        const unfinished = row.state === 'lacking' ? this.unfinished.get(row.key) : undefined;
        yield { kind: row.state, ...nameFromKey(row.key), reason: row.reason ?? '', unfinished };
      }
    }
  }

  private replace(entry: FileEntry): PathKey {
    const key = this.store(entry);
    this.unfinished.delete(key);
    if (this.hasEarlierEntries) this.dropWhatIsInTheWay(key);
    return key;
  }

  /** A folder in the listing is newer than any stored entry. A listed file with the entry's stamp need not be read. */
  private store(entry: Entry): PathKey {
    const key = keyFromName(entry);
    const upsert = `insert into paths (key, entry) values (?, ?) on conflict do update set
        entry = excluded.entry,
        state = case when stamp = ? then 'kept' when state = 'kept' then 'wanted' else state end
      where state is not 'folder'`;
    this.run(upsert, key, JSON.stringify(entry), entry.kind === 'file' ? entry.stamp : null);
    return key;
  }

  /** An archive cannot hold a file below a file, as it would once a folder has become a file or the reverse. */
  private dropWhatIsInTheWay(key: PathKey): void {
    // "0" is the character after "/".
    this.run('update paths set entry = null where key > ? and key < ?', `${key}/`, `${key}0`);
    for (let slash = key.indexOf('/'); slash >= 0; slash = key.indexOf('/', slash + 1))
      this.run(`update paths set entry = null where key = ? and entry ->> 'kind' = 'file'`, key.slice(0, slash));
  }

  private run(sql: string, ...values: unknown[]): void {
    this.use(sql, (statement) => statement.run(...values));
  }

  private all<T>(sql: string, ...values: unknown[]): T[] {
    return this.use(sql, (statement) => statement.all(...values) as T[]);
  }

  private use<T>(sql: string, work: (statement: Database.Statement) => T): T {
    const statement = this.statements.get(sql) ?? this.database.prepare(sql);
    this.statements.set(sql, statement);
    try {
      return work(statement);
    } catch (error) {
      const { code = '' } = error as NodeJS.ErrnoException;
      if (!/^SQLITE_(FULL|IOERR|CANTOPEN)/.test(code)) throw error;
      // SQLite may have undone any of the draft, so nothing more may be read from it.
      this.statements.clear();
      this.close();
      throw new StoreFailed(`The worker could not write to its temporary folder (${code}).`);
    }
  }
}

function* inPages<T>(readAfter: (last?: T) => T[]): Generator<T> {
  for (let page = readAfter(); page.length > 0; page = readAfter(page.at(-1))) yield* page;
}

function entryToWrite(row: Row, ending: SaveEnding): Entry | null {
  if (row.entry === null) return null;
  const entry: Entry = JSON.parse(row.entry);
  const isOnMachine = row.state !== null && row.state !== 'skipped';
  if (entry.kind === 'folder') return isOnMachine || ending === 'cut_short' ? entry : null;

  if (isOnMachine) {
    entry.removed = undefined;
    if (row.state === 'kept') entry.linkTarget = row.link_target ?? undefined;
    if (ending === 'whole') entry.provisional = undefined;
    return entry;
  }
  if (ending === 'cut_short') return entry;
  if (ending === 'whole') return null;
  // What a program removed may be the checkpoint before the very one that is lacking. The last whole save's files
  // stay. Others stay for one more save, or a file that never holds still would make every old checkpoint pile up.
  return entry.provisional && entry.removed ? null : { ...entry, removed: true };
}
