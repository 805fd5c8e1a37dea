import { createHash, randomUUID } from 'node:crypto';
import type { Readable } from 'node:stream';
import { type SqlBool, sql } from 'kysely';
import pLimit from 'p-limit';
import { Refusal } from '../../contract/errors';
import type { Skipped } from '../../contract/files';
import { ARTIFACT, isFolder, isKept } from '../../contract/files';
import { inTime } from '../../contract/in-time';
import { DAY_MS, LIMITS } from '../../contract/limits';
import type { Blobs } from '../blobs/blobs';
import { type Page, type PageRequest, pageStartId, toPage } from '../db/page';
import type { Db, Tables } from '../db/tables';
import { asStoreError, StoreFailed } from '../errors';
import type { Saves } from '../saves';
import { parsePointer } from '../saves/manifest';
import { withProjectLock } from './projects';

export type FileRow = Tables['files'];

export type NewFile = Pick<FileRow, 'id' | 'project_id' | 'name' | 'kind'> &
  Partial<Pick<FileRow, 'title' | 'is_folder' | 'sha256' | 'size_bytes' | 'job_id' | 'sandbox_uid' | 'experiment_id'>>;

export interface ArtifactFilter {
  experiment_id?: string;
  sandbox_uid?: string;
  task_id?: string;
}

export { ARTIFACT, isFolder, StoreFailed };

const CHECKS_AT_ONCE = 16;
/** A reply waits this long for the blob store's word on its files. Past that, their rows are believed. */
const CHECK_MS = 2000;
const GONE = 'Its bytes are gone from the store. The operator may be able to put them back from a backup.';

export const downloadName = (file: FileRow): string => (file.is_folder ? `${file.name}.tar.gz` : file.name);

/** An artifact that is still being saved into gives its last save. */
export const isDownloadable = (file: FileRow): boolean =>
  isKept(file) || (file.kind === ARTIFACT && file.status === 'uploading' && file.manifest !== null);

/** Known also for a save whose `size_bytes` is null, so that a download that breaks off never passes for whole. */
export const downloadSize = (file: FileRow): number | null => parsePointer(file)?.downloadBytes ?? file.size_bytes;

/** A file past its time counts as expired at once, though its bytes wait for the sweep. */
function asOfNow(file: FileRow): FileRow {
  const isPastItsTime = file.expires_at !== null && file.expires_at <= Date.now();
  return isKept(file) && isPastItsTime ? { ...file, status: 'expired' } : file;
}

/** Artifacts and storage objects: a row, and bytes that count only once the row says `available`. */
export class Files {
  constructor(
    private readonly db: Db,
    private readonly blobs: Blobs,
    private readonly saves: Saves,
  ) {}

  /** Does nothing if the id exists. A storage object gets its name's next version. */
  create(file: NewFile): Promise<FileRow> {
    return withProjectLock(this.db, file.project_id, async (tx) => {
      const { latest } = await tx
        .selectFrom('files')
        .select((row) => row.fn.max<number | null>('version').as('latest'))
        .where((where) => where.and({ project_id: file.project_id, name: file.name }))
        .executeTakeFirstOrThrow();
      const now = Date.now();
      const version = file.kind === ARTIFACT ? null : (latest ?? 0) + 1;
      // A caller's upload that never comes is given up. A machine's file ends with its job or lease.
      const expires_at = now + (file.sandbox_uid ? LIMITS.keptMs : DAY_MS);
      await tx
        .insertInto('files')
        .values({
          ...file,
          is_folder: file.is_folder ?? 0,
          version,
          status: 'uploading',
          skipped: '[]',
          save_number: 0,
          save_unfinished: 0,
          created_at: now,
          expires_at,
        })
        .onConflict((conflict) => conflict.doNothing())
        .execute();
      return tx.selectFrom('files').selectAll().where('id', '=', file.id).executeTakeFirstOrThrow();
    });
  }

  async find(id: string): Promise<FileRow | undefined> {
    const file = await this.db.selectFrom('files').selectAll().where('id', '=', id).executeTakeFirst();
    return file && asOfNow(file);
  }

  /** Without a version, the newest that is available. */
  async byName(project_id: string, name: string, version?: number): Promise<FileRow | undefined> {
    const file = await this.db
      .selectFrom('files')
      .selectAll()
      .where((where) => where.and({ project_id, name, version, status: version ? undefined : 'available' }))
      .where('version', 'is not', null)
      .$if(!version, (query) =>
        query.where((where) => where.or([where('expires_at', 'is', null), where('expires_at', '>', Date.now())])),
      )
      .orderBy('version', 'desc')
      .executeTakeFirst();
    return file && asOfNow(file);
  }

