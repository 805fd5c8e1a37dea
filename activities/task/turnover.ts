import { errorMessage } from '../../contract/errors';
import type { TaskView } from '../../contract/task-view';
import type { JobRow } from '../../store/records/jobs';
import { decide } from '../../workflows/task/decide';
import type { Step } from '../../workflows/task/steps';
import type { Dependencies } from '../dependencies';
import { viewTask } from './review';
import { settleAttempt } from './settle';
import { startAttempt } from './start';

// The routine steps between two trials are taken where the news arises, because a round through the task's workflow
// would leave the slot empty for twice as long. They follow the workflow's own `decide`, and are safe to repeat. Whatever
// else is due, or was left half done, is the workflow's to do once it is told.

/** A trial as short as this is settled without its task's workflow, which would cost a good part of the trial's time. */
const SHORT_TRIAL_MS = 10_000;
/** The workflow still hears of every so many short trials, so that Temporal UI shows the task's progress. */
const TRIALS_PER_REPORT = 50;
/** After each start, and after losing a trial to another slot, stock is taken again. Past this many, the task takes over. */
const MOST_ROUNDS = 4;

function listDueSteps({ settings }: Dependencies, view: TaskView): Step[] {
  return decide(view, { now: Date.now(), timings: settings.timings }).steps;
}

/** `steps` gives false if the task has more to decide. If they fail, the task takes them in its own time. */
async function takeOrLeaveToTask(deps: Dependencies, task_id: string, steps: () => Promise<boolean>): Promise<void> {
  const isAllDone = await steps().catch((error: unknown) => {
    deps.log.warn({ task_id, error: errorMessage(error) }, "a step between two trials is left to the task's workflow");
    return false;
  });
  if (!isAllDone) await deps.workflows.tellTask(task_id);
}

/** Gives the slot of an attempt whose command has ended to the next trial. */
export async function refillSlot(deps: Dependencies, { task_id, sandbox_uid }: JobRow): Promise<void> {
  if (task_id !== null) await takeOrLeaveToTask(deps, task_id, () => startDueTrials(deps, task_id, sandbox_uid));
}

/** Starts the trials that are due on one machine. False if the task has more to decide. */
async function startDueTrials(deps: Dependencies, taskId: string, uid: string): Promise<boolean> {
  const { store } = deps;
  const task = await store.tasks.get(taskId);
  const context = { ...deps, project: await store.projects.get(task.project_id) };
  for (let round = 0; round < MOST_ROUNDS; round++) {
    // Others are starting the trials that are claimed, and settling those that have ended.
    const steps = listDueSteps(deps, { ...(await viewTask(deps, taskId)), claimed: [], ended: [] });
    const start = steps.find((step) => step.do === 'start' && step.uid === uid);
    if (start?.do !== 'start') return steps.length === 0;
    if ((await startAttempt(context, task, start.trial, uid)) === 'needs_decision') return false;
  }
  return false;
}

/** Tells a job's task, if it has one, that the job has ended. */
export async function reportToTask(deps: Dependencies, job: JobRow): Promise<void> {
  const { task_id, trial, state, started_at, finished_at } = job;
  if (task_id === null) return;
  const wasShort = started_at !== null && finished_at !== null && finished_at - started_at < SHORT_TRIAL_MS;
  const isRoutine = trial !== null && trial % TRIALS_PER_REPORT !== 0 && state === 'succeeded' && wasShort;
  if (!isRoutine) return deps.workflows.tellTask(task_id);
  await takeOrLeaveToTask(deps, task_id, async () => {
    await settleAttempt(deps, await deps.store.tasks.get(task_id), trial);
    return listDueSteps(deps, await viewTask(deps, task_id)).length === 0;
  });
}
