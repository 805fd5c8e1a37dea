import { posix } from 'node:path';
import { Refusal } from '../../contract/errors';
import type { FolderLink, Skipped } from '../../contract/files';
import { KiB, LIMITS } from '../../contract/limits';
import type { Machine } from '../ssh/pool';
import { isWithin } from './paths';
import { isPattern, pickMatches, searchArguments } from './patterns';

/** What a pull or a capture takes. Paths are relative to `folder`, and links are followed unless left out. */
export interface Selection {
  folder: string;
  /** Where `folder` really is. */
  realFolder: string;
  paths: string[];
  missing: string[];
  skipped: Skipped[];
  /** The links to folders that are followed. */
  links: FolderLink[];
  /** The skipped paths, and the dataset folder unless it was named. */
  leftOut: string[];
}

/** A place to look under, with the real folders of the links that led to it. */
interface Start {
  path: string;
  via: string[];
}

/** A link, a special file, or something that cannot be read. Types are find's letters. */
interface Oddity {
  /** As find printed it, starting with `./`. */
  name: string;
  type: string;
  /** The type of what it leads to. */
  followedType: string;
  isReadable: boolean;
}

const DEEPEST_LINKS = 8;
const MOST_MATCHED_BYTES = 40 * KiB;
const LOOK_MS = 25_000;
const SURVEY_MS = 8000;

const splitRecords = (printed: Buffer): string[] => printed.toString().split('\0').slice(0, -1);

/** The verbs of `scripts/files` that look at one folder. */
class RemoteFolder {
  constructor(
    private readonly machine: Machine,
    readonly path: string,
  ) {}

  findExisting(paths: string[]): Promise<string[]> {
    return this.ask('exists', paths);
  }

  /** Where each path really is. */
  resolve(paths: string[]): Promise<string[]> {
    return this.ask('resolve', [], paths.map((path) => `${path}\0`).join(''));
  }

  async findOddities(starts: Start[], pruned: string | null): Promise<Oddity[]> {
    const records = await this.ask('oddities', [pruned ? `./${pruned}` : '-', ...starts.map(({ path }) => path)]);
    return records.map((record) => ({
      type: record.charAt(0),
      followedType: record.charAt(1),
      isReadable: record.charAt(2) !== '-',
      name: record.slice(3),
    }));
  }

  private async ask(verb: string, args: string[], stdin?: string): Promise<string[]> {
    return splitRecords(await this.machine.call('files', [verb, this.path, ...args], { stdin, timeoutMs: LOOK_MS }));
  }
}

/** Puts each pattern's matches in its place. One that matches nothing stays, and so is reported as missing. */
export async function expandPatterns(machine: Machine, folder: string, paths: string[]): Promise<string[]> {
  async function expand(path: string): Promise<string[]> {
    if (!isPattern(path)) return [path];
    const printed = await machine.call('save', ['match', folder, ...searchArguments(path)], { timeoutMs: LOOK_MS });
    const found = splitRecords(printed).flatMap((name) => (name === '' ? [] : name.slice('./'.length)));
    const matches = pickMatches(path, found);
    return matches.length > 0 ? matches : [path];
  }
  const expanded = [...new Set((await Promise.all(paths.map(expand))).flat())];
  // Each path is in the command twice, and a shell's -c takes 128 KiB.
  const fits = expanded.length <= LIMITS.matchesPerPull && Buffer.byteLength(expanded.join('')) <= MOST_MATCHED_BYTES;
  if (fits || !paths.some(isPattern)) return expanded;
  throw new Refusal(
    'too_large',
    `These patterns match ${expanded.length} paths, too many for one command. Name their folder.`,
  );
}

const leadsOutside = (folder: string): string => `It is a link that leads outside ${folder}.`;

/** Decides what of `named` can be taken from `folder`, without following any link out of it. */
export async function selectPaths(
  machine: Machine,
  folder: string,
  named: string[],
  datasetDir: string,
): Promise<Selection> {
  const remote = new RemoteFolder(machine, folder);
  const [existing, resolved] = await Promise.all([remote.findExisting(named), remote.resolve(['.', ...named])]);
  const [realFolder = folder, ...realPaths] = resolved;
  const outside = named.filter((path, i) => existing.includes(path) && !isWithin(realFolder, realPaths[i] ?? ''));
  const skipped = outside.map((path) => ({ path, reason: leadsOutside(folder) }));

  const dataset = posix.relative(folder, datasetDir);
  const holdsDataset = dataset !== '' && isWithin(folder, datasetDir);
  const hidesDataset = holdsDataset && named.includes('.') && !named.includes(dataset);

  const inside = existing.filter((path) => !outside.includes(path));
  const links = await addSkipped(skipped, { remote, realFolder, paths: inside, pruned: hidesDataset ? dataset : null });
  const skippedPaths = skipped.map(({ path }) => path);
  return {
    folder,
    realFolder,
    paths: inside.filter((path) => !skippedPaths.includes(path)),
    missing: named.filter((path) => !existing.includes(path)),
    skipped,
    links,
    leftOut: hidesDataset ? [...skippedPaths, dataset] : skippedPaths,
  };
}

