import { posix } from 'node:path';
import { Refusal } from '../../contract/errors';
import type { Job } from '../../contract/job';
import { explainError } from '../output/explain';
import { note, stopProgress } from '../output/terminal';
import { describeLack } from './artifacts';
import type { Target } from './names';
import type { PatientClient } from './patient-client';
import { type LeftOut, noteLeftOut, type Pulled, pullFiles } from './pulling';

export interface ResultFlags {
  pull?: string[];
  retain?: string[];
  outputs?: string;
  cwd?: string;
}

/** What became of the paths that one flag named. `at_risk` means that the machine may hold the only copy of one. */
type Finding = 'kept' | 'absent' | 'at_risk';

export const outputsFolder = (outputs: string, cwd = '.'): string =>
  posix.isAbsolute(outputs) ? outputs : posix.join(cwd, outputs);

const isNotFound = (error: unknown): boolean => error instanceof Refusal && error.code === 'not_found';

/** Pulls a job's results, and judges whether its machine can be deleted without losing any. */
export async function collectResults(
  client: PatientClient,
  target: Target,
  job: Job,
  { pull, retain, outputs, cwd }: ResultFlags,
): Promise<{ pulled?: Pulled; isSafeToRelease: boolean }> {
  const findings: Finding[] = [];
  let pulled: Pulled | undefined;
  if (pull) {
    try {
      pulled = await pullFiles(client, target, pull, '.');
      findings.push(judgeLeftOut(pulled));
    } catch (error) {
      findings.push(reportFailure(error));
    }
  }
  if (retain) findings.push(await checkRetainedPaths(client, target, retain));
  if (outputs !== undefined && job.artifact_id) {
    findings.push(await checkOutputs(client, target, job.artifact_id, outputsFolder(outputs, cwd)));
  }

  // A job that failed may well have written nothing. One that succeeded has more likely written somewhere else.
  const mayLackResults = job.state !== 'succeeded';
  const isHarmless = (finding: Finding): boolean => finding === 'kept' || (finding === 'absent' && mayLackResults);
  return { pulled, isSafeToRelease: findings.every(isHarmless) };
}

/** The service saves these paths when the machine ends. This looks ahead at whether it will find them. */
async function checkRetainedPaths(client: PatientClient, { sandbox_uid }: Target, paths: string[]): Promise<Finding> {
  try {
    const listing = await client.call('sandbox.pull_outputs', { sandbox_uid, paths });
    noteLeftOut(listing);
    return judgeLeftOut(listing);
  } catch (error) {
    return reportFailure(error);
  }
}

async function checkOutputs(
  client: PatientClient,
  { sandbox_uid }: Target,
  artifact_id: string,
  folder: string,
): Promise<Finding> {
  const artifact = await client.call('artifact.get', { artifact_id });
  if (artifact.status === 'available') {
    const leftOut = { missing: [], skipped: artifact.skipped };
    noteLeftOut(leftOut);
    return judgeLeftOut(leftOut);
  }
  note(describeLack(artifact) ?? `The outputs were not kept: ${artifact.error}`);
  try {
    await client.call('sandbox.pull_outputs', { sandbox_uid, paths: [folder] });
    return 'at_risk';
  } catch (error) {
    return isNotFound(error) ? 'absent' : 'at_risk';
  }
}

function judgeLeftOut({ missing, skipped, lacks }: LeftOut): Finding {
  if (skipped.length > 0 || lacks) return 'at_risk';
  return missing.length > 0 ? 'absent' : 'kept';
}

function reportFailure(error: unknown): Finding {
  stopProgress();
  note(explainError(error));
  return isNotFound(error) ? 'absent' : 'at_risk';
}
