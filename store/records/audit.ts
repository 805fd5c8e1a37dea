import { newId } from '../../contract/ids';
import { type Page, type PageRequest, pageStartId, toPage } from '../db/page';
import type { Db, Tables } from '../db/tables';

export type AuditEntry = Tables['audit'];

const BATCH_SIZE = 1000;
const FLUSH_MS = 250;
/** While the database is down, entries beyond this many are dropped. They are still in the service's log. */
const MAX_PENDING = 50_000;

/** Who did what. Entries are written in batches, so that no reply waits for a second commit. */
export class Audit {
  private pending: AuditEntry[] = [];
  private timer?: NodeJS.Timeout;
  private writing: Promise<void> = Promise.resolve();

  constructor(private readonly db: Db) {}

  note(entry: Omit<AuditEntry, 'id' | 'at'>): void {
    if (this.pending.length < MAX_PENDING) this.pending.push({ ...entry, id: newId('act'), at: Date.now() });
    this.flushSoon();
  }

  /** Never throws: what could not be written is tried again. */
  flush(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.writing = this.writing.then(() => this.write()).catch(() => this.flushSoon());
    return this.writing;
  }

  async list(project_id: string | undefined, request: PageRequest): Promise<Page<AuditEntry>> {
    await this.flush();
    const rows = await this.db
      .selectFrom('audit')
      .selectAll()
      .where((where) => where.and({ project_id }))
      .where('id', '<', pageStartId(request))
      .orderBy('id', 'desc')
      .limit(request.limit + 1)
      .execute();
    return toPage(rows, request);
  }

  private flushSoon(): void {
    this.timer ??= setTimeout(() => this.flush(), FLUSH_MS).unref();
  }

  private async write(): Promise<void> {
    while (this.pending.length > 0) {
      const batch = this.pending.slice(0, BATCH_SIZE);
      await this.db
        .insertInto('audit')
        .values(batch)
        .onConflict((conflict) => conflict.doNothing())
        .execute();
      this.pending = this.pending.slice(batch.length);
    }
  }
}
