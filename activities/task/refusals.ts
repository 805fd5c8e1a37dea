import { Refusal } from '../../contract/errors';
import type { TaskRow } from '../../store/tasks/tasks';
import type { Dependencies } from '../dependencies';

/**
 * For a job of the task that could not be launched. It throws again whatever may pass by itself, and stops the task for
 * what will not, such as a secret that was deleted. If it returns, the job never ran.
 */
export async function actOnRefusal({ store }: Dependencies, task: TaskRow, error: unknown): Promise<void> {
  if (!(error instanceof Refusal) || error.code === 'unavailable' || error.code === 'rate_limited') throw error;
  const machineHasEnded = error.code === 'not_running';
  if (machineHasEnded) return;
  const reason = error.code === 'execution_not_allowed' ? error.code : 'setup_failed';
  await store.tasks.stop(task, { reason, detail: error.message });
}
