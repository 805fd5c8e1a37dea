import { posix } from 'node:path';
import { Refusal } from '../../contract/errors';
import { LIMITS } from '../../contract/limits';
import type { Machine } from '../../machine/ssh/pool';
import type { Store } from '../../store';
import { takesSaves } from '../../store/saves';
import { classifyError, closeSave, type SaveRequest, saveFromMachine } from './save';

export interface ObjectRequest extends Pick<SaveRequest, 'workdir' | 'signal' | 'onProgress'> {
  objectId: string;
  /** Relative to `workdir`. */
  path: string;
}

/**
 * Copies one file into a storage object that is `uploading`, and makes it available. It throws as `saveFromMachine`
 * does, and the next call goes on where this one stopped. After a `Refusal`, the caller fails the object.
 */
export async function saveObjectFromMachine(store: Store, machine: Machine, request: ObjectRequest): Promise<void> {
  const { objectId, path, ...rest } = request;
  const tree = { folder: request.workdir, paths: [path], maxBytes: LIMITS.objectBytes };
  const { whole, lacking } = await saveFromMachine(store, machine, { ...rest, ...tree, artifactId: objectId });
  if (!whole) throw new Refusal('invalid_input', `${path} could not be copied. ${lacking[0]?.reason ?? ''}`.trim());
  await store.saves.closeAsFile(objectId, path).catch((error) => Promise.reject(classifyError(error)));
}

/** The same for a folder. The object is closed as an artifact is, and so may be `partial`. */
export async function saveFolderFromMachine(store: Store, machine: Machine, request: ObjectRequest): Promise<void> {
  const { objectId, path, ...rest } = request;
  const tree = { folder: posix.join(request.workdir, path), paths: ['.'] };
  // An earlier try may have got as far as closing the object.
  const object = await store.files.find(objectId);
  if (object && takesSaves(object)) await saveFromMachine(store, machine, { ...rest, ...tree, artifactId: objectId });
  await closeSave(store, objectId);
}
