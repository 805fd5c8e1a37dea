import { posix } from 'node:path';
import { invalid, Refusal } from '../../contract/errors';
import { newId } from '../../contract/ids';
import { inTime } from '../../contract/in-time';
import type { ViewRange } from '../../contract/view';
import type { Page, PageRequest } from '../../store/db/page';
import { ARTIFACT, type ArtifactFilter, type FileRow, isDownloadable } from '../../store/records/files';
import type { FileEntry } from '../../store/saves/manifest';
import type { ProjectContext } from '../context';
import { nameAfterFile } from './names';
import { type StoredView, viewStored } from './stored-view';

const FIRST_FILES = 20;
const FIRST_FILES_MS = 5000;

export interface ArtifactUploadRequest {
  path: string;
  title?: string;
  experiment_id?: string;
}

/** Makes the row of an artifact whose bytes are still to be uploaded. */
export async function createArtifactUpload(
  { store, project }: ProjectContext,
  { path, title, experiment_id }: ArtifactUploadRequest,
): Promise<FileRow> {
  const name = nameAfterFile(path);
  if (experiment_id !== undefined) await store.experiments.use(project, experiment_id);
  return store.files.create({ id: newId('art'), project_id: project.id, kind: ARTIFACT, name, title, experiment_id });
}

export async function getArtifact({ store, project }: ProjectContext, artifactId: string): Promise<FileRow> {
  const file = await store.files.find(artifactId);
  if (file?.project_id === project.id && file.kind === ARTIFACT) return store.files.checked(file);
  throw new Refusal('not_found', 'This project has no artifact with that artifact_id. artifact.list shows them.');
}

export async function listArtifacts(
  { store, project }: ProjectContext,
  { limit, page, ...filter }: ArtifactFilter & PageRequest,
): Promise<Page<FileRow>> {
  if (filter.sandbox_uid !== undefined) await store.leases.get(filter.sandbox_uid, project.id);
  if (filter.task_id !== undefined) await store.tasks.get(filter.task_id, project.id);
  return store.files.artifacts(project.id, filter, { limit, page });
}

/** Null if they cannot be read now, which must not hide what the artifact's row says. */
export async function listFirstFiles(
  { store }: ProjectContext,
  artifact: FileRow,
  most = FIRST_FILES,
): Promise<FileEntry[] | null> {
  if (!isDownloadable(artifact)) return [];
  async function list(): Promise<FileEntry[]> {
    const files: FileEntry[] = [];
    for await (const entry of store.saves.tree(artifact, AbortSignal.timeout(FIRST_FILES_MS)).entries()) {
      if (entry.kind === 'file') files.push(entry);
      if (files.length === most) break;
    }
    return files;
  }
  return inTime(list(), FIRST_FILES_MS).catch(() => null);
}

/** Views a path within an artifact, or within a storage object. */
export async function viewArtifact(
  context: ProjectContext,
  id: string,
  typedPath: string,
  range: ViewRange,
): Promise<StoredView & { artifact: FileRow }> {
  const file = await context.store.files.find(id);
  const isOwnObject = file?.project_id === context.project.id && file.version !== null;
  const artifact = isOwnObject ? file : await getArtifact(context, id);
  const path = posix.normalize(typedPath.replace(/^\/workspace(\/|$)|^\/$/, './')).replace(/(.)\/$/, '$1');
  if (/^(\/|\.\.(\/|$))/.test(path)) throw invalid('path', 'it leads outside the artifact. Give one as in its files.');
  if (!isDownloadable(artifact)) throw notAvailable(artifact);
  const stored = await viewStored(context, [{ source: artifact, folder: '.' }], path, range);
  if (stored) return { ...stored, artifact };
  throw new Refusal(
    'not_found',
    `${id} has no ${JSON.stringify(path)}. Paths start inside what was saved, and "." lists that.`,
  );
}

export function notAvailable({ kind, status, error }: FileRow): Refusal {
  const [what, lister] = kind === ARTIFACT ? ['artifact', 'artifact.list'] : ['object', 'storage.find'];
  return new Refusal(
    'not_found',
    `That ${what} is ${status}, not available. ${error ?? `${lister} lists the others.`}`,
  );
}
