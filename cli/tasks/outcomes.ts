import { stripVTControlCharacters } from 'node:util';
import {
  countTrials,
  type Failure,
  isSetupFailure,
  isUnfinished,
  type Task,
  type TaskReason,
  type Trial,
} from '../../contract/task';
import { formatUsd, shortList } from '../output/format';
import { describeRescue } from '../output/outcomes';
import { note } from '../output/terminal';
import type { Results } from './trials';

// How a task's progress and end are told to a person.

const STDERR_LINES_SHOWN = 5;

const REASONS: Record<TaskReason, string> = {
  trials_failed: 'failed',
  setup_failed: 'failed in its setup',
  no_capacity: 'found no machine',
  provision_failed: 'got no machine that became ready',
  spend_limit: 'reached a spend limit',
  execution_not_allowed: 'may no longer run',
  cancel: 'was cancelled',
};

/** Such as "3 of 9 succeeded, 1 failed, 4 running". */
export function describeCounts(task: Task): string {
  const others = (['failed', 'cancelled', 'running', 'queued'] as const)
    .filter((state) => task.counts[state] > 0)
    .map((state) => `${task.counts[state]} ${state}`);
  return [`${task.counts.succeeded} of ${countTrials(task)} succeeded`, ...others].join(', ');
}

export function describeCost({ cost_usd, budget_usd }: Task): string {
  const cost = cost_usd === null ? 'an unknown cost' : formatUsd(cost_usd);
  return budget_usd === null ? cost : `${cost} of ${formatUsd(budget_usd)}`;
}

export function describeTaskEnd(task: Task): string {
  const { task_id, state, reason, detail, on_demand_cost_usd } = task;
  const outcome = isUnfinished(task) ? `is ${state}` : ((reason && REASONS[reason]) ?? state);
  const onDemand = on_demand_cost_usd === undefined ? '' : ` (${formatUsd(on_demand_cost_usd)} on demand)`;
  return `${task_id} ${outcome}: ${describeCounts(task)}, for ${describeCost(task)}${onDemand}. ${detail ?? ''}`.trim();
}

export function describeTrialEnd({ trial, state, exit_code, detail }: Trial): string {
  const code = state === 'failed' && exit_code !== null ? ` with exit code ${exit_code}` : '';
  return `Trial ${trial} ${state === 'cancelled' ? 'was cancelled' : state}${code}. ${detail ?? ''}`.trim();
}

export const describeNextSteps = ({ task_id }: Task): string[] => [
  `${task_id} goes on, and gives its machines back by itself.`,
  `  Follow it:    merv-sandboxes wait ${task_id}`,
  `  Its table:    merv-sandboxes results ${task_id}`,
  `  Get results:  merv-sandboxes pull ${task_id}`,
  `  Stop it:      merv-sandboxes cancel ${task_id}`,
];

function noteFailure({ count, trials, exit_code, cause, detail, job_id, stderr_tail }: Failure): void {
  const unnamed = count > trials.length ? ` of ${count}` : '';
  const who = isSetupFailure({ count })
    ? 'The setup'
    : `Trial${count === 1 ? '' : 's'} ${shortList(trials.map(String))}${unnamed}`;
  const code = exit_code === null ? '' : ` with exit code ${exit_code}`;
  note(`${who} failed${code}${cause ? ` (${cause.replaceAll('_', ' ')})` : ''}. ${detail ?? ''}`.trim());
  const lines = stripVTControlCharacters(stderr_tail)
    .split(/[\r\n]+/)
    .filter((line) => line.trim());
  for (const line of lines.slice(-STDERR_LINES_SHOWN)) note(`  | ${line}`);
  if (job_id) note(`  See all of it: merv-sandboxes logs ${job_id}`);
}

/** What goes under a table of results: what failed, how the task stands, and what can be done next. */
export function noteSummary(results: Results): void {
  const { task_id, state, reason, failures, rescued_artifact_ids } = results;
  for (const failure of failures) noteFailure(failure);
  note(describeTaskEnd(results));
  if (isUnfinished(results)) return;
  if (results.trials.some(({ artifact_id }) => artifact_id)) note(`Get its files with: merv-sandboxes pull ${task_id}`);
  for (const artifact_id of rescued_artifact_ids) note(describeRescue(artifact_id));
  const budget = reason === 'spend_limit' && results.budget_usd !== null ? ' --budget <a higher total>' : '';
  if (state !== 'succeeded') note(`Run the rest from their last saves with: merv-sandboxes resume ${task_id}${budget}`);
}
