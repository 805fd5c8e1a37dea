import { Readable } from 'node:stream';
import { type SqlBool, sql } from 'kysely';
import type { Extent } from '../../contract/job';
import { DEFAULT_TIMINGS } from '../../contract/settings';
import type { Blobs } from '../blobs/blobs';
import type { Db, Tables } from '../db/tables';
import { withProjectLock } from '../records/projects';
import { packArchive } from './archive';
import { type CloseOptions, closeArtifact, closeAsFile } from './closing';
import { listKeptHashes } from './contents';
import { SaveSuperseded } from './errors';
import {
  type Content,
  type Entry,
  type FileEntry,
  isEntry,
  type ManifestLine,
  type Omission,
  parsePointer,
} from './manifest';
import { collectGarbage, listMarks, unmarkPacks } from './marks';
import { Packs } from './packs';
import { describe, readContent, readEntries, readExtent, readManifest, readSingleFile } from './reading';
import { ArchivedTree, SavedTree, type StoredTree, UploadedFile } from './trees';
import { saveArchive } from './upload';
import { SaveWriter } from './writer';

type FileRow = Tables['files'];

/** The `save_number` of an artifact whose closing has begun. No save begins after that. */
const CLOSING = -1;

/** False once a close has begun. An artifact that is still `uploading` then needs only to be closed again. */
export const takesSaves = ({ status, save_number }: FileRow): boolean =>
  status === 'uploading' && save_number !== CLOSING;

/** A save that need not be its artifact's newest. Whoever holds it must keep its packs marked. */
export interface SavedManifest {
  project_id: string;
  content: Content;
}

/** The files of artifacts that were saved from machines. docs/save-format.md describes how they are kept. */
export class Saves {
  constructor(
    private readonly db: Db,
    private readonly blobs: Blobs,
    private readonly readersGraceMs = DEFAULT_TIMINGS.readersGraceMs,
  ) {}

  /** Begins a save. Any earlier one that still runs can change nothing from now on. */
  async begin(id: string): Promise<SaveWriter> {
    const { project_id } = await this.row(id);
    const artifact = await withProjectLock(this.db, project_id, (tx) =>
      tx
        .updateTable('files')
        .set((row) => ({ save_number: row('save_number', '+', 1), save_unfinished: 1 }))
        .where((where) => where.and({ id, status: 'uploading' }))
        .where('save_number', '!=', CLOSING)
        .returningAll()
        .executeTakeFirst(),
    );
    if (!artifact) throw new SaveSuperseded(id);
    return this.writer(artifact);
  }

  /** Ends all saving into the artifact, and gives its row. Does nothing to one that is closed. */
  async close(id: string, options: CloseOptions = {}): Promise<FileRow> {
    for (;;) {
      const artifact = await this.beginClosing(id, options.cutShortBy ?? null);
      if (artifact.status !== 'uploading') return artifact;
      await closeArtifact(this.writer(artifact), options.keepMs).catch((error) => {
        // Another close got ahead of this one. The next turn goes on from what that one left.
        if (!(error instanceof SaveSuperseded)) throw error;
      });
    }
  }

  /** The artifacts whose closing was begun and not finished. */
  async listHalfClosed(limit: number): Promise<string[]> {
    const closing = this.db.selectFrom('files').select('id').where(sql<SqlBool>`status = 'uploading'`);
    const rows = await closing.where('save_number', '=', CLOSING).limit(limit).execute();
    return rows.map(({ id }) => id);
  }

  /** Closes a storage object after a whole save of one file. A `Refusal` says why that file will not do. */
  async closeAsFile(id: string, path: string): Promise<void> {
    const object = await this.row(id);
    await closeAsFile(this.writer(object), path);
  }

  /** Fills a storage object from a caller's tar. False if another upload began meanwhile, or the object is closed. */
  async receiveArchive(id: string, archive: AsyncIterable<Buffer>): Promise<boolean> {
    try {
      await saveArchive(await this.begin(id), archive);
      return true;
    } catch (error) {
      if (error instanceof SaveSuperseded) return false;
      throw error;
    }
  }

  /** Those of the hashes whose content an upload to this project may leave out. */
  listStored(projectId: string, hashes: string[]): Promise<string[]> {
    return listKeptHashes(this.db, projectId, hashes);
  }

