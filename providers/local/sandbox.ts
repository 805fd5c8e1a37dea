import { chmodSync, chownSync, lstatSync, mkdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Endpoint } from '../../contract/machine';
import { resolverLines } from './network';
import { isRoot, MACHINE_PATH, machinePrograms, program } from './programs';

export interface HostSpec extends Endpoint {
  /** A folder to cover even if it lies under /usr. */
  hide?: string;
  /** The size of /dev/shm, by default half of the memory. Needs bubblewrap 0.7. */
  shmBytes?: number;
  /** More folders that the machine may write: for each name on its disk, the path inside it. */
  folders?: Record<string, string>;
  /** Without it, the machine shares this computer's network, loopback included. */
  hasOwnNetwork?: boolean;
}

/** The user and group of a machine that root starts. Distributions give this id to no account, so it owns nothing. */
const UNPRIVILEGED_ID = 65533;

/** The parts of the host's /etc that a machine sees: what programs need to run and to reach the network. */
const HOST_ETC = [
  ...['ssl/certs', 'ssl/cert.pem', 'ssl/openssl.cnf', 'ca-certificates', 'pki/tls/certs', 'pki/ca-trust'],
  ...['hosts', 'services', 'protocols', 'alternatives', 'localtime', 'os-release'],
  ...['ld.so.cache', 'ld.so.conf', 'ld.so.conf.d'],
];

/** bubblewrap's arguments for running `command` in new namespaces, with the host's system folders and `mounts`. */
export function bubblewrapArguments(mounts: string[], command: string[]): string[] {
  return [
    ...['--unshare-pid', '--unshare-ipc'],
    ...systemFolderMounts(),
    ...['--proc', '/proc', '--dev', '/dev'],
    ...mounts,
    ...['--remount-ro', '/', '--chdir', '/'],
    ...dropPrivileges(),
    ...command,
  ];
}

function systemFolderMounts(): string[] {
  return ['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64'].flatMap((path) => {
    const stat = lstatSync(path, { throwIfNoEntry: false });
    if (!stat) return [];
    return stat.isSymbolicLink() ? ['--symlink', readlinkSync(path), path] : ['--ro-bind', path, path];
  });
}

/** The last arguments before the command. For root they end in `setpriv`, which runs the command in its turn. */
function dropPrivileges(): string[] {
  if (!isRoot()) {
    // Spelled out, because under `asNetworkOwner` bubblewrap would take the user for root.
    return ['--unshare-user', '--uid', `${process.getuid?.()}`, '--gid', `${process.getgid?.()}`, '--cap-drop', 'ALL'];
  }
  // A user namespace would leave root's machine owning root's files, so root changes to a real unprivileged id.
  return [
    ...['--cap-drop', 'ALL', '--cap-add', 'CAP_SETUID', '--cap-add', 'CAP_SETGID', '--cap-add', 'CAP_SETPCAP'],
    ...[program('setpriv'), `--reuid=${UNPRIVILEGED_ID}`, `--regid=${UNPRIVILEGED_ID}`, '--clear-groups'],
    ...['--inh-caps=-all', '--bounding-set=-all', '--no-new-privs'],
  ];
}