  async objects(project_id: string, request: PageRequest): Promise<Page<FileRow>> {
    const query = this.db
      .selectFrom('files')
      .selectAll()
      .where('project_id', '=', project_id)
      .where('version', 'is not', null);
    const rows = await query
      .where('id', '<', pageStartId(request))
      .orderBy('id', 'desc')
      .limit(request.limit + 1)
      .execute();
    return toPage(await this.allChecked(rows.map(asOfNow)), request);
  }

  /** Newest first, without those that were deleted. */
  async artifacts(project_id: string, filter: ArtifactFilter, request: PageRequest): Promise<Page<FileRow>> {
    const { experiment_id, sandbox_uid, task_id } = filter;
    const taskMachines = this.db
      .selectFrom('leases')
      .select('id')
      .where('task_id', '=', task_id ?? '');
    const query = this.db
      .selectFrom('files')
      .selectAll()
      .where((where) => where.and({ project_id, experiment_id, sandbox_uid, kind: ARTIFACT }))
      .$if(task_id !== undefined, (all) => all.where('sandbox_uid', 'in', taskMachines))
      .where('status', '!=', 'deleted');
    // An artifact has the id of its job or its lease, which says when that began and not when it was first saved.
    const last = this.db
      .selectFrom('files')
      .select(['created_at', 'id'])
      .where('id', '=', request.page ?? '');
    const rows = await query
      .$if(request.page !== undefined, (later) => later.where(sql<SqlBool>`(created_at, id) < ${last}`))
      .orderBy('created_at', 'desc')
      .orderBy('id', 'desc')
      .limit(request.limit + 1)
      .execute();
    return toPage(await this.allChecked(rows.map(asOfNow)), request);
  }

  /** What was taken off a machine, newest first. */
  async fromMachine(uid: string, limit: number): Promise<FileRow[]> {
    const query = this.db.selectFrom('files').selectAll().where('sandbox_uid', '=', uid);
    return this.allChecked((await query.orderBy('id', 'desc').limit(limit).execute()).map(asOfNow));
  }

  /** A machine's retained and rescued artifacts, and those of its newest `mostJobs` jobs that have one. */
  async artifactsFromMachine(uid: string, mostJobs: number): Promise<FileRow[]> {
    const query = this.db.selectFrom('files').selectAll().where('sandbox_uid', '=', uid).where('kind', '=', ARTIFACT);
    const ofWorkspace = await query.where('job_id', 'is', null).execute();
    const ofJobs = await query.where('job_id', 'is not', null).orderBy('id', 'desc').limit(mostJobs).execute();
    return this.allChecked([...ofJobs, ...ofWorkspace].map(asOfNow));
  }

  /** The file as callers are to see it: `failed` while its bytes are missing. Its row stays, since they may come back. */
  async checked(file: FileRow): Promise<FileRow> {
    const [checked = file] = await this.allChecked([file]);
    return checked;
  }

  async allChecked(files: FileRow[]): Promise<FileRow[]> {
    const lost = new Set<FileRow>();
    const limit = pLimit(CHECKS_AT_ONCE);
    const checking = limit.map(files.filter(isKept), async (file) => {
      if (!(await this.hasBytes(file))) lost.add(file);
    });
    await inTime(checking, CHECK_MS).catch(() => limit.clearQueue());
    return files.map((file) => (lost.has(file) ? { ...file, status: 'failed', error: GONE } : file));
  }

  /** Whether the kept file that is the next to expire has lost its bytes. A store that was emptied shows in that one. */
  async hasLostOldest(): Promise<boolean> {
    const oldest = await this.db
      .selectFrom('files')
      .selectAll()
      .where('expires_at', '>', Date.now())
      .where('status', 'in', ['available', 'partial'])
      .orderBy('expires_at')
      .limit(1)
      .executeTakeFirst();
    return oldest !== undefined && !(await this.hasBytes(oldest));
  }

  private hasBytes(file: FileRow): Promise<boolean> {
    return file.blob ? this.blobs.has(file.blob) : this.saves.hasManifest(file);
  }

  /** Notes the end of a save while work runs. An artifact that is still being saved into does not expire. */
  async notePeriodicSave(id: string, movedBytes: number): Promise<void> {
    const now = Date.now();
    const columns = { periodic_save_at: now, periodic_save_bytes: movedBytes, expires_at: now + LIMITS.keptMs };
    await this.db.updateTable('files').set(columns).where('id', '=', id).where('status', '=', 'uploading').execute();
  }

  /** Unlike `fail`, this leaves the file its time, so that the sweep cannot remove the bytes of the next try. */
  async refuseUpload(id: string, error: string): Promise<void> {
    await this.change(id, { status: 'failed', error }, { status: 'uploading' });
  }

  /** Makes a file whose last upload was refused wait for its bytes again. */
  async reopenUpload(id: string): Promise<void> {
    await this.change(id, { status: 'uploading', error: null, expires_at: Date.now() + DAY_MS }, { status: 'failed' });
  }

