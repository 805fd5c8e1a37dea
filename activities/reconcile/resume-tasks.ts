import { renewInputs } from '../../operations/tasks/inputs';
import type { Dependencies } from '../dependencies';

/**
 * Wakes every unfinished task, which makes up for any news that was lost, and keeps its inputs from expiring. Gives the
 * ids of those that needed a new workflow. A task keeps all that it knows in rows, so replacing one loses nothing.
 */
export async function resumeTasks(deps: Dependencies): Promise<string[]> {
  const { store, workflows, log } = deps;
  const resumed: string[] = [];
  for (const task of await store.tasks.listOpen()) {
    await renewInputs(deps, task.spec);
    const health = await workflows.health(task.id);
    if (health === 'failing') await workflows.client.workflow.getHandle(task.id).terminate('It was stuck.');
    await workflows.wakeTask(task);
    if (health === 'open') continue;
    log.warn({ task_id: task.id, health }, 'resuming a task from its rows');
    resumed.push(task.id);
  }
  return resumed;
}
