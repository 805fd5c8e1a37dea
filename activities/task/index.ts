import { type ErrorBody, Refusal } from '../../contract/errors';
import { isUnfinished, type TaskReason } from '../../contract/task';
import type { TaskView } from '../../contract/task-view';
import { iso } from '../../contract/time';
import type { ProjectContext } from '../../operations/context';
import { cancelJob } from '../../operations/jobs/cancel';
import { giveMachineBack, type MachineOrder, rentTaskMachine } from '../../operations/tasks/machines';
import { reportTask } from '../../operations/tasks/read';
import { roundUsd } from '../../store/spend/ledger';
import type { TaskRow } from '../../store/tasks/tasks';
import type { GiveBackRequest } from '../../workflows/messages';
import type { Dependencies } from '../dependencies';
import { announce } from '../webhooks';
import { prepareMachine } from './prepare';
import { liftBlocks } from './proof';
import { viewTask } from './review';
import { settleAttempt } from './settle';
import { startAttempt } from './start';

/** The steps of a task's workflow. They rent and launch through the same operations as the tools. */
export function taskActivities(deps: Dependencies) {
  const { store, log } = deps;

  async function open(id: string): Promise<[Dependencies & ProjectContext, TaskRow]> {
    const task = await store.tasks.get(id);
    return [{ ...deps, project: await store.projects.get(task.project_id) }, task];
  }

  return {
    async reviewTask(id: string): Promise<TaskView> {
      await liftBlocks(deps, id);
      return viewTask(deps, id);
    },

    /** A refusal is a result and not an error, or Temporal would retry it. */
    async rentForTask(id: string, order: MachineOrder): Promise<ErrorBody | null> {
      try {
        await rentTaskMachine(...(await open(id)), order);
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        const taskIsOver = error.code === 'not_running';
        if (taskIsOver) return null;
        await store.tasks.noteDetail(id, `No further machine can be rented now. ${error.message}`);
        return { code: error.code, message: error.message, details: { limit: error.details.limit } };
      }
      await store.tasks.noteDetail(id, null);
      return null;
    },

    prepareMachine: async (id: string, uid: string): Promise<void> => prepareMachine(...(await open(id)), uid),

    /** False if the trial did not start, so that the task has to decide again. */
    startAttempt: async (id: string, trial: number, uid: string): Promise<boolean> =>
      (await startAttempt(...(await open(id)), trial, uid)) === 'under_way',

    async cancelAttempt(id: string, number: number): Promise<void> {
      const [context] = await open(id);
      const { job_id, cancel_asked } = await store.trials.get(id, number);
      if (job_id !== null && cancel_asked) await cancelJob(context, job_id);
    },

    settleAttempt: async (id: string, trial: number): Promise<void> =>
      settleAttempt(deps, await store.tasks.get(id), trial),

    giveMachineBack: (uid: string, request: GiveBackRequest): Promise<void> => giveMachineBack(deps, uid, request),

    async stopTask(id: string, reason: TaskReason, detail: string | null): Promise<void> {
      await store.tasks.stop(await store.tasks.get(id), { reason, detail });
    },

    async finishTask(id: string): Promise<void> {
      await store.tasks.finish(await store.tasks.get(id));
    },

    async announceTask(task_id: string): Promise<void> {
      const { task, costUsd } = await reportTask(deps, await store.tasks.get(task_id));
      if (isUnfinished(task)) return;
      const { project_id, experiment_id, state, reason, queued, running, succeeded, failed, cancelled } = task;
      log.info({ task_id, state, reason }, 'task ended');
      await announce(deps, project_id, 'task.finished', [task_id, task.round], {
        task_id,
        experiment_id,
        state,
        reason,
        counts: { queued, running, succeeded, failed, cancelled },
        cost_usd: costUsd && roundUsd(costUsd),
        finished_at: iso(task.finished_at),
      });
    },
  };
}
