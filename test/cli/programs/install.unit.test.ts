import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import which from 'which';
import { installIfPossible, installMissing } from '../../../cli/programs/install';
import { temporalCli } from '../../../cli/programs/temporal';

const PATH = process.env.PATH;
let dir, tools, server, site, answer, requests, archive, said;

// The PATH has no package manager, so only the download is left.
beforeEach(async () => {
  dir = mkdtempSync(join(tmpdir(), 'merv programs '));
  tools = join(dir, 'tools');
  writeFileSync(join(dir, 'temporal'), '#!/bin/sh\necho downloaded\n', { mode: 0o755 });
  archive = execFileSync('tar', ['-czf', '-', '-C', dir, 'temporal']);
  mkdirSync(join(dir, 'path'));
  for (const name of ['tar', 'gzip']) symlinkSync(which.sync(name), join(dir, 'path', name));
  process.env.PATH = join(dir, 'path');

  requests = [];
  answer = (response) => response.end(archive);
  server = createServer((request, response) => {
    requests.push(request.url);
    answer(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  site = `http://127.0.0.1:${server.address().port}`;
  said = jest.spyOn(process.stderr, 'write').mockReturnValue(true);
});

afterEach(() => {
  said.mockRestore();
  process.env.PATH = PATH;
  server.closeAllConnections();
  server.close();
  rmSync(dir, { recursive: true });
});

const install = () => installMissing([temporalCli(site)], tools);
const temporal = () => execFileSync(join(tools, 'bin/temporal'), { encoding: 'utf8' });

test("Temporal's CLI is downloaded once", async () => {
  await install();
  await install();
  expect(temporal()).toBe('downloaded\n');
  expect(requests).toEqual([expect.stringMatching(/^\/cli\/archive\/latest\?platform=\w+&arch=(amd|arm)64$/)]);
});

test('a program on the PATH is used as it is', async () => {
  symlinkSync(join(dir, 'temporal'), join(dir, 'path/temporal'));
  await install();
  expect([requests, said.mock.calls]).toEqual([[], []]);
});

test('two installs at once both succeed', async () => {
  await Promise.all([install(), install()]);
  expect(temporal()).toBe('downloaded\n');
});

test.each([
  ['refused', (response) => response.writeHead(503).end()],
  ['not an archive', (response) => response.end('<html>Log in to this network</html>')],
  ['cut short', (response) => response.write(archive.subarray(0, 40), () => response.destroy())],
])('a download that is %s leaves nothing, and one line says what to run', async (_, broken) => {
  const working = answer;
  answer = broken;
  await expect(install()).rejects.toThrow(/^Could not install temporal \(.+\)\. Run: (curl|brew) .*$/);
  expect(readdirSync(tools, { recursive: true })).toEqual(['bin']);
  answer = working;
  await install();
  expect(temporal()).toBe('downloaded\n');
});

test('a package manager that fails gives way to the download', async () => {
  const script = `#!/bin/sh\necho "$@" >'${dir}/asked'\nexit 1\n`;
  writeFileSync(join(dir, 'path/conda'), script, { mode: 0o755 });
  await install();
  expect(readFileSync(join(dir, 'asked'), 'utf8')).toMatch(/-c conda-forge temporalio-cli\n$/);
  expect(temporal()).toBe('downloaded\n');
});

test('a program that the service can do without is named if it cannot be had, and tried again only after a day', async () => {
  const working = answer;
  answer = (response) => response.writeHead(503).end();
  const tryToInstall = () => installIfPossible(temporalCli(site), tools);
  await tryToInstall();
  await tryToInstall();
  expect(requests).toHaveLength(1);
  expect(said).toHaveBeenLastCalledWith(expect.stringMatching(/^Could not install temporal/));

  answer = working;
  const twoDaysAgo = new Date(Date.now() - 48 * 3600_000);
  utimesSync(join(tools, 'temporal.failed'), twoDaysAgo, twoDaysAgo);
  await tryToInstall();
  expect(temporal()).toBe('downloaded\n');
});

test('with no way to install, the packages are named', async () => {
  const programs = [
    { name: 'bwrap', debian: 'bubblewrap' },
    { name: 'rsync', debian: 'rsync' },
  ];
  await expect(installMissing(programs, tools)).rejects.toThrow(
    'Could not install bwrap, rsync. Run: sudo apt-get install bubblewrap rsync',
  );
});
