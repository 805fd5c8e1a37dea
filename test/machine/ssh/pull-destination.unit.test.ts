import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { destinationWord } from '../../../machine/ssh/pull-destination';

test("with too many links to name, a pull refuses to replace one of the caller's, and works where there is none", () => {
  const cwd = mkdtempSync(join(tmpdir(), 'merv-pull-'));
  const sh = (line: string) => spawnSync('sh', ['-c', line], { cwd, encoding: 'utf8' });
  const links = Array.from({ length: 5000 }, (_, number) => ({ path: `results/${number}`, target: 'step' }));
  const pull = (to: string) => sh(`rsync -rLt machine/ ${destinationWord(links).replace('<local-destination>', to)}`);
  try {
    sh('mkdir -p machine/results big linked; touch machine/results/a; ln -s ../big linked/results');
    const refused = pull('linked');
    expect([refused.status === 0, refused.stderr]).toEqual([false, expect.stringContaining('the link ./results')]);
    expect(pull('new folder')).toMatchObject({ status: 0, stderr: '' });
    expect(sh('test -L linked/results && ls "new folder/results"').stdout).toBe('a\n');
  } finally {
    rmSync(cwd, { recursive: true });
  }
});
