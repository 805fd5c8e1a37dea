import {
  copyFileSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  utimesSync,
} from 'node:fs';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import * as tar from 'tar';
import type { Skipped } from '../../contract/files';
import { isWithin } from '../../machine/files/paths';

/** Where a download waits until it is checked. If it is bound for a link to a bigger disk, that is on this disk. */
export function pickStagingParent(folder: string, [first]: string[]): string {
  const destination = join(folder, first ?? '.');
  return statSync(destination, { throwIfNoEntry: false })?.isDirectory() ? destination : folder;
}

/**
 * Unpacks the wanted files and folders into `tree`, which is new, and gives the name of every entry. A path that leads
 * out of `tree` is an error. No link is made, so nothing can be written through one that the archive brought.
 */
export async function unpackArchive(
  archive: string,
  tree: string,
  isWanted: (entry: tar.ReadEntry) => boolean,
): Promise<{ entries: string[]; skipped: Skipped[] }> {
  const entries: string[] = [];
  const skipped: Skipped[] = [];
  // The library puts U+FFFD for bytes that are not UTF-8, so two such names can become one.
  const mangledFiles = new Set<string>();
  const findSkipReason = ({ path, type }: tar.ReadEntry): string | undefined => {
    if (type === 'Directory') return undefined;
    if (type !== 'File') return 'It is not a file or a folder.';
    if (mangledFiles.has(path)) return "Its name is not UTF-8, and would be the same as another file's here.";
    if (path.includes('\uFFFD')) mangledFiles.add(path);
    return undefined;
  };
  const admit = (entry: tar.ReadEntry): boolean => {
    entries.push(entry.path);
    if (leadsOut(entry.path) || !isWanted(entry)) return false;
    const reason = findSkipReason(entry);
    if (reason) skipped.push({ path: entry.path, reason });
    return !reason;
  };
  mkdirSync(tree);
  await tar.extract({
    file: archive,
    cwd: tree,
    preserveOwner: false,
    strict: true,
    // The library's own check also refuses names such as `a:b` and `\x`, which only Windows takes for absolute.
    preservePaths: true,
    filter: (_path, entry) => admit(entry as tar.ReadEntry),
  });
  const outside = entries.find(leadsOut);
  if (outside !== undefined)
    throw new Error(`The archive has ${JSON.stringify(outside)}, which leads out of its folder.`);
  return { entries, skipped };
}

const leadsOut = (path: string): boolean => isAbsolute(path) || path.split('/').includes('..');

/**
 * Moves what is in `tree` into `folder`, through the user's own links. A link such as `latest`, which leads to something
 * under the archive's `topLevel` names, is replaced instead: writing through it would overwrite another step.
 */
export function moveTree(tree: string, folder: string, topLevel: string[]): void {
  function resolveLink(path: string): string {
    if (!lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return path;
    const target = resolve(dirname(path), readlinkSync(path));
    if (topLevel.some((name) => isWithin(join(folder, name), target))) {
      rmSync(path);
      return path;
    }
    if (existsSync(path)) return realpathSync(path);
    throw new Error(`${path} is a link to ${target}, which does not exist. Make that, or remove the link.`);
  }

  function moveEntries(from: string, to: string): void {
    for (const entry of readdirSync(from, { withFileTypes: true })) {
      const destination = join(to, entry.name);
      const real = resolveLink(destination);
      if (entry.isDirectory()) {
        mkdirSync(real, { recursive: true });
        moveEntries(join(from, entry.name), destination);
      } else {
        moveFile(join(from, entry.name), real);
      }
    }
  }
  moveEntries(tree, folder);
}

/** The file that a download to `path` replaces. That is the target, if `path` is the user's link to a bigger disk. */
export function followFileLink(path: string): string {
  if (!lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return path;
  if (statSync(path, { throwIfNoEntry: false })?.isFile()) return realpathSync(path);
  throw new Error(`${path} is a link to ${readlinkSync(path)}, which is no file. Make that, or remove the link.`);
}

/** Replaces `to` in one step, also on another disk. */
export function moveFile(from: string, to: string): void {
  try {
    renameSync(from, to);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EXDEV') throw error;
    const part = join(dirname(to), `.merv-part.${process.pid}`);
    const { atime, mtime } = statSync(from);
    try {
      copyFileSync(from, part);
      utimesSync(part, atime, mtime);
      renameSync(part, to);
    } finally {
      rmSync(part, { force: true });
    }
    rmSync(from);
  }
}