  /** The files and folders of the artifact's newest save, in the order of their paths' bytes. */
  async *entries(artifact: FileRow): AsyncGenerator<Entry> {
    for await (const line of this.lines(artifact)) if (isEntry(line)) yield line;
  }

  /** All that the newest save skipped or lacks. The row has only the first of them. */
  async *omissions(artifact: FileRow): AsyncGenerator<Omission> {
    for await (const line of this.lines(artifact)) if (!isEntry(line)) yield line;
  }

  /** One of the artifact's files, or some of it. Throws `ContentDamaged` before it has given all of a damaged one. */
  readFile(artifact: FileRow, file: FileEntry, extent?: Extent): AsyncGenerator<Buffer> {
    const packs = this.packs(artifact);
    return extent ? readExtent(packs, file, extent) : readContent(packs, file, describe(file));
  }

  /** The files of anything that can be downloaded. `signal` ends the long reads that only an archive needs. */
  tree(source: FileRow | SavedManifest, signal?: AbortSignal): StoredTree {
    const packs = new Packs(this.blobs, source.project_id);
    if ('content' in source) return new SavedTree(packs, source.content, false);
    const pointer = parsePointer(source);
    if (pointer) return new SavedTree(packs, pointer.content, pointer.isSingleFile === true);
    const isArchive = source.version === null && source.sandbox_uid !== null;
    return isArchive ? new ArchivedTree(this.blobs, source, signal) : new UploadedFile(this.blobs, source);
  }

  /** The newest save as a tar.gz, or an object's one file. It breaks off at any damage. Null if there is no save. */
  download(artifact: FileRow): { bytes: Readable; size: number } | null {
    const pointer = parsePointer(artifact);
    if (!pointer) return null;
    const packs = this.packs(artifact);
    const chunks = pointer.isSingleFile
      ? readSingleFile(packs, pointer.content)
      : packArchive(readEntries(packs, pointer.content, 'sha256'));
    return { bytes: Readable.from(chunks, { objectMode: false }), size: pointer.downloadBytes };
  }

  /** False if the blob store has lost the list of the artifact's files, without which none can be read. */
  hasManifest(artifact: FileRow): Promise<boolean> {
    return this.packs(artifact).haveAll(parsePointer(artifact)?.content.parts ?? []);
  }

  /** Lets go of all that an artifact has stored. Call it once the artifact is deleted, expired or failed. */
  async release(id: string): Promise<void> {
    const { project_id, save_number } = await this.row(id);
    if (save_number === 0) return;
    for (let isDone = false; !isDone; ) {
      isDone = await withProjectLock(this.db, project_id, async (tx) => {
        const marks = await listMarks(tx, id);
        await unmarkPacks(tx, id, marks, Date.now());
        return marks.length === 0;
      });
    }
    await this.db.deleteFrom('save_journal').where('file_id', '=', id).execute();
  }

  /** Removes packs that no artifact needs. Gives how many it looked at, which is `limit` if there may be more. */
  expire(now: number, limit: number): Promise<number> {
    return collectGarbage(this.db, this.blobs, now, limit);
  }

  /** The first close's word on what cut the saving short holds, also if another close has to finish its work. */
  private async beginClosing(id: string, cutShortBy: string | null): Promise<FileRow> {
    const found = await this.row(id);
    if (!takesSaves(found)) return found;
    await withProjectLock(this.db, found.project_id, (tx) =>
      tx
        .updateTable('files')
        .set({ save_number: CLOSING, error: cutShortBy })
        .where((where) => where.and({ id, status: 'uploading' }))
        .where('save_number', '!=', CLOSING)
        .execute(),
    );
    return this.row(id);
  }

  private async *lines(artifact: FileRow): AsyncGenerator<ManifestLine> {
    const pointer = parsePointer(artifact);
    if (pointer) yield* readManifest(this.packs(artifact), pointer.content);
  }

  private writer(artifact: FileRow): SaveWriter {
    return new SaveWriter(this.db, this.packs(artifact), artifact, this.readersGraceMs);
  }

  private packs({ project_id }: FileRow): Packs {
    return new Packs(this.blobs, project_id);
  }

  private row(id: string): Promise<FileRow> {
    return this.db.selectFrom('files').selectAll().where('id', '=', id).executeTakeFirstOrThrow();
  }
}
