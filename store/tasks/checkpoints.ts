import { newId } from '../../contract/ids';
import { LIMITS } from '../../contract/limits';
import type { Db } from '../db/tables';
import type { FileRow } from '../records/files';
import { withProjectLock } from '../records/projects';
import { getTrial, type TrialRow, updateTrial } from './trials';

// A checkpoint is one whole save of a trial's folder, kept so that an attempt can go on from it. It is a row of `files`
// that no caller sees. It has the manifest that its artifact had at the time, and marks of its own on the same packs.

/** The `kind` of such a row. */
export const CHECKPOINT = 'checkpoint';

/** Stands for the checkpoint before the first: the empty folder that the trial began with. */
export const EMPTY_FOLDER = 'empty';

export type Checkpoints = Pick<TrialRow, 'checkpoint_id' | 'earlier_checkpoint_id' | 'fallback_checkpoint_id'>;

export const NO_CHECKPOINTS: Checkpoints = {
  checkpoint_id: null,
  earlier_checkpoint_id: null,
  fallback_checkpoint_id: null,
};

export interface NewCheckpoint {
  /** An attempt's artifact, as its whole save left it. */
  artifact: FileRow;
  /** If it does not, it takes the newest checkpoint's place, and the earlier one stays. */
  differsInMoreThanLogs: boolean;
  /** False for what a program left when it exited by itself. */
  mayBeHalfWritten: boolean;
}

/** Does nothing if the artifact has been saved into since, or if its job is no longer the trial's running attempt. */
export function keepCheckpoint(
  db: Db,
  { task_id, number }: Pick<TrialRow, 'task_id' | 'number'>,
  { artifact, differsInMoreThanLogs, mayBeHalfWritten }: NewCheckpoint,
): Promise<void> {
  return withProjectLock(db, artifact.project_id, async (tx) => {
    const trial = await getTrial(tx, task_id, number);
    const isCurrentAttempt = trial.state === 'running' && trial.job_id === artifact.job_id;
    const checkpoint_id = isCurrentAttempt ? await copySave(tx, artifact) : undefined;
    if (checkpoint_id === undefined) return;
    const isProgress = differsInMoreThanLogs || (trial.checkpoint_id === null && Boolean(artifact.file_count));
    if (isProgress && trial.spot_losses > 0) await updateTrial(tx, trial, { spot_losses: 0 });
    const earlier = differsInMoreThanLogs ? trial.checkpoint_id : trial.earlier_checkpoint_id;
    await replaceCheckpoints(tx, trial, {
      checkpoint_id,
      earlier_checkpoint_id: earlier ?? (mayBeHalfWritten && artifact.file_count ? EMPTY_FOLDER : null),
      fallback_checkpoint_id: trial.fallback_checkpoint_id,
    });
  });
}

/** Leaves the checkpoints that the trial no longer names for the sweep to remove. */
export async function replaceCheckpoints(tx: Db, trial: TrialRow, next: Checkpoints): Promise<void> {
  const before = [trial.checkpoint_id, trial.earlier_checkpoint_id, trial.fallback_checkpoint_id];
  if (before.every((id) => id === null) && next.checkpoint_id === null) return;
  await updateTrial(tx, trial, next);
  const dropped = before.filter((id) => id !== null && !Object.values(next).includes(id));
  if (dropped.length === 0) return;
  await tx.updateTable('files').set({ status: 'deleted', expires_at: Date.now() }).where('id', 'in', dropped).execute();
}

async function copySave(tx: Db, { id: artifactId, manifest }: FileRow): Promise<string | undefined> {
  const source = await tx.selectFrom('files').selectAll().where('id', '=', artifactId).executeTakeFirst();
  const holdsThatSave = source?.manifest === manifest && ['uploading', 'available'].includes(source.status);
  if (!holdsThatSave) return undefined;

  const id = newId('chk');
  const { project_id, saved_at, file_count, saved_bytes } = source;
  const save = {
    manifest,
    saved_at,
    file_count,
    saved_bytes,
    save_number: 1,
    save_unfinished: 0,
    skipped: '[]',
  } as const;
  const times = { created_at: Date.now(), expires_at: Date.now() + LIMITS.keptMs };
  await tx
    .insertInto('files')
    .values({ id, project_id, name: id, kind: CHECKPOINT, is_folder: 1, status: 'available', ...save, ...times })
    .execute();
  const marks = tx
    .selectFrom('pack_marks')
    .select(({ cast, val }) => [cast<string>(val(id), 'text').as('file_id'), 'pack_id'])
    .where('file_id', '=', artifactId);
  await tx.insertInto('pack_marks').columns(['file_id', 'pack_id']).expression(marks).execute();
  return id;
}
