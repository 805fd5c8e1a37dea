import { randomUUID } from 'node:crypto';
import type { ToolOutput } from '../../api/client';
import type { Job } from '../../contract/job';
import { type Snapshot, WORKSPACE } from '../../contract/lease';
import { workspacePath } from '../../machine/paths';
import { requireProgram } from './external';
import { type JsonFlag, type LeaseFlags, shellLine, splitAtDashes } from './flags';
import { exitCodeOf, printLogs, verdictOf } from './follow';
import { some, span } from './format';
import { Gateway, isOutage } from './gateway';
import { findMachine, type Target } from './names';
import { checkPush, pushTo } from './push';
import { awaitDeletion, giveBack } from './release';
import { announce, describesMachine, order } from './rent';
import { retrieve } from './results';
import { requireSecrets } from './secrets';
import { onInterrupt, print, printJson, say, stopProgress } from './terminal';
import { awaitRunning } from './waiting';

interface RunFlags extends LeaseFlags, JsonFlag {
  push?: string[];
  pull?: string[];
  name?: string;
  cwd?: string;
  env?: Record<string, string>;
  secret?: string[];
  timeout?: number;
  outputs?: string;
  detach?: boolean;
  keep?: boolean;
}

interface Place extends Target {
  /** Set if the machine was rented for this job, and is so this command's to release. */
  idleSeconds?: number;
}

const IDLE_SECONDS = 600;

export async function run(words: string[], flags: RunFlags): Promise<void> {
  const { name, command } = parse(words, flags);
  const gateway = new Gateway();
  await check(gateway, flags);
  const place: Place = describesMachine(flags) ? await rentFor(gateway, flags) : await findMachine(gateway, name);
  const started = await start(gateway, place, command, flags);

  if (started.hint?.startsWith('Warning'))
    say('Warning: --timeout outlasts the lease, whose end stops the job. Use `merv-sandboxes extend`.');

  const goingOn = whatGoesOn(started, place, flags);
  if (flags.detach) {
    for (const line of goingOn) say(line);
    return flags.json ? printJson({ job: started }) : print(started.job_id);
  }
  onInterrupt(...goingOn);
  const job = await printLogs(gateway, started, { follow: true, stdout: flags.json ? process.stderr : process.stdout });
  say(verdictOf(job));

  onInterrupt(fateOf(place, flags));
  const { pulled, isSafe } = await retrieve(gateway, place, job, flags);
  const isOurs = place.idleSeconds !== undefined;
  const sandbox = isOurs && isSafe && !flags.keep ? await finish(gateway, place) : undefined;
  if (!sandbox && (isOurs || !isSafe)) say(fateOf(place, flags));
  if (flags.json) printJson({ job, pulled: pulled ?? null, released: sandbox ?? null });
  process.exitCode = exitCodeOf(job) || (isSafe ? 0 : 1);
}

/** Several words need the `--`, or a flag of the command's own, such as --gpu, could rent a machine. */
function parse(words: string[], flags: RunFlags): { name?: string; command: string } {
  const { before, after } = splitAtDashes(words);
  const hasDashes = process.argv.includes('--');
  const command = shellLine(hasDashes ? after : before);
  if (before.length > 1 || !command.trim())
    throw new Error('Put the command after --, as in: merv-sandboxes run -- python train.py');
  const name = hasDashes ? before[0] : undefined;
  if (describesMachine(flags)) {
    if (name !== undefined) throw new Error(`Name the machine "${name}", or give filters to rent one, but not both.`);
  } else if (
    [flags.for, flags.autoExtend, flags.idle, flags.retain, flags.waitForCapacity, flags.additional].some(
      (flag) => flag !== undefined,
    )
  ) {
    throw new Error(
      "The lease's flags apply only to a new machine. Add a filter, such as --gpu h100, or leave them out.",
    );
  } else if (name !== undefined && flags.experiment !== undefined) {
    throw new Error(`Name the machine "${name}", or its --experiment, but not both.`);
  } else if (flags.detach && flags.pull) {
    throw new Error('With --detach nothing is here to pull afterwards. Use --outputs, or `merv-sandboxes pull` later.');
  }
  return { name: name ?? flags.experiment, command };
}

