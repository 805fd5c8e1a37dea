import { z } from 'zod';
import { LIMITS } from '../../contract/limits';
import { Failure, isUnfinished, Task, Trial } from '../../contract/task';
import { iso } from '../../contract/time';
import { type TaskReport, type TrialsPage, taskCursor } from '../../operations/tasks/read';
import { roundUsd } from '../../store/spend/ledger';
import type { Links } from '../http/links';
import { type Advice, advice, joinHints } from './advice';
import { causeHint } from './cause';

export const TaskReply = Task.extend(advice);

export const TaskWithTrials = TaskReply.extend({
  trials: z.array(Trial).optional(),
  next_page: z.string().nullable().optional(),
  failures: z.array(Failure).optional(),
});

/** What a task that has no trial running is waiting for. */
function describeWait({ task, liveMachines }: TaskReport): string | null {
  if (!isUnfinished(task) || task.running > 0 || task.queued === 0 || liveMachines.length === 0) return null;
  if (liveMachines.some(({ status }) => status === 'running')) return 'Its machine is being prepared.';
  return liveMachines.every(({ state }) => state.term === null)
    ? 'It is waiting for capacity.'
    : 'Its machine is booting.';
}

export function toTask(links: Links, report: TaskReport): Task {
  const { task, costUsd, spotSavingsUsd } = report;
  const { queued, running, succeeded, failed, cancelled } = task;
  return {
    task_id: task.id,
    name: task.name,
    experiment_id: task.experiment_id,
    state: task.state,
    reason: isUnfinished(task) ? null : task.reason,
    detail: task.detail ?? describeWait(report),
    counts: { queued, running, succeeded, failed, cancelled },
    cost_usd: costUsd && roundUsd(costUsd),
    on_demand_cost_usd:
      costUsd === null || spotSavingsUsd === undefined ? undefined : roundUsd(costUsd + spotSavingsUsd),
    budget_usd: task.budget_usd,
    saved_bytes: report.savedBytes,
    sandbox_uids: report.liveMachines.map(({ id }) => id),
    rescued_artifact_ids: report.rescuedArtifactIds,
    created_at: iso(task.created_at),
    finished_at: iso(task.finished_at),
    cursor: taskCursor(task),
    wait_url: links.wait(task.id, task.id),
  };
}

/** `readArguments` are those of the `task.get` call that is being answered, which the next one repeats. */
export function taskAdvice({ task }: TaskReport, readArguments: object = {}): Advice {
  if (isUnfinished(task)) {
    return {
      hint:
        task.reason === null
          ? 'It goes on without you. Wait with the next call, or sleep on wait_url.'
          : 'It is stopping.',
      next: { tool: 'task.get', arguments: { task_id: task.id, ...readArguments, wait_seconds: LIMITS.waitSeconds } },
    };
  }
  return {
    hint: joinHints(
      task.succeeded + task.failed > 0 && "artifact.get has each trial's files.",
      task.state !== 'succeeded' && 'task.resume queues the trials that did not succeed again, from their last saves.',
    ),
  };
}

export const toTaskReply = (links: Links, report: TaskReport): z.infer<typeof TaskReply> => ({
  ...toTask(links, report),
  ...taskAdvice(report),
});

export function trialsHint({ isSortUnknown, nextPage, failures }: TrialsPage): string | undefined {
  const causes = new Set(failures.flatMap(({ cause }) => cause ?? []));
  return joinHints(
    ...[...causes].map((cause) => `Of a failure with the cause ${cause}: ${causeHint(cause)}`),
    isSortUnknown && 'No trial has a metric or a param of that name, so they are not sorted.',
    nextPage !== null && 'There are more trials: raise limit, or give next_page as page.',
  );
}
