import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { sh } from '../support/agent';

test('a short chaos run breaks no promise, and the checker finds the leak and the double run planted in it', async () => {
  const dir = mkdtempSync(join(tmpdir(), 'merv-short-chaos-'));
  const chaos = 'node --require ./test/support/typescript.js test/chaos/main.ts';
  const { code, stderr } = await sh(
    `${chaos} --leases 16 --jobs 60 --tasks 1 --kills 4 --plant --summary '${dir}/summary'`,
  );
  expect({ code, stderr }).toMatchObject({ code: 1, stderr: expect.stringContaining('Saved as') });

  const { examples, planted, kills, jobs, saves, tasks, folder } = JSON.parse(
    readFileSync(join(dir, 'summary'), 'utf8'),
  );
  expect(examples).toEqual([
    `leaked: lambda_labs still holds machine ${planted.leak}`,
    `run_twice: ${planted.double} started 2 times`,
  ]);
  expect(kills).toEqual({ database: 1, gateway: 1, temporal: 1, worker: 1 });
  expect(jobs).toBeGreaterThanOrEqual(60);
  expect(saves.files_seen).toBeGreaterThan(0);
  expect(saves.packs_removed).toBeGreaterThan(0);
  expect(tasks.attempts).toBeGreaterThan(0);
  for (const each of [dir, folder]) rmSync(each, { recursive: true });
}, 400_000);