/** All that can be refused before anything is rented. */
async function check(gateway: Gateway, { push, pull, secret }: RunFlags): Promise<void> {
  if (push) checkPush(push);
  if (pull) requireProgram('rsync');
  for (const path of pull ?? []) if (!path.startsWith('/')) workspacePath(WORKSPACE, path, '--pull');
  if (secret) await requireSecrets(gateway, secret);
}

/** The lease itself keeps the job alive, saves its results and ends, so nothing depends on this process. */
async function rentFor(gateway: Gateway, flags: RunFlags): Promise<Place> {
  const { autoExtend = true, idle = IDLE_SECONDS } = flags;
  for (const path of flags.pull ?? []) workspacePath(WORKSPACE, path, '--pull');
  const retain = retainedBy(flags);
  const { reused, ...target } = await order(gateway, {
    ...flags,
    autoExtend,
    idle,
    retain: retain.length ? retain : undefined,
  });
  return { ...target, idleSeconds: reused ? undefined : idle };
}

const retainedBy = ({ pull = [], retain = [] }: RunFlags): string[] => [...new Set([...pull, ...retain])];

async function start(
  gateway: Gateway,
  place: Place,
  command: string,
  flags: RunFlags,
): Promise<ToolOutput<'sandbox.run'>> {
  const { sandbox_uid, experiment_id, idleSeconds } = place;
  onInterrupt('The job was not started.', fateOf(place, flags));
  const machine = await awaitRunning(gateway, place);
  if (idleSeconds !== undefined) announce(machine);
  try {
    for (const path of flags.pull ?? []) workspacePath(machine.workdir, path, '--pull');
    if (flags.push) await pushTo(gateway, place, flags.push);
    onInterrupt(`The job may have started. \`merv-sandboxes jobs ${sandbox_uid}\` shows it.`, fateOf(place, flags));
    const { name, cwd, env, outputs, timeout: timeout_seconds } = flags;
    const settings = { name, cwd, env, outputs, timeout_seconds, secrets: flags.secret?.map((each) => each.trim()) };
    return await gateway.call('sandbox.run', {
      sandbox_uid,
      experiment_id,
      command,
      ...settings,
      idempotency_key: randomUUID(),
    });
  } catch (error) {
    stopProgress();
    // After an outage the job may be running, and the idle timeout is left to judge.
    if (idleSeconds !== undefined && !flags.keep && !isOutage(error)) await finish(gateway, place);
    else if (idleSeconds !== undefined) say(fateOf(place, flags));
    throw error;
  }
}

async function finish(gateway: Gateway, place: Place): Promise<Snapshot | undefined> {
  const reply = await giveBack(gateway, place, ({ running_jobs, other_experiments }) => {
    const users = [...running_jobs.map(({ name }) => name), ...other_experiments];
    if (users.length > 0) say(`The machine is still in use: ${some(users)}.`);
    return users.length === 0;
  });
  return reply && reply.status !== 'detached' ? awaitDeletion(gateway, place) : undefined;
}

function fateOf({ sandbox_uid, idleSeconds }: Place, flags: RunFlags): string {
  if (idleSeconds === undefined) return `${sandbox_uid} bills until its lease ends or you release it.`;
  const retained = retainedBy(flags);
  const kept = retained.length ? `keeps ${some(retained)}` : 'keeps no files';
  return `${sandbox_uid} ends by itself once idle for ${span(idleSeconds * 1000)}, and ${kept}.`;
}

function whatGoesOn({ job_id }: Job, place: Place, flags: RunFlags): string[] {
  const { sandbox_uid } = place;
  return [
    `${job_id} goes on. ${fateOf(place, flags)}`,
    `  Follow it:    merv-sandboxes logs -f ${job_id}`,
    `  Stop it:      merv-sandboxes cancel ${job_id}`,
    `  Get results:  merv-sandboxes ${shellLine(['pull', sandbox_uid, ...(flags.pull ?? [])])}`,
    `  Stop paying:  merv-sandboxes release ${sandbox_uid}`,
  ];
}
