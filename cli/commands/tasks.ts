import { countTrials, type Task, type TaskState } from '../../contract/task';
import { PatientClient } from '../client/patient-client';
import type { JsonFlag } from '../flags';
import { formatUsd, timeAgo } from '../output/format';
import { type Column, printTable } from '../output/table';
import { note, printJson } from '../output/terminal';

const COLUMNS: Column<Task>[] = [
  { title: 'TASK', cell: (task) => task.task_id },
  { title: 'STATE', cell: (task) => task.state },
  { title: 'SUCCEEDED', cell: (task) => `${task.counts.succeeded}/${countTrials(task)}`, right: true },
  { title: 'COST', cell: (task) => formatUsd(task.cost_usd), right: true },
  {
    title: 'BUDGET',
    cell: ({ budget_usd }) => (budget_usd === null ? null : formatUsd(budget_usd)),
    right: true,
    narrow: 'drop',
  },
  { title: 'MACHINES', cell: (task) => task.sandbox_uids.length, right: true, narrow: 'drop' },
  { title: 'CREATED', cell: (task) => timeAgo(task.created_at), right: true, narrow: 'drop' },
  { title: 'NAME', cell: (task) => task.name, narrow: 'cut' },
];

interface TasksFlags extends JsonFlag {
  state?: TaskState;
  experiment?: string;
  limit: number;
}

export async function tasks({ state, experiment, limit, json }: TasksFlags): Promise<void> {
  const listed = await new PatientClient().call('task.list', { state, experiment_id: experiment, limit });
  if (json) return printJson({ tasks: listed.tasks });
  if (listed.tasks.length === 0) return note('There is no such task. Start one with `merv-sandboxes submit`.');
  printTable(listed.tasks, COLUMNS);
  if (listed.next_page) note('There are older ones. Raise --limit to see them.');
}
