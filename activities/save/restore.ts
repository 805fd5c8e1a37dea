import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { Refusal } from '../../contract/errors';
import { Destination, findTarget } from '../../machine/files/destination';
import { type Facts, type PathKey, toKey } from '../../machine/files/facts';
import type { Machine, StartProgram } from '../../machine/ssh/pool';
import type { Store } from '../../store';
import type { SignedUrls } from '../../store/blobs/blobs';
import { type FileRow, isDownloadable } from '../../store/records/files';
import type { SavedManifest } from '../../store/saves';
import { ContentDamaged } from '../../store/saves/errors';
import { type Entry, type FileEntry, keyFromName } from '../../store/saves/manifest';
import type { StoredTree } from '../../store/saves/trees';
import { foldersAbove, planMoves, planRestore, type RestorePlan } from './restore-plan';
import { Staging } from './restore-staging';
import { type Packed, packForMachine } from './restore-tar';
import { classifyError } from './save';
import type { Progress } from './transfer';

export interface RestoreRequest {
  /** An artifact or an object, or one save of an artifact. */
  source: FileRow | SavedManifest;
  workdir: string;
  /** Within the workspace. A folder's files arrive as its contents, beside what is there. One file arrives as it. */
  path: string;
  /** Tries with the same id go on from each other. It is needed only where two may put the same source at one path. */
  id?: string;
  signal: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

type Placing = Omit<RestoreRequest, 'signal' | 'onProgress'>;

const DISCARD_MS = 10_000;

/**
 * Puts stored files on a machine, with their modes, links and times. Nothing appears until all have arrived and the
 * machine has checked their hashes. It sends nothing that is there already, or that an interrupted try left. It throws
 * `SaveInterrupted` for an outage, a `Refusal` that trying again would meet too, or the signal's reason.
 */
export async function restoreOntoMachine(store: Store, machine: Machine, request: RestoreRequest): Promise<void> {
  const { source, signal } = request;
  try {
    if ('status' in source && !isDownloadable(source))
      throw new Refusal('not_found', `${source.id} cannot be fetched: it is ${source.status}.`);
    const tree = store.saves.tree(source, signal);
    const place = await findPlace(machine, tree, request);
    await machine.withOwnConnection(signal, async (start) => {
      // Another copy may have made a folder that this one was about to move there. A second round sees that folder.
      const round = () => restore(start, tree, place, request, store.blobs.signedUrls);
      const refusal = await round();
      const secondRefusal = refusal && (await round());
      if (secondRefusal) throw secondRefusal;
    });
  } catch (error) {
    signal.throwIfAborted();
    const cause = error instanceof ContentDamaged ? new Refusal('not_found', error.message) : classifyError(error);
    if (cause instanceof Refusal) await discardRestore(store, machine, request);
    throw cause;
  }
}

/** Removes what an unfinished restore has left on the machine, if the machine answers. */
export async function discardRestore(store: Store, machine: Machine, request: Placing): Promise<void> {
  try {
    const { folder, stageName } = await findPlace(machine, store.saves.tree(request.source), request);
    await machine.call('restore', ['discard', posix.join(folder, stageName)], { timeoutMs: DISCARD_MS });
  } catch {
    // The stage is hidden, and goes with the machine.
  }
}

interface Place {
  /** The real folder that the files go into. */
  folder: string;
  stageName: string;
  /** The name that a single file is to have. */
  fileKey?: PathKey;
}

async function findPlace(machine: Machine, tree: StoredTree, { source, workdir, path, id }: Placing): Promise<Place> {
  const real = await findTarget(machine, workdir, path, tree.isSingleFile ? 'file' : 'folder');
  const what = 'content' in source ? source.content.sha256 : source.id;
  const stageName = `.merv-restore-${createHash('sha256').update(`${id} ${what} ${real}`).digest('hex').slice(0, 12)}`;
  if (!tree.isSingleFile) return { folder: real, stageName };
  return { folder: posix.dirname(real), stageName, fileKey: toKey(posix.basename(real)) };
}

/** Gives the machine's refusal if it could not move the staged files into place. */
async function restore(
  start: StartProgram,
  tree: StoredTree,
  place: Place,
  request: RestoreRequest,
  urls: SignedUrls | undefined,
): Promise<Refusal | null> {
  const entries = new Map<PathKey, Entry>();
  for await (const entry of tree.entries()) {
    if (place.fileKey === undefined) entries.set(keyFromName(entry), entry);
    else entries.set(place.fileKey, { ...entry, linkTarget: undefined });
  }
  const destination = new Destination(start, place.folder);
  const stage = new Destination(start, posix.join(place.folder, place.stageName));
  const keys = [...new Set([...entries.keys()].flatMap((key) => [...foldersAbove(key), key]))];
  const [found, staged] = await Promise.all([lookAtAll(destination, keys), lookAtAll(stage, keys)]);
  const plan = planRestore(entries, found, place.folder);

  const staging = new Staging(tree, stage, plan.files, request.onProgress);
  const missing = await staging.leaveOutEqual(destination, plan.files, plan.present);
  const unsent = await staging.leaveOutEqual(stage, missing, staged);
  await stage.unpack([packForMachine(skeleton(plan))]);
  await staging.fill(unsent, staged, urls);

  try {
    await destination.place(place.stageName, planMoves(plan, [...missing.keys()]));
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
  // Folders come last, since adding to one changes its time, and its mode may forbid that.
  const folders = [...plan.folders].flatMap(([key, entry]) => (entry ? [asFolder(key, entry)] : []));
  if (folders.length > 0) await destination.unpack([packForMachine(folders)]);
  return null;
}

/** Most restores go into a new folder, so the paths below the top are asked about only if their top is there. */
async function lookAtAll(folder: Destination, keys: PathKey[]): Promise<Map<PathKey, Facts>> {
  const top = await folder.look(keys.filter((key) => !key.includes('/')));
  const below = keys.filter((key) => key.includes('/') && top.get(key.slice(0, key.indexOf('/')))?.type === 'folder');
  return new Map([...top, ...(await folder.look(below))]);
}

const asFolder = (key: PathKey, { mode, modifiedMs }: Pick<FileEntry, 'mode' | 'modifiedMs'>): Packed => ({
  type: 'folder',
  key,
  mode,
  modifiedMs,
});

/** The folders, open to be written into, and the links. */
function skeleton({ folders, links }: RestorePlan): Packed[] {
  const whileFilled = { mode: 0o755, modifiedMs: Date.now() };
  return [
    ...[...folders.keys()].map((key) => asFolder(key, whileFilled)),
    ...[...links].map(([key, link]): Packed => ({ type: 'link', key, mode: 0o777, ...link })),
  ];
}
