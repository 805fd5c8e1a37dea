import { inTime } from '../../contract/in-time';
import { DATASET_FOLDER } from '../../contract/lease';
import { readyMachine } from '../../contract/lease-state';
import { toText } from '../../machine/files/facts';
import { type Found, listTree } from '../../machine/files/listing';
import { listTopLevel } from '../../machine/files/selection';
import { SaveSession } from '../../machine/files/session';
import type { Command } from '../../machine/ssh/connection';
import type { Lease } from '../../store/records/leases';
import { storedStamps } from '../../store/saves/stored-stamps';
import type { ServiceContext } from '../context';

/** For the whole look at a workspace. It leaves a call time for the rest of the checklist. */
const TIME_ALLOWED_MS = 15_000;
const MOST_ENTRIES = 200;

/** A name at the top of the workspace. */
export interface WorkspaceEntry {
  path: string;
  /** Of what is not in storage. Null if it could not be added up in time. */
  size_bytes: number | null;
}

export interface UnstoredWorkspace {
  /** Largest first. Null if the machine could not be read. */
  entries: WorkspaceEntry[] | null;
  /** The comparison was cut short, so the entries may include what is in storage. */
  mayIncludeStored: boolean;
}

/** What lies under one name at the top of the workspace. */
interface Tally {
  storedFiles: number;
  unstoredFiles: number;
  unstoredBytes: number;
}

type Tallies = Map<string, Tally>;

/** Finds what of a workspace is not in storage. A file that cannot be shown to be stored counts as not stored. */
export async function findUnstored({ store, pool }: ServiceContext, lease: Lease): Promise<UnstoredWorkspace> {
  const workdir = readyMachine(lease.state)?.workdir;
  if (!workdir || !lease.access) return { entries: null, mayIncludeStored: false };
  const machine = pool.machine(lease.id, lease.access);
  const tallies: Tallies = new Map();
  const stop = new AbortController();

  /** It adds to `tallies` as it goes, so what it has finished still counts if time runs out. False if it missed some. */
  async function compare(folder: string): Promise<boolean> {
    const stamps = await storedStamps(store, lease.id, { alsoUnfinished: true });
    if (stamps.size === 0) return true;
    stop.signal.throwIfAborted();
    const tallyAll = async (command: Command): Promise<boolean> => {
      const isWhole = await tallyWorkspace(new SaveSession(command), folder, stamps, tallies);
      command.stdin.end();
      return isWhole;
    };
    return machine.transfer(['serve', folder], stop.signal, tallyAll, 'save');
  }

  const comparing = inTime(compare(workdir), TIME_ALLOWED_MS).catch(() => false);
  const topLevel = await inTime(listTopLevel(machine, workdir), TIME_ALLOWED_MS).catch(() => null);
  const isComplete = topLevel === null || (await comparing);
  stop.abort();
  return { entries: topLevel && leaveOutStored(topLevel, tallies), mayIncludeStored: !isComplete };
}

async function tallyWorkspace(
  session: SaveSession,
  workdir: string,
  stamps: Set<string>,
  tallies: Tallies,
): Promise<boolean> {
  // A listing leaves out the dataset folder unless it is named. It comes last because it can be huge.
  const hasDatasets = (await session.look(DATASET_FOLDER)).facts?.type === 'folder';
  for (const path of hasDatasets ? ['.', DATASET_FOLDER] : ['.']) {
    const listed: Tallies = new Map();
    const tree = { workdir, folder: workdir, paths: [path] };
    const problem = await listTree(session, tree, (found) => count(found, stamps, listed));
    // Only a whole listing counts, since a part of a folder could pass for a folder that is all stored.
    if (problem) return false;
    for (const [name, tally] of listed) tallies.set(name, tally);
  }
  return true;
}

function count(found: Found, stamps: Set<string>, tallies: Tallies): void {
  if (found.kind === 'folder') return;
  const topLevelName = toText(found.key.split('/', 1)[0] ?? found.key);
  const tally = tallies.get(topLevelName) ?? { storedFiles: 0, unstoredFiles: 0, unstoredBytes: 0 };
  tallies.set(topLevelName, tally);
  if (found.kind === 'file' && stamps.has(found.stamp)) {
    tally.storedFiles++;
  } else {
    tally.unstoredFiles++;
    if (found.kind === 'file') tally.unstoredBytes += found.size;
  }
}

function leaveOutStored(topLevel: WorkspaceEntry[], tallies: Tallies): WorkspaceEntry[] {
  const sizes = new Map(topLevel.map(({ path, size_bytes }) => [path, size_bytes]));
  for (const [path, { storedFiles, unstoredFiles, unstoredBytes }] of tallies) {
    if (unstoredFiles > 0) sizes.set(path, unstoredBytes);
    else if (storedFiles > 0) sizes.delete(path);
  }
  const entries = [...sizes].map(([path, size_bytes]) => ({ path, size_bytes }));
  entries.sort((a, b) => (b.size_bytes ?? Number.MAX_VALUE) - (a.size_bytes ?? Number.MAX_VALUE));
  return entries.slice(0, MOST_ENTRIES);
}
