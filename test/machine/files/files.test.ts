import { existsSync, mkdtempSync, readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { MiB } from '../../../contract/limits';
import { listTopLevel, type Selection, selectPaths } from '../../../machine/files/selection';
import { writeFiles } from '../../../machine/files/write';
import { quoteWords } from '../../../machine/shell';
import { pullCommand } from '../../../machine/ssh/command-lines';
import { type Rented, shell, useMachines } from '../machines';

const { rent, root } = useMachines();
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
    for name in ${quoteWords([...NAMES, 'axb', 'a'])}; do printf %s "$name" >"names/$name"; done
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

const choose = (named: string[], folder = '/workspace') => selectPaths(box.machine, folder, named, '/workspace/data');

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

describe('the pull command', () => {
  test.concurrent('takes exactly the named files, whatever they are called', async () => {
    const selection = await choose([...NAMES, 'absent'], '/workspace/names');
    expect(selection.missing).toEqual(['absent']);
    expect(await pull(selection)).toEqual(Object.fromEntries(NAMES.map((name) => [name, name])));
  });

  test.concurrent('keeps the folders of a nested path, and nothing beside it', async () => {
    expect(await pull(await choose(['deep/er/est/file', 'data/big']))).toEqual({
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
    expect(await pull(selection)).toEqual({
      'results/plain': 'plain',
      'results/outcome': 'kept',
      'results/to-file': 'plain',
      'results/to-folder/inner/file': 'shared',
      'odd/kept': 'kept',
    });
  });

  test.concurrent('takes one named dataset with the whole workspace, and no other', async () => {
    const taken = await pull(await choose(['.', 'data/small']));
    expect([taken['data/small'], taken['data/big'], taken['deep/other']]).toEqual(['small', undefined, 'other']);
  });

  test.concurrent('leaves the datasets out of the whole workspace', async () => {
    const taken = await pull(await choose(['.']));
    expect(taken).toMatchObject({ 'deep/other': 'other', 'names/new\nline': 'new\nline' });
    expect(Object.values(taken)).not.toContain('secret');
    expect(taken['data/big']).toBeUndefined();
  });
});

test.concurrent('a missing folder is refused by name', async () => {
  await expect(choose(['.'], '/workspace/none')).rejects.toThrow('"/workspace/none" is not a folder');
});

describe('writing texts', () => {
  const listing = async (folder: string) => (await box.job(`ls -A ${folder}`)).stdout;
  const read = (path: string) => readFileSync(box.file(`../tmp/${path}`), 'utf8');

  test.concurrent('a file of any name arrives as it was given, and a script can be run', async () => {
    const path = "-new folder/it's $é\n";
    const text = 'a \'b\' "c" $(d) %s \\n\r\n\n';
    const files = { [path]: text, './written/empty': '', 'written/run': '#!/bin/sh\r\necho ran\r\n' };
    expect(await writeFiles(box.machine, '/tmp', files)).toEqual([path, 'written/empty', 'written/run']);
    expect([read(path), read('written/empty')]).toEqual([text, '']);
    expect((await box.job('/tmp/written/run; test ! -x /tmp/written/empty && echo plain')).stdout).toBe('ran\nplain\n');
    expect(await listing('/tmp/written')).toBe('empty\nrun\n');
  });

  test.concurrent('one bad path writes nothing', async () => {
    await box.job('mkdir -p /tmp/refusing/folder; cd /tmp/refusing; mkfifo pipe; touch file; ln -s /tmp away');
    const refusals = { 'away/planted': 'leads outside', '../up': 'is outside', folder: 'is a folder' };
    const more = {
      pipe: 'not a regular file',
      'file/below': 'is a file',
      './first': 'twice',
      'first/x': 'as a folder',
    };
    for (const [path, reason] of Object.entries({ ...refusals, ...more }))
      await expect(writeFiles(box.machine, '/tmp/refusing', { first: 'a', [path]: 'b' })).rejects.toThrow(reason);
    expect(await listing('/tmp/refusing')).toBe('away\nfile\nfolder\npipe\n');
    expect(existsSync(box.file('../tmp/planted'))).toBe(false);
  });

  test.concurrent('a full disk leaves nothing', async () => {
    await box.job('head -c 512K /dev/zero >/dev/shm/half');
    await expect(writeFiles(box.machine, '/dev/shm', { file: 'x'.repeat(MiB) })).rejects.toThrow('Is the disk full?');
    expect(await listing('/dev/shm')).toBe('half\n');
  });
});

describe('the survey', () => {
  test.concurrent('lists the top, largest first, and a bounded part of very many files', async () => {
    await box.job(`mkdir -p /tmp/top/{data,tree} /tmp/many; cd /tmp/top; truncate -s 9M tree/a; printf 123 >$'a\\tb'
      cd /tmp/many; seq 20000 | xargs touch`);
    const [tree, ...rest] = await listTopLevel(box.machine, '/tmp/top');
    expect([tree.path, Math.floor(tree.size_bytes / MiB), rest]).toEqual([
      'tree',
      9,
      [{ path: 'a\tb', size_bytes: 3 }],
    ]);
    expect(await listTopLevel(box.machine, '/tmp/many')).toHaveLength(200);
  });

  test.concurrent('gives no size for a tree that takes too long to add up', async () => {
    const slow = await rent({
      before: `mkdir ~/slow /workspace/huge; echo 'PATH=~/slow:$PATH' >~/.bashrc
        printf '#!/bin/sh\\nexec sleep 600\\n' >~/slow/du; chmod +x ~/slow/du`,
    });
    expect(await listTopLevel(slow.machine, '/workspace')).toEqual([{ path: 'huge', size_bytes: null }]);
  });
});
