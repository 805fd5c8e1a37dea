import { createHash } from 'node:crypto';
import { createWriteStream, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { errorMessage } from '../../contract/errors';
import type { Artifact } from '../../contract/files';
import { fetchWithoutProxy } from '../../contract/proxy';
import { covers } from '../../machine/files/paths';
import { followFileLink, moveFile, moveTree, pickStagingParent, unpackArchive } from '../files/unpacking';
import { shortList, timeAgo } from '../output/format';
import { showBytes } from '../output/progress-bar';
import type { PatientClient } from './patient-client';
import type { Pulled } from './pulling';

export class NotInArtifact extends Error {}
/** The artifact has failed, expired or been deleted. */
export class NoDownload extends Error {}

/** Says of a file in an archive whether it is to be unpacked. */
type FileFilter = (path: string, size: number) => boolean;

/** Unpacks the `wanted` paths of an artifact into `folder`, or all of it if none is named. Its hash is checked first. */
export async function pullArtifact(
  client: PatientClient,
  artifact_id: string,
  wanted: string[],
  folder: string,
  onlyFiles?: FileFilter,
): Promise<Pulled> {
  const artifact = await client.call('artifact.get', { artifact_id });
  const wasUploaded = artifact.sandbox_uid === null;
  return pullStored(artifact, wasUploaded ? 'file' : 'folder', wanted, folder, onlyFiles);
}

/** The same for an artifact or an object whose facts are at hand. One file arrives in `folder` under its `name`. */
export async function pullStored(
  artifact: Artifact,
  shape: 'file' | 'folder',
  wanted: string[],
  folder: string,
  onlyFiles?: FileFilter,
): Promise<Pulled> {
  const { artifact_id } = artifact;
  mkdirSync(folder, { recursive: true });
  const file = shape === 'file' ? followFileLink(join(folder, basename(artifact.name))) : undefined;
  // Nothing takes its place until all of it has arrived and been checked.
  const staging = mkdtempSync(join(file ? dirname(file) : pickStagingParent(folder, wanted), `.${artifact_id}.`));
  const discard = (): void => rmSync(staging, { recursive: true, force: true });
  // Ctrl-C exits without running the `finally` below.
  process.once('exit', discard);
  try {
    const archive = join(staging, 'download');
    await download(artifact, archive);
    const placed = file
      ? placeUpload(artifact, archive, file)
      : await unpack(artifact, staging, wanted.includes('.') ? [] : wanted, folder, onlyFiles);
    return { ...placed, folder, artifact_id, lacks: describeLack(artifact) };
  } finally {
    process.off('exit', discard);
    discard();
  }
}

type Placed = Pick<Pulled, 'paths' | 'missing' | 'skipped'>;

/** What a caller uploaded is one file of any kind, and arrives as that. */
function placeUpload({ name }: Artifact, downloaded: string, destination: string): Placed {
  moveFile(downloaded, destination);
  return { paths: [basename(name)], missing: [], skipped: [] };
}

async function unpack(
  artifact: Artifact,
  staging: string,
  wanted: string[],
  folder: string,
  onlyFiles?: FileFilter,
): Promise<Placed> {
  const wantsAll = wanted.length === 0;
  const isWanted = (entry: string): boolean => wantsAll || wanted.some((path) => covers(path, entry));
  const tree = join(staging, 'tree');
  const { entries, skipped } = await unpackArchive(
    join(staging, 'download'),
    tree,
    ({ path, size, type }) => isWanted(path) && (!onlyFiles || (type === 'File' && onlyFiles(path, size))),
  );
  const firstSegments = entries.map((entry) => entry.replace(/\/.*/s, ''));
  const topLevel = [...new Set(firstSegments)].filter((name) => name !== '.');
  const found = wanted.filter((path) => entries.some((entry) => covers(path, entry)));
  if (!wantsAll && found.length === 0) {
    const lack = describeLack(artifact) ?? '';
    throw new NotInArtifact(
      `${shortList(wanted)} was not retained. ${artifact.artifact_id} has ${shortList(topLevel)}. ${lack}`.trim(),
    );
  }
  moveTree(tree, folder, topLevel);
  return {
    paths: wantsAll ? topLevel : found,
    missing: wanted.filter((path) => !found.includes(path)),
    skipped: [...artifact.skipped.filter(({ path }) => isWanted(path)), ...skipped],
  };
}

export function describeLack({ artifact_id, status, error, saved_at }: Artifact): string | undefined {
  if (status === 'partial') return `${artifact_id} is partial: ${error}`;
  if (status === 'uploading' && saved_at) {
    return `${artifact_id} is still being saved, and this is its save of ${timeAgo(saved_at)}.`;
  }
  return undefined;
}

async function download(artifact: Artifact, file: string): Promise<void> {
  const { artifact_id, status, error, download_url, size_bytes, sha256 } = artifact;
  if (!download_url)
    throw new NoDownload(`${artifact_id} cannot be fetched: its status is ${status}. ${error ?? ''}`.trim());
  const hash = createHash('sha256');
  let received = 0;
  async function* hashAndCount(chunks: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
    for await (const chunk of chunks) {
      hash.update(chunk);
      received += chunk.length;
      showBytes(`Downloading ${artifact_id}`, received, size_bytes);
      yield chunk;
    }
  }
  try {
    const { ok, body, status } = await fetchWithoutProxy(download_url);
    if (!ok || !body) throw new Error(`HTTP ${status}`);
    await pipeline(hashAndCount(body), createWriteStream(file));
    // An unfinished or very large save has no hash. The checksum of its gzip stream is checked when it is unpacked.
    if (sha256 !== null && hash.digest('hex') !== sha256) throw new Error('its sha256 is wrong');
  } catch (cause) {
    throw new Error(
      `Could not download ${artifact_id} from ${new URL(download_url).origin} (${errorMessage(cause)}). Pull again.`,
    );
  }
}
