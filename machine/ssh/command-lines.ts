import type { MachineAccess } from '../../contract/machine';
import { escapePattern, isWithin } from '../files/paths';
import { namedInside, type Selection } from '../files/selection';
import { quote, quoteWords } from '../shell';
import { canWriteThroughLinks, destinationWord } from './pull-destination';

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
  // The caller's own configuration is still read, since a ProxyJump in it may be the only way to the machine. These
  // undo what a `Host *` in it would break: the command, the bytes that pass, or the login with a certificate.
  'RemoteCommand=none',
  'RequestTTY=auto',
  'PermitLocalCommand=no',
  'PubkeyAuthentication=yes',
  'PreferredAuthentications=publickey',
  'PubkeyAcceptedKeyTypes=+ssh-ed25519-cert-v01@openssh.com',
];

/** A copy adds these. A forwarded port that is taken can fail the connection, and a copy has no use for an agent. */
export const COPY_SSH_OPTIONS = ['ClearAllForwardings=yes', 'ForwardAgent=no'];

/** By itself rsync takes a file of the same size and time for the same, and never changes whether one can be run. */
export const EXACT_COPY_FLAGS = ['--checksum', '--executability'];

/**
 * Where the receiver has a link to a folder, these write through it instead of replacing it. Some releases of rsync 3.4
 * cannot read a file's old copy through such a link, and so fail unless files are sent whole.
 */
export const THROUGH_LINK_FLAGS = ['--keep-dirlinks', '--whole-file'];

const toArguments = (options: string[]): string => options.map((option) => `-o ${option}`).join(' ');
const OPTIONS = toArguments(SSH_OPTIONS);
const FILES = ['CertificateFile="<certificate_path>"', 'UserKnownHostsFile="<known_hosts_path>"'];

export const knownHostsLine = ({ host, port, hostKey }: MachineAccess): string =>
  `${port === 22 ? host : `[${host}]:${port}`} ${hostKey}`;

export function sshCommand({ host, port, user }: MachineAccess): string {
  const files = FILES.map((option) => `-o ${quote(option)}`).join(' ');
  return `ssh -p ${port} -i '<key_path>' ${files} ${OPTIONS} ${quote(`${user}@${host}`)}`;
}

export function pullCommand({ host, port, user }: MachineAccess, selection: Selection): string {
  // rsync splits -e by itself, and reads a doubled quote as a plain one.
  const files = FILES.map((option) => `-o "${option.replaceAll('"', '""')}"`).join(' ');
  const shell = `ssh -p ${port} -i "<key_path>" ${files} ${OPTIONS} ${toArguments(COPY_SSH_OPTIONS)}`;
  const isIpv6 = host.includes(':');
  const address = isIpv6 ? `[${host}]` : host;
  const source = `${user}@${address}:${selection.folder}/`;
  const linkFlags = canWriteThroughLinks(selection.links) ? THROUGH_LINK_FLAGS : [];
  const flags = ['-rLt', ...EXACT_COPY_FLAGS, ...linkFlags].join(' ');
  return `rsync ${flags} -e ${quoteWords([shell, ...filterRules(selection), source])} ${destinationWord(selection.links)}`;
}

/**
 * Names travel as filter rules, inside rsync's own protocol. As source arguments they would meet the remote shell,
 * which each version of rsync quotes for in its own way. For each file, the first rule that matches decides.
 */
function filterRules(selection: Selection): string[] {
  const { paths, leftOut } = selection;
  const takesWholeFolder = paths.includes('.');
  const holdsNamedPath = (folder: string): boolean => paths.some((path) => isWithin(folder, path));
  const whollyLeftOut = leftOut.filter((path) => !holdsNamedPath(path));
  const partlyLeftOut = leftOut.filter(holdsNamedPath);
  const included = new Set((takesWholeFolder ? namedInside(selection) : paths).flatMap(includePatterns));

  const rules = whollyLeftOut.map((path) => `--exclude=/${escapePattern(path)}`);
  for (const pattern of included) rules.push(`--include=/${pattern}`);
  if (!takesWholeFolder) return [...rules, '--exclude=*'];
  return [...rules, ...partlyLeftOut.map((path) => `--exclude=/${escapePattern(path)}/**`)];
}

/** rsync reaches a path only if each folder above it is included too. */
function includePatterns(path: string): string[] {
  const pattern = escapePattern(path);
  const parts = pattern.split('/');
  const wayDown = parts.map((_, depth) => parts.slice(0, depth + 1).join('/'));
  return [...wayDown, `${pattern}/**`];
}
