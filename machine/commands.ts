import type { MachineAccess } from '../contract/machine';
import { isWithin, pattern } from './paths';
import { namedInside, type Selection } from './selection';
import { quote } from './shell';

/** The commands that replies hand to callers. Placeholders stand inside quotes, so a path with spaces can replace them. */

/** For every ssh that a caller runs, from a reply or through the command line. None has a space. */
export const SSH_OPTIONS = [
  'StrictHostKeyChecking=yes',
  'GlobalKnownHostsFile=/dev/null',
  'UpdateHostKeys=no',
  'IdentitiesOnly=yes',
  // A shared connection would skip the host key's check, and keep an idle machine alive.
  'ControlPath=none',
  // By default ssh waits for ever on a machine that has died without a word.
  'ConnectTimeout=30',
  'ServerAliveInterval=30',
];
const OPTIONS = SSH_OPTIONS.map((option) => `-o ${option}`).join(' ');
const FILES = ['CertificateFile="<certificate_path>"', 'UserKnownHostsFile="<known_hosts_path>"'];

export const knownHostsLine = ({ host, port, hostKey }: MachineAccess): string =>
  `${port === 22 ? host : `[${host}]:${port}`} ${hostKey}`;

export function sshCommand({ host, port, user }: MachineAccess): string {
  const files = FILES.map((option) => `-o ${quote(option)}`).join(' ');
  return `ssh -p ${port} -i '<key_path>' ${files} ${OPTIONS} ${quote(`${user}@${host}`)}`;
}

/**
 * Names travel as filter rules, inside rsync's own protocol. As source arguments they would meet the remote shell,
 * which each version of rsync quotes for in its own way.
 */
export function pullCommand({ host, port, user }: MachineAccess, selection: Selection): string {
  const { folder, paths, leftOut } = selection;
  // rsync splits -e by itself, and reads a doubled quote as a plain one.
  const files = FILES.map((option) => `-o "${option.replaceAll('"', '""')}"`).join(' ');
  const shell = `ssh -p ${port} -i "<key_path>" ${files} ${OPTIONS}`;
  const whole = paths.includes('.');
  const includes = (whole ? namedInside(selection) : paths).flatMap((path) => {
    const parts = pattern(path).split('/');
    return [...parts.map((_, i) => parts.slice(0, i + 1).join('/')), `${pattern(path)}/**`];
  });
  const partly = leftOut.filter((out) => paths.some((path) => isWithin(out, path)));
  const rules = [
    ...leftOut.filter((out) => !partly.includes(out)).map((out) => `--exclude=/${pattern(out)}`),
    ...[...new Set(includes)].map((rule) => `--include=/${rule}`),
    ...(whole ? partly.map((out) => `--exclude=/${pattern(out)}/**`) : ['--exclude=*']),
  ];
  const source = `${user}@${host.includes(':') ? `[${host}]` : host}:${folder}/`;
  return ['rsync -rLt -e', ...[shell, ...rules, source, '<local-destination>'].map(quote)].join(' ');
}
