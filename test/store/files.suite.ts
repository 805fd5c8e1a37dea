import { createHash, randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { DAY_MS, LIMITS, MiB } from '../../contract/limits';
import { PART_BYTES } from '../../store/blobs/s3';
import { ARTIFACT } from '../../store/records/files';
import { newFile, newProject, reload, setClock, type World } from './harness';

const hashOf = (bytes: Buffer | string) => createHash('sha256').update(bytes).digest('hex');

async function* inChunks(bytes: Buffer, size = 1_000_003) {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}

export function filesSuite(world: World) {
  const big = randomBytes(2 * PART_BYTES + 11);
  const status = async (file: { id: string }) => (await reload(world.other, file)).status;
  async function stored(content: string, more = {}) {
    const file = await newFile(world.store, more);
    await world.store.files.receive(file, Readable.from([Buffer.from(content)]), MiB);
    return reload(world.store, file);
  }

  test('artifacts are paged by when they were made, whatever their ids', async () => {
    const project_id = await newProject(world.store);
    for (const [index, id] of ['art_c', 'art_a', 'art_b'].entries()) {
      await world.store.files.create({ id: id + project_id, project_id, kind: ARTIFACT, name: id });
      await world.store.db
        .updateTable('files')
        .set({ created_at: index })
        .where('id', '=', id + project_id)
        .execute();
    }
    const first = await world.other.files.artifacts(project_id, {}, { limit: 1 });
    const rest = await world.other.files.artifacts(project_id, {}, { limit: 5, page: first.next_page });
    expect([...first.items, ...rest.items].map(({ name }) => name)).toEqual(['art_b', 'art_a', 'art_c']);
  });

  test.each([0, 5, PART_BYTES, big.length])('%d bytes come back whole', async (size_bytes) => {
    const bytes = big.subarray(0, size_bytes);
    const file = await newFile(world.store, { size_bytes, sha256: hashOf(bytes) });
    await world.store.files.receive(file, inChunks(bytes), size_bytes);
    const row = await reload(world.other, file);
    expect(row).toMatchObject({ status: 'available', size_bytes });
    expect(hashOf(await buffer(await world.other.files.open(row)))).toBe(hashOf(bytes));
    expect(await world.keys(`files/${file.id}`)).toEqual([row.blob]);
  });

  test.each(['weights', ''])(
    'a file of %j whose bytes are gone is shown as failed, until they are back',
    async (content) => {
      const { files, blobs } = world.store;
      const file = await stored(content);
      expect(await files.checked(file)).toEqual(file);
      await blobs.remove(file.blob);
      expect(await files.checked(file)).toMatchObject({ status: 'failed', error: expect.stringContaining('gone') });
      await blobs.put(file.blob, [Buffer.from(content)]);
      expect(await files.checked(await reload(world.store, file))).toEqual(file);
    },
  );

  test('a range is read across parts, and a missing key is null', async () => {
    const { blobs } = world.store;
    await blobs.put('ranges/big', [big]);
    const range = { start: PART_BYTES - 3, end: PART_BYTES + 4 };
    expect(await buffer((await blobs.get('ranges/big', range)) as Readable)).toEqual(
      big.subarray(range.start, range.end),
    );
    await blobs.removeFolder('range');
    await blobs.remove('ranges/none');
    expect(await blobs.get('ranges/none')).toBeNull();
    expect(await world.keys('ranges')).toEqual(['ranges/big']);
  });

  describe.each([
    ['small', 100],
    ['multipart', PART_BYTES + MiB],
  ])('a %s upload leaves nothing', (_, size) => {
    const bytes = big.subarray(0, size);

    test.each([
      ['with a wrong hash', { sha256: hashOf('other') }, size, 'sha256'],
      ['with too few bytes', { size_bytes: size + 1 }, size, 'size_bytes'],
      ['with too many bytes', { size_bytes: size - 1 }, size, 'size_bytes'],
      ['past the limit', {}, size - 1, 'larger than the limit'],
    ])('%s', async (_, expected, limit, message) => {
      const file = await newFile(world.store, expected);
      await expect(world.store.files.receive(file, inChunks(bytes), limit)).rejects.toThrow(message);
      expect(await status(file)).toBe('uploading');
      expect(await world.keys(`files/${file.id}`)).toEqual([]);
    });

    test('when it breaks off, which is not blamed on the store', async () => {
      const reset = Object.assign(new Error('read ECONNRESET'), { code: 'ECONNRESET', syscall: 'read' });
      async function* broken() {
        yield* inChunks(bytes);
        throw reset;
      }
      const file = await newFile(world.store);
      await expect(world.store.files.receive(file, broken(), 99 * MiB)).rejects.toBe(reset);
      await expect(world.store.files.open(await reload(world.store, file))).rejects.toThrow('it is uploading');
      expect(await world.keys(`files/${file.id}`)).toEqual([]);
    });
  });

  test('of two uploads at once, exactly one is kept, and each learns whether it was', async () => {
    const file = await newFile(world.store, { kind: ARTIFACT });
    const send = ({ files }, index) => files.receive(file, Readable.from([Buffer.from(String(index))]), MiB);
    const kept = await Promise.all([world.store, world.other].map(send));
    expect([...kept].sort()).toEqual([false, true]);
    expect(await text(await world.store.files.open(await reload(world.store, file)))).toBe(String(kept.indexOf(true)));
  });

  test('a second upload does not replace the first', async () => {
    const file = await stored('first');
    await world.other.files.receive({ ...file, sha256: null }, Readable.from([Buffer.from('later')]), MiB);
    await world.other.files.fail(file.id, 'Too late.');
    expect(await text(await world.store.files.open(await reload(world.store, file)))).toBe('first');
    expect(await world.keys(`files/${file.id}`)).toEqual([file.blob]);
  });

  test('versions count from 1 under a race, and a name means the newest that is available', async () => {
    const { files } = world.store;
    const project_id = await newProject(world.store);
    const first = await stored('1', { project_id });
    const second = await stored('2', { project_id });
    const racing = await Promise.all([world.store, world.other].map((store) => newFile(store, { project_id })));
    expect([first, second, ...racing].map(({ version }) => version).sort()).toEqual([1, 2, 3, 4]);
    await stored('artifact', { project_id, kind: ARTIFACT });
    expect((await files.byName(project_id, 'weights'))?.id).toBe(second.id);
    await files.remove(second.id);
    expect((await files.byName(project_id, 'weights'))?.id).toBe(first.id);
    expect((await files.byName(project_id, 'weights', 2))?.status).toBe('deleted');
    expect(await files.byName(project_id, 'weights', 2 ** 40)).toBeUndefined();
    expect(await files.byName('prj_other', 'weights')).toBeUndefined();
    expect(await world.keys(`files/${second.id}`)).toEqual([]);
    expect((await files.objects(project_id, { limit: 9 })).items).toHaveLength(4);
  });

  test('a file expires after 60 days unless pinned, and an upload that never comes after one', async () => {
    const { files } = world.store;
    const [plain, pinned, awaited] = [await stored('a'), await stored('b'), await newFile(world.store)];
    await files.keepUntil(pinned.id, null);
    await files.expire(Date.now() + 2 * DAY_MS, 500);
    expect([await status(plain), await status(awaited)]).toEqual(['available', 'expired']);
    const later = Date.now() + LIMITS.keptMs + 1;
    const clock = setClock(later);
    await files.keepUntil(plain.id, null);
    expect(await status(plain)).toBe('expired');
    clock.mockRestore();
    await files.expire(later, 500);
    expect(await files.expire(later, 500)).toBe(0);
    expect(await world.keys('files')).toEqual([pinned.blob]);
    expect(await text(await files.open(await reload(world.store, pinned)))).toBe('b');
  });

  test('the sweep removes what a stuck upload has stored so far', async () => {
    const file = await newFile(world.store);
    const source = new Readable({ read() {} });
    source.push(big.subarray(0, PART_BYTES + 1));
    const upload = world.store.files.receive(file, source, 99 * MiB).catch((error) => error);
    while ((await world.keys(`files/${file.id}`)).length === 0) await new Promise((wake) => setTimeout(wake, 20));
    await world.other.files.fail(file.id, 'The machine was lost.');
    await world.other.files.expire(Date.now() + 1, 500);
    source.push(null);
    await upload;
    expect(await status(file)).toBe('failed');
    expect(await world.keys(`files/${file.id}`)).toEqual([]);
  });
}
