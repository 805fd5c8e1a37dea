import { posix } from 'node:path';
import { Refusal } from '../../contract/errors';
import { DATASET_FOLDER } from '../../contract/lease';
import { KiB, LIMITS } from '../../contract/limits';
import { inCommands } from '../shell';
import {
  type Facts,
  LEADS_NOWHERE,
  type PathKey,
  parseFacts,
  parseName,
  reasonToSkip,
  toKey,
  toName,
  toText,
} from './facts';
import { isWithin } from './paths';
import { escapeGlob, isPattern, pickMatches, searchArguments } from './patterns';
import { malformedReply, type ReplyReader } from './replies';
import { readFacts, type SaveSession } from './session';

/** What is left out without a word. A path that is named is taken all the same. */
export interface Exclusions {
  topLevelDotNames?: boolean;
  /** A file's or a folder's own name, or its start and a `*`. */
  namesAnywhere?: string[];
  /** Folders with `pyvenv.cfg` or `conda-meta` in them. */
  virtualEnvironments?: boolean;
  /** Absolute, or relative to the folder. */
  paths?: string[];
}

export interface Tree {
  workdir: string;
  folder: string;
  /** Relative to `folder`, which itself is `.`. One that does not exist as it is written may be a pattern. */
  paths: string[];
  exclude?: Exclusions;
}

/** One path of the tree. A link that stays inside the folder is found as what it leads to. */
export type Found =
  | (Facts & { kind: 'file'; linkTarget?: string })
  | (Facts & { kind: 'folder'; linkTarget?: string })
  | { kind: 'skipped'; key: PathKey; reason: string };

/** Where a link, or a path that was named, leads. */
interface Resolved {
  key: PathKey;
  real: string;
  realParent: string;
  /** Undefined if nothing has that name, and empty if it is no link. */
  linkTarget: string | undefined;
  facts: Facts | undefined;
}

const DEEPEST_LINKS = 8;
/** Linux opens no path of 4096 bytes or more. */
const LONGEST_PATH = 4090;
const FOLDERS_PER_REQUEST = 100;
/** find passes at most 128 KiB of names to one command. */
const LINKS_PER_GROUP = 32 * KiB;
const MOST_ENVIRONMENTS = 500;
/** Files, folders and what is skipped. The rest of a larger tree is not looked at. */
const MOST_PATHS = 5 * LIMITS.saveFiles;
const MOST_PATH_BYTES = 256 * MOST_PATHS;
/** A listing that goes on so far past those limits is taken for endless. */
const MOST_RECORDS = 50 * MOST_PATHS;

/**
 * Calls `onFound` for each path of the tree, without following any link out of its folder.
 * Gives the reason if it could not list all of it.
 */
export async function listTree(
  session: SaveSession,
  tree: Tree,
  onFound: (found: Found) => void,
): Promise<string | undefined> {
  const lister = new Lister(session, tree, await findRealFolder(session, tree), onFound);
  await lister.listAll();
  return lister.problem;
}

async function findRealFolder(session: SaveSession, { workdir, folder }: Tree): Promise<string> {
  const [realFolder, realWorkdir] = await session.ask('real', ['.', toKey(workdir)], (replies) => replies.list(2));
  if (!realFolder || !realWorkdir) throw malformedReply('the folder has no path');
  if (isWithin(workdir, folder) && !isWithin(realWorkdir, realFolder))
    throw new Refusal('invalid_input', `${folder} is a link that leads outside ${workdir}.`);
  return realFolder;
}

class Lister {
  problem: string | undefined;
  private paths = 0;
  private pathBytes = 0;
  private isFull = false;
  private foldersToList: PathKey[] = [];
  /** For each link to a folder that was followed, the real folders of the links that led to it, and its own. */
  private readonly routes = new Map<PathKey, string[]>();

  constructor(
    private readonly session: SaveSession,
    private readonly tree: Tree,
    private readonly realFolder: string,
    private readonly onFound: (found: Found) => void,
  ) {}

