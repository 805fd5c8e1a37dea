/** The store itself could not take the bytes, as when its disk is full. */
export class StoreFailed extends Error {
  override readonly name = 'StoreFailed';
}

/** The database or the blob store does not answer. What was asked may or may not have been done: try again. */
export class StoreUnavailable extends Error {
  override readonly name = 'StoreUnavailable';

  constructor(
    readonly part: 'database' | 'blob store',
    why: string,
  ) {
    super(`The ${part} does not answer (${why}).`);
  }
}

/** Gives an error of the store's own as it is, and turns one of the file system into one. `what` is what could not be done. */
export function asStoreError(error: unknown, what: string): StoreFailed | StoreUnavailable {
  if (error instanceof StoreUnavailable || error instanceof StoreFailed) return error;
  const { code, name } = error as NodeJS.ErrnoException;
  return new StoreFailed(`The store could not ${what} (${FILE_SYSTEM_FAULTS[code ?? ''] ?? code ?? name}).`);
}

const FILE_SYSTEM_FAULTS: Record<string, string> = {
  ENOSPC: 'its disk is full',
  EDQUOT: 'its quota is used up',
  EROFS: 'its folder is read-only',
  EACCES: 'it may not use its folder',
  ENOENT: 'its folder is gone',
};
