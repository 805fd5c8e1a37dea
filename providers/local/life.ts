import { openSync, readFileSync, rmSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const KILL_TIMEOUT_MS = 30_000;
const POLL_MS = 3;

const hasCode = (error: unknown, ...codes: string[]) => codes.includes((error as NodeJS.ErrnoException).code ?? '');

/** Undefined if the file or process is not there. Any other failure throws, since it proves nothing. */
export function ifPresent<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ESRCH')) return undefined;
    throw error;
  }
}

export const readIfPresent = (path: string) => ifPresent(() => readFileSync(path, 'utf8'));

export const recordPath = (dir: string) => join(dir, 'record');

/** Changes each time this computer starts, after which no recorded pid means anything. */
const readHostBootId = () => readFileSync('/proc/sys/kernel/random/boot_id', 'utf8');

/** Reads a line of `/proc/<pid>/stat`. The program's name, in brackets, can hold anything, so fields count from its end. */
function parseStat(line: string): { hasExited: boolean; group: number; startTime: string | undefined } {
  const fields = line.slice(line.lastIndexOf(')') + 2).split(' ');
  const state = fields[0];
  return { hasExited: state === 'Z' || state === 'X', group: Number(fields[2]), startTime: fields[19] };
}

/** Whether the process that once had this line of `stat` still runs, and not another that has its pid. */
function isAlive(pid: number, recordedStat: string): boolean {
  const statNow = readIfPresent(`/proc/${pid}/stat`);
  if (!statNow) return false;
  const { hasExited, startTime } = parseStat(statNow);
  return !hasExited && startTime === parseStat(recordedStat).startTime;
}

/** Opens a new record of a boot. bubblewrap adds the pid to it, init.sh the start time, and start.sh its helpers and `up`. */
export function openBootRecord(dir: string): number {
  rmSync(recordPath(dir), { force: true });
  const fd = openSync(recordPath(dir), 'a');
  writeSync(fd, readHostBootId());
  return fd;
}

/** Empty if the record is from before this computer last started. */
function readBootRecord(dir: string): string {
  const record = readIfPresent(recordPath(dir));
  return record?.startsWith(readHostBootId()) ? record : '';
}

/** The first process of the machine's PID namespace, while it lives. It exits only after all the others are gone. */
export function findFirstProcess(dir: string): { pid: number; isUp: boolean } | undefined {
  const record = readBootRecord(dir);
  const pid = Number(/"child-pid": (\d+)/.exec(record)?.[1]);
  const statAtBoot = /started (.*)\n/.exec(record)?.[1];
  if (!pid || !statAtBoot || !isAlive(pid, statAtBoot)) return undefined;
  return { pid, isUp: record.includes('\nup\n') };
}

/** The process groups of the helpers that still run for the machine, outside it. They carry its network. */
function findHelperGroups(dir: string): number[] {
  const stats = readBootRecord(dir).match(/(?<=^helper ).*(?=\n)/gm) ?? [];
  return stats.filter((stat) => isAlive(Number.parseInt(stat, 10), stat)).map((stat) => parseStat(stat).group);
}

/** Kills the first process, which takes the whole namespace with it, and the helpers. Waits until they are gone. */
export async function killProcesses(dir: string): Promise<void> {
  const listTargets = (): number[] => {
    const first = findFirstProcess(dir);
    return [...(first ? [first.pid] : []), ...findHelperGroups(dir).map((group) => -group)];
  };
  const targets = listTargets();
  for (const target of targets) ifPresent(() => process.kill(target, 'SIGKILL'));
  const deadline = Date.now() + KILL_TIMEOUT_MS;
  while (listTargets().some((target) => targets.includes(target))) {
    if (Date.now() > deadline)
      throw new Error(`A process of the local machine in ${dir} is still alive after SIGKILL.`);
    await sleep(POLL_MS);
  }
}
