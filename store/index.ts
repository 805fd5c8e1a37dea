import { join } from 'node:path';
import type { Settings } from '../contract/settings';
import { type Blobs, FileBlobs } from './blobs/blobs';
import { Changes } from './db/changes';
import { type Engine, migrate } from './db/migrations';
import { openSqlite, SQLITE } from './db/sqlite';
import type { Db } from './db/tables';
import { StoreUnavailable } from './errors';
import { Accounts } from './records/accounts';
import { Attachments } from './records/attachments';
import { Audit } from './records/audit';
import { Calls } from './records/calls';
import { Experiments } from './records/experiments';
import { Files } from './records/files';
import { JobSecrets } from './records/job-secrets';
import { Jobs } from './records/jobs';
import { Leases } from './records/leases';
import { Logs } from './records/logs';
import { Orphans } from './records/orphans';
import { Projects } from './records/projects';
import { Removals } from './records/removals';
import { Samples } from './records/samples';
import { Secrets } from './records/secrets';
import { SignOuts } from './records/sign-outs';
import { Transfers } from './records/transfers';
import { Watches } from './records/watches';
import { Saves } from './saves';
import { Sealer } from './seal';
import { Admission } from './spend/admission';
import { Spend } from './spend/books';
import { Tasks } from './tasks/tasks';
import { Trials } from './tasks/trials';
import { parseBlobUrl, parseDatabaseUrl, type S3Target } from './urls';

type StoreSettings = Pick<Settings, 'dataDir' | 'masterKey' | 'databaseUrl' | 'blobUrl' | 'blobDirect'> &
  Partial<Pick<Settings, 'timings'>>;

/** Everything that outlives a workflow's history. A process opens one and shares it. */
export class Store {
  readonly accounts: Accounts;
  readonly admission: Admission;
  readonly attachments: Attachments;
  readonly audit: Audit;
  readonly calls: Calls;
  readonly experiments: Experiments;
  readonly files: Files;
  readonly jobs: Jobs;
  readonly jobSecrets: JobSecrets;
  readonly leases: Leases;
  readonly logs: Logs;
  readonly orphans: Orphans;
  readonly projects: Projects;
  readonly removals: Removals;
  readonly samples: Samples;
  readonly saves: Saves;
  readonly secrets: Secrets;
  readonly signOuts: SignOuts;
  readonly spend: Spend;
  readonly tasks: Tasks;
  readonly transfers: Transfers;
  readonly trials: Trials;
  readonly watches: Watches;

  private constructor(
    readonly db: Db,
    readonly blobs: Blobs,
    readonly changes: Changes,
    readonly sealer: Sealer,
    readersGraceMs?: number,
  ) {
    this.accounts = new Accounts(db, sealer);
    this.admission = new Admission(db, changes);
    this.attachments = new Attachments(db);
    this.audit = new Audit(db);
    this.calls = new Calls(db, sealer);
    this.experiments = new Experiments(db);
    this.saves = new Saves(db, blobs, readersGraceMs);
    this.files = new Files(db, blobs, this.saves);
    this.jobSecrets = new JobSecrets(db, sealer);
    this.jobs = new Jobs(db, changes, this.jobSecrets);
    this.leases = new Leases(db, changes);
    this.logs = new Logs(db, blobs, changes);
    this.orphans = new Orphans(db);
    this.projects = new Projects(db);
    this.removals = new Removals(db);
    this.samples = new Samples(db);
    this.secrets = new Secrets(db, sealer);
    this.signOuts = new SignOuts(db);
    this.spend = new Spend(db);
    this.tasks = new Tasks(db, changes, sealer);
    this.transfers = new Transfers(db, changes);
    this.trials = new Trials(db, changes);
    this.watches = new Watches(db, changes);
  }

  static async open(settings: StoreSettings): Promise<Store> {
    // Both URLs are checked before anything is opened.
    const databaseUrl = settings.databaseUrl?.trim() ? parseDatabaseUrl(settings.databaseUrl) : undefined;
    const bucket = settings.blobUrl?.trim() ? parseBlobUrl(settings.blobUrl) : undefined;
    const changes = new Changes();
    const blobs = await openBlobs(settings, bucket);
    const { db, engine } = await openDatabase(settings.dataDir, databaseUrl, changes);
    const store = new Store(db, blobs, changes, new Sealer(settings.masterKey), settings.timings?.readersGraceMs);
    try {
      await migrate(db, engine, store.sealer.sign('master key check'));
      // A wrong setting of S3 is refused now. An outage is not, or it would keep a worker from deleting machines.
      if (bucket) {
        await blobs.ping().catch((error) => {
          if (!(error instanceof StoreUnavailable)) throw error;
        });
      }
    } catch (error) {
      await store.close();
      throw error;
    }
    return store;
  }

  /** Throws a `StoreUnavailable` that names the part that is down, or a `StoreFailed` if blobs are refused. */
  async ping(): Promise<void> {
    await Promise.all([this.db.selectFrom('meta').select('name').limit(1).execute(), this.blobs.ping()]);
  }

  async close(): Promise<void> {
    await this.audit.flush();
    await this.changes.feed?.close();
    await this.db.destroy();
    this.blobs.close?.();
  }
}

// The drivers for S3 and PostgreSQL are slow to load, so they are loaded only where they are used.

async function openBlobs({ dataDir, blobDirect }: StoreSettings, bucket: S3Target | undefined): Promise<Blobs> {
  if (!bucket) return new FileBlobs(join(dataDir, 'blobs'));
  const { S3Blobs } = await import('./blobs/s3');
  return new S3Blobs(bucket, blobDirect);
}

async function openDatabase(
  dataDir: string,
  url: string | undefined,
  changes: Changes,
): Promise<{ db: Db; engine: Engine }> {
  if (!url) return { db: await openSqlite(dataDir, changes), engine: SQLITE };
  const { openPostgres, POSTGRES } = await import('./db/postgres');
  return { db: openPostgres(url, changes), engine: POSTGRES };
}
