import { LIMITS } from '../../contract/limits';
import type { Task } from '../../contract/task';
import { findJobOrMachineByName, idContains, isId, listLiveMachines, requireName } from '../client/names';
import type { PatientClient } from '../client/patient-client';
import type { TrialFlag } from '../flags';
import { shortList } from '../output/format';

// Finds the task that a person means, and never guesses between two.

/** How many of the newest tasks are searched, besides the unfinished ones, for one that is not named by its full id. */
const RECENT_TASKS_SEARCHED = 100;

async function listUnfinishedTasks(client: PatientClient): Promise<Task[]> {
  // In the order of a task's life, so that one which starts meanwhile is not missed.
  const queued = await client.call('task.list', { state: 'queued', limit: LIMITS.listLength });
  const running = await client.call('task.list', { state: 'running', limit: LIMITS.listLength });
  return withoutRepeats([...queued.tasks, ...running.tasks]);
}

const withoutRepeats = (tasks: Task[]): Task[] => [...new Map(tasks.map((task) => [task.task_id, task])).values()];

function atMostOneTask(tasks: Task[], problem: string): Task | undefined {
  const names = tasks.map(({ task_id, name, state }) => `${task_id} (${name}, ${state})`);
  if (tasks.length > 1) throw new Error(`${problem} Name one: ${shortList(names)}.`);
  return tasks[0];
}

async function findTaskByName(client: PatientClient, name: string): Promise<Task | undefined> {
  if (isId('tsk', name.toLowerCase())) return client.call('task.get', { task_id: name.toLowerCase(), limit: 0 });
  const { tasks: recent, next_page } = await client.call('task.list', { limit: RECENT_TASKS_SEARCHED });
  const searched = next_page ? withoutRepeats([...recent, ...(await listUnfinishedTasks(client))]) : recent;
  const matching = searched.filter((task) => task.name === name || idContains(task.task_id, name));
  return atMostOneTask(matching, `Several tasks match "${name}".`);
}

/** With no name it is the only unfinished task, or with none unfinished, the newest. */
export async function findTask(client: PatientClient, typed: string | undefined): Promise<Task> {
  if (typed !== undefined) {
    const named = await findTaskByName(client, requireName(typed));
    if (named) return named;
    throw new Error(`No task is called "${typed.trim()}". \`merv-sandboxes tasks\` lists them.`);
  }
  const unfinished = atMostOneTask(await listUnfinishedTasks(client), 'Several tasks are unfinished.');
  const found = unfinished ?? (await client.call('task.list', { limit: 1 })).tasks[0];
  if (found) return found;
  throw new Error('There is no task. Start one with `merv-sandboxes submit`.');
}

/** For a command that also takes a job or a machine. Undefined if one of those is meant. */
export async function findTaskIfMeant(
  client: PatientClient,
  typed: string | undefined,
  { trial }: TrialFlag,
): Promise<Task | undefined> {
  if (trial) return findTask(client, typed);
  if (typed === undefined) return findOnlyWork(client);
  const name = requireName(typed);
  const hasPrefix = (prefix: string): boolean => isId(prefix, name.toLowerCase());
  if (hasPrefix('job') || hasPrefix('sbx')) return undefined;
  const task = await findTaskByName(client, name);
  if (!task || hasPrefix('tsk')) return task;

  // A task that is named after its own experiment is one thing, and not two.
  if (task.experiment_id === name && !(await hasOtherMachines(client, task, name))) return task;
  const other = await findJobOrMachineByName(client, name);
  if (!other) return task;
  const otherId = 'job_id' in other ? other.job_id : other.sandbox_uid;
  throw new Error(`"${name}" could mean ${task.task_id} or ${otherId}. Name one by its id.`);
}

/** Whether a machine that is not the task's is live, in that experiment or else anywhere. */
async function hasOtherMachines(client: PatientClient, task: Task, experiment?: string): Promise<boolean> {
  const live = await listLiveMachines(client);
  const { sandbox_uids } = await client.call('task.get', { task_id: task.task_id, limit: 0 });
  return live.some(
    ({ sandbox_uid, active_experiment_ids }) =>
      !sandbox_uids.includes(sandbox_uid) && (experiment === undefined || active_experiment_ids.includes(experiment)),
  );
}

/** The unfinished task, if nothing else is going on. */
async function findOnlyWork(client: PatientClient): Promise<Task | undefined> {
  const task = atMostOneTask(await listUnfinishedTasks(client), 'Several tasks are unfinished.');
  if (task && (await hasOtherMachines(client, task)))
    throw new Error(`${task.task_id} is unfinished, and another machine is live. Name the task, a job or a machine.`);
  return task;
}
