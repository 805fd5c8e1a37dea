import { invalid, Refusal } from '../../contract/errors';
import { isKept } from '../../contract/files';
import { WORKSPACE } from '../../contract/lease';
import { DAY_MS } from '../../contract/limits';
import type { TaskSpec } from '../../contract/task';
import { workspacePath } from '../../machine/files/paths';
import type { ProjectContext, ServiceContext } from '../context';
import { getArtifact } from '../files/artifacts';
import { getObject, type ObjectReference } from '../files/objects';

/** The sweep renews an unfinished task's inputs whenever they have less than this left. */
const KEPT_AHEAD_MS = 7 * DAY_MS;

export interface InputRequest extends ObjectReference {
  artifact_id?: string;
  path: string;
}

/** Fixes each input at the version that it has now. */
export async function resolveInputs(context: ProjectContext, inputs: InputRequest[] = []): Promise<TaskSpec['inputs']> {
  const resolved: TaskSpec['inputs'] = [];
  for (const [index, { artifact_id, path, ...reference }] of inputs.entries()) {
    const field = `inputs.${index}`;
    const namesObject = reference.name !== undefined || reference.object_id !== undefined;
    if (namesObject === (artifact_id !== undefined))
      throw invalid(field, 'give a name, an object_id or an artifact_id.');
    const file = artifact_id ? await getArtifact(context, artifact_id) : await getObject(context, reference);
    if (!isKept(file)) throw new Refusal('not_found', `${field}: it is ${file.status}, so no machine can be given it.`);
    const within = workspacePath(WORKSPACE, path, `${field}.path`);
    const namesFolder = within === '.' || path.endsWith('/');
    if (namesFolder && context.store.saves.tree(file).isSingleFile) {
      throw invalid(`${field}.path`, 'that input is one file, so give the name that it is to have.');
    }
    resolved.push({ fileId: file.id, path: within });
  }
  return resolved;
}

/** For a task that is resumed. Its inputs may have gone since it finished. */
export async function requireInputs({ store }: ServiceContext, { inputs }: TaskSpec): Promise<void> {
  for (const { fileId } of inputs) {
    const file = await store.files.find(fileId);
    if (file && isKept(file)) continue;
    throw new Refusal('not_found', `The task's input ${fileId} is ${file?.status ?? 'gone'}. Submit a new task.`);
  }
}

export async function renewInputs({ store }: ServiceContext, { inputs }: TaskSpec): Promise<void> {
  for (const { fileId } of inputs) {
    const expiry = (await store.files.find(fileId))?.expires_at;
    if (expiry && expiry < Date.now() + KEPT_AHEAD_MS)
      await store.files.keepUntil(fileId, Date.now() + 2 * KEPT_AHEAD_MS);
  }
}
