import { posix } from 'node:path';
import { invalid } from '../../contract/errors';
import { DATASET_FOLDER, WORKSPACE } from '../../contract/lease';
import { isPattern, matchesPattern } from './patterns';

export const isWithin = (folder: string, path: string): boolean =>
  path === folder || path.startsWith(folder.endsWith('/') ? folder : `${folder}/`);

/** An absolute path on the machine. `/workspace` means the machine's `workdir`, wherever that is. */
export function machinePath(workdir: string, from: string, path: string, field: string): string {
  if (/^(~|\$HOME)(\/|$)/.test(path))
    throw invalid(field, `${path.split('/')[0]} is not expanded. Give an absolute path, or one from ${from}.`);
  const expanded = path
    .replace(/^\$(MERV_EXPERIMENT_DIR|\{MERV_EXPERIMENT_DIR\})(?=\/|$)/, WORKSPACE)
    .replace(/^\$(RP_DATASET_DIR|\{RP_DATASET_DIR\})(?=\/|$)/, `${WORKSPACE}/${DATASET_FOLDER}`);
  const absolute = posix.resolve(from, expanded);
  return isWithin(WORKSPACE, absolute) && !isWithin(workdir, absolute)
    ? workdir + absolute.slice(WORKSPACE.length)
    : absolute;
}

/** `results/`, `./results` and `/workspace/results` are all `results`. The workspace itself is `.`. */
export function workspacePath(workdir: string, path: string, field: string): string {
  const absolute = machinePath(workdir, workdir, path, field);
  if (!isWithin(workdir, absolute)) {
    const inside = JSON.stringify(posix.basename(absolute) || '.');
    throw invalid(field, `${JSON.stringify(path)} is outside ${workdir}. Write or copy it there, and give ${inside}.`);
  }
  return posix.relative(workdir, absolute) || '.';
}

/** Any name is allowed. But one that only looks like what was meant would be missed when it is too late to mend. */
export function literalWarning(paths: string[] = []): string | undefined {
  const odd = paths.filter((path) => /^\s|\s$/.test(path));
  if (odd.length === 0) return undefined;
  return `Warning: ${JSON.stringify(odd).slice(0, 500)} will be kept only under exactly that name, spaces and all.`;
}

/**
 * A pattern for rsync or tar that matches that path. `<` is hidden so that no name reads as a placeholder. U+FFFD stands
 * for bytes that are not UTF-8.
 */
export const escapePattern = (path: string): string =>
  path.replace(/[*?[<\\]/g, (char) => `[${char === '\\' ? '\\\\' : char}]`).replace(/\uFFFD+/g, '[! -~]*');

/** Whether a pull or a save of `named` takes `path`. Both are relative to the workspace, which itself is `.`. */
export function covers(named: string, path: string): boolean {
  if (named === '.') return !isWithin(DATASET_FOLDER, path);
  if (isWithin(named, path)) return true;
  const pathAndFoldersAbove = [...`${path}/`.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
  return isPattern(named) && pathAndFoldersAbove.some((each) => matchesPattern(named, each));
}
