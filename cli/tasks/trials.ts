import { LIMITS } from '../../contract/limits';
import { countTrials, type Failure, type Task, type Trial } from '../../contract/task';
import type { PatientClient } from '../client/patient-client';
import type { TrialFlag } from '../flags';

/** A task with all of its trials, or all that were asked for. */
export type Results = Task & { trials: Trial[]; failures: Failure[] };

/** Reads the trials in their order, which never changes, so that paging a running task misses none. */
export async function readResults(client: PatientClient, task_id: string, { trial }: TrialFlag = {}): Promise<Results> {
  const wanted = trial && new Set(trial);
  const end = trial ? Math.max(...trial) + 1 : LIMITS.trialsPerTask;
  const trials: Trial[] = [];
  // With no filter, a page is named by the number of its first trial.
  for (let first = trial ? Math.min(...trial) : 0; ; first += LIMITS.listLength) {
    const reply = await client.call('task.get', { task_id, page: String(first), limit: end - first });
    const { hint: _hint, next: _next, next_page, failures = [], ...task } = reply;
    const count = countTrials(task);
    if (trial && end > count)
      throw new Error(`--trial: ${task_id} has no trial ${end - 1}. They are numbered 0 to ${count - 1}.`);
    trials.push(...(task.trials ?? []).filter((each) => !wanted || wanted.has(each.trial)));
    if (!next_page || first + LIMITS.listLength >= end) return { ...task, trials, failures };
  }
}
