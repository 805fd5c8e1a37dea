import { existsSync, lstatSync, mkdirSync, readlinkSync, realpathSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import type { FolderLink } from '../../contract/files';
import { covers, isWithin } from '../../machine/files/paths';
import { moveFile } from './unpacking';

// A pull meets two kinds of link here. One leads to other storage, such as a bigger disk, and is written through. The
// other, such as `results/latest`, is a second name for something that is pulled. Writing through that would overwrite
// the step that it led to before.

const isLink = (path: string): boolean => lstatIfThere(path)?.isSymbolicLink() ?? false;

function lstatIfThere(path: string) {
  try {
    return lstatSync(path);
  } catch {
    return undefined;
  }
}

/** Past a link to a bigger disk, a `..` leads elsewhere than it seems to, so the path as written must be the real one. */
function leadsInto(folder: string, link: string): boolean {
  const named = resolve(dirname(link), readlinkSync(link));
  const isAsWritten = !existsSync(link) || (existsSync(named) && realpathSync(named) === realpathSync(link));
  return isAsWritten && isWithin(folder, named);
}

/** Such as `latest` on a bigger disk, which names a step there by its absolute path. */
const leadsToNeighbour = (link: string): boolean =>
  existsSync(link) && isWithin(realpathSync(dirname(link)), realpathSync(link));

/** Refuses a path that is a link to nowhere, as to a disk that is not mounted. A copy would replace it by a folder. */
export function checkDestination(folder: string, paths: string[]): void {
  for (const path of paths) {
    for (let here = join(folder, path); here.length > folder.length; here = dirname(here)) {
      if (!isLink(here) || existsSync(here)) continue;
      throw new Error(
        `${here} is a link to ${readlinkSync(here)}, which does not exist. Make that, or remove the link.`,
      );
    }
  }
}

/**
 * Readies `folder` for a copy of `paths`, which hold the machine's `links`. The copy is to leave out `keptAsLinks`, and
 * to call `restoreLinks` afterwards.
 */
export function prepareLinks(folder: string, paths: string[], links: FolderLink[]) {
  const leadsInside = (link: string): boolean => leadsInto(folder, link);
  // The machine chose these names, so none is used that could lead out of the folder.
  const safeLinks = links.filter(({ path, target }) =>
    [path, target].every((each) => isWithin(folder, join(folder, each))),
  );
  const kept: FolderLink[] = [];
  for (const link of safeLinks) {
    if (kept.some(({ path }) => isWithin(path, link.path))) continue;
    const here = join(folder, link.path);
    if (isLink(here) && (leadsInside(here) || leadsToNeighbour(here))) rmSync(here);
    const isTargetPulled = paths.some((path) => covers(path, link.target));
    if (isTargetPulled && !lstatIfThere(here)) kept.push(link);
  }
  checkDestination(folder, paths);

  // rsync can write through a link to a folder, but replaces a link to a file.
  const fileLinks = paths
    .map((path) => join(folder, path))
    .filter((here) => isLink(here) && statSync(here).isFile() && !leadsInside(here))
    .map((here) => ({ here, target: readlinkSync(here), real: realpathSync(here) }));

  function restoreLinks(): void {
    for (const { here, target, real } of fileLinks) {
      if (!lstatSync(here).isFile()) continue;
      moveFile(here, real);
      symlinkSync(target, here);
    }
    for (const { path, target } of kept) makeLink(join(folder, path), join(folder, target));
  }
  return { keptAsLinks: kept.map(({ path }) => path), restoreLinks };
}

function makeLink(link: string, target: string): void {
  // A copy that failed may not have got as far as the target.
  if (!existsSync(target)) return;
  mkdirSync(dirname(link), { recursive: true });
  symlinkSync(relative(realpathSync(dirname(link)), realpathSync(target)), link);
}
