import { isOpen, type Job } from '../../contract/job';
import { awaitJobEnd } from '../client/follow';
import { findJobOrMachine, listUserJobs, type Target } from '../client/names';
import { PatientClient } from '../client/patient-client';
import { awaitDeletion } from '../client/releasing';
import { announceRunning } from '../client/renting';
import { awaitBoot, awaitRunning } from '../client/waiting';
import { describeJobEnd, describeJobGoingOn, jobExitCode } from '../output/outcomes';
import { note, printJson, setInterruptMessage, showProgress, stopProgress } from '../output/terminal';
import { type FollowFlags, followToResults } from '../tasks/follow';
import { findTaskIfMeant } from '../tasks/names';

interface WaitFlags extends FollowFlags {
  ended?: boolean;
}

export async function wait(name: string | undefined, flags: WaitFlags): Promise<void> {
  const { ended, json } = flags;
  if (ended && flags.trial) throw new Error('--ended is for a machine, and --trial for a task. Give one of them.');
  const client = new PatientClient();
  const task = ended ? undefined : await findTaskIfMeant(client, name, flags);
  if (task) return followToResults(client, task, flags);
  const found = await findJobOrMachine(client, name);
  const { sandbox_uid } = found;
  let runs: Job[] = [];
  if (ended) await awaitDeletion(client, { sandbox_uid }, `${sandbox_uid} goes on until it ends.`);
  else if ('job_id' in found) runs = await awaitJobs(client, [found]);
  else runs = await awaitMachineJobs(client, found);
  process.exitCode = runs.map(jobExitCode).find((code) => code !== 0);
  if (json) printJson({ sandbox: await client.call('sandbox.get', { sandbox_uid }), runs });
}

/** Waits for the boot, and then for the machine's latest job and those that overlap it. */
async function awaitMachineJobs(client: PatientClient, machine: Target): Promise<Job[]> {
  await awaitBoot(client, machine);
  const [latest, ...earlier] = await listUserJobs(client, machine);
  if (!latest) {
    await announceRunning(await awaitRunning(client, machine));
    return [];
  }
  // Those that have ended count too, or the exit code would depend on how soon this command was typed.
  const overlapping = earlier.filter(({ finished_at }) => !finished_at || finished_at > latest.created_at);
  return awaitJobs(client, [latest, ...overlapping]);
}

async function awaitJobs(client: PatientClient, jobs: Job[]): Promise<Job[]> {
  const endedJobs: Job[] = [];
  for (const job of jobs) {
    setInterruptMessage(describeJobGoingOn(job));
    if (isOpen(job)) showProgress(`Waiting for ${job.job_id} (${job.name})`);
    const ended = await awaitJobEnd(client, job);
    stopProgress();
    note(describeJobEnd(ended));
    endedJobs.push(ended);
  }
  return endedJobs;
}
