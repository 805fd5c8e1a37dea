import { findMachine, isArtifactId, isId } from '../client/names';
import { PatientClient } from '../client/patient-client';
import { isWhole, type Pulled, pullFiles, pullFromArtifact, pullJobOutputs } from '../client/pulling';
import type { JsonFlag, TrialFlag } from '../flags';
import { printJson } from '../output/terminal';
import { pullTrials } from '../tasks/pull';

interface PullFlags extends JsonFlag, TrialFlag {
  machine?: string;
  to: string;
}

export async function pull(words: string[], flags: PullFlags): Promise<void> {
  const client = new PatientClient();
  const [first, ...rest] = words;
  if (isId('tsk', first)) {
    const trials = await pullTrials(client, first, rest, flags);
    if (flags.json) printJson({ task_id: first, trials });
    if (!trials.every(isWhole)) process.exitCode = 1;
    return;
  }
  if (flags.trial) throw new Error("--trial needs a task's full id first. `merv-sandboxes tasks` lists them.");
  const pulled = await pullFromNamedSource(client, words, flags);
  if (flags.json) printJson(pulled);
  if (!isWhole(pulled)) process.exitCode = 1;
}

/** The first word names the source if it is a full id. Any shorter name could be a path. */
async function pullFromNamedSource(
  client: PatientClient,
  words: string[],
  { machine, to }: PullFlags,
): Promise<Pulled> {
  const [first, ...rest] = words;
  if (isId('job', first)) return pullJobOutputs(client, first, rest, to);
  if (isArtifactId(first)) return pullFromArtifact(client, first, rest, to);
  const startsWithMachine = isId('sbx', first);
  const target = await findMachine(client, startsWithMachine ? first : machine, { orLatest: true });
  return pullFiles(client, target, startsWithMachine ? rest : words, to);
}
