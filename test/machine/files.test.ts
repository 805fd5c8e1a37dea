import { createHash, randomBytes } from 'node:crypto';
import { appendFileSync, createWriteStream, existsSync, mkdtempSync, readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { MiB } from '../../contract/limits';
import { pullCommand } from '../../machine/commands';
import { packArguments, type Selection, select, survey } from '../../machine/selection';
import { quote, words } from '../../machine/shell';
import { type Rented, shell, until, useMachines } from './machines';

const { rent, root } = useMachines();
const never = new AbortController().signal;
const sha256 = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex');
const NAMES = [
  'a b',
  "it's",
  '"q"',
  '$HOME',
  '$(id)',
  '-rf',
  '--exclude=x',
  'é😀',
  '*',
  'a?b',
  '[ab]',
  'a\\b',
  'a\\*',
  'new\nline',
  ' edge ',
  '<key_path>',
  '#x',
  '+ x',
  'a:b',
];
let box: Rented;

beforeAll(async () => {
  box = await rent({ shmBytes: MiB });
  const made = await box.job(String.raw`set -e
    mkdir -p names deep/er/est results/sub odd shared/inner
    for name in ${words([...NAMES, 'axb', 'a'])}; do printf %s "$name" >"names/$name"; done
    printf wanted >deep/er/est/file; printf other >deep/other; printf big >data/big; printf small >data/small
    printf shared >shared/inner/file; printf plain >results/plain; printf secret >/tmp/secret
    ln -s /tmp/secret shared/inner/leak; ln -s /tmp away
    cd results
    ln -s plain to-file; ln -s ../shared to-folder; ln -s /tmp/secret 'out*'; ln -s /tmp sub/out; printf kept >outcome
    ln -s nothing dangling; ln -s self self; ln -s .. sub/up; mkfifo pipe; printf x >locked; chmod 0 locked
    cd ../odd
    printf kept >kept; ln -s /tmp/secret $'\xff'`);
  expect(made).toMatchObject({ code: 0, stderr: '' });
});

const choose = (named: string[], folder = '/workspace') => select(box.machine, folder, named, '/workspace/data');

function contents(folder: string) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => !entry.isDirectory());
  const paths = files.map((entry) => join(entry.parentPath, entry.name));
  return Object.fromEntries(paths.map((path) => [relative(folder, path), readFileSync(path, 'utf8')]));
}

async function pull(selection: Selection) {
  const folder = mkdtempSync(join(root, 'my results '));
  const pulled = await shell(box.fill(pullCommand(box.access, selection)).replace('<local-destination>', folder));
  expect(pulled).toEqual({ code: 0, stdout: '', stderr: '' });
  return contents(folder);
}

async function pack(selection: Selection) {
  const folder = mkdtempSync(join(root, 'packed '));
  await box.machine.transfer(packArguments(selection), never, ({ stdout }) =>
    pipeline(stdout, createWriteStream(`${folder}.tgz`)),
  );
  const unpacked = await shell(`tar -xzf ${quote(`${folder}.tgz`)} -C ${quote(folder)}`);
  expect(unpacked).toEqual({ code: 0, stdout: '', stderr: '' });
  return contents(folder);
}

describe.each([
  ['W6: the pull command', pull],
  ['a capture', pack],
])('%s', (_, take) => {
  test.concurrent('takes exactly the named files, whatever they are called', async () => {
    const selection = await choose([...NAMES, 'absent'], '/workspace/names');
    expect(selection.missing).toEqual(['absent']);
    expect(await take(selection)).toEqual(Object.fromEntries(NAMES.map((name) => [name, name])));
  });

  test.concurrent('keeps the folders of a nested path, and nothing beside it', async () => {
    expect(await take(await choose(['deep/er/est/file', 'data/big']))).toEqual({
      'deep/er/est/file': 'wanted',
      'data/big': 'big',
    });
  });

  test.concurrent('follows links that stay inside, and lists the rest', async () => {
    const selection = await choose(['results', 'away/secret', 'odd']);
    expect(Object.fromEntries(selection.skipped.map(({ path, reason }) => [path, reason]))).toEqual({
      'away/secret': expect.stringContaining('outside'),
      'results/out*': expect.stringContaining('outside'),
      'results/sub/out': expect.stringContaining('outside'),
      'results/to-folder/inner/leak': expect.stringContaining('outside'),
      'results/dangling': expect.stringContaining('nowhere'),
      'results/self': expect.stringContaining('nowhere'),
      'results/sub/up': expect.stringContaining('circle'),
      'results/pipe': expect.stringContaining('not a file'),
      'results/locked': expect.stringContaining('cannot be read'),
      'odd/\uFFFD': expect.stringContaining('UTF-8'),
    });
    expect(await take(selection)).toEqual({
      'results/plain': 'plain',
      'results/outcome': 'kept',
      'results/to-file': 'plain',
      'results/to-folder/inner/file': 'shared',
      'odd/kept': 'kept',
    });
  });

  test.concurrent('takes one named dataset with the whole workspace, and no other', async () => {
    const taken = await take(await choose(['.', 'data/small']));
    expect([taken['data/small'], taken['data/big'], taken['deep/other']]).toEqual(['small', undefined, 'other']);
  });

  test.concurrent('leaves the datasets out of the whole workspace', async () => {
    const taken = await take(await choose(['.']));
    expect(taken).toMatchObject({ 'deep/other': 'other', 'names/new\nline': 'new\nline' });
    expect(Object.values(taken)).not.toContain('secret');
    expect(taken['data/big']).toBeUndefined();
  });
});

