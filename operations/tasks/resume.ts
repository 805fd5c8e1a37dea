import { isUnfinished } from '../../contract/task';
import type { ProjectContext, Repeatable } from '../context';
import { openSecrets } from '../projects/secrets';
import { resolveTrials, type TrialsOfTask } from './cancel';
import { renewInputs, requireInputs } from './inputs';
import { requireRentable } from './machines';

export interface ResumeRequest extends TrialsOfTask, Repeatable {
  /** The new total. */
  budget_usd?: number;
}

/** Queues again the trials that did not succeed. Each goes on from its last checkpoint, but for those in `afresh`. */
export async function resumeTask(
  context: ProjectContext,
  { idempotency_key, ...request }: ResumeRequest,
): Promise<{ afresh: number[] }> {
  const { store, workflows, project } = context;
  const { trials, budget_usd } = request;
  const call = store.calls.describe(project.id, 'task.resume', idempotency_key, request);
  const task = await resolveTrials(context, request);
  if (!(await store.calls.find(call))) {
    const needsFirstMachine = !isUnfinished(task) && task.state !== 'succeeded';
    if (needsFirstMachine) {
      await requireInputs(context, task.spec);
      await openSecrets(context, task.spec.secrets ?? []);
      await requireRentable(context, { ...task, budget_usd: budget_usd ?? task.budget_usd });
      await renewInputs(context, task.spec);
    }
    await store.tasks.resume(task, call, { numbers: trials, budget_usd });
  }
  const afresh = await store.trials.listWithLostCheckpoint(task.id);
  if (isUnfinished(await store.tasks.get(task.id))) await workflows.wakeTask(task);
  return { afresh };
}
