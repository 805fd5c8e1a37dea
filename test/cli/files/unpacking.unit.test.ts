import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { Header } from 'tar';
import { unpackArchive } from '../../../cli/files/unpacking';
import { END_OF_TAR, tarHeader } from '../../../store/saves/archive';

let dir: string;
beforeEach(() => {
  dir = mkdtempSync(join(tmpdir(), 'merv-unpacking-'));
});
afterEach(() => rmSync(dir, { recursive: true }));

/** A tar.gz of empty entries. */
function pack(entries): Buffer {
  const blocks = entries.map((entry) => {
    const header = new Header({ type: 'File', mode: 0o644, size: 0, mtime: new Date(0), ...entry });
    header.encode();
    return header.block;
  });
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(1024)]));
}

function unpack(archive: Buffer) {
  writeFileSync(join(dir, 'archive'), archive);
  return unpackArchive(join(dir, 'archive'), join(dir, 'tree'), () => true);
}

test('a link in an archive is named and not made', async () => {
  const { skipped } = await unpack(pack([{ path: 'up', type: 'SymbolicLink', linkpath: '..' }, { path: 'up/file' }]));
  expect(skipped).toEqual([{ path: 'up', reason: expect.any(String) }]);
  expect([readdirSync(dir).sort(), readFileSync(join(dir, 'tree/up/file'), 'utf8')]).toEqual([['archive', 'tree'], '']);
});

test('a path that leads out of the folder is refused', async () => {
  await expect(unpack(pack([{ path: '../outside' }]))).rejects.toThrow('..');
  expect(readdirSync(dir).sort()).toEqual(['archive', 'tree']);
});

test('an absolute path is refused, and so is one that climbs out of a folder', async () => {
  for (const path of [join(dir, 'outside'), 'a/../../outside']) {
    await expect(unpack(pack([{ path }]))).rejects.toThrow('leads out');
    expect(readdirSync(dir).sort()).toEqual(['archive', 'tree']);
    rmSync(join(dir, 'tree'), { recursive: true });
  }
});

test('names that only Windows takes for paths arrive as they are', async () => {
  const names = ['\\alpha.png', 'a\\..\\b', 'k:5.json'];
  await unpack(pack(names.map((path) => ({ path }))));
  expect(readdirSync(join(dir, 'tree')).sort()).toEqual(names);
});

test('a file whose name is not UTF-8 does not replace another unnoticed', async () => {
  const headers = ['caf\xe9', 'caf\xe8'].map((name) => tarHeader(Buffer.from(name, 'latin1'), '0', 0, 0o644, 0));
  const { skipped } = await unpack(Buffer.concat([...headers, END_OF_TAR]));
  expect(skipped).toEqual([{ path: 'caf\uFFFD', reason: expect.stringContaining('UTF-8') }]);
});

test('an archive that is cut short or damaged is refused, since some have no hash to check', async () => {
  await expect(unpack(pack([{ path: 'a' }]).subarray(0, -6))).rejects.toThrow('end of file');
  rmSync(join(dir, 'tree'), { recursive: true });
  const damaged = pack([{ path: 'a' }]);
  damaged[damaged.length - 8] ^= 1;
  await expect(unpack(damaged)).rejects.toThrow('incorrect data check');
});
