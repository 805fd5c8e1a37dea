import { spawnSync } from 'node:child_process';
import { join } from 'node:path';

/** Runs a script of ours in a process that reports this version of Node.js. */
function runAs(version: string, script: string, ...args: string[]) {
  const pretend = `Object.defineProperty(process.versions, 'node', { value: '${version}' })`;
  const preload = `data:text/javascript,${encodeURIComponent(pretend)}`;
  const command = ['--import', preload, join(__dirname, '../..', script), ...args];
  const { status, stdout, stderr } = spawnSync(process.execPath, command, { encoding: 'utf8' });
  return { status, stdout, stderr };
}

const refusal = (version: string) => ({
  status: 1,
  stdout: '',
  stderr: `merv-sandboxes: Node.js ${version} is too old. Install Node.js 20.19 or a later 20.x, or 22.13 or later.\n`,
});

test.each(['18.20.4', '20.9.0', '20.18.3', '21.7.3', '22.12.0'])(
  'the command refuses Node.js %s in one line',
  (version) => {
    expect(runAs(version, 'dist/cli/main.js', '--version')).toEqual(refusal(version));
  },
);

test.each(['20.19.0', '22.13.0', '24.0.0'])('the command runs on Node.js %s', (version) => {
  expect(runAs(version, 'dist/cli/main.js', '--version')).toMatchObject({ status: 0, stderr: '' });
});

test('setup refuses an old Node.js before it does anything else', () => {
  expect(runAs('18.20.4', 'scripts/setup.js')).toEqual(refusal('18.20.4'));
});