/** Lays out a machine's files in `dir`, and gives the arguments and the whole environment that boot it. */
export async function prepareSandbox(dir: string, spec: HostSpec) {
  const programs = await machinePrograms();
  const home = spec.user === 'root' ? '/root' : `/home/${spec.user}`;
  const mounts = [
    ...(spec.hide?.startsWith('/usr/') ? ['--tmpfs', spec.hide] : []),
    ...['--perms', '1777', '--tmpfs', '/run'],
    ...['--perms', '1777', ...(spec.shmBytes ? ['--size', String(spec.shmBytes)] : []), '--tmpfs', '/dev/shm'],
    ...HOST_ETC.flatMap((name) => ['--ro-bind-try', `/etc/${name}`, `/etc/${name}`]),
    ...(spec.hasOwnNetwork ? [] : ['--ro-bind-try', '/etc/resolv.conf', '/etc/resolv.conf']),
    ...programs.mounts,
    ...prepareDisk(dir, {
      home,
      workspace: '/workspace',
      tmp: '/tmp',
      ssh: '/etc/ssh',
      lib: '/var/lib',
      profile: '/etc/profile.d',
      ...spec.folders,
    }),
    ...['--symlink', '/tmp', '/var/tmp', '--symlink', '/run', '/var/run'],
    ...prepareEtc(dir, spec, home, programs.sshdOptions),
  ];
  // bubblewrap would make the parents of a mounted file private to whoever started it.
  const parents = ['/etc/ssl', '/etc/pki/tls', '/home', '/var', '/opt/host/bin', '/opt/host/lib', '/opt/host/libexec'];
  parents.push(...Object.values(spec.folders ?? {}));
  const args = bubblewrapArguments(
    [...parents.flatMap((path) => ['--dir', path]), ...mounts],
    ['/bin/sh', '/etc/init.sh'],
  );
  return {
    args: spec.hasOwnNetwork ? ['--unshare-net', ...args] : args,
    env: { PATH: MACHINE_PATH, HOME: home, USER: spec.user, LOGNAME: spec.user, SSHD: programs.sshd },
  };
}

/** Makes the folders that the machine may write and that outlast a reboot, and gives the arguments that mount them. */
function prepareDisk(dir: string, folders: Record<string, string>): string[] {
  return Object.entries(folders).flatMap(([name, inside]) => {
    const path = join(dir, 'disk', name);
    mkdirSync(path, { recursive: true, mode: 0o755 });
    if (isRoot()) chownSync(path, UNPRIVILEGED_ID, UNPRIVILEGED_ID);
    return ['--bind', path, inside];
  });
}

/** Writes the machine's own files of /etc, and gives the arguments that mount them read-only. */
function prepareEtc(dir: string, spec: HostSpec, home: string, sshdOptions: string[]): string[] {
  const { host, port, user, hasOwnNetwork } = spec;
  const uid = isRoot() ? UNPRIVILEGED_ID : process.getuid?.();
  const gid = isRoot() ? UNPRIVILEGED_ID : process.getgid?.();
  const files = {
    passwd: [`${user}:*:${uid}:${gid}::${home}:/bin/bash`],
    group: [`${user}:x:${gid}:`],
    ...(hasOwnNetwork && { 'resolv.conf': resolverLines() }),
    'nsswitch.conf': ['passwd: files', 'group: files', 'hosts: files dns'],
    profile: [
      `export PATH=${MACHINE_PATH}`,
      String.raw`[ -z "$PS1" ] || PS1='\u:\w\$ '`,
      'for i in /etc/profile.d/*.sh; do [ ! -r "$i" ] || . "$i"; done; unset i',
    ],
    'init.sh': [readFileSync(join(__dirname, 'init.sh'), 'utf8')],
    sshd_config: [
      // pasta hands a connection to the machine's loopback or to its other address, depending on its version.
      `ListenAddress ${hasOwnNetwork ? '0.0.0.0' : host}`,
      `Port ${port}`,
      'HostKey /etc/ssh/ssh_host_ed25519_key',
      'HostKey /etc/ssh/ssh_host_ecdsa_key',
      'PidFile /run/sshd.pid',
      'AuthorizedKeysFile .ssh/authorized_keys',
      'PasswordAuthentication no',
      'KbdInteractiveAuthentication no',
      'PrintMotd no',
      `SetEnv PATH=${MACHINE_PATH}`,
      ...sshdOptions,
    ],
  };
  mkdirSync(join(dir, 'etc'), { recursive: true });
  return Object.entries(files).flatMap(([name, lines]) => {
    const path = join(dir, 'etc', name);
    writeFileSync(path, `${lines.join('\n')}\n`);
    chmodSync(path, 0o644);
    return ['--ro-bind', path, `/etc/${name}`];
  });
}
