import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdirSync, openSync, renameSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { join, resolve } from 'node:path';
import type { Endpoint } from '../../contract/machine';
import { findFirstProcess, killProcesses, openBootRecord, readIfPresent, recordPath } from './life';
import { withLock } from './lock';
import { asNetworkOwner, networkPrograms, pastaOptions } from './network';
import { program, run } from './programs';
import { type HostSpec, prepareSandbox } from './sandbox';

export interface BootOptions extends HostSpec {
  dir: string;
  /** Run once inside the machine, as `user`, before sshd first starts. */
  script?: string;
  authorizedKeys?: string[];
}

export type HostState = ({ state: 'starting' | 'up' } & Endpoint) | { state: 'dead' } | { state: 'absent' };

const BOOT_TIMEOUT_SECONDS = 60;
const PORT_TRIES = 3;
/** As sshd and the versions of pasta put it. */
const PORT_IS_TAKEN = /already in use|Failed to bind/;
/** The lines of a boot's log that say why it failed. */
const COMPLAINT =
  /^(bwrap|setpriv|unshare|nsenter|RTNETLINK|ioctl|Bind to|sshd|\/etc\/sshd_config|Failed to|Couldn't).*/m;
/** How long to wait for the lock before killing again. */
const KILL_ROUND_SECONDS = 0.2;

/** Resolves when sshd listens. A living machine is left as it is, and a dead one starts again from its files. */
export async function bootHost({ dir, script, authorizedKeys, ...wanted }: BootOptions): Promise<void> {
  if (!/^\w[\w.-]*$/.test(wanted.user)) throw new Error(`${JSON.stringify(wanted.user)} is not a login name.`);
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  await withBootLock(dir, async (lock) => {
    // A boot holds the lock to its end, also if its caller dies, so a machine that is not up now never will be.
    if (findFirstProcess(dir)?.isUp) return;
    await killProcesses(dir);
    let port = wanted.port || readSpec(dir)?.port;
    for (let attempt = 1; ; attempt++) {
      const spec = { ...wanted, port: port || (await freePort(wanted.host)) };
      writeSpec(dir, spec);
      try {
        return await launch(dir, lock, spec, script, authorizedKeys);
      } catch (error) {
        // Another program can take a free port before the machine does.
        const canTryAnotherPort = !wanted.port && attempt < PORT_TRIES && PORT_IS_TAKEN.test(String(error));
        if (!canTryAnotherPort) throw error;
        port = 0;
      }
    }
  });
}

/** Every process dies. The files and the address stay. */
export async function rebootHost(dir: string): Promise<void> {
  await withBootLock(dir, async (lock) => {
    const spec = readSpec(dir);
    if (!spec) throw new Error(`There is no local machine in ${dir}.`);
    await killProcesses(dir);
    await launch(dir, lock, spec);
  });
}

export async function hostState(dir: string): Promise<HostState> {
  const seen = readState(dir, 'dead');
  if (seen.state !== 'dead') return seen;
  // Having no process means dead only while nobody is booting it, which getting the lock proves.
  const locked = await withLock(dir, 'shared', 0, () => readState(dir, 'dead'));
  return locked === 'busy' || locked === 'absent' ? readState(dir, 'starting') : locked;
}

function readState(dir: string, stateWithNoProcess: 'starting' | 'dead'): HostState {
  const firstProcess = findFirstProcess(dir);
  const spec = readSpec(dir);
  if (!spec) return { state: 'absent' };
  if (!firstProcess && stateWithNoProcess === 'dead') return { state: 'dead' };
  return { state: firstProcess?.isUp ? 'up' : 'starting', host: spec.host, port: spec.port, user: spec.user };
}

/** The host's pid of the machine's first process. Killing it kills the machine. */
export function hostPid(dir: string): number | undefined {
  return findFirstProcess(dir)?.pid;
}

/** Resolves once the machine's processes are dead. Its files stay. */
export async function killHost(dir: string): Promise<void> {
  await killThen(dir, async () => {});
}

export async function removeHost(dir: string): Promise<void> {
  await killThen(dir, async () => {
    // The disk goes first, so that a removal that is cut short leaves a dead machine and not an absent one.
    const disk = resolve(dir, 'disk');
    await run(program('rm'), ['-rf', disk]).catch(async () => {
      // A job may have left folders that even their owner cannot enter.
      await run(program('chmod'), ['-R', 'u+rwx', disk]);
      await run(program('rm'), ['-rf', disk]);
    });
    await rm(dir, { recursive: true, force: true });
  });
}

/** Kills the machine, and runs `action` while no boot can begin. */
async function killThen(dir: string, action: () => Promise<void>): Promise<void> {
  const deadline = Date.now() + BOOT_TIMEOUT_SECONDS * 1000;
  while (Date.now() < deadline) {
    // Killing first frees the lock from a boot whose script hangs.
    await killProcesses(dir);
    const outcome = await withLock(dir, 'shared', KILL_ROUND_SECONDS, async () => {
      await killProcesses(dir);
      await action();
    });
    if (outcome !== 'busy') return;
  }
  throw new Error(`The local machine in ${dir} is still being started.`);
}

async function withBootLock(dir: string, action: (lock: number) => Promise<void>): Promise<void> {
  const outcome = await withLock(dir, 'exclusive', BOOT_TIMEOUT_SECONDS, action);
  if (outcome === 'absent') throw new Error(`There is no local machine in ${dir}.`);
  if (outcome === 'busy') throw new Error(`The local machine in ${dir} is still being started.`);
}

async function launch(dir: string, lock: number, spec: HostSpec, script = '', keys: string[] = []): Promise<void> {
  const { args, env } = await prepareSandbox(resolve(dir), spec);
  const [command = '', ...commandArgs] = [
    ...(spec.hasOwnNetwork ? asNetworkOwner() : []),
    ...['/bin/sh', join(__dirname, 'start.sh'), recordPath(resolve(dir))],
    ...(spec.hasOwnNetwork ? [...networkPrograms(), pastaOptions(spec).join(' ')] : ['', '', '', '']),
    ...[program('bwrap'), '--info-fd', '3', ...args],
  ];
  const record = openBootRecord(dir);
  const log = openSync(join(dir, 'log'), 'w');
  const child = spawn(command, commandArgs, {
    cwd: '/',
    detached: true,
    env: { ...env, AUTHORIZED_KEYS: keys.map((key) => `${key.trim()}\n`).join('') },
    // bubblewrap writes the pid to descriptor 3. start.sh and init.sh hold the lock on 4, and write to the record on 5.
    stdio: ['pipe', log, log, record, lock, record],
  });
  closeSync(record);
  closeSync(log);
  // Only a first boot reads its input, so a broken pipe is no failure.
  child.stdin?.on('error', () => {}).end(`${script}\n# end of first boot\n`);

  await once(child, 'exit', { signal: AbortSignal.timeout(BOOT_TIMEOUT_SECONDS * 1000) }).catch((error) => {
    if (error.name !== 'AbortError') throw error;
  });
  if (findFirstProcess(dir)?.isUp) return;
  await killProcesses(dir);
  const complaint = readIfPresent(join(dir, 'log'))?.match(COMPLAINT);
  throw new Error(`The local machine did not start: ${complaint?.[0] ?? `see ${join(dir, 'log')}`}`);
}

/** Renames the file into place, so that no reader sees half of it. */
function writeSpec(dir: string, spec: HostSpec): void {
  writeFileSync(join(dir, 'host.new'), JSON.stringify(spec));
  renameSync(join(dir, 'host.new'), join(dir, 'host.json'));
}

function readSpec(dir: string): HostSpec | undefined {
  const text = readIfPresent(join(dir, 'host.json'));
  return text === undefined ? undefined : JSON.parse(text);
}

async function freePort(host: string): Promise<number> {
  const server = createServer().listen(0, host);
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
