import type { FC } from 'hono/jsx';
import type { Task, TaskState } from '../../../contract/task';
import type { ProjectContext } from '../../../operations/context';
import { reportTask } from '../../../operations/tasks/read';
import type { Lease } from '../../../store/records/leases';
import type { TaskRow } from '../../../store/tasks/tasks';
import { toTask } from '../../views/task';
import type { ConsoleContext } from '../context';
import { humanize, usd } from '../format';
import { Badge, type Tone } from '../parts';

const TONES: Record<TaskState, Tone> = {
  queued: 'quiet',
  running: 'busy',
  succeeded: 'good',
  failed: 'bad',
  cancelled: 'quiet',
};

/** For a task or a trial. */
export const StateBadge: FC<{ state: TaskState }> = ({ state }) => <Badge tone={TONES[state]}>{humanize(state)}</Badge>;

export const describeReason = ({ reason }: Task): string | null =>
  reason && reason !== 'cancel' ? humanize(reason) : null;

/** Such as "1 failed, 4 running". Empty if all have succeeded. */
export const describeOtherTrials = ({ counts }: Task): string =>
  (['failed', 'cancelled', 'running', 'queued'] as const)
    .filter((state) => counts[state] > 0)
    .map((state) => `${counts[state]} ${state}`)
    .join(', ');

export const describeBudget = ({ budget_usd }: Task): string =>
  budget_usd === null ? 'no budget' : `of a ${usd(budget_usd)} budget`;

export const trialPath = (taskId: string, trial: number): string => `tasks/${taskId}/trials/${trial}`;

interface OpenedTask {
  context: ProjectContext;
  row: TaskRow;
  task: Task;
  liveMachines: Lease[];
}

/** The task that the URL names, in whichever project it is. */
export async function openTask(c: ConsoleContext): Promise<OpenedTask> {
  const { services } = c.var;
  const row = await services.store.tasks.get(c.req.param('task') ?? '');
  const [project, report] = await Promise.all([services.store.projects.get(row.project_id), reportTask(services, row)]);
  return {
    context: { ...services, project },
    row,
    task: toTask(services.links, report),
    liveMachines: report.liveMachines,
  };
}
