import { join } from 'node:path';
import type { Settings } from '../contract/settings';
import { Accounts } from './accounts';
import { Admission } from './admission';
import { Audit } from './audit';
import { type Blobs, FileBlobs } from './blobs';
import { Calls } from './calls';
import { Changes } from './changes';
import { StoreUnavailable } from './errors';
import { Experiments } from './experiments';
import { Files } from './files';
import { Jobs } from './jobs';
import { Leases } from './leases';
import { Logs } from './logs';
import { migrate } from './migrations';
import { Orphans } from './orphans';
import { Projects } from './projects';
import { Removals } from './removals';
import { Sealer } from './seal';
import { Secrets } from './secrets';
import { Spend } from './spend';
import { openSqlite, SQLITE } from './sqlite';
import type { Db } from './tables';
import { parseBlobUrl, parseDatabaseUrl } from './urls';

/** Everything that outlives a workflow's history. A process opens one and shares it. */
export class Store {
  readonly accounts: Accounts;
  readonly admission: Admission;
  readonly audit: Audit;
  readonly calls: Calls;
  readonly experiments: Experiments;
  readonly files: Files;
  readonly jobs: Jobs;
  readonly leases: Leases;
  readonly logs: Logs;
  readonly orphans: Orphans;
  readonly projects: Projects;
  readonly removals: Removals;
  readonly secrets: Secrets;
  readonly spend: Spend;

  private constructor(
    readonly db: Db,
    readonly blobs: Blobs,
    readonly changes: Changes,
    readonly sealer: Sealer,
  ) {
    this.accounts = new Accounts(db, sealer);
    this.admission = new Admission(db, changes);
    this.audit = new Audit(db);
    this.calls = new Calls(db, sealer);
    this.experiments = new Experiments(db);
    this.files = new Files(db, blobs);
    this.jobs = new Jobs(db, changes, sealer);
    this.leases = new Leases(db, changes);
    this.logs = new Logs(db, blobs, changes);
    this.orphans = new Orphans(db);
    this.projects = new Projects(db);
    this.removals = new Removals(db);
    this.secrets = new Secrets(db, sealer);
    this.spend = new Spend(db);
  }

  static async open(settings: Pick<Settings, 'dataDir' | 'masterKey' | 'databaseUrl' | 'blobUrl'>): Promise<Store> {
    const { dataDir } = settings;
    const databaseUrl = settings.databaseUrl?.trim() && parseDatabaseUrl(settings.databaseUrl);
    const bucket = settings.blobUrl?.trim() && parseBlobUrl(settings.blobUrl);
    const changes = new Changes();
    const blobs: Blobs = bucket ? new (await import('./s3')).S3Blobs(bucket) : new FileBlobs(join(dataDir, 'blobs'));
    const postgres = databaseUrl && (await import('./postgres'));
    const db = postgres ? postgres.openPostgres(databaseUrl, changes) : await openSqlite(dataDir, changes);
    const store = new Store(db, blobs, changes, new Sealer(settings.masterKey));
    try {
      await migrate(db, postgres ? postgres.POSTGRES : SQLITE, store.sealer.sign('master key check'));
      // A wrong setting is refused now. An outage of S3 must not keep a worker from deleting machines.
      await blobs.ping?.().catch((error) => {
        if (!(error instanceof StoreUnavailable)) throw error;
      });
    } catch (error) {
      await store.close();
      throw error;
    }
    return store;
  }

  /** A `StoreUnavailable` names the part that is down. */
  async ping(): Promise<void> {
    await Promise.all([this.db.selectFrom('meta').select('name').limit(1).execute(), this.blobs.ping?.()]);
  }

  async close(): Promise<void> {
    await this.audit.flush();
    await this.changes.feed?.close();
    await this.db.destroy();
    this.blobs.close?.();
  }
}
