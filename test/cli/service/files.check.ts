import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { renderPlist } from '../../../cli/service/install/launchd';
import { renderUnit } from '../../../cli/service/install/systemd';

// Needs systemd-analyze and python3. Both only read the files: nothing is installed or started.

const ODD = `/home/it's 100%d "mine" \\ $HOME <a&b> é`;
const launch = {
  command: [process.execPath, `${ODD}/main.js`, 'service', 'run', `${ODD}/service.json`],
  environment: { NODE_EXTRA_CA_CERTS: `${ODD}/ca.pem` },
  logFile: `${ODD}/service.log`,
};
const dir = mkdtempSync(join(tmpdir(), 'merv-unit-'));
afterAll(() => rmSync(dir, { recursive: true }));

function verify(unit: string, more = {}) {
  const file = join(dir, 'merv-sandboxes.service');
  writeFileSync(file, unit);
  const env = { PATH: process.env.PATH, HOME: dir, XDG_RUNTIME_DIR: dir, LC_ALL: 'C.UTF-8', ...more };
  const { status, stdout, stderr } = spawnSync('systemd-analyze', ['verify', '--user', '--man=no', file], {
    env,
    encoding: 'utf8',
  });
  return { status, printed: stdout + stderr };
}

test('systemd finds no fault in the unit, and would find a misspelt setting', () => {
  expect(verify(renderUnit(launch))).toEqual({ status: 0, printed: '' });
  expect(verify(renderUnit(launch).replace('RestartSec', 'RestartSecs')).printed).toContain('RestartSecs');
});

test('systemd reads odd paths as they were meant', () => {
  const { printed } = verify(renderUnit(launch), { SYSTEMD_LOG_LEVEL: 'debug' });
  expect(printed).toContain(`Environment: NODE_EXTRA_CA_CERTS=${ODD}/ca.pem\n`);
  // It prints the command quoted for a shell. It turns `$$` into `$` only when it starts the command.
  const [, line] = /Command Line: (.*)/.exec(printed);
  const words = execFileSync('sh', ['-c', `printf '%s\\n' ${line}`], { encoding: 'utf8' });
  expect(words.replaceAll('$$', '$').trimEnd().split('\n')).toEqual(launch.command);
});

test('a plist parser reads the agent as it was meant', () => {
  const script = 'import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))';
  const parsed = execFileSync('python3', ['-c', script], { input: renderPlist(launch), encoding: 'utf8' });
  expect(JSON.parse(parsed)).toMatchObject({
    Label: 'merv-sandboxes',
    ProgramArguments: launch.command,
    EnvironmentVariables: launch.environment,
    RunAtLoad: true,
    KeepAlive: true,
    StandardErrorPath: launch.logFile,
  });
});
