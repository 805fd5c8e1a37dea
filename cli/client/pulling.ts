import { mkdirSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Skipped } from '../../contract/files';
import type { Snapshot } from '../../contract/lease';
import { escapePattern, workspacePath } from '../../machine/files/paths';
import { THROUGH_LINK_FLAGS } from '../../machine/ssh/command-lines';
import { destinationWord, PLACEHOLDER } from '../../machine/ssh/pull-destination';
import { prepareLinks } from '../files/pull-links';
import { shortList } from '../output/format';
import { describeMachineEnd, describeRescue } from '../output/outcomes';
import { showRsyncProgress } from '../output/rsync-progress';
import { note, stopProgress } from '../output/terminal';
import { requireProgram, runQuietly } from '../programs/external';
import { NotInArtifact, pullArtifact } from './artifacts';
import { ensurePublicKey, saveLogin } from './login';
import type { Target } from './names';
import type { PatientClient } from './patient-client';
import { awaitBoot, awaitTerminated } from './waiting';

/** What a copy did not take: paths that do not exist, and files that exist but cannot be copied. */
export interface LeftOut {
  missing: string[];
  skipped: Skipped[];
  /** Set if the copy came from an artifact that may not hold everything: a sentence on what it lacks. */
  lacks?: string;
}

export interface Pulled extends LeftOut {
  folder: string;
  paths: string[];
  /** Set if the files came from storage, and not from the machine. */
  artifact_id?: string;
}

export const isWhole = ({ paths, missing, skipped, lacks }: Pulled): boolean =>
  paths.length > 0 && missing.length === 0 && skipped.length === 0 && !lacks;

/** Copies from the machine while it runs, and after that from what it retained. */
export async function pullFiles(client: PatientClient, target: Target, paths: string[], to: string): Promise<Pulled> {
  const folder = resolve(to);
  const isRunning = async (): Promise<boolean> => (await awaitBoot(client, target)).status === 'running';
  if (await isRunning()) {
    try {
      return notePulled(await pullWithRsync(client, target, paths, folder));
    } catch (error) {
      // A machine that ended during the copy may have retained the files.
      if (await isRunning()) throw error;
    }
  }
  const ended = await awaitTerminated(client, target);
  return notePulled(await pullRetained(client, ended, paths, folder));
}

/** Copies from the artifact of a job that was run with --outputs. */
export async function pullJobOutputs(
  client: PatientClient,
  job_id: string,
  paths: string[],
  to: string,
): Promise<Pulled> {
  const { artifact_id } = await client.call('sandbox.job', { job_id });
  if (!artifact_id)
    throw new Error(`${job_id} has no artifact. A job gets one at its first save, if it was run with --outputs.`);
  return pullFromArtifact(client, artifact_id, paths, to);
}

export async function pullFromArtifact(
  client: PatientClient,
  artifact_id: string,
  paths: string[],
  to: string,
): Promise<Pulled> {
  const wanted = paths.map((path) => workspacePath('/', path, 'paths'));
  return notePulled(await pullArtifact(client, artifact_id, wanted, resolve(to)));
}

async function pullWithRsync(
  client: PatientClient,
  { sandbox_uid }: Target,
  wanted: string[],
  folder: string,
): Promise<Pulled> {
  requireProgram('rsync');
  const { ssh, command, paths, missing, skipped, links } = await client.call('sandbox.pull_outputs', {
    sandbox_uid,
    paths: wanted.length > 0 ? wanted : undefined,
    public_key: await ensurePublicKey(),
  });
  const { cwd, key, certificate, knownHosts } = saveLogin(sandbox_uid, ssh);
  // The service's command has placeholders. The folder is passed as an argument, so it needs no quoting.
  const script = command
    .replace(/^rsync /, `exec rsync --progress ${THROUGH_LINK_FLAGS.join(' ')} --from0 --exclude-from=- `)
    .replace('<key_path>', key)
    .replace('<certificate_path>', certificate)
    .replace('<known_hosts_path>', knownHosts)
    // `prepareLinks` does what the command's own destination would, and for any number of links.
    .replace(destinationWord(links), () => PLACEHOLDER)
    .replace(PLACEHOLDER, () => '"$1"');
  mkdirSync(folder, { recursive: true });
  const onOutput = showRsyncProgress(`Pulling ${shortList(paths)}`);
  const { keptAsLinks, restoreLinks } = prepareLinks(folder, paths, links);
  const input = keptAsLinks.map((path) => `/${escapePattern(path)}\0`).join('');
  try {
    await runQuietly('Could not pull', ['sh', '-c', script, 'sh', folder], { cwd, input, onOutput });
  } finally {
    restoreLinks();
  }
  return { folder, paths, missing, skipped };
}

/** Takes what was retained. If none of the named paths was, it looks for them in the rescue. */
async function pullRetained(
  client: PatientClient,
  machine: Snapshot,
  wanted: string[],
  folder: string,
): Promise<Pulled> {
  const paths = wanted.map((path) => workspacePath(machine.workdir, path, 'paths'));
  // Once `retain` is cleared its artifact stays at an old save, which must not overwrite newer files unasked.
  const retainedId = machine.retain?.length ? machine.retained_artifact_id : null;
  // A whole rescue may hold old copies of what was pushed, so it is unpacked only by its own id.
  const wantsAll = paths.length === 0 || paths.includes('.');
  const rescuedId = wantsAll ? null : machine.rescued_artifact_id;

  if (!retainedId) {
    if (rescuedId) return pullArtifact(client, rescuedId, paths, folder);
    throw new Error(explainNothingRetained(machine));
  }
  let retained: Pulled;
  try {
    retained = await pullArtifact(client, retainedId, paths, folder);
  } catch (error) {
    if (error instanceof NotInArtifact && rescuedId) return pullArtifact(client, rescuedId, paths, folder);
    throw error;
  }
  if (machine.rescued_artifact_id) note(describeRescue(machine.rescued_artifact_id));
  return retained;
}

function explainNothingRetained(machine: Snapshot): string {
  const { sandbox_uid, retain, retain_error, rescued_artifact_id } = machine;
  const sentences = [`${sandbox_uid} has ended (${describeMachineEnd(machine)}), and nothing of it was retained.`];
  if (retain) sentences.push(retain_error ?? 'It could not be read.');
  if (rescued_artifact_id) sentences.push(describeRescue(rescued_artifact_id));
  else if (!retain) sentences.push('Next time rent with --retain.');
  return sentences.join(' ');
}

export function noteLeftOut({ missing, skipped }: LeftOut): void {
  stopProgress();
  for (const { path, reason } of skipped) note(`Skipped ${path}: ${reason}`);
  if (missing.length > 0) note(`Not found: ${shortList(missing)}`);
}

function notePulled(pulled: Pulled): Pulled {
  const { folder, paths, artifact_id, lacks } = pulled;
  noteLeftOut(pulled);
  if (lacks) note(lacks);
  const source = artifact_id ? ` from ${artifact_id}` : '';
  if (paths.length > 0) note(`Pulled ${shortList(paths)}${source} into ${folder}`);
  return pulled;
}
