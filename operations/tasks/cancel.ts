import { invalid } from '../../contract/errors';
import { countTrials, isUnfinished } from '../../contract/task';
import type { TaskRow } from '../../store/tasks/tasks';
import type { ProjectContext } from '../context';

export interface TrialsOfTask {
  task_id: string;
  /** Without this, all of its trials are meant. */
  trials?: number[];
}

/** Gives the task, unless the request names a trial that it does not have. */
export async function resolveTrials({ store, project }: ProjectContext, request: TrialsOfTask): Promise<TaskRow> {
  const task = await store.tasks.get(request.task_id, project.id);
  if (request.trials?.length === 0) throw invalid('trials', 'name at least one, or leave it out to mean them all.');
  const count = countTrials({ counts: task });
  const unknown = request.trials?.find((number) => number >= count);
  if (unknown !== undefined)
    throw invalid('trials', `there is no trial ${unknown}. They are numbered 0 to ${count - 1}.`);
  return task;
}

/** Stops a task or some of its trials, and does not wait. The wish is stored first, so it holds if the signal is lost. */
export async function cancelTask(context: ProjectContext, request: TrialsOfTask): Promise<void> {
  const { store, workflows } = context;
  const task = await resolveTrials(context, request);
  if (!isUnfinished(task)) return;
  if (request.trials) await store.tasks.cancelTrials(task, request.trials);
  else await store.tasks.stop(task, { reason: 'cancel' });
  await workflows.wakeTask(task);
}
