import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { sql } from 'kysely';
import { MiB } from '../../contract/limits';
import { Store } from '../../store';
import { withProjectLock } from '../../store/records/projects';
import { newFile, newJob, reload, useServers, useWorld, waitingFor, whyRefused } from './harness';

const down = (part: string) => ({ name: 'StoreUnavailable', part });
const bytesOf = (content: string) => Readable.from([Buffer.from(content)]);

/** A link to the loopback server in `url` that can go silent, as when a firewall drops packets. */
async function linkTo(url = '') {
  const [address, port] = /127\.0\.0\.1:(\d+)/.exec(url) ?? [];
  const sockets: Socket[] = [];
  let silent = false;
  const server = createServer((near) => {
    const far = connect(Number(port), '127.0.0.1');
    for (const socket of [near, far]) sockets.push(socket.on('error', () => {}));
    if (!silent) near.pipe(far).pipe(near);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return {
    url: url.replace(address as string, `127.0.0.1:${(server.address() as AddressInfo).port}`),
    silence() {
      silent = true;
      for (const socket of sockets) socket.unpipe();
    },
    /** Only new connections work: the old ones stay dead. */
    mend() {
      silent = false;
    },
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

describe('PostgreSQL and S3', () => {
  const { servers, newSite } = useServers();
  describe('out of reach', () => {
    const world = useWorld(newSite);

    test('a wrong password, database, secret or bucket is named, and not quoted', async () => {
      const { databaseUrl = '', blobUrl = '' } = world.settings;
      const open = (changes: object) => whyRefused({ ...world.settings, ...changes });
      expect(await open({ databaseUrl: databaseUrl.replace('@', 'MARKER@') })).toContain(
        'password in MERV_DATABASE_URL',
      );
      expect(await open({ databaseUrl: `${databaseUrl}MARKER` })).toContain('no database of the name');
      expect(await open({ blobUrl: blobUrl.replace('@', 'MARKER@') })).toMatch(/SignatureDoesNotMatch.*MERV_BLOB_URL/);
      expect(await open({ blobUrl: blobUrl.replace('@', '@no-') })).toMatch(/NoSuchBucket.*MERV_BLOB_URL/);
    });

    test('a killed database fails calls, loses no commit, and needs no restart of ours', async () => {
      const { store, other } = world;
      const job = await newJob(store);
      const read = () => other.jobs.get(job.id).catch(() => job);
      const { woken } = await waitingFor(other, job.id, read, ({ state }) => state === 'running');
      const cut = withProjectLock(store.db, job.project_id, async (tx) => {
        await tx.deleteFrom('jobs').execute();
        await servers.postgres.kill();
        await sql`select pg_sleep(60)`.execute(tx);
      });
      await expect(cut).rejects.toMatchObject(down('database'));
      await expect(Store.open(world.settings)).rejects.toMatchObject(down('database'));
      await servers.postgres.restart();
      await store.jobs.markRunning(job, 1);
      expect(await woken).toMatchObject({ state: 'running' });
    });

    test('silent links fail calls, and waits hear what they missed once links work again', async () => {
      const [database, s3] = [await linkTo(world.settings.databaseUrl), await linkTo(world.settings.blobUrl)];
      const store = await Store.open({ ...world.settings, databaseUrl: database.url, blobUrl: s3.url });
      try {
        const job = await newJob(store);
        const read = () => world.other.jobs.get(job.id);
        const { woken } = await waitingFor(store, job.id, read, ({ state }) => state === 'running');
        for (const link of [database, s3]) link.silence();
        await world.store.jobs.markRunning(job, 1);
        const calls = [
          store.blobs.get('a'),
          ...Array.from({ length: 30 }, () => store.projects.update(job.project_id, {})),
        ];
        const errors = await Promise.all(calls.map((call) => call.catch((error) => error)));
        expect(errors).toMatchObject([down('blob store'), ...Array(30).fill(down('database'))]);
        for (const link of [database, s3]) link.mend();
        expect(await woken).toMatchObject({ state: 'running' });
        await store.ping();
      } finally {
        await store.close();
        for (const link of [database, s3]) link.close();
      }
    });

    test('an upload during which S3 dies can be made again, and a store opens meanwhile', async () => {
      const { store } = world;
      const file = await newFile(store);
      async function* endless() {
        for (let sent = 0; ; sent++) {
          if (sent === 12) await servers.s3.kill();
          yield Buffer.alloc(MiB);
        }
      }
      await expect(store.files.receive(file, endless(), 999 * MiB)).rejects.toMatchObject(down('blob store'));
      await expect(store.ping()).rejects.toMatchObject(down('blob store'));
      await (await Store.open(world.settings)).close();
      await servers.s3.restart();
      await store.files.receive(file, bytesOf('weights'), 9);
      expect(await text(await store.files.open(await reload(store, file)))).toBe('weights');
      await store.files.remove(file.id);
      expect(await world.keys(`files/${file.id}`)).toEqual([]);
    });
  });
});
