/**
 * A machine's own network. bubblewrap makes the namespace, and pasta, which runs outside the machine, carries its traffic:
 * out to wherever this computer can reach, except to its loopback and to link-local addresses, and in to the machine's sshd.
 */

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import which from 'which';
import type { Endpoint } from '../../contract/machine';
import { readIfPresent } from './life';
import { isRoot, program, run } from './programs';

/** Link-local, so that they hide no network which a job may want to reach. Every machine has the same ones. */
const ADDRESS = '169.254.2.1';
const GATEWAY = '169.254.2.2';
const NAME_SERVER = '169.254.2.3';
const PROBE_TIMEOUT_MS = 20_000;

/** No option has a space in it, and Debian 12's pasta knows them all. It finds the namespace on its standard input. */
export function pastaOptions(sshd?: Pick<Endpoint, 'host' | 'port'>): string[] {
  return [
    ...['--quiet', '--runas', '0', '--netns-only', '--no-netns-quit', '--netns', '/proc/self/fd/0'],
    // With nothing copied from this computer's interfaces, it may be offline, or move to another network.
    ...['--config-net', '--ipv4-only', '--interface', 'lo', '--ns-ifname', 'eth0', '--mac-addr', '02:00:00:00:00:01'],
    ...['--address', ADDRESS, '--netmask', '29', '--gateway', GATEWAY, '--dns-forward', NAME_SERVER],
    // Each of these closes a way to this computer's loopback that pasta opens by default.
    ...['--no-map-gw', '--tcp-ns', 'none', '--udp-ns', 'none'],
    ...['--udp-ports', 'none', '--tcp-ports', sshd ? `${sshd.host}/${sshd.port}` : 'none'],
  ];
}

/** Some systems keep `ip` off a plain user's PATH. */
export const findIp = (): string | undefined =>
  which.sync('ip', { nothrow: true }) ?? ['/usr/sbin/ip', '/sbin/ip'].find(existsSync);

/** What `connect.sh` takes before pasta's options. */
export const networkPrograms = (): [nsenter: string, ip: string, pasta: string] => [
  program('nsenter'),
  findIp() ?? program('ip'),
  program('pasta'),
];

/** The start of a command line under which pasta may enter a machine's namespace. A plain user is root only in name. */
export const asNetworkOwner = (): string[] => (isRoot() ? [] : [program('unshare'), '--user', '--map-root-user']);

/**
 * The lines of a machine's resolv.conf. A name server on loopback, as systemd's is, or at a link-local address, as Google
 * Cloud's is, can be reached only through pasta.
 */
export function resolverLines(hostFile = readIfPresent('/etc/resolv.conf') ?? ''): string[] {
  return hostFile
    .split('\n')
    .map((line) => line.replace(/^\s*nameserver\s+(127|169\.254)\..*/, `nameserver ${NAME_SERVER}`));
}

/**
 * Runs its arguments with a new network namespace on their standard input. Another process makes and holds that, because
 * a plain user who has left this computer's network cannot go back to it.
 */
const WITH_EMPTY_NAMESPACE = `
holder=$(unshare --net /bin/sh -c 'read -r pid _ </proc/self/stat; echo "$pid"; exec sleep 60 >/dev/null 2>&1' &)
"$@" <"/proc/$holder/ns/net"
exit`;

/** Connects an empty namespace, and rejects if that fails. All that it starts dies with a PID namespace of its own. */
export async function tryOwnNetwork(): Promise<void> {
  const [command = '', ...args] = [
    ...asNetworkOwner(),
    ...[program('unshare'), '--pid', '--kill-child', '/bin/sh', '-c', WITH_EMPTY_NAMESPACE, 'sh'],
    ...['/bin/sh', join(__dirname, 'connect.sh'), ...networkPrograms(), ...pastaOptions()],
  ];
  await run(command, args, { timeout: PROBE_TIMEOUT_MS, killSignal: 'SIGKILL' });
}
