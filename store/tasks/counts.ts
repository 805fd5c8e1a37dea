import { isUnfinished, type TaskState } from '../../contract/task';
import type { Db, Tables } from '../db/tables';

export interface Move {
  from: TaskState;
  to: TaskState;
  /** Without this, every trial in the state `from` moves. */
  numbers?: number[];
  /** Leaves out the trials that have been given a slot. */
  onlyUnplaced?: boolean;
}

/**
 * The only way in which a trial's state changes, so that the task's counts always agree with its trials. Call it under
 * the project's lock. Gives how many moved.
 */
export async function moveTrials(
  tx: Db,
  task_id: string,
  { from, to, numbers, onlyUnplaced = false }: Move,
  columns: Partial<Tables['trials']> = {},
): Promise<number> {
  if (numbers?.length === 0) return 0;
  const { numUpdatedRows } = await tx
    .updateTable('trials')
    .set({ ...columns, state: to })
    .where((where) => where.and({ task_id, state: from }))
    .$if(numbers !== undefined, (query) => query.where('number', 'in', numbers ?? []))
    .$if(onlyUnplaced, (query) => query.where('sandbox_uid', 'is', null))
    .executeTakeFirstOrThrow();
  const moved = Number(numUpdatedRows);
  if (moved === 0) return 0;

  const ended = isUnfinished({ state: to }) ? 0 : moved;
  await tx
    .updateTable('tasks')
    .set((row) => ({ [from]: row(from, '-', moved), [to]: row(to, '+', moved), endings: row('endings', '+', ended) }))
    .$if(to === 'running', (query) => query.set({ state: 'running' }))
    .where('id', '=', task_id)
    .execute();
  return moved;
}
