import { posix } from 'node:path';
import { invalid, Refusal } from '../../contract/errors';
import type { Extent } from '../../contract/job';
import { isLive, leaseWorkdir } from '../../contract/lease';
import type { View, ViewRange } from '../../contract/view';
import { isWithin, workspacePath } from '../../machine/files/paths';
import { RemotePath } from '../../machine/files/read';
import { writeFiles } from '../../machine/files/write';
import { isDownloadable } from '../../store/records/files';
import { parseSpec } from '../../store/records/jobs';
import type { Lease } from '../../store/records/leases';
import type { ProjectContext } from '../context';
import { notRunning, requireRunning } from '../leases/current-state';
import { findTargetLeases, resolveTarget, type Target } from '../leases/target';
import { type Mount, viewStored } from './stored-view';
import { entriesToShow, listSecretsToMask, SNIFFED_BYTES, viewFile, viewFolder } from './view';

/** Most files that are read are no longer than this, and so need one call to the machine. */
const PEEKED_BYTES = 8 * SNIFFED_BYTES;
const MOST_JOBS = 200;

export interface WorkspaceView {
  sandbox_uid: string;
  view: View;
  /** The machine has ended, and this is what was kept of it. */
  isStored: boolean;
  /** The artifact that holds the file. */
  artifact_id?: string;
}

export async function writeWorkspace(
  context: ProjectContext,
  { files, ...target }: Target & { files: Record<string, string> },
): Promise<{ sandbox_uid: string; paths: string[] }> {
  const lease = await requireRunning(context, await resolveTarget(context, target));
  if (Object.keys(files).length === 0) throw invalid('files', 'give at least one, such as {"train.py": "print(1)"}.');
  return { sandbox_uid: lease.id, paths: await writeFiles(lease.machine, lease.workdir, files) };
}

export async function viewWorkspace(
  context: ProjectContext,
  target: Target,
  typedPath: string,
  range: ViewRange,
): Promise<WorkspaceView> {
  const [stored = await resolveTarget(context, target)] = await findTargetLeases(context, target);
  if (!isLive(stored)) return viewEnded(context, stored, typedPath, range);

  const { id: sandbox_uid, machine, workdir } = await requireRunning(context, stored);
  const remote = new RemotePath(machine, workdir, workspacePath(workdir, typedPath, 'path'));
  const peeked = await remote.peek(PEEKED_BYTES);
  if (peeked === 'folder') {
    const shown = entriesToShow(range);
    const entries = await remote.list({ ...shown, end: shown.end + 1 });
    return { sandbox_uid, view: viewFolder(remote.path, entries, shown), isStored: false };
  }
  const read = async ({ start, end }: Extent): Promise<Buffer> =>
    end <= peeked.start.length ? peeked.start.subarray(start, end) : remote.read({ start, end });
  const file = { path: remote.path, size: peeked.size, read };
  return {
    sandbox_uid,
    view: await viewFile(file, range, () => listSecretsToMask(context, sandbox_uid)),
    isStored: false,
  };
}

async function viewEnded(
  context: ProjectContext,
  lease: Lease,
  typedPath: string,
  range: ViewRange,
): Promise<WorkspaceView> {
  const path = workspacePath(leaseWorkdir(lease.state), typedPath, 'path');
  const mounts = await listKeptFolders(context, lease);
  if (mounts.length === 0) throw notRunning(lease);
  const stored = await viewStored(context, mounts, path, range);
  if (stored) return { sandbox_uid: lease.id, view: stored.view, isStored: true, artifact_id: stored.found?.source.id };
  const news = lease.status === 'terminated' ? 'has ended, and' : 'is ending, and so far';
  throw new Refusal('not_found', `The machine ${news} ${JSON.stringify(path)} was not kept. Read "." to see what was.`);
}

/** The latest save first. Jobs' outputs count too, since a rescue leaves out what they hold. */
async function listKeptFolders({ store }: ProjectContext, lease: Lease): Promise<Mount[]> {
  const workdir = leaseWorkdir(lease.state);
  const artifacts = (await store.files.artifactsFromMachine(lease.id, MOST_JOBS)).filter(isDownloadable);
  artifacts.sort((a, b) => (b.saved_at ?? b.created_at) - (a.saved_at ?? a.created_at));
  const mounts: Mount[] = [];
  for (const source of artifacts) {
    const folder = source.job_id === null ? workdir : parseSpec(await store.jobs.get(source.job_id)).outputs;
    if (folder && isWithin(workdir, folder)) mounts.push({ source, folder: posix.relative(workdir, folder) || '.' });
  }
  return mounts;
}
