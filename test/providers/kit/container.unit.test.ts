import { execFileSync, spawn } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { containerStart } from '../../../providers/kit/container';
import { until } from '../../support/until';

let dir: string;
let main;
const addProgram = (name: string, body: string) =>
  writeFileSync(join(dir, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });

beforeEach(() => {
  dir = mkdtempSync(join(tmpdir(), 'merv-container-'));
  for (const name of ['sh', 'base64', 'tail']) {
    symlinkSync(execFileSync('sh', ['-c', `command -v ${name}`], { encoding: 'utf8' }).trim(), join(dir, name));
  }
  addProgram('sleep', 'exec /bin/sleep 0.05');
  addProgram('apt-get', 'exit 1');
  addProgram('date', `echo $PPID >${dir}/asked; tail -n 1 ${dir}/now`);
  writeFileSync(join(dir, 'now'), '1\n');
});
afterEach(() => {
  process.kill(-main.pid, 'SIGKILL');
  rmSync(dir, { recursive: true, maxRetries: 5 });
});

/** Starts an image that can never be given its programs, with a backstop at second 100. */
async function startBrokenImage() {
  const order = { bootScript: () => 'exit 1', backstopAt: 100_000 };
  const { entrypoint, args, env } = containerStart(order as never, { deleteCommand: `: >${dir}/deleted` });
  main = spawn(entrypoint, args, { env: { ...env, PATH: dir }, detached: true, stdio: 'ignore' });
  return until(() => {
    const backstop = Number(readFileSync(join(dir, 'asked'), 'utf8'));
    expect(backstop).toBeGreaterThan(1);
    return backstop;
  });
}

test("a container that never gets sshd deletes itself at its backstop, which a job's pkill does not end", async () => {
  addProgram('curl', '');
  const backstop = await startBrokenImage();
  expect(execFileSync('ps', ['-o', 'args=', '-p', `${backstop}`], { encoding: 'utf8' }).trim()).toBe('sh');
  process.kill(backstop, 'SIGTERM');
  expect(existsSync(join(dir, 'deleted'))).toBe(false);
  writeFileSync(join(dir, 'now'), '100\n');
  await until(() => existsSync(join(dir, 'deleted')));
});

test('a container that never gets curl stops at its backstop', async () => {
  await startBrokenImage();
  expect(main.exitCode).toBeNull();
  writeFileSync(join(dir, 'now'), '100\n');
  await until(() => expect(main.exitCode).toBe(1));
});
