import { randomUUID } from 'node:crypto';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { inspect } from 'node:util';
import { newId } from '../../contract/ids';
import type { ProjectRules } from '../../contract/project';
import { Store } from '../../store';
import { Changes } from '../../store/db/changes';
import { MIGRATIONS, migrate } from '../../store/db/migrations';
import type { Migration } from '../../store/db/migrations/migration';
import { openPostgres, POSTGRES } from '../../store/db/postgres';
import { openSqlite, SQLITE } from '../../store/db/sqlite';
import type { Db } from '../../store/db/tables';
import type { NewJob } from '../../store/records/jobs';
import { Sealer } from '../../store/seal';
import type { LeaseRequest } from '../../store/spend/admission';
import { BUCKET, startPostgres, startS3 } from '../support/backends';

export const HOUR = 3_600_000;

/** An empty database and blob store. */
export interface Site {
  settings: Parameters<typeof Store.open>[0];
  /** Every key below `folder`, and every unfinished upload there. */
  keys(folder: string): Promise<string[]>;
}

export interface World extends Site {
  store: Store;
  /** Another process's view of the same data. */
  other: Store;
  newSite(): Promise<Site>;
}

/** Call it in a `describe`. */
export function sqliteSites(): () => Promise<Site> {
  const root = mkdtempSync(join(tmpdir(), 'merv-store-'));
  afterAll(() => rmSync(root, { recursive: true, force: true }));
  return async () => {
    const dataDir = mkdtempSync(join(root, 'data-'));
    const blobs = join(dataDir, 'blobs');
    const keys = async (folder: string) =>
      readdirSync(dataDir, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map((entry) => relative(blobs, join(entry.parentPath, entry.name)))
        .filter((key) => key.startsWith(`${folder}/`));
    return { settings: { dataDir, masterKey: 'master key' }, keys };
  };
}

/** It sorts digits by their value and `_` apart, so that ids do not sort by age under it. */
const AWKWARD_COLLATION = "template template0 locale_provider icu icu_locale 'en-u-kn-true'";

/** Call it in a `describe`. */
export function useServers() {
  const servers = {} as {
    postgres: Awaited<ReturnType<typeof startPostgres>>;
    s3: Awaited<ReturnType<typeof startS3>>;
  };
  beforeAll(async () => {
    servers.postgres = await startPostgres();
    servers.s3 = await startS3();
  });
  afterAll(() => Promise.all([servers.postgres?.stop(), servers.s3?.stop()]));
  async function newSite(): Promise<Site> {
    const { postgres, s3 } = servers;
    const prefix = randomUUID();
    async function keys(folder: string) {
      const below = { Bucket: BUCKET, Prefix: `${prefix}/${folder}/` };
      const { Contents = [] } = await s3.client.listObjectsV2(below);
      const { Uploads = [] } = await s3.client.listMultipartUploads(below);
      return [...Contents, ...Uploads].map(({ Key = '' }) => Key.slice(prefix.length + 1));
    }
    const databaseUrl = await postgres.newDatabase(AWKWARD_COLLATION);
    return {
      settings: { dataDir: '/dev/null', masterKey: 'master key', databaseUrl, blobUrl: s3.urlOf(prefix) },
      keys,
    };
  }
  return { servers, newSite };
}

/** Call it in a `describe` below the one that made `newSite`. */
export function useWorld(newSite: World['newSite']): World {
  const world = { newSite } as World;
  beforeAll(async () => {
    Object.assign(world, await newSite());
    world.store = await Store.open(world.settings);
    world.other = await Store.open(world.settings);
  });
  afterEach(() => jest.restoreAllMocks());
  afterAll(() => Promise.all([world.store?.close(), world.other?.close()]));
  return world;
}

/** Makes an empty site's database in an older format, and lets `fill` write the rows that a release of then would. */
export async function inFormat(
  format: number,
  { databaseUrl, dataDir, masterKey }: Site['settings'],
  fill: (db: Db, upgrade: (migrations: Migration[]) => Promise<void>) => Promise<unknown>,
) {
  const changes = new Changes();
  const db = databaseUrl ? openPostgres(databaseUrl, changes) : await openSqlite(dataDir, changes);
  const masterKeyCheck = new Sealer(masterKey).sign('master key check');
  const upgrade = (migrations: Migration[]) => migrate(db, databaseUrl ? POSTGRES : SQLITE, masterKeyCheck, migrations);
  try {
    await upgrade(MIGRATIONS.slice(0, format));
    await fill(db, upgrade);
  } finally {
    await changes.feed?.close();
    await db.destroy();
  }
}

export const setClock = (at: string | number) => jest.spyOn(Date, 'now').mockReturnValue(new Date(at).getTime());

export async function newProject(store: Store, rules: Partial<ProjectRules> = {}) {
  const { id } = await store.projects.create('lab');
  await store.projects.update(id, rules);
  return id;
}

export interface Ask extends Partial<Pick<LeaseRequest, 'reuse' | 'backstop' | 'retain' | 'accountId'>> {
  price?: number | null;
  seconds?: number;
  provider?: string;
  experiment?: string;
  key?: string;
  /** Makes it a spot machine whose price can rise to this one. */
  onDemandPrice?: number;
}

export async function rent(store: Store, project_id: string, ask: Ask = {}) {
  const { price = 4, seconds = 3600, provider = 'verda', experiment, key, onDemandPrice, ...rest } = ask;
  const spot = onDemandPrice && {
    market: 'spot',
    on_demand_price_usd_per_hour: onDemandPrice,
    highest_price_usd_per_hour: onDemandPrice,
  };
  if (experiment) await store.experiments.use(await store.projects.get(project_id), experiment);
  const sandbox_uid = newId('sbx');
  const draft = {
    sandbox_uid,
    project_id,
    experiments: experiment ? [experiment] : [],
    offer: { provider, instance_type: 'small', price_usd_per_hour: price, ...spot },
    time_limit: seconds,
    plan: {},
  } as LeaseRequest['draft'];
  const call = store.calls.describe(project_id, 'sandbox.request', key, { price, seconds, experiment });
  return store.admission.request({
    call,
    publicKey: 'ssh-ed25519 AAAA',
    accountId: 'acc',
    reuse: true,
    draft,
    ...rest,
  });
}

export async function record(store: Store, uid: string, changes) {
  const { state } = await store.leases.get(uid);
  await store.leases.record({ ...state, revision: state.revision + 1, updated_at: Date.now(), ...changes });
}

export const terminate = (store: Store, uid: string, ending = {}) =>
  record(store, uid, { status: 'terminated', phase: 'terminated', terminated_at: Date.now(), ending });

export function jobDraft(project_id: string, more: Partial<NewJob> = {}): NewJob {
  const id = newId('job');
  const names = { id, project_id, sandbox_uid: 'sbx_1', experiment_id: null, label: id, name: 'train' };
  return { ...names, kind: 'run', command: 'python train.py', spec: {}, ...more };
}

export async function newJob(store: Store, projectId?: string, more: Partial<NewJob> = {}) {
  const job = await store.jobs.propose(jobDraft(projectId ?? (await newProject(store)), more));
  await store.jobs.accept(job);
  return store.jobs.get(job.id);
}

export async function newFile(store: Store, more: Partial<Parameters<Store['files']['create']>[0]> = {}) {
  const project_id = more.project_id ?? (await newProject(store));
  return store.files.create({ id: newId('obj'), project_id, name: 'weights', kind: 'model', ...more });
}

export async function reload(store: Store, { id }: { id: string }) {
  const file = await store.files.find(id);
  if (!file) throw new Error(`${id} is not stored`);
  return file;
}

/** Starts a wait for `done`, which only a notice can end: its own rechecks are given no chance. */
export async function waitingFor<T>(store: Store, topic: string, read: () => Promise<T>, done: (value: T) => boolean) {
  const realTimeout = global.setTimeout;
  let sleeping = () => {};
  const asleep = new Promise<void>((resolve) => {
    sleeping = resolve;
  });
  jest.spyOn(global, 'setTimeout').mockImplementation(((callback: () => void, ms: number, ...args: []) => {
    if (ms !== 15_000) return realTimeout(callback, ms, ...args);
    sleeping();
    return realTimeout(() => {}, 0);
  }) as typeof setTimeout);
  const woken = store.changes.waitFor([topic], read, done, {});
  await asleep;
  return { woken };
}

/** Why a store does not open. The message must be one line, and must not quote the secret, which holds `MARKER`. */
export async function whyRefused(settings: Parameters<typeof Store.open>[0]) {
  const error = await Store.open(settings).then(
    (store) => store.close(),
    (error) => error,
  );
  expect(inspect(error, { depth: 9 })).not.toContain('MARKER');
  expect(error.message).not.toContain('\n');
  return error.message;
}
