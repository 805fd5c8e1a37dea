import { invalid, Refusal } from '../../contract/errors';
import { isKept, type ObjectKind } from '../../contract/files';
import { newId } from '../../contract/ids';
import { LIMITS } from '../../contract/limits';
import type { Page, PageRequest } from '../../store/db/page';
import { ARTIFACT, type FileRow, isDownloadable, isFolder, type NewFile } from '../../store/records/files';
import type { ProjectContext } from '../context';
import { getArtifact, notAvailable } from './artifacts';
import { nameAfterFile, nameAfterFolder, requireFileName } from './names';

/** Names an object by its id, or by its name. A name with no version means the newest that is available. */
export interface ObjectReference {
  object_id?: string;
  name?: string;
  version?: number;
}

export interface NewObjectRequest {
  path: string;
  kind: (typeof ObjectKind.options)[number];
  folder?: boolean;
  name?: string;
  sha256?: string;
  size_bytes?: number;
}

/** Names an object, or else an artifact. */
export interface StoredReference extends ObjectReference {
  artifact_id?: string;
}

export interface FetchRequest extends StoredReference {
  /** The name that a file is to have, or the folder that is to have a folder's contents. */
  path: string;
}

export interface ChangeObjectRequest {
  object_id?: string;
  artifact_id?: string;
  action: 'pin' | 'unpin' | 'renew' | 'delete';
}

export function draftObject({ project }: ProjectContext, request: NewObjectRequest): NewFile {
  const { path, kind, folder, sha256, size_bytes } = request;
  const name = request.name ?? (folder ? nameAfterFolder(path) : nameAfterFile(path)).trim();
  if (folder && (sha256 !== undefined || size_bytes !== undefined))
    throw invalid(
      sha256 ? 'sha256' : 'size_bytes',
      'a folder takes neither sha256 nor size_bytes. Each of its files is hashed.',
    );
  requireObjectSize(size_bytes ?? 0);
  return { id: newId('obj'), project_id: project.id, kind, name, is_folder: folder ? 1 : 0, sha256, size_bytes };
}

export function requireObjectSize(bytes: number): void {
  if (bytes > LIMITS.objectBytes)
    throw new Refusal('too_large', 'An object of one file may have at most 50 GiB. Store its folder instead.');
}

/** Makes the row of an object whose bytes are still to be uploaded. A file's must match its hash and size. */
export async function createObjectUpload(context: ProjectContext, request: NewObjectRequest): Promise<FileRow> {
  const draft = draftObject(context, request);
  for (const field of ['sha256', 'size_bytes'] as const) {
    if (request.folder || request[field] !== undefined) continue;
    throw invalid(
      field,
      'a file on your side needs sha256 and size_bytes, and a folder needs folder: true. One on a machine needs sandbox_uid.',
    );
  }
  return context.store.files.create(draft);
}

export async function getObject(context: ProjectContext, reference: ObjectReference): Promise<FileRow> {
  const file = await lookUp(context, reference);
  const isOwnObject = file?.project_id === context.project.id && file.kind !== ARTIFACT;
  if (isOwnObject && agreesWith(file, reference)) return context.store.files.checked(file);
  throw new Refusal(
    'not_found',
    'This project has no such object, or none that is available. storage.find lists them.',
  );
}

function lookUp({ store, project }: ProjectContext, reference: ObjectReference): Promise<FileRow | undefined> {
  const { object_id, name, version } = reference;
  if (object_id !== undefined) return store.files.find(object_id);
  if (name !== undefined) return store.files.byName(project.id, name, version);
  throw invalid('object_id', 'give it, or a name. storage.find shows both.');
}

/** A name or a version that is given beside an id must be that object's. */
function agreesWith(file: FileRow, { name, version }: ObjectReference): boolean {
  const nameAgrees = name === undefined || name === file.name;
  const versionAgrees = version === undefined || version === file.version;
  return nameAgrees && versionAgrees;
}

function getStored(context: ProjectContext, { artifact_id, ...reference }: StoredReference): Promise<FileRow> {
  if (artifact_id === undefined) return getObject(context, reference);
  const namesObject = [reference.object_id, reference.name, reference.version].some((part) => part !== undefined);
  if (namesObject) throw invalid('artifact_id', 'give either it or an object, and not both.');
  return getArtifact(context, artifact_id);
}

/** An artifact that is still being saved into gives its last save. */
export async function getFileToFetch(context: ProjectContext, request: FetchRequest): Promise<FileRow> {
  const file = await getStored(context, request);
  if (!isDownloadable(file)) throw notAvailable(file);
  if (!isFolder(file)) requireFileName(request.path);
  return file;
}

export function listObjects({ store, project }: ProjectContext, page: PageRequest): Promise<Page<FileRow>> {
  return store.files.objects(project.id, page);
}

export async function changeObject(context: ProjectContext, request: ChangeObjectRequest): Promise<FileRow> {
  const { files } = context.store;
  const { action, ...reference } = request;
  if (reference.object_id === undefined && reference.artifact_id === undefined)
    throw invalid('object_id', 'give it, or an artifact_id. storage.find and artifact.list show them.');
  const file = await getStored(context, reference);
  const isBeingSaved = file.kind === ARTIFACT && file.status === 'uploading' && file.sandbox_uid !== null;
  if (isBeingSaved)
    throw invalid('artifact_id', 'it is still being saved into. Wait until its job or machine has ended.');
  if (action !== 'delete' && !isKept(file)) throw notAvailable(file);
  const isPinned = file.expires_at === null;
  const renewedUntil = Date.now() + LIMITS.keptMs;
  switch (action) {
    case 'delete':
      await requireNoTaskNeeds(context, file);
      await files.remove(file.id);
      break;
    case 'pin':
      await files.keepUntil(file.id, null);
      break;
    case 'unpin':
      if (isPinned) await files.keepUntil(file.id, renewedUntil);
      break;
    case 'renew':
      if (!isPinned) await files.keepUntil(file.id, renewedUntil);
      break;
  }
  return getStored(context, reference);
}

async function requireNoTaskNeeds({ store }: ProjectContext, file: FileRow): Promise<void> {
  const taskId = await store.tasks.findUserOfInput(file.id);
  if (taskId === undefined) return;
  throw invalid('action', `it is an input of ${taskId}, which is not finished. Wait for that, or cancel it.`);
}
