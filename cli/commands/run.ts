import { randomUUID } from 'node:crypto';
import type { ToolOutput } from '../../api/client';
import type { Job, LaunchWarning } from '../../contract/job';
import { WORKSPACE } from '../../contract/lease';
import { LIMITS } from '../../contract/limits';
import { workspacePath } from '../../machine/files/paths';
import { printLogs, warnOfExpiry } from '../client/follow';
import { describeFate, finishJob, type JobMachine, noteFilesBeforeJob, releaseIfUnused } from '../client/job-machine';
import { findMachine } from '../client/names';
import { isOutage, PatientClient } from '../client/patient-client';
import { checkCanPush, pushFiles } from '../client/pushing';
import { announceRunning, describesMachine, orderMachine } from '../client/renting';
import type { ResultFlags } from '../client/results';
import { applySafeguards } from '../client/safeguards';
import { requireSecrets } from '../client/secrets';
import { awaitRunning } from '../client/waiting';
import { checkDestination } from '../files/pull-links';
import { type JsonFlag, type LeaseFlags, splitAtDashes, toShellLine } from '../flags';
import { describeJobEnd, jobExitCode } from '../output/outcomes';
import { note, print, printJson, setInterruptMessage, stopProgress } from '../output/terminal';
import { requireProgram } from '../programs/external';

interface RunFlags extends LeaseFlags, ResultFlags, JsonFlag {
  push?: string[];
  name?: string;
  env?: Record<string, string>;
  secret?: string[];
  timeout?: number;
  stallTimeout?: number;
  stopGrace?: number;
  detach?: boolean;
  keep?: boolean;
}

const DEFAULT_IDLE_SECONDS = 600;

const WARNINGS: Record<LaunchWarning, string> = {
  mixed_line_ends: 'Warning: only some lines of the command end in CRLF. bash takes each CR as part of a word.',
  timeout_outlasts_lease:
    'Warning: --timeout outlasts the lease, whose end stops the job. Use `merv-sandboxes extend`.',
};

export async function run(words: string[], flags: RunFlags): Promise<void> {
  const { name, command } = parseWords(words);
  checkFlagsAgree(name, flags);
  const client = new PatientClient();
  await checkBeforeRenting(client, flags);
  const machine = describesMachine(flags)
    ? await rentForJob(client, flags)
    : await useLiveMachine(client, name ?? flags.experiment, flags);

  const started = await startJob(client, machine, command, flags);
  for (const warning of started.warnings ?? []) note(WARNINGS[warning]);
  warnOfExpiry(started);
  const nextSteps = describeNextSteps(started, machine, flags);
  if (flags.detach) {
    for (const line of nextSteps) note(line);
    return flags.json ? printJson({ job: started }) : print(started.job_id);
  }

  setInterruptMessage(...nextSteps);
  const job = await printLogs(client, started, { follow: true, stdout: flags.json ? process.stderr : process.stdout });
  note(describeJobEnd(job));
  const { pulled, released, at_risk, keptResults } = await finishJob(client, machine, job, flags);
  if (flags.json) printJson({ job, pulled, released, at_risk });
  process.exitCode = jobExitCode(job) || (keptResults ? 0 : 1);
}

/** A command of several words needs the `--`. Without it a flag of the command's own, such as --gpu, could rent a machine. */
function parseWords(words: string[]): { name?: string; command: string } {
  const { before, after } = splitAtDashes(words);
  const hasDashes = process.argv.includes('--');
  const command = toShellLine(hasDashes ? after : before);
  if (before.length > 1 || !command.trim()) {
    throw new Error('Put the command after --, as in: merv-sandboxes run -- python train.py');
  }
  return { name: hasDashes ? before[0] : undefined, command };
}

function checkFlagsAgree(name: string | undefined, flags: RunFlags): void {
  if (describesMachine(flags)) {
    if (name !== undefined) throw new Error(`Name the machine "${name}", or give filters to rent one, but not both.`);
    return;
  }
  const leaseFlags = [flags.for, flags.waitForCapacity, flags.additional];
  if (leaseFlags.some((flag) => flag !== undefined)) {
    throw new Error(
      '--for, --wait-for-capacity and --additional apply only to a new machine. Add a filter, such as --gpu h100, or leave them out.',
    );
  }
  if (name !== undefined && flags.experiment !== undefined) {
    throw new Error(`Name the machine "${name}", or its --experiment, but not both.`);
  }
  if (flags.detach && flags.pull) {
    throw new Error('With --detach nothing is here to pull afterwards. Use --outputs, or `merv-sandboxes pull` later.');
  }
}

