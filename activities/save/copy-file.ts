import { Refusal } from '../../contract/errors';
import type { Machine } from '../../machine/ssh/pool';
import type { Store } from '../../store';
import type { FileRow } from '../../store/records/files';
import { restoreOntoMachine } from './restore';
import { saveFolderFromMachine, saveObjectFromMachine } from './save-object';
import type { Progress } from './transfer';

/** One try at copying a file. Neither end shows the file until all of it is there. */
export interface FileCopy {
  store: Store;
  machine: Machine;
  file: FileRow;
  /** The job's. */
  id: string;
  workdir: string;
  /** Within the workspace. */
  path: string;
  signal: AbortSignal;
  onProgress(progress: Progress): void;
}

/** It goes on where an earlier try stopped. */
export async function copyOffMachine({ store, machine, file, ...where }: FileCopy): Promise<void> {
  const save = file.is_folder ? saveFolderFromMachine : saveObjectFromMachine;
  if (file.status === 'uploading') await save(store, machine, { ...where, objectId: file.id });
  const { status, error } = (await store.files.find(file.id)) ?? file;
  if (status !== 'available') throw new Refusal('not_found', `The storage object is ${status}. ${error ?? ''}`.trim());
}

/** So does this. */
export function copyOntoMachine({ store, machine, file, ...where }: FileCopy): Promise<void> {
  return restoreOntoMachine(store, machine, { ...where, source: file });
}
