import { posix } from 'node:path';
import { rescuedArtifactId } from '../../contract/files';
import { leaseWorkdir } from '../../contract/lease';
import { LIMITS, MiB } from '../../contract/limits';
import { COPIED_LIST, RESCUE_LEAVES_OUT } from '../../contract/rescue';
import type { Machine } from '../../machine/ssh/pool';
import type { Lease } from '../../store/records/leases';
import { storedStamps } from '../../store/saves/stored-stamps';
import type { Dependencies } from '../dependencies';
import { saveForLastTime } from './last-save';
import { machineArtifact, type SaveTarget } from './targets';

const COPIED_LIST_BYTES = 64 * MiB;

/** Saves what else is in the workspace of a machine that is ending: all but `asked`, and what is stored already. */
export async function rescueWorkspace(
  deps: Dependencies,
  lease: Lease,
  asked: SaveTarget[],
  signal: AbortSignal,
): Promise<void> {
  const { store } = deps;
  const { rescue_mib } = (await store.projects.get(lease.project_id)).rules;
  const workdir = leaseWorkdir(lease.state);
  const askedPaths = asked.flatMap(({ tree }) => tree.paths.map((path) => posix.resolve(tree.folder, path)));
  if (rescue_mib === 0 || askedPaths.includes(workdir)) return;

  const id = rescuedArtifactId(lease.id);
  const stored = await storedStamps(store, lease.id, { except: id });
  const target: SaveTarget = {
    artifact: machineArtifact(lease, { id, name: `${lease.id}-rescue.tar.gz`, title: `Rescued from ${lease.id}` }),
    tree: {
      workdir,
      folder: workdir,
      paths: ['.'],
      maxBytes: rescue_mib * MiB,
      exclude: { ...RESCUE_LEAVES_OUT, paths: askedPaths },
      leaveOutStamps: stored,
    },
    readMoreStamps: (machine) => readCopiedStamps(machine, workdir),
  };
  await saveForLastTime(deps, target, signal, { keepMs: LIMITS.rescueKeptMs });
}

/** Most machines have no such list. Without it, a file is at worst saved although the caller has a copy. */
async function readCopiedStamps(machine: Machine, workdir: string): Promise<string[]> {
  try {
    const list = await machine.call('files', ['read', workdir, COPIED_LIST], { maxBytes: COPIED_LIST_BYTES });
    return list.toString().split('\n');
  } catch {
    return [];
  }
}
