import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { restoreOntoMachine } from '../../../activities/save/restore';
import { newId } from '../../../contract/ids';
import { quoteWords } from '../../../machine/shell';
import { parsePointer } from '../../../store/saves/manifest';
import { PACK_BYTES } from '../../../store/saves/packs';
import { HOSTILE_NAMES } from '../../support/story';
import { hashFiles, sha256, type useSaving } from './saving';

const never = new AbortController().signal;

export function describeRestores(newSaving: ReturnType<typeof useSaving>) {
  /** A folder that has been saved, and a place beside it to which it is restored. */
  async function saved(script: string) {
    const saving = await newSaving({ script });
    await saving.save();
    const { store, box, id } = saving;
    const copy = `${saving.local}-copy`;
    const restore = async (more = {}, through = store) => {
      const request = { source: await saving.row(), workdir: '/workspace', path: `${id}-copy`, signal: never, ...more };
      return restoreOntoMachine(through, box.machine, request);
    };
    /** Each path with its type, mode, link and time. */
    async function listing(folder: string) {
      const find = String.raw`find . -mindepth 1 \( -type l -printf '%p -> %l\0' -o -printf '%p %y %m %.14T@\0' \)`;
      return (await box.job(`cd ${folder}; ${find} | sort -z`)).stdout.split('\0');
    }
    async function expectSame() {
      expect(await listing(`${id}-copy`)).toEqual(await listing(id));
      expect(hashFiles(copy)).toEqual(hashFiles(saving.local));
    }
    return { ...saving, copy, restore, listing, expectSame };
  }

  /** The store, with a count of the bytes that restores ask it for. */
  function counting(store) {
    const asked = { bytes: 0 };
    const tree = (source) => {
      const real = store.saves.tree(source);
      const read = (extents) => {
        for (const { start, end } of extents) asked.bytes += end - start;
        return real.read(extents);
      };
      return { isSingleFile: real.isSingleFile, entries: () => real.entries(), read };
    };
    return { asked, store: { saves: { tree }, blobs: store.blobs } };
  }

  async function storeBlob({ store, project_id }, bytes: Buffer, columns = {}) {
    const file = await store.files.create({ id: newId('art'), project_id, kind: 'artifact', name: 'a', ...columns });
    await store.files.receive(file, Readable.from([bytes]), bytes.length);
    return store.files.find(file.id);
  }

  describe('a restore', () => {
    test('gives back names, modes, links and the times of files and folders, and a repeat sends nothing', async () => {
      const saving = await saved(String.raw`
        for name in ${quoteWords([...HOSTILE_NAMES, 'x'.repeat(255)])}; do echo "$name" >"./$name"; done
        echo bytes >$'\x81\xff'; head -c 9M /dev/urandom >$'large \xfe\n*\n'; : >empty; mkdir -p hollow step-1/in step-2
        echo one >step-1/in/run; echo two >step-2/w; chmod 750 step-1/in/run; ln -s step-2 last; ln -s ../step-2/w step-1/w
        find . -type f -exec touch -d @1500000000.5 {} +; touch -d @1000000000.25 step-1 step-1/in hollow
        touch -d @1000000000.75 step-2; chmod 555 step-1/in`);
      await saving.restore();
      await saving.expectSame();

      await saving.run(`echo changed >../${saving.id}-copy/step-2/w`);
      const { asked, store } = counting(saving.store);
      await saving.restore({}, store);
      await saving.expectSame();
      expect(asked.bytes).toBe('two\n'.length);
      await saving.run(`chmod -R u+w . ../${saving.id}-copy`);
    });

    test('keeps what else is in the folder, and writes through no link that is there', async () => {
      const saving = await saved('mkdir sub; echo new >sub/a; echo new >b; echo new >c; ln -s "$PWD/c" absolute');
      const away = `/tmp/${saving.id}`;
      await saving.run(`mkdir ${away} ../${saving.id}-copy; cd ../${saving.id}-copy
        echo old | tee ${away}/a ${away}/b c mine; ln -s ${away} sub; ln -s ${away}/b b`);
      await saving.restore();
      expect(hashFiles(saving.copy)).toEqual({
        ...Object.fromEntries(['sub/a', 'b', 'c', 'absolute'].map((path) => [path, sha256('new\n')])),
        mine: sha256('old\n'),
      });
      expect(await saving.listing(`${saving.id}-copy`)).toContain('./absolute -> c');
      expect((await saving.box.job(`cat ${away}/*`)).stdout).toBe('old\nold\n');

      await saving.run(`ln -s ${away} ../${saving.id}-link`);
      await expect(saving.restore({ path: `${saving.id}-link/x` })).rejects.toThrow('leads outside');
      await expect(saving.restore({ path: `${saving.id}-copy/mine` })).rejects.toThrow('is a file');
    });

    test.each([
      ['goes on where it stopped', false],
      ['starts a file over if what was left of it is wrong', true],
    ])('that is interrupted shows nothing, and %s', async (_, spoil) => {
      const size = 4 * PACK_BYTES;
      const saving = await saved(`head -c ${size} /dev/urandom >model; touch -d @1500000000 model`);
      const stop = new AbortController();
      const onProgress = ({ doneBytes }) => doneBytes >= 3 * PACK_BYTES && stop.abort(new Error('stopped'));
      await expect(saving.restore({ signal: stop.signal, onProgress })).rejects.toThrow('stopped');
      const [stage, ...others] = readdirSync(saving.copy);
      expect([stage, others]).toEqual([expect.stringMatching(/^\.merv-restore-/), []]);
      await saving.run(`while grep -qs '^tee$' /proc/[0-9]*/comm; do sleep 0.05; done`);
      const part = join(saving.copy, stage, 'model');
      const left = statSync(part).size;
      expect(left).toBeGreaterThan(PACK_BYTES);
      if (spoil) writeFileSync(part, 'spoilt', { flag: 'r+' });

      const { asked, store } = counting(saving.store);
      await saving.restore({}, store);
      await saving.expectSame();
      expect(asked.bytes).toBe(size - left + (spoil ? size : 0));
    });

    test('takes an earlier save by its manifest', async () => {
      const saving = await saved('echo first >a');
      const source = { project_id: saving.project_id, content: parsePointer(await saving.row()).content };
      await saving.run('echo second >a');
      await saving.save();
      await saving.restore({ source });
      expect(hashFiles(saving.copy)).toEqual({ a: sha256('first\n') });
    });

    test('takes an uploaded file, and an artifact that was stored as one tar.gz', async () => {
      const saving =
        await saved(`mkdir d; echo text >d/${'long'.repeat(40)}; head -c 9M /dev/zero >large; chmod 700 large
        touch -d @1500000000 d/* *; tar -czf ../"\${PWD##*/}".tgz .`);
      const archive = readFileSync(`${saving.local}.tgz`);
      await saving.restore({ source: await storeBlob(saving, archive, { sandbox_uid: saving.box.uid }) });
      await saving.expectSame();

      const bytes = randomBytes(1000);
      const source = await storeBlob(saving, bytes);
      await saving.restore({ source, path: `${saving.id}-copy/new/-name` });
      expect(hashFiles(join(saving.copy, 'new'))).toEqual({ '-name': sha256(bytes) });
      const wrong = { source: { ...source, sha256: '0'.repeat(64) }, path: `${saving.id}-copy/wrong/file` };
      await expect(saving.restore(wrong)).rejects.toThrow('SHA-256');
      expect(readdirSync(join(saving.copy, 'wrong'))).toEqual([]);
    });

    test('that meets damage in the store is refused, and shows nothing', async () => {
      const saving = await saved('echo precious >a');
      const packs = readdirSync(saving.packsFolder).map((pack) => join(saving.packsFolder, pack, 'pack'));
      writeFileSync(
        packs.find((pack) => String(readFileSync(pack)) === 'precious\n'),
        'Precious\n',
      );
      await expect(saving.restore()).rejects.toMatchObject({
        name: 'Refusal',
        message: expect.stringMatching(/damaged/),
      });
      expect(existsSync(join(saving.copy, 'a'))).toBe(false);
    });
  });
}
