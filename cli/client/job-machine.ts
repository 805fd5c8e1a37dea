import type { Job } from '../../contract/job';
import type { Snapshot } from '../../contract/lease';
import { type Facts, toText } from '../../machine/files/facts';
import { covers, isWithin, machinePath, workspacePath } from '../../machine/files/paths';
import { isPattern } from '../../machine/files/patterns';
import { type AtRisk, findAtRisk, withoutCaches } from '../files/rescue-forecast';
import { explainError } from '../output/explain';
import { formatBytes, formatDuration, shortList } from '../output/format';
import { note, setInterruptMessage, stopProgress } from '../output/terminal';
import { pullArtifact } from './artifacts';
import { listLinkTargets, listTaken, listWorkspace, recordCopied } from './machine-files';
import type { Target } from './names';
import type { PatientClient } from './patient-client';
import type { Pulled } from './pulling';
import { awaitDeletion, type Checklist, releaseMachine } from './releasing';
import { collectResults, outputsFolder, type ResultFlags } from './results';
import { updateMachine } from './safeguards';
import { awaitRunning, type RunningMachine } from './waiting';

// What `run` does with the job's machine once the job has ended.

interface Rental {
  idleSeconds: number;
  retained: string[];
  /** A file that still has one of these stamps was pushed, or came with the machine, and has not changed since. */
  stampsBeforeJob: Set<string>;
}

export interface JobMachine extends Target {
  /** Set if it was rented for this job, which makes it this command's to release. */
  rental?: Rental;
}

export interface Finish {
  pulled: Pulled | null;
  /** Whether all that the flags named is here or in storage. */
  keptResults: boolean;
  at_risk: AtRisk[];
  /** The deleted machine, or null if it goes on. */
  released: Snapshot | null;
}

export async function noteFilesBeforeJob(client: PatientClient, machine: JobMachine): Promise<void> {
  if (!machine.rental) return;
  // Without this list every file counts as the job's, which errs towards keeping the machine.
  const files = await listWorkspace(await awaitRunning(client, machine)).catch(() => []);
  machine.rental.stampsBeforeJob = new Set(files.map(({ stamp }) => stamp));
}

/** Collects the results, and releases a machine that was rented for the job unless that would lose work. */
export async function finishJob(
  client: PatientClient,
  machine: JobMachine,
  job: Job,
  flags: ResultFlags & { keep?: boolean },
): Promise<Finish> {
  setInterruptMessage(describeFate(machine));
  const { rental } = machine;
  const mayRelease = rental !== undefined && !flags.keep;
  // The files are listed before the pull, so that one which changes meanwhile does not pass for pulled.
  const workspace = rental && (await tryOnMachine(client, machine, listWorkspace));
  if (workspace && flags.pull) await pullWhatIsSaved(client, machine, flags.pull, workspace);
  const { pulled = null, isSafeToRelease } = await collectResults(client, machine, job, flags);

  let ending: Ending = { at_risk: [], released: null };
  if (mayRelease && (await hasEnded(client, machine))) {
    ending.released = await awaitDeletion(client, machine);
  } else if (mayRelease && workspace) {
    // Outputs that were not saved whole are left for the rescue.
    const kept = isSafeToRelease ? flags : { ...flags, outputs: undefined };
    const unkept = await tryOnMachine(client, machine, (running) => findUnkept(running, rental, kept, workspace));
    if (unkept) ending = await releaseUnlessAtRisk(client, machine, flags, unkept, isSafeToRelease);
  }
  const goesOnUnexpectedly = rental ? !ending.released : !isSafeToRelease;
  if (goesOnUnexpectedly) note(describeFate(machine));
  return { pulled, keptResults: isSafeToRelease, ...ending };
}

type Ending = Pick<Finish, 'at_risk' | 'released'>;

interface Unkept {
  /** What the job wrote and no flag keeps, largest first. */
  files: Facts[];
  linkTargets: string[];
}

async function hasEnded(client: PatientClient, { sandbox_uid }: Target): Promise<boolean> {
  const { status } = await client.call('sandbox.get', { sandbox_uid });
  return status !== 'running';
}

/** Gives undefined if the machine has ended, or if the step failed, which it then reports. */
async function tryOnMachine<Result>(
  client: PatientClient,
  target: Target,
  step: (machine: RunningMachine) => Promise<Result>,
): Promise<Result | undefined> {
  try {
    return await step(await awaitRunning(client, target));
  } catch (error) {
    if (!(await hasEnded(client, target))) note(explainError(error));
    return undefined;
  }
}

/**
 * Takes from storage what the saves during a long job have moved already, so that it does not leave the machine twice.
 * The pull that follows compares checksums, and so fetches whatever has changed since or fails here.
 */
async function pullWhatIsSaved(
  client: PatientClient,
  { sandbox_uid }: Target,
  pull: string[],
  workspace: Facts[],
): Promise<void> {
  const { retained_artifact_id, workdir } = (await client.call('sandbox.get', { sandbox_uid })) as Snapshot;
  if (!retained_artifact_id) return;
  const sizes = new Map(workspace.map(({ key, size }) => [key, size]));
  const isStillThere = (path: string, size: number): boolean => sizes.get(path) === size;
  const paths = pull.map((path) => workspacePath(workdir, path, '--pull'));
  const isPulled = (path: string): boolean => paths.some((named) => covers(named, path));
  const isWanted = (path: string, size: number): boolean => isPulled(path) && isStillThere(path, size);
  await pullArtifact(client, retained_artifact_id, paths, process.cwd(), isWanted).catch(() => {});
  stopProgress();
}

