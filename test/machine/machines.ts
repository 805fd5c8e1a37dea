import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import which from 'which';
import type { MachineAccess } from '../../contract/machine';
import { bootScript, bootstrap } from '../../machine/runner/bootstrap';
import { type Launch, Runner, SEGMENT_BYTES } from '../../machine/runner/runner';
import { quote } from '../../machine/shell';
import { knownHostsLine, sshCommand } from '../../machine/ssh/command-lines';
import { Keys } from '../../machine/ssh/keys';
import { Pool } from '../../machine/ssh/pool';
import { normalizePublicKey } from '../../machine/ssh/public-key';
import { bootHost, hostState, removeHost } from '../../providers/local/host';

export const keys = new Keys('a master key for tests');

/** Runs a line on this computer, as a caller would. */
export function shell(line: string, stdin = '') {
  return new Promise<{ code: number; stdout: string; stderr: string }>((resolve) => {
    const { SSH_AUTH_SOCK: _, ...env } = process.env;
    const child = execFile('sh', ['-c', line], { env, maxBuffer: 64 << 20 }, (error, stdout, stderr) =>
      resolve({ code: Number(error?.code ?? 0), stdout, stderr }),
    );
    child.stdin.on('error', () => {}).end(stdin);
  });
}

export async function until<T>(check: () => T | Promise<T>) {
  const deadline = Date.now() + 90_000;
  for (;;) {
    const outcome = await Promise.resolve()
      .then(check)
      .catch((error) => (Date.now() > deadline ? Promise.reject(error) : undefined));
    if (outcome) return outcome;
    if (Date.now() > deadline) throw new Error(`Never true: ${check}`);
    await sleep(100);
  }
}

/** Puts uutils' programs first on the PATH of every command that comes over SSH, which is the runner's PATH too. */
const USE_UUTILS = `mkdir ~/uutils
for name in cat chmod cp cut date dd dirname du head id install ln mkdir mkfifo mktemp mv realpath rm sha256sum sleep \\
  sort stat sync tail tee timeout touch true wc; do ln -s /var/lib/coreutils ~/uutils/$name; done
start_up=$(cat ~/.bashrc); printf '%s\\n' 'PATH=~/uutils:$PATH' "$start_up" >~/.bashrc`;

/** A test file's scratch folder, pool and machines. All are removed after its last test, or by `whenDone`. */
export function useMachines(whenDone: (remove: () => Promise<void>) => void = afterAll) {
  const root = mkdtempSync(join(tmpdir(), 'merv-machine-'));
  const pool = new Pool(keys);
  const dirs: string[] = [];
  whenDone(async () => {
    pool.close();
    await Promise.all(dirs.map(removeHost));
    rmSync(root, { recursive: true });
  });

  async function callerKey(type = '-t ed25519') {
    const path = join(mkdtempSync(join(root, 'my keys ')), 'id');
    await shell(`ssh-keygen -q ${type} -N '' -f ${quote(path)}`);
    return { path, publicKey: normalizePublicKey(readFileSync(`${path}.pub`, 'utf8')) };
  }

  /** `before` runs on the machine at first boot, ahead of the service's own script. */
  async function boot({ before = '', ranBootScript = true, shmBytes = 0, coreutils = 'GNU' } = {}) {
    const uid = `sbx_${randomBytes(8).toString('hex')}`;
    const dir = join(root, uid);
    dirs.push(dir);
    const withUutils = coreutils === 'uutils';
    if (withUutils) {
      mkdirSync(join(dir, 'disk/lib'), { recursive: true });
      copyFileSync(which.sync('coreutils'), join(dir, 'disk/lib/coreutils'));
    }
    await bootHost({
      ...{ dir, host: '127.0.0.1', port: 0, user: 'merv', shmBytes },
      script: [before, withUutils ? USE_UUTILS : '', ranBootScript ? bootScript(keys, uid, 'merv', null) : ''].join(
        '\n',
      ),
      authorizedKeys: ranBootScript ? [] : [keys.service(uid).publicKey],
    });
    const { host, port, user } = (await hostState(dir)) as MachineAccess & { state: 'up' };
    return { uid, dir, ranBootScript, endpoint: { host, port, user } };
  }

  /** With `container`, every job runs in that unless it names another. */
  async function rent({ container = undefined, ...options } = {}) {
    const booted = await boot(options);
    const { uid } = booted;
    let access: MachineAccess;
    const save = async (saved: MachineAccess) => {
      access = saved;
    };
    const [facts, key] = await Promise.all([bootstrap(keys, { ...booted, pinned: undefined, save }), callerKey()]);
    const machine = pool.machine(uid, access);
    const runner = new Runner(machine);
    let count = 0;

    /** Replaces the placeholders of a command from a reply. */
    function fill(command: string, { path, publicKey } = key, certificate = keys.certify(uid, publicKey).certificate) {
      const folder = mkdtempSync(join(root, 'my login '));
      writeFileSync(join(folder, 'certificate'), certificate);
      writeFileSync(join(folder, 'known hosts'), knownHostsLine(access));
      return command
        .replace('<key_path>', path)
        .replace('<certificate_path>', join(folder, 'certificate'))
        .replace('<known_hosts_path>', join(folder, 'known hosts'));
    }

    const ssh = (command: string, stdin = '') => shell(`${fill(sshCommand(access))} ${quote(command)}`, stdin);

    const launch = (command: string, more: Partial<Launch> = {}, label = `job_${++count}`) =>
      runner.launch(label, { command, cwd: facts.workdir, timeoutSeconds: 0, env: {}, container, ...more });

    async function bytes(label: string, stream: 'stdout' | 'stderr' = 'stdout') {
      const { start, end } = (await runner.status(label))[stream];
      const parts = [];
      for (let at = start; at < end; at += SEGMENT_BYTES) {
        parts.push(await runner.read(label, stream, at, Math.min(end, at + SEGMENT_BYTES)));
      }
      return Buffer.concat(parts);
    }

    const ended = (label: string) =>
      until(async () => {
        const receipt = await runner.status(label);
        return receipt.end && receipt;
      });

    /** Runs a job to its end. */
    async function job(command: string, more: Partial<Launch> = {}) {
      const launched = await launch(command, more);
      const receipt = launched.end ? launched : await ended(launched.label);
      const text = async (stream: 'stdout' | 'stderr') =>
        receipt[stream].end ? String(await bytes(receipt.label, stream)) : '';
      return { ...receipt.end, label: receipt.label, stdout: await text('stdout'), stderr: await text('stderr') };
    }

    /** Launches a job, and waits until it prints "ready". */
    async function started(command: string, more: Partial<Launch> = {}) {
      const { label } = await launch(command, more);
      await until(async () => (await bytes(label)).includes('ready'));
      return label;
    }

    /** Where a file of the machine's workspace is on this computer. */
    const file = (name: string) => join(booted.dir, 'disk/workspace', name);

    return { ...booted, ...facts, access, key, machine, runner, fill, ssh, launch, bytes, ended, job, started, file };
  }

  return { root, pool, boot, rent, callerKey };
}

export type Rented = Awaited<ReturnType<ReturnType<typeof useMachines>['rent']>>;
