import { randomBytes } from 'node:crypto';
import {
  appendFileSync,
  closeSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { saveObjectFromMachine } from '../../../activities/save/save-object';
import { newId } from '../../../contract/ids';
import { DAY_MS, MiB } from '../../../contract/limits';
import { quoteWords } from '../../../machine/shell';
import { PACK_BYTES } from '../../../store/saves/packs';
import { describeDirectPath } from './direct.suite';
import { describeRestores } from './restore.suite';
import { sha256, useSaving } from './saving';

const newSaving = useSaving();
const LARGE = 5 * PACK_BYTES + 123;
const NAMES = ['a b', "it's", '"q"', '$(id)', '-rf', '--exclude=x', '*', '[ab]', 'a\\nb', 'new\nline', ' edge ', '{}'];
/** Kills the save's own process group on the machine, so that its output stops with no exit code. */
const CUT_LINK = 'kill -9 0';

const packFiles = (folder: string) => readdirSync(folder).map((pack) => join(folder, pack, 'pack'));
const storedBytes = (folder: string) => packFiles(folder).reduce((sum, path) => sum + statSync(path).size, 0);

function overwrite(path: string, offset: number, text: string) {
  const file = openSync(path, 'r+');
  writeSync(file, text, offset);
  closeSync(file);
}

/** An `onProgress` that acts once, as soon as so many bytes are stored. */
function oncePast(bytes: number, act: () => void) {
  let hasActed = false;
  return ({ doneBytes }) => {
    if (hasActed || doneBytes < bytes) return;
    hasActed = true;
    act();
  };
}

/** Aborts a save once so many bytes are stored, and gives how many were by its end. */
async function saveUntil(saving, bytes: number) {
  const stop = new AbortController();
  let stored = 0;
  const onProgress = ({ doneBytes }) => {
    stored = doneBytes;
    if (doneBytes >= bytes) stop.abort(new Error('stopped'));
  };
  await expect(saving.save({ signal: stop.signal, onProgress })).rejects.toThrow('stopped');
  return stored;
}

/** The store as a worker sees it that is killed once it has recorded so many steps: it writes nothing after that. */
function killedAfter(store, steps: number) {
  const begin = async (id: string) => {
    const writer = await store.saves.begin(id);
    const record = writer.record.bind(writer);
    const die = () => Promise.reject(new Error('killed'));
    writer.record = (...step) => (steps-- > 0 ? record(...step) : die());
    writer.commit = die;
    return writer;
  };
  return { saves: { begin } };
}

describe('what a save takes', () => {
  test('files of any name and size come back with their modes and times', async () => {
    const saving = await newSaving({
      script: String.raw`for name in ${quoteWords([...NAMES, 'é😀', 'x'.repeat(255)])}; do echo "$name" >"./$name"; done
        echo bytes >$'\x81\x88\xff'; head -c 3M /dev/urandom >$'large \xfe\n*'; : >empty; mkdir -p hollow deep/er
        head -c 100K /dev/urandom >deep/er/run; chmod 750 deep/er/run; touch -d @1000000000 deep/er/run deep`,
    });
    saving.write('model', randomBytes(2 * PACK_BYTES));
    const result = await saving.save();
    expect(result).toMatchObject({ whole: true, fileCount: 19, lacking: [], movedBytes: result.savedBytes });
    expect(await saving.row()).toMatchObject({ status: 'uploading', sha256: null, saved_at: expect.any(Number) });
    await saving.expectMirror();

    const closed = await saving.close({ keepMs: DAY_MS });
    expect(closed).toMatchObject({ status: 'available', error: null, file_count: 19, skipped: '[]' });
    expect(closed.expires_at - Date.now()).toBeLessThanOrEqual(DAY_MS);
    expect(await saving.close({ cutShortBy: 'Too late.' })).toEqual(closed);
    const { unpacked } = await saving.download();
    expect(statSync(join(unpacked, 'deep/er/run'))).toMatchObject({ mode: 0o100750, mtimeMs: 1e12 });
    expect([statSync(join(unpacked, 'deep')).mtimeMs, readdirSync(join(unpacked, 'hollow'))]).toEqual([1e12, []]);

    for await (const entry of saving.store.saves.entries(closed)) {
      if (entry.path !== 'model' || entry.kind !== 'file') continue;
      expect(entry.sha256).toBe(sha256(saving.read('model')));
      const extent = { start: PACK_BYTES - 5, end: PACK_BYTES + 5 };
      const bytes = await buffer(saving.store.saves.readFile(closed, entry, extent));
      expect(bytes).toEqual(saving.read('model').subarray(extent.start, extent.end));
    }
    await saving.expectMirror();
  });

  test('a link that stays inside arrives as what it leads to, and all else that is odd is skipped', async () => {
    const saving = await newSaving({
      script: `mkdir -p results/sub results/shut shared/inner; printf shared >shared/inner/file; printf secret >/tmp/secret
        ln -s /tmp/secret shared/inner/leak; ln -s /tmp away; cd results; printf plain >plain
        ln -s plain to-file; ln -s ../shared to-folder; ln -s /tmp/secret 'out*'; ln -s /tmp sub/out
        ln -s nothing dangling; ln -s self self; ln -s .. sub/up; mkfifo pipe; echo x >locked; chmod 0 locked shut`,
    });
    expect(await saving.save({ paths: ['results', 'away/secret', 'absent'] })).toMatchObject({ whole: true });
    const because = expect.stringContaining;
    expect(await saving.omissions('skipped')).toEqual({
      absent: because('does not exist'),
      'away/secret': because('outside'),
      'results/out*': because('outside'),
      'results/sub/out': because('outside'),
      'results/to-folder/inner/leak': because('outside'),
      'results/dangling': because('nowhere'),
      'results/self': because('nowhere'),
      'results/sub/up': because('circle'),
      'results/pipe': because('not a file'),
      'results/locked': because('cannot be read'),
      'results/shut': because('cannot be read'),
    });
    const closed = await saving.close();
    expect([closed.status, JSON.parse(closed.skipped).length]).toEqual(['available', 11]);
    const targets = [];
    for await (const { linkTarget } of saving.store.saves.entries(closed)) if (linkTarget) targets.push(linkTarget);
    expect(targets).toEqual(['plain', '../shared']);
    await saving.run('chmod 700 results/shut');
    await saving.expectHolds({
      'results/plain': 'plain',
      'results/to-file': 'plain',
      'results/to-folder/inner/file': 'shared',
    });
  });

  test('named paths are taken as they are written, with nothing beside them', async () => {
    const saving = await newSaving();
    for (const name of [...NAMES, 'a', 'deep/er/file', 'deep/other']) saving.write(name, name);
    await saving.save({ paths: [...NAMES, 'deep/er/file'] });
    await saving.expectHolds(Object.fromEntries([...NAMES, 'deep/er/file'].map((name) => [name, name])));
  });

  test('thousands of files are kept in a few packs, and thousands that are special fail nothing', async () => {
    const saving = await newSaving({ script: 'mkdir pipes; cd pipes; seq 1500 | xargs mkfifo; ln -s ../many/1 a' });
    for (let index = 0; index < 2500; index++) saving.write(`many/${index}`, `file ${index}`);
    expect(await saving.save()).toMatchObject({ whole: true, fileCount: 2501 });
    expect(packFiles(saving.packsFolder).length).toBeLessThan(8);
    const { status, skipped } = await saving.close();
    expect([status, JSON.parse(skipped).at(-1)]).toEqual(['available', { path: '...', reason: 'And 500 more.' }]);
    expect(Object.keys(await saving.omissions('skipped'))).toHaveLength(1500);
    await saving.run('find pipes -type p -delete');
    await saving.expectMirror();
  });

  test('datasets and what is excluded are left out unless they are named', async () => {
    const saving = await newSaving();
    const taken = ['src/.config', 'src/data/a', 'src/main.py', 'data/named', '.named'];
    const leftOut = ['data/set', '.cache/a', 'src/.env.local', 'src/node_modules/a', 'in [put]/a'];
    const environments = ['src/venv/pyvenv.cfg', 'src/venv/lib/a', 'conda/conda-meta/a', 'conda/bin/python'];
    for (const path of [...taken, ...leftOut, ...environments]) saving.write(path, path);
    const exclude = {
      topLevelDotNames: true,
      namesAnywhere: ['.env*', 'node_modules'],
      virtualEnvironments: true,
      paths: ['in [put]'],
    };
    await saving.save({ workdir: saving.folder, paths: ['.', 'data/named', '.named'], exclude });
    expect(await saving.omissions('skipped')).toEqual({});
    await saving.expectHolds(Object.fromEntries(taken.map((path) => [path, path])));
  });

  test('past its limit a save leaves the largest files, and names them', async () => {
    const saving = await newSaving();
    const kept = { 'metrics.json': '{}', 'z/medium': randomBytes(3 * MiB) };
    for (const [path, bytes] of Object.entries({ ...kept, huge: randomBytes(4 * MiB) })) saving.write(path, bytes);
    const lacking = [{ path: 'huge', reason: expect.stringContaining('limit of 5 MiB') }];
    expect(await saving.save({ maxBytes: 5 * MiB })).toMatchObject({ whole: false, fileCount: 2, lacking });
    expect(await saving.close()).toMatchObject({ status: 'partial', error: expect.stringMatching(/"huge".*limit/) });
    await saving.expectHolds(kept, ['huge']);
  });

  test('a folder that is missing or leads outside is refused, and an empty one is whole', async () => {
    const saving = await newSaving({ script: 'ln -s /etc out; mkdir empty' });
    const refused = (message: string) => ({ name: 'Refusal', message: expect.stringContaining(message) });
    await expect(saving.save({ folder: `${saving.folder}/none` })).rejects.toMatchObject(refused('not a folder'));
    await expect(saving.save({ folder: `${saving.folder}/out` })).rejects.toMatchObject(refused('leads outside'));
    await expect(saving.save({ paths: ['none', 'out'] })).rejects.toMatchObject(refused('None of these'));
    await saving.save({ folder: `${saving.folder}/empty` });
    expect(await saving.close()).toMatchObject({ status: 'available', file_count: 0 });
    await saving.expectHolds({});

    const never = await newSaving();
    expect(await never.close({ cutShortBy: 'It was lost.' })).toMatchObject({
      status: 'failed',
      error: 'It was lost.',
    });
  });

  test('a machine that prints nonsense ends the save, and changes nothing', async () => {
    const saving = await newSaving({ script: 'printf first >a' });
    await saving.save();
    saving.write('a', 'second');
    for (const output of ['read\\0rf 644 1 1.0 1.0 1:1 ./../a\\0\\0', 'read\\0no facts\\0\\0', 'surprise\\0']) {
      saving.afterRunOf('tar', `printf '${output}'`);
      await expect(saving.save()).rejects.toMatchObject({
        name: 'Refusal',
        message: expect.stringMatching(/no sense/),
      });
    }
    await saving.expectHolds({ a: 'first' }, ['a']);
  });
});

describe('only new bytes move', () => {
  test('a second save reads what changed, also behind an unchanged size and time, and drops what is gone', async () => {
    const saving = await newSaving({
      script: 'head -c 3M /dev/urandom >model; echo 1 >edited; echo 1 >gone; echo 1 >was-file; mkdir was-folder',
    });
    saving.write('was-folder/a', 'a');
    await saving.save();
    const first = await saving.row();
    expect(await saving.save()).toMatchObject({ whole: true, movedBytes: 0, fileCount: 5 });
    expect((await saving.row()).manifest).toBe(first.manifest);
    expect((await saving.row()).saved_at).toBeGreaterThan(first.saved_at);

    await saving.run(`touch -r edited /tmp/time; echo 2 >edited; touch -r /tmp/time edited
      rm -r gone was-file was-folder; mkdir was-file; echo 3 >was-file/a; echo 4 >was-folder`);
    expect(await saving.save()).toMatchObject({ whole: true, movedBytes: 6, fileCount: 4 });
    await saving.expectMirror();
  });

  test('a project stores equal files once, and projects share nothing', async () => {
    const files = { large: randomBytes(3 * MiB), small: randomBytes(MiB) };
    const first = await newSaving();
    const savings = [first, await newSaving({ projectId: first.project_id }), await newSaving()];
    for (const saving of savings) {
      for (const [path, bytes] of Object.entries({ ...files, twin: files.small })) saving.write(path, bytes);
      await saving.run('ln -s large last');
      expect(await saving.save()).toMatchObject({ movedBytes: 5 * MiB, savedBytes: 8 * MiB });
    }
    await first.store.files.remove(first.id);
    await first.store.saves.expire(Date.now() + DAY_MS, 1000);
    for (const saving of savings.slice(1)) {
      expect(Math.floor(storedBytes(saving.packsFolder) / MiB)).toBe(4);
      await saving.expectMirror();
    }
  });

  test('of a long log only the new end moves, unless its start was rewritten', async () => {
    const saving = await newSaving({ script: `yes 'loss 0.1' | head -c ${PACK_BYTES + 2 * MiB} >log` });
    await saving.save();
    appendFileSync(join(saving.local, 'log'), 'more\n');
    expect(await saving.save()).toMatchObject({ whole: true, movedBytes: 5 });
    await saving.expectMirror();
    overwrite(join(saving.local, 'log'), 0, 'LOSS');
    appendFileSync(join(saving.local, 'log'), 'more\n');
    expect((await saving.save()).movedBytes).toBe(saving.read('log').length);
    await saving.expectMirror();
  });
});

describe('files that change while they are read', () => {
  test('a log is kept as far as it was read', async () => {
    const saving = await newSaving({
      script: String.raw`echo one >small.log; printf '\0\1' >events.out.tfevents.1; yes line | head -c 3M >large.log`,
    });
    const [small, events, large] = ['small.log', 'events.out.tfevents.1', 'large.log'].map(saving.read);
    saving.afterRunOf('tar', 'echo more | tee -a small.log >>events.out.tfevents.1');
    saving.afterRunOf('dd', '[ "$1" != if=./large.log ] || echo more >>large.log');
    expect(await saving.save()).toMatchObject({ whole: true });
    await saving.expectHolds({ 'small.log': small, 'events.out.tfevents.1': events, 'large.log': large });
  });

  test('any other file is read again until it holds still', async () => {
    const saving = await newSaving({ script: 'echo 1 >state.json' });
    const rewrite =
      'case $(cat state.json) in 1) echo 22 >state.json ;; 22) echo 333 >state.json ;; 333) echo 4444 >state.json ;; esac';
    saving.afterRunOf('tar', rewrite);
    expect(await saving.save()).toMatchObject({ whole: true, movedBytes: 2 + 3 + 4 + 5 });
    await saving.expectHolds({ 'state.json': '4444\n' });
  });

  test('one that never holds still keeps its last whole copy, or none, and the artifact is partial', async () => {
    const saving = await newSaving({ script: String.raw`printf 'old\0' >weights; echo kept >older.ckpt` });
    await saving.save();
    await saving.run('echo new >weights; head -c 3M /dev/urandom >growing.ckpt; rm older.ckpt; echo fine >report');
    saving.afterRunOf('tar', 'head -c 100 /dev/urandom >weights');
    saving.afterRunOf('dd', 'head -c 100 /dev/urandom >>growing.ckpt');
    expect(await saving.save()).toMatchObject({ whole: false });
    expect(await saving.close()).toMatchObject({ status: 'partial', error: expect.stringContaining('kept changing') });
    await saving.expectHolds({ weights: 'old\0', 'older.ckpt': 'kept\n', report: 'fine\n' }, [
      'growing.ckpt',
      'weights',
    ]);
  });

  test('a large file that is overwritten or cut between two ranges is read again from its start', async () => {
    const saving = await newSaving();
    const path = join(saving.local, 'model');
    const inPlace = () => [0, LARGE - 10].map((offset) => overwrite(path, offset, 'changed'));
    for (const change of [inPlace, () => writeFileSync(path, randomBytes(PACK_BYTES))]) {
      saving.write('model', randomBytes(LARGE + 2 * PACK_BYTES));
      expect(await saving.save({ onProgress: oncePast(1, change) })).toMatchObject({ whole: true });
      await saving.expectMirror();
    }
  });

  test('a checkpoint that is rotated away during a save is replaced by its successor', async () => {
    const saving = await newSaving({ script: 'echo 1 >step; head -c 3M /dev/urandom >ckpt-1' });
    saving.afterRunOf('tar', '[ ! -e ckpt-1 ] || { head -c 3M /dev/urandom >ckpt-2; rm ckpt-1; }');
    expect(await saving.save()).toMatchObject({ whole: true, fileCount: 2 });
    await saving.expectMirror();
  });

  test('zeros that stand in for what the disk could not read are never kept', async () => {
    const saving = await newSaving({ script: 'echo good >good; echo bad >bad' });
    saving.afterRunOf('tar', 'echo "tar: ./bad: Read error at byte 0" >&2; status=2');
    saving.beforeRunOf('dd', '[ "$1" != if=./bad ] || exit 1');
    expect(await saving.save()).toMatchObject({ whole: false });
    await saving.expectHolds({ good: 'good\n' }, ['bad']);
  });
});

describe('a save that is interrupted', () => {
  test('keeps the small files and all of the last whole save, and goes on where it stopped', async () => {
    const saving = await newSaving({ script: 'echo 1 >old.ckpt' });
    await saving.save();
    await saving.run('rm old.ckpt; echo {} >metrics.json');
    saving.write('a-model', randomBytes(LARGE + 2 * PACK_BYTES));
    const stored = await saveUntil(saving, PACK_BYTES);
    await saving.expectHolds({ 'old.ckpt': '1\n', 'metrics.json': '{}\n' }, ['a-model']);
    const { movedBytes, savedBytes } = await saving.save();
    expect([stored > PACK_BYTES, movedBytes]).toEqual([true, savedBytes - stored]);
    await saving.expectMirror();
  });

  test('does not go on with a file that was overwritten meanwhile', async () => {
    const saving = await newSaving();
    saving.write('model', randomBytes(LARGE + 2 * PACK_BYTES));
    await saveUntil(saving, PACK_BYTES);
    overwrite(join(saving.local, 'model'), 0, 'changed');
    await saving.save();
    await saving.expectMirror();
  });

  test('by a broken link says so, and costs only the range that was under way', async () => {
    const saving = await newSaving({ script: `head -c ${LARGE} /dev/urandom >model` });
    saving.afterRunOf('dd', `case $3 in skip=${2 * PACK_BYTES}) ${CUT_LINK} ;; esac`);
    await expect(saving.save()).rejects.toMatchObject({ name: 'SaveInterrupted', outage: 'link' });
    saving.afterRunOf('dd', '');
    expect(await saving.save()).toMatchObject({ whole: true, movedBytes: LARGE - 2 * PACK_BYTES });
    await saving.expectMirror();
  });

  test('by a store that refuses says so, and shows no progress', async () => {
    const saving = await newSaving({ script: 'echo 1 >a; head -c 3M /dev/urandom >model' });
    mkdirSync(dirname(saving.packsFolder), { recursive: true });
    writeFileSync(saving.packsFolder, 'in the way');
    const done = [];
    const onProgress = ({ doneBytes }) => done.push(doneBytes);
    await expect(saving.save({ onProgress })).rejects.toMatchObject({ name: 'SaveInterrupted', outage: 'store' });
    expect(done).toEqual([0]);
    rmSync(saving.packsFolder);
    await saving.save();
    await saving.expectMirror();
  });

  test('by the death of its worker is taken up by the next, or closed with what it had finished', async () => {
    const script = `echo {} >metrics.json; head -c ${LARGE} /dev/urandom >model`;
    const [resumed, lost] = [await newSaving({ script }), await newSaving({ script })];
    for (const saving of [resumed, lost])
      await expect(saving.save({}, killedAfter(saving.store, 3))).rejects.toThrow('killed');
    expect(await resumed.save()).toMatchObject({ whole: true, movedBytes: LARGE - 2 * PACK_BYTES });
    await resumed.expectMirror();

    const closed = await lost.close({ cutShortBy: 'The machine was lost.' });
    expect(closed).toMatchObject({ status: 'partial', error: expect.stringMatching(/^The machine was lost.*"model"/) });
    await lost.store.saves.expire(Date.now() + DAY_MS, 1000);
    expect(storedBytes(lost.packsFolder)).toBeLessThan(MiB);
    await lost.expectHolds({ 'metrics.json': '{}\n' }, ['model']);
  });

  test('leaves a whole save partial, as does a machine that is lost after one', async () => {
    const [refused, lost] = [await newSaving({ script: 'echo 1 >a' }), await newSaving({ script: 'echo 1 >a' })];
    await Promise.all([refused.save(), lost.save()]);
    await refused.run('rm -r "$PWD"');
    await expect(refused.save()).rejects.toThrow('not a folder');
    expect(await refused.close()).toMatchObject({ status: 'partial', error: expect.stringContaining('did not end') });
    expect(await lost.close({ cutShortBy: 'It was lost.' })).toMatchObject({ status: 'partial' });
    for (const saving of [refused, lost]) await saving.expectHolds({ a: '1\n' });
  });

  test('by a newer one, or by the close, replaces nothing', async () => {
    const saving = await newSaving({ script: 'echo late >a' });
    saving.afterRunOf('tar', 'rm "$PWD.after-tar"; touch "$PWD.held"; until [ -e "$PWD.go" ]; do sleep 0.05; done');
    const late = saving.save().catch((error) => error);
    await saving.run('until [ -e "$PWD.held" ]; do sleep 0.05; done; echo newer >b');
    await saving.save({ paths: ['b'] });
    await saving.run('touch "$PWD.go"');
    expect(await late).toMatchObject({ name: 'SaveSuperseded' });
    const [closed, again] = await Promise.all([saving.close(), saving.close()]);
    expect([closed.status, again]).toEqual(['available', closed]);
    await expect(saving.save()).rejects.toMatchObject({ name: 'SaveSuperseded' });
    await saving.expectHolds({ b: 'newer\n' });
  });
});

describe('one file as a storage object', () => {
  async function newObject(saving, expected = {}) {
    const { store, box, folder, project_id } = saving;
    const { id } = await store.files.create({ id: newId('obj'), project_id, kind: 'model', name: 'm', ...expected });
    const request = { objectId: id, workdir: folder, signal: new AbortController().signal };
    const copy = (path: string, more = {}) => saveObjectFromMachine(store, box.machine, { ...request, path, ...more });
    return { copy, row: () => store.files.find(id) };
  }

  test('goes on where it stopped, and downloads as the file itself', async () => {
    const saving = await newSaving({ script: `mkdir data; head -c ${LARGE} /dev/urandom >data/model` });
    const { copy, row } = await newObject(saving);
    saving.afterRunOf('dd', `case $3 in skip=${2 * PACK_BYTES}) ${CUT_LINK} ;; esac`);
    await expect(copy('data/model')).rejects.toMatchObject({ outage: 'link' });
    await expect(saving.store.files.open(await row())).rejects.toThrow('it is uploading');
    saving.afterRunOf('dd', '');
    const done = [];
    await copy('data/model', { onProgress: ({ doneBytes }) => done.push(doneBytes) });
    expect(done.find(Boolean)).toBe(2 * PACK_BYTES);
    const hash = sha256(saving.read('data/model'));
    expect(await row()).toMatchObject({ status: 'available', sha256: hash, size_bytes: LARGE });
    expect(sha256(await buffer(await saving.store.files.open(await row())))).toBe(hash);
  });

  test('is refused if it is no file, or not the one that was announced', async () => {
    const saving = await newSaving({ script: 'mkdir folder; echo 1 >folder/a' });
    await expect((await newObject(saving)).copy('folder')).rejects.toThrow('not one readable file');
    for (const expected of [{ sha256: sha256('other') }, { size_bytes: 3 }]) {
      const { copy, row } = await newObject(saving, expected);
      await expect(copy('folder/a')).rejects.toThrow(Object.keys(expected)[0]);
      expect((await row()).status).toBe('uploading');
    }
  });
});

describe('damage in the store', () => {
  const packHolding = (saving, text: string) =>
    packFiles(saving.packsFolder).find((path) => readFileSync(path).subarray(0, text.length).toString() === text);

  test('breaks off a download', async () => {
    const saving = await newSaving({ script: 'echo precious >a' });
    await saving.save();
    await saving.close();
    await saving.expectMirror();
    overwrite(packHolding(saving, 'precious'), 0, 'P');
    await expect(saving.download()).rejects.toThrow('"a" is damaged');
  });

  test('that the close finds costs only that file, and is not reused', async () => {
    const script = 'echo precious >a; echo other >b';
    const saving = await newSaving({ script });
    await saving.save();
    overwrite(packHolding(saving, 'precious'), 0, 'P');
    expect(await saving.close()).toMatchObject({
      status: 'partial',
      error: expect.stringMatching(/^1 file.*"a".*damaged/),
    });
    await saving.expectHolds({ b: 'other\n' }, ['a']);
    const next = await newSaving({ script, projectId: saving.project_id });
    await next.save();
    await next.expectMirror();
  });
});

describeRestores(newSaving);
describeDirectPath(newSaving);
