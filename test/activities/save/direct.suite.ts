import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { restoreOntoMachine } from '../../../activities/save/restore';
import { newId } from '../../../contract/ids';
import { SaveSession } from '../../../machine/files/session';
import { Store } from '../../../store';
import { PACK_BYTES } from '../../../store/saves/packs';
import { SavedTree, UploadedFile } from '../../../store/saves/trees';
import { startS3 } from '../../support/backends';
import { hashFiles, sha256, type useSaving } from './saving';

const SIZE = 2 * PACK_BYTES + 5;
const never = new AbortController().signal;

export function describeDirectPath(newSaving: ReturnType<typeof useSaving>) {
  describe('the direct path to S3', () => {
    let s3: Awaited<ReturnType<typeof startS3>>;
    let store: Store;
    beforeAll(async () => {
      s3 = await startS3();
    });
    afterEach(() => jest.restoreAllMocks());
    afterAll(async () => {
      await store?.close();
      await s3?.stop();
    });

    test.each([
      ['carries large files both ways', 'exec /usr/bin/curl "$@"', { saved: 0, restored: 1 }],
      ['is given up by a machine that cannot reach the bucket', 'exit 7', { saved: SIZE, restored: SIZE }],
      [
        'is not trusted where it damages bytes',
        `case $* in *upload-file*) tr a b | /usr/bin/curl "$@" ;; *) /usr/bin/curl "$@" | tr a b ;; esac`,
        { saved: SIZE - 5, restored: SIZE + 1 },
      ],
    ])('%s', async (_, curl, overSsh) => {
      const saving = await newSaving({ script: `{ head -c ${SIZE - 5} /dev/urandom; echo 1234; } >"large one"` });
      const dataDir = `${saving.local}-store`;
      store ??= await Store.open({ dataDir, masterKey: 'key', blobUrl: s3.urlOf('direct'), blobDirect: true });
      writeFileSync(`${saving.local}.curl`, `#!/bin/sh\n${curl}\n`);
      await saving.run('install "$PWD.curl" ~/hooks/curl');
      const { id: project_id } = await store.projects.create('direct');
      const create = () => store.files.create({ id: newId('art'), project_id, kind: 'artifact', name: 'a' });

      const { id } = await create();
      const ranges = jest.spyOn(SaveSession.prototype, 'readRange');
      expect(await saving.save({ artifactId: id }, store)).toMatchObject({ whole: true, movedBytes: SIZE });
      expect(ranges.mock.calls.reduce((sum, [, { length }]) => sum + length, 0)).toBe(overSsh.saved);

      async function restore(sourceId: string, path: string, Tree: typeof SavedTree | typeof UploadedFile) {
        const reads = jest.spyOn(Tree.prototype, 'read');
        const request = { source: await store.files.find(sourceId), workdir: '/workspace', path, signal: never };
        await restoreOntoMachine(store, saving.box.machine, request);
        const extents = reads.mock.calls.flatMap(([some]) => some);
        expect(extents.reduce((sum, { start, end }) => sum + end - start, 0)).toBe(overSsh.restored);
      }
      await restore(id, `${saving.id}-copy`, SavedTree);
      expect(hashFiles(`${saving.local}-copy`)).toEqual(hashFiles(saving.local));

      const [upload, bytes] = [await create(), randomBytes(SIZE)];
      await store.files.receive(upload, Readable.from([bytes]), SIZE);
      await restore(upload.id, `${saving.id}/uploaded`, UploadedFile);
      expect(sha256(saving.read('uploaded'))).toBe(sha256(bytes));
    });
  });
}