/** Refuses all that can be refused while it costs nothing. */
async function checkBeforeRenting(
  client: PatientClient,
  { push, pull, secret, stopGrace = 0 }: RunFlags,
): Promise<void> {
  if (stopGrace > LIMITS.stopGraceSeconds) throw new Error(`--stop-grace: give at most ${LIMITS.stopGraceSeconds}s.`);
  if (push) checkCanPush(push);
  if (pull) {
    requireProgram('rsync');
    // An absolute path is checked later, since a machine of the user's own may have its workspace elsewhere.
    const relativePaths = pull.filter((path) => !path.startsWith('/'));
    checkPullPaths(WORKSPACE, relativePaths);
    checkDestination(process.cwd(), relativePaths);
  }
  if (secret) await requireSecrets(client, secret);
}

/** Throws for a path outside the workspace. */
function checkPullPaths(workspace: string, paths: string[] = []): void {
  for (const path of paths) workspacePath(workspace, path, '--pull');
}

/** The lease is set to outlast the job, save its results and end by itself, so nothing depends on this process. */
async function rentForJob(client: PatientClient, flags: RunFlags): Promise<JobMachine> {
  const { autoExtend = true, idle = DEFAULT_IDLE_SECONDS, pull = [], retain = [] } = flags;
  checkPullPaths(WORKSPACE, pull);
  const retained = [...new Set([...pull, ...retain])];
  const lease = { autoExtend, idle, retain: retained.length > 0 ? retained : undefined };
  const { reused, ...target } = await orderMachine(client, flags, lease);
  return reused ? target : { ...target, rental: { idleSeconds: idle, retained, stampsBeforeJob: new Set() } };
}

async function useLiveMachine(client: PatientClient, name: string | undefined, flags: RunFlags): Promise<JobMachine> {
  const target = await findMachine(client, name);
  // With --outputs and no --retain, the pace is meant for this job alone.
  const isPaceForJob = flags.outputs !== undefined && !flags.retain;
  await applySafeguards(client, target, isPaceForJob ? { ...flags, saveEvery: undefined } : flags);
  return target;
}

/** Waits for the machine, pushes and launches. If the job cannot start, a machine that was rented for it is released. */
async function startJob(
  client: PatientClient,
  machine: JobMachine,
  command: string,
  flags: RunFlags,
): Promise<ToolOutput<'sandbox.run'>> {
  const { sandbox_uid, experiment_id, rental } = machine;
  setInterruptMessage('The job was not started.', describeFate(machine));
  const running = await awaitRunning(client, machine);
  if (rental) await announceRunning(running);
  try {
    checkPullPaths(running.workdir, flags.pull);
    if (flags.push) await pushFiles(client, machine, flags.push);
    if (!flags.detach && !flags.keep) await noteFilesBeforeJob(client, machine);
    setInterruptMessage(
      `The job may have started. \`merv-sandboxes jobs ${sandbox_uid}\` shows it.`,
      describeFate(machine),
    );
    return await client.call('sandbox.run', {
      sandbox_uid,
      experiment_id,
      command,
      name: flags.name,
      cwd: flags.cwd,
      env: flags.env,
      outputs: flags.outputs,
      timeout_seconds: flags.timeout,
      stall_timeout_seconds: flags.stallTimeout,
      save_every_seconds: flags.outputs === undefined ? undefined : flags.saveEvery,
      stop_grace_seconds: flags.stopGrace,
      secrets: flags.secret?.map((name) => name.trim()),
      image: flags.image,
      registry_secret: flags.registrySecret,
      idempotency_key: randomUUID(),
    });
  } catch (error) {
    stopProgress();
    if (!rental) throw error;
    // After an outage the job may be running after all, so the machine is left to its idle timeout.
    if (flags.keep || isOutage(error)) note(describeFate(machine));
    else await releaseIfUnused(client, machine);
    throw error;
  }
}

function describeNextSteps({ job_id }: Job, machine: JobMachine, { pull = [] }: RunFlags): string[] {
  const { sandbox_uid } = machine;
  return [
    `${job_id} goes on. ${describeFate(machine)}`,
    `  Follow it:    merv-sandboxes logs -f ${job_id}`,
    `  Stop it:      merv-sandboxes cancel ${job_id}`,
    `  Get results:  merv-sandboxes ${toShellLine(['pull', sandbox_uid, ...pull])}`,
    `  Stop paying:  merv-sandboxes release ${sandbox_uid}`,
  ];
}
