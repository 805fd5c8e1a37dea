import { join, resolve } from 'node:path';
import type { Trial } from '../../contract/task';
import { NoDownload, NotInArtifact } from '../client/artifacts';
import type { PatientClient } from '../client/patient-client';
import { type Pulled, pullFromArtifact } from '../client/pulling';
import type { TrialFlag } from '../flags';
import { note, stopProgress } from '../output/terminal';
import { readResults } from './trials';

/** Each trial gets a folder of its own, under the task's id, so that no pull overwrites another task's results. */
export async function pullTrials(
  client: PatientClient,
  task_id: string,
  paths: string[],
  flags: TrialFlag & { to: string },
): Promise<(Pulled & { trial: number })[]> {
  const pulled = [];
  for (const trial of (await readResults(client, task_id, flags)).trials) {
    const folder = resolve(join(flags.to, task_id, String(trial.trial)));
    pulled.push({ trial: trial.trial, ...(await pullTrial(client, trial, paths, folder)) });
  }
  return pulled;
}

/** A trial that lacks the files does not keep the others from being pulled. */
async function pullTrial(client: PatientClient, trial: Trial, paths: string[], folder: string): Promise<Pulled> {
  let lacks = `Trial ${trial.trial} is ${trial.state}, and has saved nothing.`;
  try {
    if (trial.artifact_id) return await pullFromArtifact(client, trial.artifact_id, paths, folder);
  } catch (error) {
    if (!(error instanceof NotInArtifact || error instanceof NoDownload)) throw error;
    lacks = `Trial ${trial.trial}: ${error.message}`;
  }
  stopProgress();
  note(lacks);
  return { folder, paths: [], missing: paths, skipped: [], lacks };
}
