import { existsSync } from 'node:fs';
import type { Skipped } from '../../contract/files';
import { escapePattern, machinePath } from '../../machine/files/paths';
import { quote } from '../../machine/shell';
import { EXACT_COPY_FLAGS, THROUGH_LINK_FLAGS } from '../../machine/ssh/command-lines';
import { planPush, scanSource } from '../files/push-plan';
import { shortList } from '../output/format';
import { showRsyncProgress } from '../output/rsync-progress';
import { note, stopProgress } from '../output/terminal';
import { requireProgram, runQuietly } from '../programs/external';
import { saveLogin } from './login';
import { inspectPaths } from './machine-files';
import type { Target } from './names';
import type { PatientClient } from './patient-client';
import { awaitRunning, type RunningMachine } from './waiting';

export interface PushOptions {
  /** The folder on the machine. */
  to?: string;
  /** Also copy `.git` and what git ignores. */
  all?: boolean;
}

export interface Pushed {
  sandbox_uid: string;
  paths: string[];
  /** What git ignores. */
  left_out: string[];
  skipped: Skipped[];
}

const RSYNC_FLAGS = [
  '--recursive',
  '--links',
  '--times',
  '--compress',
  '--relative',
  '--omit-dir-times',
  '--progress',
  '--from0',
  '--exclude-from=-',
  ...EXACT_COPY_FLAGS,
];

/** This is apart from the copy itself, so that `run` can refuse before it rents. */
export function checkCanPush(paths: string[]): void {
  requirePathsExist(paths);
  requireProgram('ssh');
  requireProgram('rsync');
}

export function requirePathsExist(paths: string[]): void {
  const missing = paths.filter((path) => !existsSync(path));
  if (missing.length > 0) throw new Error(`There is no "${shortList(missing)}" here to push. Check the path.`);
}

export function notePushed({ paths, left_out, skipped }: Omit<Pushed, 'sandbox_uid'>): void {
  for (const { path, reason } of skipped) note(`Left out ${path}: ${reason}`);
  const without = left_out.length > 0 ? `, without what git ignores (${shortList(left_out)})` : '';
  note(`Pushed ${shortList(paths)}${without}`);
}

export async function pushFiles(
  client: PatientClient,
  target: Target,
  paths: string[],
  options: PushOptions = {},
): Promise<Pushed> {
  const left_out: string[] = [];
  const skipped: Skipped[] = [];
  for (const path of paths) {
    // Asked again for each path, since a long copy can outlast a certificate.
    const machine = await awaitRunning(client, target);
    const notSent = await pushPath(machine, path, options);
    left_out.push(...notSent.ignored);
    skipped.push(...notSent.skipped);
  }
  notePushed({ paths, left_out, skipped });
  return { sandbox_uid: target.sandbox_uid, paths, left_out, skipped };
}

/** Copies one file or folder, and gives what it left out. */
async function pushPath(
  machine: RunningMachine,
  path: string,
  { to = '.', all = false }: PushOptions,
): Promise<{ ignored: string[]; skipped: Skipped[] }> {
  const { sandbox_uid, ssh, workdir } = machine;
  const destination = machinePath(workdir, workdir, to, '--to');
  const source = await scanSource(path, { all });
  const { base, name, isFolder, ignored } = source;
  const onMachine = await inspectPaths(machine, destination, [...source.folders, ...source.links.keys()]);
  const { skipped, excluded, writesThroughLink } = planPush(source, destination, onMachine);
  const excludes = excluded.map((each) => `/${escapePattern(each)}`);
  if (isFolder && !all) excludes.push('.git');

  const login = saveLogin(sandbox_uid, ssh);
  // The folder travels in the remote command, because each version of rsync quotes a destination in its own way.
  const folder = quote(destination);
  const host = ssh.host.includes(':') ? `[${ssh.host}]` : ssh.host;
  const command = ['rsync', ...RSYNC_FLAGS, '-e', ['ssh', ...login.copyOptions].join(' ')];
  if (!isFolder) command.push('--copy-links');
  if (writesThroughLink) command.push(...THROUGH_LINK_FLAGS);
  command.push(
    `--rsync-path=mkdir -p ${folder} && cd ${folder} && rsync`,
    // With --relative, what follows the /./ is the path that is made on the machine.
    `${base}/./${name}${isFolder && name ? '/' : ''}`,
    `${ssh.user}@${host}:./`,
  );
  await runQuietly(`Could not push ${path}`, command, {
    cwd: login.cwd,
    input: excludes.map((pattern) => `${pattern}\0`).join(''),
    onOutput: showRsyncProgress(`Pushing "${path}"`),
  });
  stopProgress();
  return { ignored, skipped };
}
