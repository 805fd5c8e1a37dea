import { posix } from 'node:path';
import { DATASET_FOLDER } from '../../contract/lease';
import { LIMITS, MiB } from '../../contract/limits';
import { COPIED_LIST, RESCUE_LEAVES_OUT } from '../../contract/rescue';
import type { Facts } from '../../machine/files/facts';
import { isWithin } from '../../machine/files/paths';

// Foresees what a rescue will hold, while the machine can still be kept.

export type WorkspaceFile = Pick<Facts, 'key' | 'size' | 'isReadable'>;

/** A file that the machine has the only copy of, and that would go with it. */
export interface AtRisk {
  path: string;
  size_bytes: number;
  reason: string;
}

/** Programs make these again by themselves, so losing them loses no work. */
const CACHES = new Set([
  '__pycache__',
  'node_modules',
  '.cache',
  '.ipynb_checkpoints',
  '.mypy_cache',
  '.npm',
  '.nv',
  '.pytest_cache',
  '.ruff_cache',
  '.triton',
]);
const ENVIRONMENT_MARKER = /^(.+?)\/(?:pyvenv\.cfg$|conda-meta\/)/s;

/** Drops the files of caches and of virtual environments. Give it the whole workspace, by which it finds those. */
export function withoutCaches<File extends WorkspaceFile>(workspace: File[]): File[] {
  const environments = [...new Set(workspace.flatMap(({ key }) => ENVIRONMENT_MARKER.exec(key)?.[1] ?? []))];
  const isDisposable = (path: string): boolean =>
    path === COPIED_LIST ||
    path.split('/').some((name) => CACHES.has(name)) ||
    environments.some((environment) => isWithin(environment, path));
  return workspace.filter(({ key }) => !isDisposable(key));
}

/**
 * Those of these files that a rescue of this size would not hold, largest first. It follows links, so a file uses up
 * its size once more for each of the `linkTargets` that leads to it.
 */
export function findAtRisk(files: WorkspaceFile[], linkTargets: string[], rescueMib: number): AtRisk[] {
  const linksByTarget = new Map<string, number>();
  for (const target of linkTargets) linksByTarget.set(target, (linksByTarget.get(target) ?? 0) + 1);
  const countLinks = (path: string): number =>
    path === '.' ? 0 : (linksByTarget.get(path) ?? 0) + countLinks(posix.dirname(path));

  const pastSize = rescueMib === 0 ? 'the project has rescues off' : `past the rescue's ${rescueMib} MiB`;
  const atRisk: AtRisk[] = [];
  let bytesLeft = rescueMib * MiB;
  let filesLeft = rescueMib === 0 ? 0 : LIMITS.saveFiles;
  // A rescue takes the smallest files first.
  for (const file of [...files].sort((a, b) => a.size - b.size)) {
    const fits = file.size <= bytesLeft && filesLeft > 0;
    const reason = reasonToLeaveOut(file) ?? (fits ? undefined : pastSize);
    if (reason) {
      atRisk.push({ path: file.key, size_bytes: file.size, reason });
    } else {
      const copies = 1 + countLinks(file.key);
      bytesLeft -= copies * file.size;
      filesLeft -= copies;
    }
  }
  return atRisk.reverse();
}

function reasonToLeaveOut({ key, isReadable }: WorkspaceFile): string | undefined {
  if (isWithin(DATASET_FOLDER, key)) return `in ${DATASET_FOLDER}/`;
  if (!isReadable) return 'not readable';
  const isTopDotName = RESCUE_LEAVES_OUT.topLevelDotNames && key.startsWith('.');
  return isTopDotName || key.split('/').some(isLeftOutName) ? 'under a name that it leaves out' : undefined;
}

const isLeftOutName = (name: string): boolean =>
  RESCUE_LEAVES_OUT.namesAnywhere.some((glob) =>
    glob.endsWith('*') ? name.startsWith(glob.slice(0, -1)) : name === glob,
  );