  async listAll(): Promise<void> {
    await this.takeNamedPaths();
    while (this.foldersToList.length > 0 && !this.isFull)
      await this.listFolders(this.foldersToList.splice(0, FOLDERS_PER_REQUEST));
  }

  private async takeNamedPaths(): Promise<void> {
    const { folder, paths } = this.tree;
    const keys: PathKey[][] = [];
    for (const path of paths) keys.push(await this.expand(toKey(posix.normalize(path).replace(/\/$/, ''))));
    const named: Resolved[] = [];
    for (const names of inCommands([...new Set(keys.flat())].map(toName))) {
      const group = await this.session.ask('links', names, async (replies) => {
        await replies.record();
        return readLinks(replies);
      });
      for (const path of group) named.push(path);
    }
    if (!named.some(({ linkTarget, real }) => linkTarget !== undefined && isWithin(this.realFolder, real)))
      throw new Refusal('not_found', `None of these could be taken from ${folder}: ${JSON.stringify(paths)}.`);

    for (const path of named) {
      if (path.key === '.') this.foldersToList.push('.');
      else if (path.linkTarget === undefined) this.skip(path.key, 'It does not exist.');
      else this.follow(path);
    }
  }

  /** A pattern that matches nothing stays as it is, and so is reported like any path that does not exist. */
  private async expand(key: PathKey): Promise<PathKey[]> {
    if (!isPattern(key)) return [key];
    const { found, isAll } = await this.session.ask('match', searchArguments(key), readCandidates);
    if (!isAll) this.problem = `There are too many files to match against ${toText(key)}. Name their folder.`;
    const matches = pickMatches(key, found, toText);
    return matches.length > 0 ? matches : [key];
  }

  private async listFolders(folders: PathKey[]): Promise<void> {
    // The slash makes find look into a link.
    const starts = folders.map((key) => `${toName(key)}/`);
    const findArguments = [...starts, '-mindepth', '1', ...pruneExcluded(this.tree)];
    if (this.tree.exclude?.virtualEnvironments) {
      const environments = await this.session.ask('environments', findArguments, (replies) =>
        replies.list(MOST_ENVIRONMENTS),
      );
      for (const name of environments) findArguments.push('-path', escapeGlob(name), '-prune', '-o');
    }
    await this.session.ask('list', findArguments, (replies) => this.readListing(replies));
  }

  private async readListing(replies: ReplyReader): Promise<void> {
    let records = 0;
    for (let record = await replies.record(); record !== ''; record = await replies.record()) {
      if (++records > MOST_RECORDS) throw malformedReply('the listing has no end');
      if (record !== 'links') {
        this.take(parseFacts(record));
        continue;
      }
      for (const link of await readLinks(replies))
        if (link.linkTarget !== undefined && !this.isExcluded(link.real)) this.follow(link);
    }
    const complaint = (await replies.record()).slice('!'.length, 500);
    if (complaint !== '') this.problem ??= `Not every folder could be listed (${toText(complaint)}).`;
  }

  private follow({ key, real, realParent, linkTarget, facts }: Resolved): void {
    if (!isWithin(this.realFolder, real)) {
      this.skip(key, `It is a link that leads outside ${this.tree.folder}.`);
    } else if (!facts) {
      this.skip(key, LEADS_NOWHERE);
    } else if (facts.type !== 'folder' || !facts.isReadable) {
      this.take(facts, linkTarget);
    } else {
      const route = [...this.routeTo(key), realParent];
      if (route.length > DEEPEST_LINKS || route.some((passed) => isWithin(real, passed))) {
        this.skip(key, 'It is a link that leads in a circle.');
      } else if (this.take(facts, linkTarget) && !this.routes.has(key)) {
        this.routes.set(key, route);
        this.foldersToList.push(key);
      }
    }
  }

  /** Whether a link that was come across would bring in what the exclusions leave out, such as the datasets. */
  private isExcluded(real: string): boolean {
    const { exclude } = this.tree;
    if (!exclude || !isWithin(this.realFolder, real)) return false;
    const key = posix.relative(this.realFolder, real);
    const globs = exclude.namesAnywhere ?? [];
    return (
      listExcludedPaths(this.tree).some((excluded) => isWithin(excluded, key)) ||
      key.split('/').some((name) => globs.some((glob) => matchesName(name, glob))) ||
      (exclude.topLevelDotNames === true && key.startsWith('.'))
    );
  }

