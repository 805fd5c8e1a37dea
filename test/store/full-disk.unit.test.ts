import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { sql } from 'kysely';
import { MiB } from '../../contract/limits';
import { newFile, newJob, newProject, sqliteSites, useWorld } from './harness';

describe('SQLite and files', () => {
  const newSite = sqliteSites();
  describe('out of room', () => {
    const world = useWorld(newSite);

    test('a full database is named, and works again once there is room', async () => {
      const project = await newProject(world.store);
      await sql`pragma max_page_count = 1`.execute(world.store.db);
      const large = () => newJob(world.store, project, { command: 'x'.repeat(MiB) });
      await expect(large()).rejects.toMatchObject({
        name: 'StoreUnavailable',
        part: 'database',
        message: expect.stringContaining('full'),
      });
      await sql`pragma max_page_count = 100000`.execute(world.store.db);
      expect((await large()).state).toBe('queued');
    });

    test('a folder that cannot be written is blamed on the store', async () => {
      writeFileSync(join(world.settings.dataDir, 'blobs'), '');
      const upload = world.store.files.receive(await newFile(world.store), Readable.from([Buffer.from('a')]), 9);
      await expect(upload).rejects.toMatchObject({ name: 'StoreFailed' });
    });
  });
});
