import { Refusal } from '../../contract/errors';
import { STORED_CONTENT_RECORD } from '../../contract/files';
import { LIMITS } from '../../contract/limits';
import { closeArtifact, closeAsFile } from './closing';
import { commitDraft } from './commit';
import { ContentPacker } from './content-packer';
import { Draft } from './draft';
import { nameFromKey, type PathKey } from './manifest';
import { badArchive, keyWithinArchive, type Member, readMembers } from './tar-members';
import { folderTooLarge, quoteKey, UploadedTree } from './uploaded-tree';
import type { SaveWriter } from './writer';

const LONGEST_PATH = 4090;
const LONGEST_NAME = 255;
const DEEPEST_PATH = 256;

/**
 * Stores an uploaded tar as the object's one save, and makes the object available. Nothing is unpacked onto a disk. The
 * tar of an object that is no folder holds just that file.
 */
export async function saveArchive(writer: SaveWriter, archive: AsyncIterable<Buffer>): Promise<void> {
  const tree = await storeMembers(writer, archive);
  const draft = new Draft();
  let paths: string[];
  try {
    paths = fillDraft(draft, tree);
    await commitDraft(writer, draft, { ending: 'whole', savedAt: Date.now() });
  } finally {
    draft.close();
  }
  if (writer.artifact.is_folder) return closeArtifact(writer);
  const [onlyPath, another] = paths;
  if (onlyPath === undefined || another !== undefined) throw badArchive('this object is one file, and not a folder');
  return closeAsFile(writer, onlyPath);
}

class Totals {
  private files = 0;
  bytes = 0;

  add(size: number): void {
    this.bytes += size;
    if (++this.files > LIMITS.saveFiles || this.bytes > LIMITS.saveBytes) throw folderTooLarge();
  }
}

/** A member's header is held to the limits before any of its bytes are read. */
async function storeMembers(writer: SaveWriter, archive: AsyncIterable<Buffer>): Promise<UploadedTree> {
  const tree = new UploadedTree();
  const packer = new ContentPacker(writer);
  const totals = new Totals();
  const { is_folder, size_bytes } = writer.artifact;
  const submittedBytes = is_folder ? null : size_bytes;
  for await (const member of readMembers(archive)) {
    const key = requireSafeKey(member.name);
    const attributes = { mode: member.mode & 0o777, modifiedMs: Math.max(0, member.modifiedMs) };
    if (key === '.') {
      if (member.type !== 'folder') throw badArchive('a member has no name');
    } else if (member.type === 'file') {
      totals.add(member.size);
      if (submittedBytes !== null && totals.bytes > submittedBytes)
        throw badArchive('it holds more than the size_bytes that was submitted');
      const storedHash = member.attributes.get(STORED_CONTENT_RECORD);
      if (storedHash !== undefined && !/^[0-9a-f]{64}$/.test(storedHash)) throw badArchive('a header is damaged');
      const content = await (storedHash ? packer.addStored(storedHash) : packer.add(member.size, member.bytes));
      tree.add(key, { type: 'file', ...attributes, content });
    } else if (member.type === 'folder') {
      tree.add(key, { type: 'folder', ...attributes });
    } else {
      tree.add(key, describeOddMember(member, tree));
    }
  }
  await packer.flush();
  return tree;
}

function describeOddMember({ type, name, linkName }: Member, tree: UploadedTree): Parameters<UploadedTree['add']>[1] {
  if (type === 'special') return { type };
  if (linkName.length > LONGEST_PATH) throw badArchive(`the link ${quoteKey(name)} is too long`);
  if (type === 'link') return { type, target: linkName };
  const original = tree.find(requireSafeKey(linkName));
  if (!original) throw badArchive(`${quoteKey(name)} is a hard link to something that it does not hold`);
  return original;
}

function requireSafeKey(name: PathKey): PathKey {
  const key = keyWithinArchive(name);
  if (key === null) throw badArchive(`${quoteKey(name)} leads out of its folder`);
  const steps = key.split('/');
  if (key.length > LONGEST_PATH || steps.length > DEEPEST_PATH || steps.some((step) => step.length > LONGEST_NAME))
    throw new Refusal('too_large', `The path ${quoteKey(key)} is too long for a machine.`);
  return key;
}

/** Gives the first two paths. Links count again here, since each is kept as what it leads to. */
function fillDraft(draft: Draft, tree: UploadedTree): string[] {
  const totals = new Totals();
  const firstPaths: string[] = [];
  for (const resolved of tree.resolve()) {
    const { key } = resolved;
    if (firstPaths.length < 2) firstPaths.push(nameFromKey(key).path);
    if (resolved.node === null || key.length > LONGEST_PATH) {
      draft.addListed({ kind: 'skipped', key, reason: resolved.node ? 'Its path is too long.' : resolved.reason });
      continue;
    }
    const { node, linkTarget } = resolved;
    const { mode, modifiedMs } = node;
    if (node.type === 'folder') {
      draft.addListed({ kind: 'folder', key, mode, modifiedMs, linkTarget });
      continue;
    }
    totals.add(node.content.size);
    draft.addListed({ kind: 'file', key, size: node.content.size, stamp: '', linkTarget });
    draft.keep({ kind: 'file', ...nameFromKey(key), mode, modifiedMs, ...node.content, stamp: '' });
  }
  return firstPaths;
}
