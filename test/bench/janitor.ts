import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { removeHost } from '../../providers/local/host';
import { ifPresent } from '../../providers/local/life';

const INTERRUPTED = 130;

function findMachines(dir: string): string[] {
  if (existsSync(join(dir, 'host.json'))) return [dir];
  const entries = ifPresent(() => readdirSync(dir, { withFileTypes: true })) ?? [];
  return entries.filter((entry) => entry.isDirectory()).flatMap(({ name }) => findMachines(join(dir, name)));
}

/** Runs the parts in a folder and a process group of their own, and leaves nothing of either, however they end. */
async function runAndCleanUp(): Promise<number> {
  const root = mkdtempSync(join(tmpdir(), 'merv-bench-'));
  // PostgreSQL runs as another user where this one is root.
  chmodSync(root, 0o755);
  const parts = spawn(process.execPath, [...process.execArgv, join(__dirname, 'main.ts'), ...process.argv.slice(2)], {
    detached: true,
    env: { ...process.env, TMPDIR: root },
    stdio: ['ignore', 'inherit', 'inherit'],
  });
  const stopped = once(process.stdin.resume(), 'end').then(() => [INTERRUPTED]);
  const [code] = await Promise.race([once(parts, 'exit'), stopped]);

  // The services go first, or they would go on renting. Machines are made to outlive them, so each is removed.
  ifPresent(() => process.kill(-parts.pid, 'SIGKILL'));
  await pLimit(8).map(findMachines(root), (dir) => removeHost(dir));
  rmSync(root, { recursive: true, force: true, maxRetries: 5 });
  return code ?? 1;
}

runAndCleanUp().then((code) => process.exit(code));
