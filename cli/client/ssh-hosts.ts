// The configuration that lets plain ssh, and all that runs it, reach a machine by its name.
//
// ssh reads `config`, which runs `prepare` when the name is one of ours. That asks the service for a fresh certificate and
// writes the name's own file, which `config` then includes. So nothing here goes stale when machines come and go.
import { createHash, randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { quoteWords } from '../../machine/shell';
import { SSH_OPTIONS } from '../../machine/ssh/command-lines';
import { findDataDir } from '../data-dir';
import { requireProgram, runQuietly } from '../programs/external';
import { HOST_FILE_PREFIX, saveLogin, sshFolder, writeAtomically } from './login';
import type { RunningMachine } from './waiting';

/** Any machine or experiment can be named with this ending, whenever it was rented. */
export const HOST_SUFFIX = '.merv';
export const HOST_NAME = /^\w[\w.-]*$/;
/** With a dot, an experiment could pose as a host on the internet. */
const BARE_NAME = /^\w[\w-]*$/;
/** What ssh would expand, or cannot quote in all its versions. */
const MISREAD_IN_PATH = /["'\\$%*?[\]\p{Cc}]/u;
/** The variables by which the command line finds the service. */
const CONNECTION_VARIABLES = ['MERV_URL', 'MERV_API_KEY', 'MERV_PROJECT_ID'];

export const userConfigFile = (): string => join(homedir(), '.ssh', 'config');
const configFile = (): string => join(sshFolder(), 'config');
export const includeLine = (): string => `Include "${configFile()}"`;

/** The experiments that can be named without the suffix. Undefined if there is no configuration yet. */
function readBareNames(): string[] | undefined {
  if (!existsSync(configFile())) return undefined;
  return /^Host (.*)$/m.exec(readFileSync(configFile(), 'utf8'))?.[1]?.split(' ') ?? [];
}

/** Writes the configuration, and gives those of the experiments that it lets ssh name without the suffix. */
export async function writeConfiguration(experiments: string[]): Promise<string[]> {
  if (MISREAD_IN_PATH.test(sshFolder())) {
    throw new Error(
      `ssh would misread the path ${sshFolder()}. Set MERV_DATA_DIR to one with none of " ' \\ $ % * ? [ ].`,
    );
  }
  const known = readBareNames() ?? [];
  const names: string[] = [];
  for (const name of experiments) {
    if (known.includes(name) || (await isFreeName(name))) names.push(name);
  }
  mkdirSync(sshFolder(), { recursive: true, mode: 0o700 });
  writeAtomically(join(sshFolder(), 'prepare'), describeLauncher());
  writeAtomically(configFile(), describeConfig(names));
  return names;
}

/** Adds an experiment that the user has just named, if they use this configuration at all. */
export async function addBareName(experiment: string): Promise<void> {
  const known = readBareNames();
  if (!known || known.includes(experiment) || !(await isFreeName(experiment))) return;
  writeAtomically(configFile(), describeConfig([...known, experiment]));
}

/** An editor's ssh has neither the shell's variables nor its PATH, so they are written down. */
function describeLauncher(): string {
  const variables = CONNECTION_VARIABLES.map((name) => `export ${quoteWords([`${name}=${process.env[name] ?? ''}`])}`);
  return [
    ...variables,
    `export ${quoteWords([`MERV_DATA_DIR=${findDataDir()}`])}`,
    `exec ${quoteWords([process.execPath, join(__dirname, '../main.js')])} ssh-config --prepare "$1"`,
  ].join('\n');
}

function describeConfig(bareNames: string[]): string {
  // The name reaches a shell inside single quotes, so one that could end them must not match.
  const isOurs = `originalhost "!*'*,!*\\\\*,${['sbx_*', `*${HOST_SUFFIX}`, ...bareNames].join(',')}"`;
  return [
    '# `merv-sandboxes ssh-config` writes this file.',
    ...(bareNames.length > 0 ? ['# An editor offers the names on the next line.', `Host ${bareNames.join(' ')}`] : []),
    '# If the service gives no machine, ssh must not look for a host of that name elsewhere.',
    `Match ${isOurs} !exec "sh '${join(sshFolder(), 'prepare')}' '%n'"`,
    '  ProxyCommand false',
    `Match ${isOurs}`,
    `  Include "${join(sshFolder(), `${HOST_FILE_PREFIX}*.conf`)}"`,
  ].join('\n');
}

/** Agents name experiments too, and one called `backup` must not receive what the user sends to a host of that name. */
async function isFreeName(name: string): Promise<boolean> {
  if (!BARE_NAME.test(name) || name.toLowerCase() === 'localhost') return false;
  const [settings, usualSettings] = await Promise.all([readSettings(name), readSettings(randomUUID())]);
  return settings === usualSettings && !(await isKnownHost(name));
}

/** What the user's own configuration makes of a name, with the name itself left out. */
async function readSettings(name: string): Promise<string> {
  const file = existsSync(userConfigFile()) ? userConfigFile() : '/dev/null';
  const parts: string[] = [];
  const onOutput = (text: string): number => parts.push(text);
  await runQuietly(`Cannot read ${file}`, [requireProgram('ssh'), '-G', '-F', file, '--', name], { onOutput });
  const lines = parts.join('').toLowerCase().split('\n');
  const repeatsName = (line: string): boolean =>
    /^(host|controlpath) /.test(line) || line === `hostname ${name.toLowerCase()}`;
  return lines.filter((line) => !repeatsName(line)).join('\n');
}

function isKnownHost(name: string): Promise<boolean> {
  const search = [requireProgram('ssh-keygen'), '-F', name.toLowerCase(), '-f', join(homedir(), '.ssh', 'known_hosts')];
  return runQuietly('It is not known', search).then(
    () => true,
    () => false,
  );
}

/** Writes the settings with which ssh reaches `name` now. */
export function writeHost(name: string, { sandbox_uid, ssh }: RunningMachine): void {
  // These come from a cloud, and a line of this file can run a command.
  if (!/^[\w.:-]+$/.test(ssh.host) || !HOST_NAME.test(ssh.user)) {
    throw new Error(`The address or the login of ${sandbox_uid} cannot be given to ssh.`);
  }
  const { cwd, key, certificate, knownHosts } = saveLogin(sandbox_uid, ssh);
  const settings = [
    `HostName ${ssh.host}`,
    `Port ${ssh.port}`,
    `User ${ssh.user}`,
    `IdentityFile "${join(cwd, key)}"`,
    `CertificateFile "${join(cwd, certificate)}"`,
    `UserKnownHostsFile "${join(cwd, knownHosts)}"`,
    ...SSH_OPTIONS,
  ];
  // A hash keeps apart names that differ only in case, which some file systems do not.
  const file = `${HOST_FILE_PREFIX}${createHash('sha256').update(name).digest('hex').slice(0, 16)}.conf`;
  writeAtomically(join(cwd, file), [`Host ${name}`, ...settings].join('\n  '));
}