async function releaseUnlessAtRisk(
  client: PatientClient,
  machine: JobMachine,
  flags: ResultFlags,
  { files, linkTargets }: Unkept,
  keptResults: boolean,
): Promise<Ending> {
  const ending: Ending = { at_risk: [], released: null };
  let hasDroppedPulledPaths = false;
  ending.released = await releaseIfUnused(client, machine, async ({ rescue_mib }) => {
    ending.at_risk = findAtRisk(files, linkTargets, rescue_mib);
    if (files.length > 0) note(`The job also wrote ${shortList(files.map(({ key }) => key))}`);
    if (ending.at_risk.length > 0) noteAtRisk(machine, ending.at_risk);
    if (ending.at_risk.length > 0 || !keptResults) return false;
    // The --pull paths were retained only in case this command died. Now they are here, and need not move again.
    if (flags.pull) await updateMachine(client, machine, { retain: flags.retain }, ['retain']);
    hasDroppedPulledPaths = flags.pull !== undefined;
    return true;
  });
  if (hasDroppedPulledPaths && !ending.released)
    await updateMachine(client, machine, { retain: machine.rental?.retained });
  return ending;
}

/** Also tells the rescue to take only these files. */
async function findUnkept(
  machine: RunningMachine,
  { retained, stampsBeforeJob }: Rental,
  { outputs, cwd }: ResultFlags,
  workspace: Facts[],
): Promise<Unkept> {
  const { workdir } = machine;
  const outputsPaths =
    outputs === undefined ? [] : [machinePath(workdir, workdir, outputsFolder(outputs, cwd), '--outputs')];
  const named = [...retained, ...outputsPaths.filter((path) => isWithin(workdir, path))];
  const keptPaths = named.map((path) => workspacePath(workdir, path, '--pull'));
  const taken = keptPaths.length > 0 ? await listTaken(machine, keptPaths) : [];
  // A name that exists as it is written is no pattern.
  const patterns = keptPaths.filter((path) => isPattern(path) && !taken.some(({ key }) => isWithin(path, toText(key))));
  const matched = workspace.filter(({ key }) => patterns.some((pattern) => covers(pattern, toText(key))));
  const takenStamps = new Set([...taken, ...matched].map(({ stamp }) => stamp));
  const hasCopy = ({ stamp }: Facts): boolean => stampsBeforeJob.has(stamp) || takenStamps.has(stamp);

  const unkept = withoutCaches(workspace).filter((file) => !hasCopy(file));
  const unkeptStamps = new Set(unkept.map(({ stamp }) => stamp));
  const needNoRescue = workspace.map(({ stamp }) => stamp).filter((stamp) => !unkeptStamps.has(stamp));
  await recordCopied(machine, needNoRescue);
  const linkTargets = unkept.length > 0 ? await listLinkTargets(machine) : [];
  return { files: unkept.sort((a, b) => b.size - a.size), linkTargets };
}

function noteAtRisk({ sandbox_uid }: Target, atRisk: AtRisk[]): void {
  note('The machine is kept, because a rescue would not hold these:');
  for (const reason of new Set(atRisk.map((file) => file.reason))) {
    const files = atRisk.filter((file) => file.reason === reason);
    note(`  ${reason}: ${shortList(files.map(({ path, size_bytes }) => `${path} (${formatBytes(size_bytes)})`))}`);
  }
  note(`  Get them:     merv-sandboxes pull ${sandbox_uid} PATH`);
  note(`  Stop paying:  merv-sandboxes release ${sandbox_uid} --rescue`);
}

/**
 * Gives the deleted machine, or null if another job or experiment still uses it. With `approvesRescue` the release makes a
 * rescue, and goes ahead only if that agrees.
 */
export async function releaseIfUnused(
  client: PatientClient,
  machine: Target,
  approvesRescue?: (checklist: Checklist) => Promise<boolean>,
): Promise<Snapshot | null> {
  const approves = async (checklist: Checklist): Promise<boolean> => {
    const users = [...checklist.running_jobs.map(({ name }) => name), ...checklist.other_experiments];
    if (users.length === 0) return approvesRescue?.(checklist) ?? true;
    note(`The machine is still in use: ${shortList(users)}.`);
    return false;
  };
  const reply = await releaseMachine(client, machine, approves, { rescue: approvesRescue !== undefined });
  if (!reply || reply.status === 'detached') return null;
  return awaitDeletion(client, machine);
}

/** What becomes of the machine if this command does nothing more. */
export function describeFate({ sandbox_uid, rental }: JobMachine): string {
  if (!rental) return `${sandbox_uid} bills until its lease ends or you release it.`;
  const kept = [...(rental.retained.length > 0 ? [shortList(rental.retained)] : []), 'what its rescue holds'];
  const idle = formatDuration(rental.idleSeconds * 1000);
  return `${sandbox_uid} ends by itself once idle for ${idle}, and keeps ${kept.join(' and ')}.`;
}