  /**
   * Streams `source` into the file. It becomes available only if `source` ends without throwing, within `maxBytes`,
   * and matches the hash and size that the row expects. Otherwise nothing is stored.
   * Of several sources at once, the first to end is kept, and the others give false.
   */
  async receive(
    file: FileRow,
    source: AsyncIterable<Buffer>,
    maxBytes: number,
    skipped: Skipped[] = [],
  ): Promise<boolean> {
    const blob = `files/${file.id}/${randomUUID()}`;
    const hash = createHash('sha256');
    let size_bytes = 0;
    let sha256 = '';
    // Kept apart from the blob store's errors, so that a bad or broken upload is not blamed on the store.
    let sourceError: unknown;
    let storing = false;
    const mismatch = (what: string): Refusal =>
      new Refusal(
        'invalid_input',
        `The bytes received do not have the ${what} that was submitted, and were not stored. Send the right file, or submit it again.`,
      );

    async function* checked(): AsyncIterable<Buffer> {
      try {
        for await (const chunk of source) {
          size_bytes += chunk.length;
          if (size_bytes > maxBytes)
            throw new Refusal('too_large', `The file is larger than the limit of ${maxBytes} bytes.`);
          if (file.size_bytes !== null && size_bytes > file.size_bytes) throw mismatch('size_bytes');
          hash.update(chunk);
          storing = true;
          yield chunk;
          storing = false;
        }
        sha256 = hash.digest('hex');
        if (file.size_bytes !== null && size_bytes !== file.size_bytes) throw mismatch('size_bytes');
        if (file.sha256 !== null && sha256 !== file.sha256) throw mismatch('sha256');
      } catch (error) {
        // When the blob store fails, its error is thrown into this generator at the `yield`.
        if (!storing) sourceError = error;
        throw error;
      }
    }
    await this.blobs.put(blob, checked()).catch((error: unknown) => {
      throw sourceError ?? asStoreError(error, 'take the file');
    });

    const columns = {
      blob,
      sha256,
      size_bytes,
      skipped: JSON.stringify(skipped),
      expires_at: Date.now() + LIMITS.keptMs,
    };
    const wasStillWanted = await this.change(file.id, { ...columns, status: 'available' }, { status: 'uploading' });
    if (!wasStillWanted) await this.blobs.remove(blob);
    return wasStillWanted;
  }

  /** Does nothing unless the file still waits for its bytes. The sweep removes what a crash left of them. */
  async fail(id: string, error: string): Promise<void> {
    await this.change(id, { status: 'failed', error, expires_at: Date.now() }, { status: 'uploading' });
  }

  async open(file: FileRow): Promise<Readable> {
    const saved = isDownloadable(file) && this.saves.download(file);
    if (saved) return saved.bytes;
    const bytes = file.status === 'available' && file.blob ? await this.blobs.get(file.blob) : null;
    if (bytes) return bytes;
    throw new Refusal(
      'not_found',
      `This file cannot be read: it is ${file.status === 'available' ? 'gone from the store' : file.status}.`,
    );
  }

  /** An `expires_at` of null pins the file. Does nothing once the file has expired. */
  async keepUntil(id: string, expires_at: number | null): Promise<void> {
    const file = await this.find(id);
    if (file && isKept(file)) await this.change(id, { expires_at }, { status: file.status });
  }

  async remove(id: string): Promise<void> {
    await this.change(id, { status: 'deleted', expires_at: Date.now() }, {});
    await this.dropBytes(id);
  }

  /** Removes the bytes of files past their time, `limit` at most. Gives how many it did. */
  async expire(now: number, limit: number): Promise<number> {
    const files = await this.db.selectFrom('files').selectAll().where('expires_at', '<', now).limit(limit).execute();
    for (const { id, status, expires_at } of files) {
      const expires = status === 'available' || status === 'partial' || status === 'uploading';
      // The file may have been pinned since it was read.
      const isStillDue = await this.change(id, { status: expires ? 'expired' : status }, { status, expires_at });
      if (isStillDue) await this.dropBytes(id);
    }
    return files.length;
  }

  private async dropBytes(id: string): Promise<void> {
    await this.blobs.removeFolder(`files/${id}`);
    await this.saves.release(id);
    await this.change(id, { blob: null, manifest: null, expires_at: null }, {});
  }

  /** Sets `columns` only if the row has the values in `only`, and says whether it did. */
  private async change(id: string, columns: Partial<FileRow>, only: Partial<FileRow>): Promise<boolean> {
    const query = this.db.updateTable('files').set(columns);
    const { numUpdatedRows } = await query.where((where) => where.and({ ...only, id })).executeTakeFirstOrThrow();
    return numUpdatedRows > 0;
  }
}
