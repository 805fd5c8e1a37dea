import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { downloadCommand, downloadFolderCommand } from '../../../api/views/shell-commands';
import { followFileLink } from '../../../cli/files/unpacking';

const SHA256 = createHash('sha256').update('new').digest('hex');
let dir: string;
const sh = (line: string) => execFileSync('sh', ['-c', line], { cwd: dir, encoding: 'utf8', stdio: 'pipe' });
const fetchFile = (path: string, sha256 = SHA256) => sh(downloadCommand(path, `file://${dir}/stored/data/a`, sha256));
const fetchFolder = () => sh(downloadFolderCommand('here', `file://${dir}/stored.tgz`, null));

beforeEach(() => {
  dir = mkdtempSync(join(tmpdir(), 'merv-fetch-'));
  sh('mkdir -p big here stored/data; printf old >big/a; printf new >stored/data/a; tar -czf stored.tgz -C stored data');
});
afterEach(() => rmSync(dir, { recursive: true }));

test('a fetched file makes its folders, whatever their names', () => {
  fetchFile("it's new/-a b");
  expect(readFileSync(join(dir, "it's new/-a b"), 'utf8')).toBe('new');
});

test('a fetched file is written through a link, once its hash is right', () => {
  sh('ln -s ../big/a here/a');
  expect(() => fetchFile('here/a', '0')).toThrow('wrong sha256');
  expect(sh('ls -A big; cat big/a')).toBe('a\nold');
  fetchFile('here/a');
  expect(sh('test -L here/a && cat big/a')).toBe('new');
  expect(followFileLink(join(dir, 'here/a'))).toMatch(/\/big\/a$/);
});

test('a fetched file does not replace a link that leads nowhere', () => {
  sh('ln -s ../unmounted/a here/a');
  expect(() => fetchFile('here/a')).toThrow('leads to no file');
  expect(() => followFileLink(join(dir, 'here/a'))).toThrow('is no file');
});

test('a fetched folder is written through a link that leads out of it', () => {
  sh('ln -s ../big here/data');
  fetchFolder();
  expect(sh('test -L here/data && cat big/a')).toBe('new');
});

test('a fetched folder does not overwrite another step through a link', () => {
  sh('mv big here/step1; ln -s step1 here/data');
  fetchFolder();
  expect(sh('cat here/step1/a here/data/a')).toBe('oldnew');
});

test('a fetched folder does not replace a link that leads out of it, where it cannot write through that', () => {
  sh('mkdir here/step1; ln -s step1 here/latest; ln -s ../big here/data');
  expect(fetchFolder).toThrow('would be replaced');
  expect(sh('test -L here/data && ls -A here && cat big/a')).toBe('data\nlatest\nstep1\nold');
  sh('mv here/data here/unrelated');
  fetchFolder();
  expect(sh('test -L here/unrelated && cat here/data/a')).toBe('new');
});
