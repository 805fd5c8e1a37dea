import { invalid } from '../../contract/errors';
import { LIMITS } from '../../contract/limits';

const lastName = (path: string): string => path.split(/[/\\]/).at(-1) ?? '';
const isOwnName = (name: string): boolean => !['', '.', '..'].includes(name);

/** Gives the last part of a POSIX or Windows path, and refuses a path that can only be a folder. */
export function requireFileName(path: string, wayOut = 'Give the name that the file is to have.'): string {
  const name = lastName(path);
  if (!isOwnName(name)) throw invalid('path', `name one file, not a folder. ${wayOut}`);
  return name;
}

/** The name under which a file is kept if none is given. */
export const nameAfterFile = (path: string): string =>
  requireShort(requireFileName(path, 'storage.submit takes a folder with folder: true.'));

export function nameAfterFolder(path: string): string {
  const name = lastName(path.replace(/([/\\]\.?)+$/, ''));
  if (!isOwnName(name.trim()))
    throw invalid('name', 'give one, since that path does not say what the folder is called.');
  return requireShort(name);
}

/** PostgreSQL cannot index a name as long as a path may be. */
function requireShort(name: string): string {
  if (name.length <= LIMITS.nameLength) return name;
  throw invalid('path', `a file's name may have at most ${LIMITS.nameLength} characters. Rename the file.`);
}