test.concurrent('a missing folder is refused by name', async () => {
  await expect(choose(['.'], '/workspace/none')).rejects.toThrow('"/workspace/none" is not a folder');
});

describe('copies', () => {
  const bytes = randomBytes(5 * MiB);
  const send = (path: string) => box.machine.transfer(['send', '/tmp', path], never, ({ stdout }) => buffer(stdout));
  const receive = (path: string, { folder = '/tmp', hash = sha256(bytes) } = {}) =>
    box.machine.transfer(['receive', folder, path, hash, bytes.length], never, ({ stdin, stdout, exit }) => {
      stdout.resume();
      return pipeline(Readable.from([bytes]), stdin).catch(() => exit);
    });
  const listing = async (folder: string) => (await box.job(`ls -A ${folder}`)).stdout;

  test.concurrent('a file goes there and back', async () => {
    const path = "-new folder/it's $é\n";
    await receive(path);
    expect(sha256(await send(path))).toBe(sha256(bytes));
    expect(String(await box.machine.call('files', ['stat', '/tmp', path]))).toBe(`${bytes.length}\n`);
  });

  test.concurrent('a wrong hash or a full disk leaves nothing', async () => {
    await expect(receive('wrong/file', { hash: '0'.repeat(64) })).rejects.toThrow('SHA-256');
    await expect(receive('file', { folder: '/dev/shm' })).rejects.toThrow('Is the disk full?');
    expect([await listing('/tmp/wrong'), await listing('/dev/shm')]).toEqual(['', '']);
  });

  test.concurrent('an interrupted copy leaves nothing', async () => {
    const stop = new AbortController();
    const copy = box.machine.transfer(
      ['receive', '/tmp', 'cut/file', sha256(bytes), bytes.length],
      stop.signal,
      async ({ stdin }) => {
        stdin.write(bytes.subarray(0, 1000));
        await until(() => listing('/tmp/cut'));
        stop.abort();
      },
    );
    await expect(copy).rejects.toThrow();
    await until(async () => (await listing('/tmp/cut')) === '');
  });

  test.concurrent('a path that leaves the folder, or is no file, is refused', async () => {
    await expect(receive('away/planted', { folder: '/workspace' })).rejects.toThrow('leads outside');
    expect(existsSync(box.file('../tmp/planted'))).toBe(false);
    await expect(send('../etc/passwd')).rejects.toThrow('leads outside');
    await box.job('mkdir /tmp/folder');
    await expect(send('folder')).rejects.toThrow('not one readable file');
  });

  test.concurrent('a file that changes while it is sent is refused', async () => {
    await box.job('truncate -s 30M /tmp/growing');
    const sending = box.machine.transfer(['send', '/tmp', 'growing'], never, async ({ stdout }) => {
      stdout.once('data', () => appendFileSync(box.file('../tmp/growing'), 'more'));
    });
    await expect(sending).rejects.toThrow('changed while it was copied');
  });
});

describe('the survey', () => {
  test.concurrent('lists the top, largest first, and a bounded part of very many files', async () => {
    await box.job(`mkdir -p /tmp/top/{data,tree} /tmp/many; cd /tmp/top; truncate -s 9M tree/a; printf 123 >$'a\\tb'
      cd /tmp/many; seq 20000 | xargs touch`);
    const [tree, ...rest] = await survey(box.machine, '/tmp/top');
    expect([tree.path, Math.floor(tree.size_bytes / MiB), rest]).toEqual([
      'tree',
      9,
      [{ path: 'a\tb', size_bytes: 3 }],
    ]);
    expect(await survey(box.machine, '/tmp/many')).toHaveLength(200);
  });

  test.concurrent('gives no size for a tree that takes too long to add up', async () => {
    const slow = await rent({
      before: `mkdir ~/slow /workspace/huge; echo 'PATH=~/slow:$PATH' >~/.bashrc
        printf '#!/bin/sh\\nexec sleep 600\\n' >~/slow/du; chmod +x ~/slow/du`,
    });
    expect(await survey(slow.machine, '/workspace')).toEqual([{ path: 'huge', size_bytes: null }]);
  });
});
