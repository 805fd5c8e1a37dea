import { isKept } from '../../contract/files';
import type { Machine } from '../../machine/ssh/pool';
import { baseReserveMs } from '../../operations/tasks/machines';
import type { FileRow } from '../../store/records/files';
import { ContentDamaged } from '../../store/saves/errors';
import { keepCheckpoint, type NewCheckpoint } from '../../store/tasks/checkpoints';
import type { TrialRow } from '../../store/tasks/trials';
import type { Dependencies } from '../dependencies';
import { saveTarget } from '../save/last-save';
import { withSession } from '../save/save';
import type { SaveTarget } from '../save/targets';
import { differsInMoreThanLogs, holdsMoment } from './compare-saves';
import { readMetrics } from './metrics';
import { awaitQuietMoment } from './quiet-moment';

/** A later try reads only what has changed since the one before, so it is far more likely to see one moment. */
const TRIES = 3;
const FREEZE_MS = 300_000;

export type Attempt = Pick<TrialRow, 'task_id' | 'number' | 'job_id'>;

/** Makes a whole save of an attempt the one that its trial would go on from. */
export async function adoptAsCheckpoint(
  { store }: Dependencies,
  attempt: Attempt,
  artifact: FileRow,
  { mayBeHalfWritten }: Pick<NewCheckpoint, 'mayBeHalfWritten'>,
): Promise<void> {
  const { checkpoint_id } = await store.trials.get(attempt.task_id, attempt.number);
  const newest = checkpoint_id === null ? undefined : await store.files.find(checkpoint_id);
  if (newest?.manifest === artifact.manifest) return;
  let differs = false;
  try {
    differs = newest !== undefined && isKept(newest) && (await differsInMoreThanLogs(store, newest, artifact));
  } catch (error) {
    // A damaged checkpoint is only replaced, so that the one before it stays.
    if (!(error instanceof ContentDamaged)) throw error;
  }
  await keepCheckpoint(store.db, attempt, { artifact, differsInMoreThanLogs: differs, mayBeHalfWritten });
}

/**
 * Saves a running trial's folder as it was at a quiet moment, and keeps that as its checkpoint. A folder that is never
 * quiet is still saved, for its results, but nothing is ever restored from such a save.
 */
export async function saveRunningTrial(
  deps: Dependencies,
  machine: Machine,
  target: SaveTarget,
  attempt: Attempt,
  signal: AbortSignal,
  onProgress: () => void,
): Promise<{ movedBytes: number }> {
  const { store, settings } = deps;
  const { tree } = target;
  const until = Date.now() + Math.min(settings.timings.saveEveryMs, settings.timings.stallMs / 2);
  let movedBytes = 0;
  let savingMs = 0;
  const save = async (folder: string): Promise<FileRow | undefined> => {
    const startedAt = performance.now();
    const result = await saveTarget(deps, machine, { ...target, tree: { ...tree, folder } }, signal, onProgress);
    movedBytes += result.movedBytes;
    savingMs = Math.max(savingMs, Math.ceil(performance.now() - startedAt));
    return result.whole ? store.files.find(target.artifact.id) : undefined;
  };

  let obstacle: string | null = 'its files changed each time that they were saved';
  for (let tries = 0; tries < TRIES && obstacle !== null; tries++) {
    const moment = await withSession(machine, { ...tree, signal }, (session) =>
      awaitQuietMoment(session, tree, { until, signal }),
    );
    if ('restlessPath' in moment) {
      obstacle = `its folder is never quiet for 3 s, as at ${JSON.stringify(moment.restlessPath)}`;
      await save(tree.folder);
      break;
    }
    // Hard links keep the files readable while the trial goes on and deletes its older checkpoints.
    const frozen = await machine.call('trial', ['freeze', tree.folder], { timeoutMs: FREEZE_MS });
    const artifact = await save(frozen.toString());
    if (artifact && (await holdsMoment(store, artifact, moment))) {
      await adoptAsCheckpoint(deps, attempt, artifact, { mayBeHalfWritten: true });
      obstacle = null;
    }
  }

  const task = await store.tasks.get(attempt.task_id);
  const job = await store.jobs.get(attempt.job_id ?? '');
  const artifact = await store.files.find(target.artifact.id);
  await store.tasks.raiseReserve(task.id, baseReserveMs(deps, task.spec) + savingMs);
  await store.trials.noteSave(attempt, {
    detail: obstacle && `Warning: its latest save is no checkpoint to go on from, because ${obstacle}.`,
    ...(artifact?.saved_at ? { artifact_id: artifact.id, metrics: await readMetrics(deps, task, job, artifact) } : {}),
  });
  return { movedBytes };
}
