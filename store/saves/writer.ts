import { randomBytes } from 'node:crypto';
import { crc32 } from 'node:zlib';
import type { Db, Tables } from '../db/tables';
import { withProjectLock } from '../records/projects';
import { findContents } from './contents';
import { SaveSuperseded } from './errors';
import {
  type Content,
  type JournalStep,
  type ManifestPointer,
  type Part,
  type PathKey,
  parsePointer,
} from './manifest';
import { inBatches, listMarks, markPacks, unmarkPacks } from './marks';
import type { Packs } from './packs';

type FileRow = Tables['files'];

const JOURNAL_STEPS_PER_READ = 16;

/**
 * One save's right to change an artifact. Every change is made in a transaction that first checks that no later save
 * has begun and that the artifact is still open, and throws `SaveSuperseded` otherwise.
 */
export class SaveWriter {
  private stepsWritten = 0;

  constructor(
    private readonly db: Db,
    readonly packs: Packs,
    /** The artifact's row, as this save last left it. */
    public artifact: FileRow,
    private readonly readersGraceMs: number,
  ) {}

  get pointer(): ManifestPointer | null {
    return parsePointer(this.artifact);
  }

  /** Stores the bytes as a new pack. It is marked before it is written, so a crash leaves nothing unaccounted for. */
  writePack(bytes: Buffer): Promise<string> {
    return this.fillNewPack(async (id) => {
      await this.packs.write(id, bytes);
      return id;
    });
  }

  /** The same, where `fill` has someone else write the pack. */
  async fillNewPack<T>(fill: (pack: string) => Promise<T>): Promise<T> {
    const id = randomBytes(12).toString('hex');
    await this.whileCurrent(async (tx) => {
      await tx.insertInto('packs').values({ id, project_id: this.artifact.project_id, condemned: 0 }).execute();
      await tx.insertInto('pack_marks').values({ file_id: this.artifact.id, pack_id: id }).execute();
    });
    return fill(id).finally(() => this.requireNotCollected(id));
  }

  /** A save may be overtaken, and its pack collected, while the pack is being written. That may fail the write. */
  private async requireNotCollected(pack: string): Promise<void> {
    const row = await this.db.selectFrom('packs').select('condemned').where('id', '=', pack).executeTakeFirst();
    if (row?.condemned === 0) return;
    await this.packs.remove(pack);
    throw new SaveSuperseded(this.artifact.id);
  }

  /** Stores the bytes as a pack that holds nothing else. */
  async writePart(bytes: Buffer): Promise<Part> {
    return { pack: await this.writePack(bytes), offset: 0, length: bytes.length, crc32: crc32(bytes) };
  }

  /** The parts of those hashes that the project already stores. They are marked, and so safe to refer to. */
  async reuse(hashes: string[]): Promise<Map<string, Part[]>> {
    const known = await findContents(this.db, this.artifact.project_id, hashes);
    if (known.length === 0) return new Map();

    const packIds = new Set(known.flatMap(([, parts]) => parts.map((part) => part.pack)));
    const marked = await this.whileCurrent((tx) => markPacks(tx, this.artifact.id, [...packIds]));
    // If the blob store has lost a pack, its files are read from the machine again.
    const missing = await this.packs.findMissing([...marked]);
    const isUsable = ({ pack }: Part): boolean => marked.has(pack) && !missing.has(pack);
    return new Map(known.filter(([, parts]) => parts.every(isUsable)));
  }

  /** Puts what this save sets out to read at the head of the journal, in place of what an earlier one did. */
  async recordWanted(keys: PathKey[]): Promise<void> {
    if (keys.length === 0) return;
    const step = JSON.stringify({ kind: 'wanted', keys } satisfies JournalStep);
    // Nothing is saved by this step, so it must not make the artifact look newer.
    const at = this.artifact.saved_at ?? Date.now();
    await this.whileCurrent((tx) =>
      tx
        .insertInto('save_journal')
        .values({ file_id: this.artifact.id, save_number: 0, position: 0, at, step })
        .onConflict((conflict) => conflict.columns(['file_id', 'save_number', 'position']).doUpdateSet({ step }))
        .execute(),
    );
  }

