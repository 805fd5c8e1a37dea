import { posix } from 'node:path';
import { Refusal } from '../../contract/errors';
import type { Move } from '../../machine/files/destination';
import { type Facts, type PathKey, toKey, toText } from '../../machine/files/facts';
import type { Entry, FileEntry, FolderEntry } from '../../store/saves/manifest';

/** What a restore is to make, by paths within its destination. */
export interface RestorePlan {
  files: Map<PathKey, FileEntry>;
  /** A save of `a/b` has no entry for `a`. */
  folders: Map<PathKey, FolderEntry | undefined>;
  links: Map<PathKey, { target: PathKey; modifiedMs: number }>;
  /** What the destination has at these paths now. Nothing that is reached through a link counts. */
  present: Map<PathKey, Facts>;
}

const DEEPEST_LINKS = 16;

/** The folders above a path, outermost first. */
export function foldersAbove(key: PathKey): PathKey[] {
  const folders: PathKey[] = [];
  for (let slash = key.indexOf('/'); slash >= 0; slash = key.indexOf('/', slash + 1)) folders.push(key.slice(0, slash));
  return folders;
}

/** `found` is what the machine says of the entries' paths and of the folders above them. */
export function planRestore(
  entries: Map<PathKey, Entry>,
  found: Map<PathKey, Facts>,
  destination: string,
): RestorePlan {
  const isInRealFolder = (key: PathKey): boolean => foldersAbove(key).every((up) => found.get(up)?.type === 'folder');
  const present = new Map([...found].filter(([key]) => isInRealFolder(key)));
  const links = chooseLinks(entries, present, toKey(destination));
  const plan: RestorePlan = { files: new Map(), folders: new Map(), links: new Map(), present };

  for (const [key, entry] of entries) {
    const above = foldersAbove(key);
    if (above.some((folder) => links.has(folder))) continue;
    for (const folder of above) if (!plan.folders.has(folder)) plan.folders.set(folder, undefined);
    const link = links.get(key);
    if (link) plan.links.set(key, { target: link.text, modifiedMs: entry.modifiedMs });
    else if (entry.kind === 'folder') plan.folders.set(key, entry);
    else if (present.get(key)?.type !== 'folder') plan.files.set(key, entry);
    else throw new Refusal('invalid_input', `${destination}/${toText(key)} is a folder, where a file is to go.`);
  }
  return plan;
}

interface Link {
  /** The entry that it leads to. */
  leadsTo: PathKey;
  text: PathKey;
}

/**
 * A save holds what each link led to. That becomes a link again only where it leads to its equal within the same save,
 * so no link that a restore makes dangles or leads outside. Any other arrives as a copy.
 */
function chooseLinks(
  entries: Map<PathKey, Entry>,
  present: Map<PathKey, Facts>,
  destination: PathKey,
): Map<PathKey, Link> {
  const links = new Map<PathKey, Link>();
  for (const [key, entry] of entries) {
    if (entry.linkTarget === undefined || present.get(key)?.type === 'folder') continue;
    const said = toKey(entry.linkTarget);
    const parent = posix.dirname(key);
    const leadsTo = possibleTargets(parent, said).find((other) => other !== key && areEqual(entry, entries.get(other)));
    if (leadsTo === undefined) continue;
    const relative = posix.relative(`/${parent}`, `/${leadsTo}`);
    const stillHolds = [relative, `./${relative}`, `${destination}/${leadsTo}`].includes(said.replace(/\/$/, ''));
    if (relative !== '') links.set(key, { leadsTo, text: stillHolds ? said : relative });
  }
  for (const key of [...links.keys()].filter((link) => leadsInCircle(link, links))) links.delete(key);
  return links;
}

/** A manifest does not say where its folder was, so a target that names that folder is matched by its end. */
function possibleTargets(parent: PathKey, said: PathKey): PathKey[] {
  const path = (posix.isAbsolute(said) ? posix.normalize(said) : posix.join(parent, said)).replace(/\/$/, '');
  const staysInside = !posix.isAbsolute(path) && !path.startsWith('../');
  return staysInside ? [path] : foldersAbove(path).map((start) => path.slice(start.length + 1));
}

function areEqual(entry: Entry, other: Entry | undefined): boolean {
  if (other?.modifiedMs !== entry.modifiedMs || other.mode !== entry.mode) return false;
  return entry.kind === 'file' ? other.kind === 'file' && other.sha256 === entry.sha256 : other.kind === 'folder';
}

function leadsInCircle(key: PathKey, links: Map<PathKey, Link>): boolean {
  let path = key;
  for (let hops = 0; hops < DEEPEST_LINKS; hops++) {
    const passed = [...foldersAbove(path), path].find((start) => links.has(start));
    if (passed === undefined) return false;
    path = links.get(passed)?.leadsTo + path.slice(passed.length);
  }
  return true;
}

/** A folder that the destination lacks is moved as one, with all that is in it. */
export function planMoves({ folders, links, present }: RestorePlan, stagedFiles: PathKey[]): Move[] {
  const isFolderAlready = (key: PathKey): boolean => key === '.' || present.get(key)?.type === 'folder';
  const newFolders = [...folders.keys()].filter((key) => !isFolderAlready(key));
  const moves = new Map<PathKey, Move>();
  for (const key of [...newFolders, ...stagedFiles, ...links.keys()]) {
    const into = posix.dirname(key);
    if (!isFolderAlready(into)) continue;
    const move = moves.get(into) ?? { into, keys: [], inTheWay: [] };
    moves.set(into, move);
    move.keys.push(key);
    if (folders.has(key) && present.has(key)) move.inTheWay.push(key);
  }
  return [...moves.values()];
}
