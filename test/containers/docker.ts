/** Debian's Docker and registry for the tests. They use only sockets and folders of their own, and loopback. */

import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  appendFileSync,
  closeSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readFileSync,
  renameSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';
import { unpackDebian } from '../../cli/programs/debian';
import { toolsDir } from '../../cli/programs/folders';
import { hostPid } from '../../providers/local/host';
import { freePort } from '../support/ports';
import { until } from '../support/until';

export const run = promisify(execFile);

const PACKAGES = join(toolsDir(), 'debian-docker');
const SEARCH_PATH = ['usr/sbin', 'usr/bin', 'bin'].map((folder) => join(PACKAGES, folder)).join(':');
export const unpacked = (name: string): string => which.sync(name, { path: SEARCH_PATH });

/** The containers' control groups go below those of the tests, under this name. */
const CGROUP = `merv-containers-${process.pid}`;

export const LOGIN = 'reader:MARKER-pass:word';
/** That login, with its password hashed by bcrypt. */
const HTPASSWD = 'reader:$2b$04$Qo/75RJ8tIadb/F./A4qr.Jqap2ZYscFfbWL.7RexBXLQ9hQ4xa5u';

export async function ensureDocker() {
  if (process.getuid() !== 0) throw new Error("Docker's daemon needs root. Run: sudo npm run test:containers");
  if (existsSync(PACKAGES)) return;
  const draft = mkdtempSync(`${PACKAGES}-`);
  const programs = [
    { name: 'dockerd', debian: 'docker.io' },
    { name: 'containerd', debian: 'containerd' },
    { name: 'runc', debian: 'runc' },
    { name: 'docker-registry', debian: 'docker-registry' },
    { name: 'busybox', debian: 'busybox-static' },
  ];
  await unpackDebian(programs, draft);
  renameSync(draft, PACKAGES);
}

function startLogged(log: string, command: string, args: string[], env = {}): ChildProcess {
  const file = openSync(log, 'a');
  const child = spawn(command, args, { env, stdio: ['ignore', file, file] });
  closeSync(file);
  return child;
}

/** Registries that share `folder` serve the same images. */
export async function startRegistry(folder: string, { needsLogin = false } = {}) {
  const address = `127.0.0.1:${await freePort()}`;
  const [config, passwords] = [join(folder, `${address}.yml`), join(folder, 'htpasswd')];
  writeFileSync(passwords, `${HTPASSWD}\n`);
  const settings = {
    version: '0.1',
    storage: { filesystem: { rootdirectory: join(folder, 'images') } },
    http: { addr: address },
    auth: needsLogin ? { htpasswd: { realm: 'test', path: passwords } } : undefined,
  };
  writeFileSync(config, JSON.stringify(settings));
  const child = startLogged(join(folder, 'registry.log'), unpacked('docker-registry'), ['serve', config]);
  await until(() => fetch(`http://${address}/v2/`));
  return { address, stop: async () => child.kill('SIGKILL') && once(child, 'exit') };
}

/**
 * Gives a local machine a Docker daemon, which is root, sees the machine's workspace and home, and dies with it.
 * With `isRemote` it has a process table of its own, like a daemon on another computer.
 */
export async function startDaemon(dir: string, { isRemote = false } = {}) {
  const { user } = JSON.parse(readFileSync(join(dir, 'host.json'), 'utf8'));
  const disk = (name: string) => join(dir, 'disk', name);
  mkdirSync(disk('lib/bin'));
  copyFileSync(unpacked('docker'), disk('lib/bin/docker'));
  appendFileSync(disk('home/.bashrc'), '\nexport PATH=/var/lib/bin:$PATH DOCKER_HOST=unix:///var/lib/docker.sock\n');
  writeFileSync(disk('lib/daemon.json'), JSON.stringify({ 'deprecated-key-path': '/var/lib/key.json' }));

  const sandbox = [
    ...['/usr', '/bin', '/sbin', '/lib', '/lib64', '/etc'].flatMap((path) => ['--ro-bind-try', path, path]),
    ...['--ro-bind', PACKAGES, '/opt/docker', '--bind', '/sys', '/sys', '--dev-bind', '/dev', '/dev'],
    ...['--proc', '/proc', '--tmpfs', '/run', '--tmpfs', '/tmp', '--bind', disk('lib'), '/var/lib'],
    ...['--symlink', '/run', '/var/run', '--bind', disk('workspace'), '/workspace'],
    ...['--bind', disk('home'), user === 'root' ? '/root' : `/home/${user}`, ...(isRemote ? ['--unshare-pid'] : [])],
  ];
  const daemon = [
    ...['dockerd', '--config-file=/var/lib/daemon.json', '--host=unix:///var/lib/docker.sock', '--group=65533'],
    ...['--bridge=none', '--iptables=false', '--ip-forward=false', '--ip-masq=false', '--oom-score-adjust=0'],
    ...['--exec-opt=native.cgroupdriver=cgroupfs', `--cgroup-parent=${CGROUP}`],
  ];
  const log = join(dir, 'docker.log');
  const enter = ['--target', String(hostPid(dir)), '--pid', which.sync('unshare'), '--mount-proc', which.sync('bwrap')];
  const PATH = '/opt/docker/usr/sbin:/opt/docker/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin';
  const child = startLogged(log, which.sync('nsenter'), [...enter, ...sandbox, ...daemon], { PATH });

  const env = { DOCKER_HOST: `unix://${disk('lib/docker.sock')}`, DOCKER_CONFIG: join(dir, 'client') };
  const docker = async (...args: string[]) => (await run(unpacked('docker'), args, { env })).stdout.trim();
  await until(async () => child.exitCode !== null || docker('version'));
  if (child.exitCode !== null) throw new Error(`Docker did not start: ${readFileSync(log, 'utf8').slice(-2000)}`);
  return docker;
}

export type Docker = Awaited<ReturnType<typeof startDaemon>>;

/** A daemon that dies with its machine leaves its empty control groups behind. */
export async function removeControlGroups() {
  await run('find', ['/sys/fs/cgroup', '-depth', '-type', 'd', '-path', `*/${CGROUP}*`, '-delete']).catch(() => {});
}