  private routeTo(key: PathKey): string[] {
    for (let above = posix.dirname(key); above !== '.'; above = posix.dirname(above)) {
      const route = this.routes.get(above);
      if (route) return route;
    }
    return [];
  }

  /** False if it is not taken. */
  private take(facts: Facts, linkTarget?: string): boolean {
    const reason = facts.key.length > LONGEST_PATH ? 'Its path is too long.' : reasonToSkip(facts);
    if (reason) {
      this.skip(facts.key.slice(0, LONGEST_PATH + 1), reason);
      return false;
    }
    const kind = facts.type === 'folder' ? 'folder' : 'file';
    return this.report({ ...facts, kind, linkTarget: linkTarget ? toText(linkTarget) : undefined });
  }

  private skip(key: PathKey, reason: string): void {
    this.report({ kind: 'skipped', key, reason });
  }

  private report(found: Found): boolean {
    if (found.key === '.') throw malformedReply('the folder is listed inside itself');
    this.paths++;
    this.pathBytes += found.key.length;
    this.isFull = this.paths > MOST_PATHS || this.pathBytes > MOST_PATH_BYTES;
    if (this.isFull) this.problem = 'There are too many files and folders to list. Pack them with tar first.';
    else this.onFound(found);
    return !this.isFull;
  }
}

/** The machine stops at `MOST_PATHS`. */
async function readCandidates(replies: ReplyReader): Promise<{ found: PathKey[]; isAll: boolean }> {
  const found: PathKey[] = [];
  let records = 0;
  let bytes = 0;
  for (let record = await replies.record(); record !== ''; record = await replies.record()) {
    if (++records > MOST_PATHS) throw malformedReply('the listing has no end');
    bytes += record.length;
    if (bytes <= MOST_PATH_BYTES) found.push(parseName(record));
  }
  return { found, isAll: records < MOST_PATHS && bytes <= MOST_PATH_BYTES };
}

async function readLinks(replies: ReplyReader): Promise<Resolved[]> {
  const names = await replies.list(LINKS_PER_GROUP);
  const reals = await replies.list(names.length);
  const realParents = await replies.list(names.length);
  if (reals.length < names.length || realParents.length < names.length) throw malformedReply('a link has no target');

  const namesAndTargets = await replies.list(2 * names.length);
  const targets = new Map<string | undefined, string | undefined>();
  for (let index = 0; index < namesAndTargets.length; index += 2)
    targets.set(namesAndTargets[index], namesAndTargets[index + 1]?.slice('>'.length, LONGEST_PATH));
  const facts = await readFacts(replies, names.length);

  return names.map((name, index) => {
    const key = parseName(name);
    const real = reals[index] ?? '';
    const realParent = realParents[index] ?? '';
    return { key, real, realParent, linkTarget: targets.get(name), facts: facts.get(key) };
  });
}

const matchesName = (name: string, glob: string): boolean =>
  glob.endsWith('*') ? name.startsWith(glob.slice(0, -1)) : name === glob;

function listExcludedPaths({ workdir, folder, exclude }: Tree): PathKey[] {
  const paths = [`${workdir}/${DATASET_FOLDER}`, ...(exclude?.paths ?? [])];
  return paths.map((path) => toKey(posix.relative(folder, posix.resolve(folder, path))));
}

/** The start of an expression for find. */
function pruneExcluded(tree: Tree): string[] {
  const { exclude = {} } = tree;
  const tests = listExcludedPaths(tree).map((key) => ['-path', escapeGlob(toName(key))]);
  for (const glob of exclude.namesAnywhere ?? []) tests.push(['-name', toKey(glob)]);
  if (exclude.topLevelDotNames) tests.push(['-path', './.*', '!', '-path', './*/*']);
  return tests.flatMap((test) => [...test, '-prune', '-o']);
}
