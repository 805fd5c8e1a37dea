import { posix } from 'node:path';
import { Refusal } from '../../contract/errors';
import { LIMITS } from '../../contract/limits';
import { type Content, nameFromKey, type PathKey } from './manifest';
import { badArchive } from './tar-members';

interface Attributes {
  mode: number;
  modifiedMs: number;
}

export type FileNode = Attributes & { type: 'file'; content: Content };
type FolderNode = Attributes & { type: 'folder'; children: Map<PathKey, TreeNode> };
type TreeNode = FileNode | FolderNode | { type: 'link'; target: PathKey } | { type: 'special' };

/** A path as a save holds it: a link is what it leads to. */
export type Resolved = { key: PathKey } & (
  | { node: FileNode | FolderNode; linkTarget?: string }
  | { node: null; reason: string }
);

const DEEPEST_LINKS = 8;
const MOST_HOPS = 40;
/** The same bounds as for the listing of a machine's folder. */
const MOST_PATHS = 5 * LIMITS.saveFiles;
const MOST_PATH_BYTES = 64 * MOST_PATHS;
const LEADS_OUTSIDE = 'It is a link that leads outside the folder.';
const LEADS_NOWHERE = 'It is a link that leads nowhere.';
const LEADS_IN_CIRCLE = 'It is a link that leads in a circle.';

export const quoteKey = (key: PathKey): string => JSON.stringify(nameFromKey(key).path.slice(0, 300));

export const folderTooLarge = (): Refusal =>
  new Refusal('too_large', `A folder may hold at most ${LIMITS.saveFiles} files and 500 GiB. Store it in parts.`);

const newFolder = (): FolderNode => ({ type: 'folder', mode: 0o755, modifiedMs: Date.now(), children: new Map() });

/** Counts paths against the bounds that keep memory in check. */
class PathCount {
  private paths = 0;
  private bytes = 0;

  add(key: PathKey): void {
    this.bytes += key.length;
    if (++this.paths > MOST_PATHS || this.bytes > MOST_PATH_BYTES) throw folderTooLarge();
  }
}

/** The members of an uploaded archive, as they would lie if it were unpacked. Nothing is ever put through a link. */
export class UploadedTree {
  private readonly root = newFolder();
  private readonly count = new PathCount();

  /** A later member replaces an earlier one of the same name, as with tar. */
  add(key: PathKey, node: Exclude<TreeNode, FolderNode> | (Attributes & { type: 'folder' })): void {
    this.count.add(key);
    const { children } = this.makeFolder(posix.dirname(key), key);
    const name = posix.basename(key);
    const earlier = children.get(name);
    const changesType = earlier && (earlier.type === 'folder') !== (node.type === 'folder');
    if (changesType) throw badArchive(`it has ${quoteKey(key)} both as a folder and as something else`);
    children.set(name, node.type === 'folder' ? { ...newFolder(), ...earlier, ...node } : node);
  }

  /** What was added under exactly that path, unless it is a folder. */
  find(key: PathKey): Exclude<TreeNode, FolderNode> | undefined {
    let node: TreeNode | undefined = this.root;
    for (const name of key.split('/')) node = node?.type === 'folder' ? node.children.get(name) : undefined;
    return node?.type === 'folder' ? undefined : node;
  }

  *resolve(): Generator<Resolved> {
    const count = new PathCount();
    for (const resolved of this.walk([this.root], '', [], 0)) {
      count.add(resolved.key);
      yield resolved;
    }
  }

  private makeFolder(path: PathKey, member: PathKey): FolderNode {
    let folder = this.root;
    for (const name of path === '.' ? [] : path.split('/')) {
      if (!folder.children.has(name)) {
        this.count.add(name);
        folder.children.set(name, newFolder());
      }
      const child = folder.children.get(name);
      if (child?.type !== 'folder') throw badArchive(`${quoteKey(member)} lies below a link or a file`);
      folder = child;
    }
    return folder;
  }

  /** `place` is the real folders from the root down to this one, and `passed` all those that led here. */
  private *walk(place: FolderNode[], prefix: PathKey, passed: FolderNode[], links: number): Generator<Resolved> {
    const folder = place.at(-1) ?? this.root;
    const route = [...passed, folder];
    for (const [name, child] of folder.children) {
      const key = prefix + name;
      const isLink = child.type === 'link';
      const found = isLink ? follow(place, child.target) : { node: child, above: place };
      if (typeof found === 'string') {
        yield { key, node: null, reason: found };
        continue;
      }
      const { node, above } = found;
      if (node.type !== 'file' && node.type !== 'folder') {
        yield { key, node: null, reason: 'It is not a file or a folder.' };
      } else if (node.type === 'folder' && isLink && (links === DEEPEST_LINKS || route.includes(node))) {
        yield { key, node: null, reason: LEADS_IN_CIRCLE };
      } else {
        yield { key, node, linkTarget: isLink ? nameFromKey(child.target).path : undefined };
        if (node.type === 'folder') yield* this.walk([...above, node], `${key}/`, route, links + Number(isLink));
      }
    }
  }
}

/** What a link in the last folder of `place` leads to, with the folders above that. A text says why there is nothing. */
function follow(place: FolderNode[], target: PathKey): { node: TreeNode; above: FolderNode[] } | string {
  if (target.startsWith('/')) return LEADS_OUTSIDE;
  const above = [...place];
  const steps = target.split('/');
  let hops = 0;
  for (let step = steps.shift(); step !== undefined; step = steps.shift()) {
    if (step === '' || step === '.') continue;
    if (step === '..') {
      above.pop();
      if (above.length === 0) return LEADS_OUTSIDE;
      continue;
    }
    const node = above.at(-1)?.children.get(step);
    if (node?.type === 'folder') {
      above.push(node);
    } else if (node?.type === 'link') {
      if (node.target.startsWith('/')) return LEADS_OUTSIDE;
      if (++hops > MOST_HOPS) return LEADS_IN_CIRCLE;
      steps.unshift(...node.target.split('/'));
    } else {
      return node && steps.length === 0 ? { node, above } : LEADS_NOWHERE;
    }
  }
  const node = above.pop();
  return node ? { node, above } : LEADS_OUTSIDE;
}