  /** Makes a step durable, and offers the contents that it stored to the project's other saves. */
  async record(step: JournalStep, stored: Content[] = []): Promise<void> {
    const { id: file_id, project_id, save_number } = this.artifact;
    const row = { file_id, save_number, position: this.stepsWritten++, at: Date.now(), step: JSON.stringify(step) };
    const contents = stored.flatMap(({ sha256, parts }) => {
      const last_pack_id = parts.at(-1)?.pack;
      return last_pack_id ? [{ project_id, sha256, parts: JSON.stringify(parts), last_pack_id }] : [];
    });
    await this.whileCurrent(async (tx) => {
      await tx.insertInto('save_journal').values(row).execute();
      for (const batch of inBatches(contents)) {
        await tx
          .insertInto('contents')
          .values(batch)
          .onConflict((conflict) =>
            conflict.columns(['project_id', 'sha256']).doUpdateSet(({ ref }) => ({
              parts: ref('excluded.parts'),
              last_pack_id: ref('excluded.last_pack_id'),
            })),
          )
          .execute();
      }
    });
  }

  /** Keeps later saves from reusing a copy that was found damaged. */
  async forget(sha256: string): Promise<void> {
    const { project_id } = this.artifact;
    await this.db.deleteFrom('contents').where('project_id', '=', project_id).where('sha256', '=', sha256).execute();
  }

  /** What saves have recorded since the last manifest, oldest first. */
  async *readJournal(): AsyncGenerator<JournalStep> {
    for (let offset = 0; ; offset += JOURNAL_STEPS_PER_READ) {
      const rows = await this.db
        .selectFrom('save_journal')
        .select('step')
        .where('file_id', '=', this.artifact.id)
        .orderBy('save_number')
        .orderBy('position')
        .limit(JOURNAL_STEPS_PER_READ)
        .offset(offset)
        .execute();
      for (const row of rows) yield JSON.parse(row.step);
      if (rows.length < JOURNAL_STEPS_PER_READ) return;
    }
  }

  /** When the journal's last step was recorded. Null if it has none. */
  async lastRecordedAt(): Promise<number | null> {
    const { at } = await this.db
      .selectFrom('save_journal')
      .select((row) => row.fn.max<number | null>('at').as('at'))
      .where('file_id', '=', this.artifact.id)
      .executeTakeFirstOrThrow();
    return at;
  }

  /** Points the artifact to a new manifest, which takes the journal's place, and unmarks every pack but `packsUsed`. */
  async commit(pointer: ManifestPointer, columns: Partial<FileRow>, packsUsed: Set<string>): Promise<void> {
    const { id } = this.artifact;
    this.artifact = await this.whileCurrent(async (tx) => {
      // Two closes may run at once, and each unmarks what it does not know.
      const manifestPacks = pointer.content.parts.map((part) => part.pack);
      const marked = await markPacks(tx, id, manifestPacks);
      if (marked.size < manifestPacks.length) throw new SaveSuperseded(id);
      await tx.deleteFrom('save_journal').where('file_id', '=', id).execute();
      return this.updateRow(tx, { ...columns, manifest: JSON.stringify(pointer) });
    });
    await this.unmarkAllBut(packsUsed);
  }

  async update(columns: Partial<FileRow>): Promise<void> {
    this.artifact = await this.whileCurrent((tx) => this.updateRow(tx, columns));
  }

  async unmarkAllBut(packsUsed: Set<string>): Promise<void> {
    const { id } = this.artifact;
    let marks = await listMarks(this.db, id);
    while (marks.length > 0) {
      const unused = marks.filter((pack) => !packsUsed.has(pack));
      if (unused.length > 0)
        await this.whileCurrent((tx) => unmarkPacks(tx, id, unused, Date.now() + this.readersGraceMs));
      marks = await listMarks(this.db, id, marks.at(-1));
    }
  }

  private async updateRow(tx: Db, columns: Partial<FileRow>): Promise<FileRow> {
    const { id } = this.artifact;
    // A deletion changes the status without the project's lock.
    const query = tx.updateTable('files').set(columns).where('id', '=', id).where('status', '=', 'uploading');
    const row = await query.returningAll().executeTakeFirst();
    if (!row) throw new SaveSuperseded(id);
    return row;
  }

  private whileCurrent<T>(change: (tx: Db) => Promise<T>): Promise<T> {
    const { id, project_id, save_number, manifest } = this.artifact;
    return withProjectLock(this.db, project_id, async (tx) => {
      const current = await tx
        .selectFrom('files')
        .select('id')
        .where((where) => where.and({ id, status: 'uploading', save_number, manifest }))
        .executeTakeFirst();
      if (!current) throw new SaveSuperseded(id);
      return change(tx);
    });
  }
}
