import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import ignore from 'ignore';
import { errorMessage } from '../../contract/errors';
import { isWithin } from '../../machine/files/paths';
import { note } from '../output/terminal';
import { readRecords } from '../programs/external';

// Decides what git ignores. Git itself is asked where it can be, since only it knows which files are tracked and what
// the user's own settings leave out. Elsewhere the .gitignore files are read here. Paths are absolute.

/** True if it ignores the path, false if it takes it back with `!`, and undefined if it says nothing of it. */
type Rule = (path: string, isFolder: boolean) => boolean | undefined;

export interface IgnoreRules {
  /** The deepest folder's come first, and win. */
  rules: Rule[];
  /** Whether git has answered for this folder, and so has read the .gitignore files under it. */
  fromGit: boolean;
}

export const NO_RULES: IgnoreRules = { rules: [], fromGit: false };

export function isIgnored({ rules }: IgnoreRules, path: string, isFolder: boolean): boolean {
  const verdicts = rules.map((rule) => rule(path, isFolder));
  return verdicts.find((verdict) => verdict !== undefined) ?? false;
}

/** The rules in a folder that the user named. With no repository, those of the folders from `top` down to it count. */
export async function rulesForNamedFolder(folder: string, top: string): Promise<IgnoreRules> {
  const lineage = listLineage(folder);
  const repository = lineage.find(isRepository);
  const fromGit = repository && (await askGit(folder));
  if (fromGit) return { rules: [fromGit], fromGit: true };

  const above = lineage.slice(1).filter((each) => isWithin(repository ?? top, each));
  // A rule that ignores the folder itself does not count, since the folder was named on purpose.
  const inherited = above.flatMap(readRules).filter((rule) => !rule(folder, true));
  return { rules: [...readRules(folder), ...inherited], fromGit: false };
}

/** The rules in a folder, given those in its parent. Git does not look into a submodule, so it is asked again there. */
export async function rulesForSubfolder(folder: string, parent: IgnoreRules): Promise<IgnoreRules> {
  if (isRepository(folder)) {
    const fromGit = await askGit(folder);
    if (fromGit) return { rules: [fromGit, ...parent.rules], fromGit: true };
  } else if (parent.fromGit) {
    return parent;
  }
  return { rules: [...readRules(folder), ...parent.rules], fromGit: false };
}

const isRepository = (folder: string): boolean => existsSync(join(folder, '.git'));

/** The folder, its parent, and so on up to the root. */
function listLineage(folder: string): string[] {
  const parent = dirname(folder);
  return parent === folder ? [folder] : [folder, ...listLineage(parent)];
}

/** Undefined if git cannot say, or says only that it ignores the whole folder. */
async function askGit(folder: string): Promise<Rule | undefined> {
  const command = ['git', 'ls-files', '-z', '--others', '--ignored', '--exclude-standard', '--directory'];
  try {
    const listed = await readRecords('git failed', command, { cwd: folder });
    if (listed.includes('./')) return undefined;
    const ignored = new Set(listed.map((path) => join(folder, path.replace(/\/$/, ''))));
    return (path) => ignored.has(path) || undefined;
  } catch (error) {
    note(`Going by the .gitignore files alone in ${folder} (${errorMessage(error)}).`);
    return undefined;
  }
}

function readRules(folder: string): Rule[] {
  const files = ['.gitignore', '.git/info/exclude'].map((name) => join(folder, name)).filter(existsSync);
  return files.map((file) => {
    const patterns = ignore({ ignorecase: false, allowRelativePaths: true }).add(readPatterns(file));
    return (path, isFolder) => {
      const { ignored, unignored } = patterns.test(relative(folder, path) + (isFolder ? '/' : ''));
      return ignored || unignored ? ignored : undefined;
    };
  });
}

function readPatterns(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    throw new Error(`Cannot tell what to leave out, since ${file} cannot be read (${errorMessage(error)}).`);
  }
}
