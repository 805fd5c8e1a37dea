import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { CURRENT_BUILD } from '../support/world';

/** The release from which users upgrade. */
export const LAST_RELEASE = '316fabf';

/** Gives the folder of a built checkout of the last release: `MERV_RELEASE_DIR`, or else one that it builds. */
export function buildLastRelease(): string {
  const given = process.env.MERV_RELEASE_DIR;
  if (given) {
    if (existsSync(join(given, 'dist/cli/main.js'))) return resolve(given);
    throw new Error(`MERV_RELEASE_DIR names ${given}, which is not built. Run \`npm run setup\` there.`);
  }
  const folder = join(CURRENT_BUILD, '.tools', `release-${LAST_RELEASE}`);
  if (!existsSync(folder)) unpackLastRelease(folder);
  // The release's own setup installs its packages and builds it, and is quick when that is done already.
  execFileSync('npm', ['run', 'setup'], { cwd: folder, env: process.env, stdio: 'inherit' });
  return folder;
}

/** The folder appears only once it is whole, so an interrupted run leaves nothing that passes for a checkout. */
function unpackLastRelease(folder: string) {
  const unfinished = `${folder}.unpacking`;
  rmSync(unfinished, { recursive: true, force: true });
  mkdirSync(unfinished, { recursive: true });
  execFileSync('tar', ['-x', '-C', unfinished], { input: archiveLastRelease() });
  renameSync(unfinished, folder);
}

function archiveLastRelease(): Buffer {
  try {
    return execFileSync('git', ['archive', LAST_RELEASE], { cwd: CURRENT_BUILD, maxBuffer: 2 ** 28 });
  } catch (cause) {
    const wayOut = 'Run `git fetch --unshallow`, or set MERV_RELEASE_DIR to a built checkout of it.';
    throw new Error(`Commit ${LAST_RELEASE} cannot be read from git. ${wayOut}`, { cause });
  }
}
