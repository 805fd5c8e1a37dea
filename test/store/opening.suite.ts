import { execFileSync } from 'node:child_process';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import Database from 'better-sqlite3';
import { Store } from '../../store';
import { MIGRATIONS } from '../../store/db/migrations';
import type { Migration } from '../../store/db/migrations/migration';
import { postgresProgram } from '../support/backends';
import { inFormat, jobDraft, newFile, newJob, newProject, reload, rent, type Site, type World } from './harness';

function rawDatabase({ databaseUrl, dataDir }: Site['settings']): string {
  if (databaseUrl) return execFileSync(postgresProgram('pg_dump'), [databaseUrl]).toString();
  // In a process of its own, because closing a file drops this process's locks on it.
  return execFileSync('cat', ['merv.db', 'merv.db-wal'], { cwd: dataDir, maxBuffer: 2 ** 26 }).toString('latin1');
}

/** The steps of docs/deployment.md, while the source is in use. */
async function restore(from: World, to: Site) {
  const [source, target] = [from.settings, to.settings];
  if (source.databaseUrl && target.databaseUrl) {
    const input = execFileSync(postgresProgram('pg_dump'), ['--format=custom', source.databaseUrl]);
    execFileSync(postgresProgram('pg_restore'), ['--no-owner', '--single-transaction', '-d', target.databaseUrl], {
      input,
    });
    const store = await Store.open(target);
    for (const key of [...(await from.keys('files')), ...(await from.keys('logs'))])
      await store.blobs.put(key, [await buffer((await from.store.blobs.get(key)) as Readable)]);
    await store.close();
  } else {
    const database = new Database(join(source.dataDir, 'merv.db'));
    database.prepare('vacuum into ?').run(join(target.dataDir, 'merv.db'));
    database.close();
    cpSync(join(source.dataDir, 'blobs'), join(target.dataDir, 'blobs'), { recursive: true });
  }
}

export function openingSuite(world: World) {
  test('six stores that start at once on an empty database all open it', async () => {
    const { settings } = await world.newSite();
    const stores = await Promise.all(Array.from({ length: 6 }, () => Store.open(settings)));
    await Promise.all(stores.map((store) => newProject(store)));
    expect((await stores[0].projects.list({ limit: 9 })).items).toHaveLength(6);
    await Promise.all(stores.map((store) => store.close()));
  });

  test('a wrong master key is refused by name, and the right one still works', async () => {
    await expect(Store.open({ ...world.settings, masterKey: 'another' })).rejects.toThrow('MERV_MASTER_KEY');
    await (await Store.open(world.settings)).close();
  });

  test('a newer database is refused by name', async () => {
    const { settings } = await world.newSite();
    const store = await Store.open(settings);
    await store.db.updateTable('meta').set({ value: '999' }).where('name', '=', 'version').execute();
    await store.close();
    await expect(Store.open(settings)).rejects.toThrow(/format version 999.*Upgrade/);
  });

  test('a database of format 1 keeps its rows, and gains what format 2 adds', async () => {
    const { settings } = await world.newSite();
    const extension = { id: 'ext', sandbox_uid: 'sbx', seconds: 60, at: 1 };
    await inFormat(1, settings, (db) => db.insertInto('extensions').values(extension).execute());

    const store = await Store.open(settings);
    expect(await store.db.selectFrom('extensions').selectAll().execute()).toEqual([{ ...extension, expires_at: null }]);
    const machine = { name: 'stray', id: '7', region: null, publicKey: '' };
    await store.removals.begin('acc', { ...machine, id: 'its twin' });
    await store.removals.begin('acc', machine);
    await store.removals.begin('acc', { ...machine, id: null });
    expect([await store.removals.list('acc'), await store.removals.list('other')]).toEqual([[machine], []]);
    await store.removals.end('acc', 'stray');
    expect(await store.removals.list('acc')).toEqual([]);
    await store.close();
  });

  test('an upgrade that fails halfway leaves the database in its old format', async () => {
    const { settings } = await world.newSite();
    const failing: Migration = async ({ runSql }) => {
      await runSql('create table half_made (id text)');
      throw new Error('the disk is full');
    };
    await inFormat(1, settings, async (db, upgrade) => {
      await expect(upgrade([...MIGRATIONS, failing])).rejects.toThrow('the disk is full');
      const tables = (await db.introspection.getTables()).map((table) => table.name);
      expect(tables).toContain('projects');
      expect(tables).not.toContain('removals');
      expect(tables).not.toContain('half_made');
    });
    await (await Store.open(settings)).close();
  });

  test('no secret is in the raw database', async () => {
    const { store, other } = world;
    const project = await newProject(store);
    const account = store.accounts.identify('verda', { api_key: 'MARKER-cloud' }, {});
    await store.accounts.save(account);
    await store.accounts.listProjectProviders(project, {
      providerCredentials: { modal: { token_id: 'MARKER-id', token_secret: 'MARKER-modal' } },
    });
    const key = await store.projects.createKey(project, 'agent', 'mk_MARKER');
    const env = { TOKEN: 'MARKER-env' };
    await store.jobs.propose(jobDraft(project, { env }), store.calls.describe(project, 'sandbox.run', 'k', { env }));

    const raw = rawDatabase(world.settings);
    expect(raw).toContain('python train.py');
    expect(raw).not.toContain('MARKER');
    expect(raw).not.toContain(world.settings.masterKey);
    expect(await other.accounts.open(account.id)).toEqual(account);
    await other.projects.revokeKey(project, key.id);
    expect(await store.projects.findKey('mk_MARKER')).toMatchObject({ id: key.id, revoked_at: expect.any(Number) });
    expect(() => store.sealer.open(store.sealer.seal(env, 'job_a'), 'job_b')).toThrow();
  });

  test('a backup opens whole', async () => {
    const { store } = world;
    const project = await newProject(store, { daily_limit_usd: 0.001 });
    const account = store.accounts.identify('verda', { api_key: 'k' }, {});
    await store.accounts.save(account);
    const { uid } = await rent(store, project, { key: 'k', price: 0 });
    const job = await newJob(store, project);
    await store.logs.append(job, 'stdout', 0, Buffer.from('epoch 1'));
    const file = await newFile(store);
    await store.files.receive(file, Readable.from([Buffer.from('weights')]), 99);

    const site = await world.newSite();
    await restore(world, site);
    const copy = await Store.open(site.settings);
    try {
      expect(await copy.accounts.open(account.id)).toEqual(account);
      expect(await copy.leases.get(uid)).toEqual(await store.leases.get(uid));
      expect(await rent(copy, project, { key: 'k', price: 0 })).toEqual({ uid, reused: false });
      await expect(rent(copy, project)).rejects.toMatchObject({ code: 'spend_limit' });
      expect(String(await copy.logs.read(await copy.jobs.get(job.id), 'stdout', { start: 0, end: 7 }))).toBe('epoch 1');
      expect(await text(await copy.files.open(await reload(copy, file)))).toBe('weights');
    } finally {
      await copy.close();
    }
  });
}
