import { TaskState } from '../../contract/task';
import { PatientClient } from '../client/patient-client';
import type { JsonFlag } from '../flags';
import { printJson } from '../output/terminal';
import { findTask } from '../tasks/names';
import { noteSummary } from '../tasks/outcomes';
import { formatTrials, sortOrExplain, trialsToCsv } from '../tasks/table';
import { readResults } from '../tasks/trials';

interface ResultsFlags extends JsonFlag {
  sort?: string;
  state?: string;
  limit?: number;
  csv?: boolean;
}

export async function results(name: string | undefined, flags: ResultsFlags): Promise<void> {
  const { sort, limit, csv, json } = flags;
  if (csv && json) throw new Error('Give --csv or --json, but not both.');
  const state = parseState(flags.state);
  const client = new PatientClient();
  const all = await readResults(client, (await findTask(client, name)).task_id);
  const sorted = sortOrExplain(all.trials, sort);
  // A script that takes the first row for the best must not get trial 0 instead.
  if (sorted.problem) throw new Error(sorted.problem);
  const trials = sorted.trials.filter((trial) => !state || trial.state === state).slice(0, limit);

  if (json) return printJson({ ...all, trials });
  if (csv) process.stdout.write(trialsToCsv(trials));
  else console.log(formatTrials(trials, sort));
  noteSummary(all);
}

function parseState(typed: string | undefined): TaskState | undefined {
  const state = TaskState.optional().safeParse(typed?.trim().toLowerCase());
  if (!state.success) throw new Error(`--state: give one of ${TaskState.options.join(', ')}.`);
  return state.data;
}