interface Search {
  remote: RemoteFolder;
  realFolder: string;
  paths: string[];
  /** A folder not to look into. */
  pruned: string | null;
}

/**
 * Adds what cannot be taken under the paths, and gives the links to folders that can be followed. Each round looks into
 * the folders that the last round's links led to.
 */
async function addSkipped(skipped: Skipped[], search: Search): Promise<FolderLink[]> {
  const { remote, realFolder, paths, pruned } = search;
  const links: FolderLink[] = [];
  let starts: Start[] = paths.map((path) => ({ path: path === '.' ? '.' : `./${path}`, via: [] }));
  let seen = 0;
  for (let depth = 0; starts.length > 0; depth++) {
    const oddities = await remote.findOddities(starts, pruned);
    seen += oddities.length;
    if (seen > LIMITS.linksPerCall) throw tooMany(LIMITS.linksPerCall, 'links');
    const resolved = await remote.resolve(oddities.flatMap(({ name }) => [name, posix.dirname(name)]));

    const linkedFolders: Start[] = [];
    for (const [i, oddity] of oddities.entries()) {
      const path = posix.normalize(oddity.name);
      const [target = '', realParent = ''] = resolved.slice(2 * i, 2 * i + 2);
      const start = starts.find((candidate) => isWithin(candidate.path, oddity.name));
      const via = [...(start?.via ?? []), realParent];
      const isCircle = depth === DEEPEST_LINKS || via.some((real) => isWithin(target, real));

      const reason = findSkipReason(search, oddity, target, isCircle);
      if (reason) {
        if (!skipped.some((entry) => entry.path === path)) skipped.push({ path, reason });
      } else if (oddity.followedType === 'd') {
        linkedFolders.push({ path: `./${path}/`, via });
        links.push({ path, target: posix.relative(realFolder, target) || '.' });
      }
      if (skipped.length > LIMITS.skippedPerCall) throw tooMany(LIMITS.skippedPerCall, 'entries that must be skipped');
    }
    starts = linkedFolders;
  }
  return links;
}

/** Null for a link that can be followed. */
function findSkipReason(search: Search, oddity: Oddity, target: string, isCircle: boolean): string | null {
  const { name, type, followedType, isReadable } = oddity;
  const isLink = type === 'l';
  const isBroken = followedType === 'N' || followedType === 'L';
  if (isLink && name.includes('\uFFFD')) return 'It is a link whose name is not UTF-8.';
  if (isLink && !isWithin(search.realFolder, target)) return leadsOutside(search.remote.path);
  if (isBroken) return 'It is a link that leads nowhere.';
  if (!isReadable) return 'It cannot be read.';
  if (followedType !== 'f' && followedType !== 'd') return 'It is not a file or a folder.';
  if (followedType === 'd' && isCircle) return 'It is a link that leads in a circle.';
  return null;
}

const tooMany = (limit: number, what: string): Refusal =>
  new Refusal('too_large', `These paths hold more than ${limit} ${what}. Name fewer, or pack them with tar first.`);

/** The paths that are taken although their folder is left out. */
export const namedInside = ({ paths, leftOut }: Selection): string[] =>
  paths.filter((path) => leftOut.some((out) => isWithin(out, path)));

/** The top of a folder, largest first. A tree that is too large to add up quickly has no size. */
export async function listTopLevel(
  machine: Machine,
  folder: string,
): Promise<{ path: string; size_bytes: number | null }[]> {
  const records = splitRecords(await machine.call('files', ['survey', folder], { timeoutMs: SURVEY_MS }));
  // The entries come first, then an empty record, and then the totals of those folders that were added up in time.
  const divide = records.indexOf('');
  const totals = new Map(
    records.slice(divide + 1).map((line) => [line.replace(/^\d+\t/, ''), Number.parseInt(line, 10)]),
  );
  return records
    .slice(0, divide)
    .map((line) => {
      const [, type, size, path = ''] = /^(.)\t(\d+)\t(.*)$/s.exec(line) ?? [];
      return { path: path.slice(2), size_bytes: type === 'd' ? (totals.get(path) ?? null) : Number(size) };
    })
    .sort((a, b) => (b.size_bytes ?? Number.MAX_VALUE) - (a.size_bytes ?? Number.MAX_VALUE));
}
