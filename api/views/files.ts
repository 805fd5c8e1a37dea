import { posix } from 'node:path';
import { z } from 'zod';
import {
  ARTIFACT,
  Artifact,
  isFolder,
  isKept,
  NEVER_UPLOADED,
  rescuedArtifactId,
  StoredObject,
} from '../../contract/files';
import { Job } from '../../contract/job';
import { WORKSPACE } from '../../contract/lease';
import { iso } from '../../contract/time';
import { View } from '../../contract/view';
import { isWithin } from '../../machine/files/paths';
import type { Copy } from '../../operations/files/copy';
import type { StoredView } from '../../operations/files/stored-view';
import type { FileRow } from '../../store/records/files';
import type { Links } from '../http/links';
import { advice, joinHints } from './advice';
import { followJob, toJobReply } from './job';
import { machineAdvice } from './machine-advice';
import { downloadCommand, downloadFolderCommand, uploadCommand, uploadFolderCommand } from './shell-commands';
import { viewHint } from './view';

export const ArtifactUploadReply = Artifact.extend({ run: z.string(), ...advice });

/** With a `path` that is a file, the hash, the size and the download are that file's. */
export const ArtifactDetails = Artifact.extend({
  ...View.omit({ size_bytes: true }).partial().shape,
  files: z
    .array(z.object({ path: z.string(), size_bytes: z.number() }))
    .nullable()
    .optional()
    .describe('The first 20. Null if the store cannot be read now.'),
  ...advice,
});

export const ListedArtifact = Artifact.omit({ skipped: true, download_url: true });

/** An object on its way: by a command that the caller is to `run`, or by a `job` of the service. */
export const TransferReply = z.object({
  object: StoredObject,
  run: z.string().optional(),
  upload_url: z.string().optional().describe('What run sends to.'),
  job: Job.optional(),
  ...machineAdvice,
});
type TransferReply = z.infer<typeof TransferReply>;

const shownExpiry = (file: FileRow): string | null => (isKept(file) ? iso(file.expires_at) : null);

const countFiles = (file: FileRow): number | null => (isKept(file) && !isFolder(file) ? 1 : file.file_count);

const isPinned = (file: FileRow): boolean => isKept(file) && file.expires_at === null;

export const toArtifactReply = (links: Links, file: FileRow): Artifact => ({
  artifact_id: file.id,
  title: file.title,
  name: file.name,
  status: file.status,
  error: file.error,
  skipped: JSON.parse(file.skipped),
  sha256: file.sha256,
  size_bytes: file.size_bytes,
  file_count: countFiles(file),
  saved_at: iso(file.saved_at),
  source: describeSource(file),
  job_id: file.job_id,
  sandbox_uid: file.sandbox_uid,
  experiment_id: file.experiment_id,
  pinned: isPinned(file),
  created_at: iso(file.created_at),
  expires_at: shownExpiry(file),
  download_url: links.download(file),
});

function describeSource({ id, kind, job_id, sandbox_uid }: FileRow): Artifact['source'] {
  if (kind !== ARTIFACT) return 'storage';
  if (sandbox_uid === null) return 'upload';
  if (job_id !== null) return 'outputs';
  return id === rescuedArtifactId(sandbox_uid) ? 'rescue' : 'retain';
}

export function toListedArtifact(links: Links, file: FileRow): z.infer<typeof ListedArtifact> {
  const { skipped: _skipped, download_url: _url, ...listed } = toArtifactReply(links, file);
  return listed;
}

export function toArtifactView(
  links: Links,
  { artifact, view, found }: StoredView & { artifact: FileRow },
): z.infer<typeof ArtifactDetails> {
  const reply = { ...toArtifactReply(links, artifact), ...view };
  const { sha256, size: size_bytes } = found?.entry ?? { sha256: artifact.sha256, size: artifact.size_bytes };
  const download_url = found ? links.downloadEntry(artifact, found.entry) : reply.download_url;
  const hint = viewHint(view, 'Use download_url, or put the artifact on a machine with storage.fetch.');
  const skipped = reply.skipped.filter(({ path }) => posix.dirname(path) === view.path);
  return { ...reply, skipped, sha256, size_bytes, download_url, hint };
}

export const toObjectReply = (file: FileRow): StoredObject => ({
  id: file.id,
  name: file.name,
  version: file.version ?? 1,
  kind: file.kind as StoredObject['kind'],
  folder: isFolder(file),
  status: file.status,
  error: file.error,
  content_sha256: file.sha256,
  size_bytes: file.size_bytes,
  file_count: countFiles(file),
  skipped: JSON.parse(file.skipped),
  pinned: isPinned(file),
  created_at: iso(file.created_at),
  expires_at: shownExpiry(file),
});

export function toArtifactUploadReply(links: Links, file: FileRow, path: string): z.infer<typeof ArtifactUploadReply> {
  return {
    ...toArtifactReply(links, file),
    run: uploadCommand(path, links.upload(file)),
    hint: uploadHint(path),
    next: { tool: 'artifact.get', arguments: { artifact_id: file.id } },
  };
}

export function toObjectUploadReply(links: Links, file: FileRow, path: string): TransferReply {
  const upload_url = links.upload(file);
  return {
    object: toObjectReply(file),
    run: isFolder(file) ? uploadFolderCommand(path, upload_url) : uploadCommand(path, upload_url),
    upload_url,
    hint: joinHints(uploadHint(path), isFolder(file) && `It leaves out only ${NEVER_UPLOADED.join(' and ')}.`),
    next: { tool: 'storage.find', arguments: { object_id: file.id } },
  };
}

export function toDownloadReply(links: Links, file: FileRow, path: string): TransferReply {
  const url = links.download(file) ?? '';
  return {
    object: toObjectReply(file),
    run: isFolder(file) ? downloadFolderCommand(path, url, file.sha256) : downloadCommand(path, url, file.sha256 ?? ''),
    hint: joinHints(
      shortfallHint(file),
      'Run the command in run within an hour.',
      file.sha256 && 'It checks the hash.',
    ),
  };
}

export function toCopyReply(links: Links, { object, job }: Copy): TransferReply {
  return {
    object: toObjectReply(object),
    job: toJobReply(links, job),
    hint: joinHints(
      job.kind === 'copy_in' && shortfallHint(object),
      'The service is copying it. A release waits for that.',
    ),
    next: followJob(job),
  };
}

function shortfallHint({ status }: FileRow): string | undefined {
  if (status === 'partial') return 'Warning: it is partial, and its error says what it lacks.';
  return status === 'uploading' ? 'Warning: it is still being saved into, so this is only its last save.' : undefined;
}

function uploadHint(path: string): string | undefined {
  const looksLikeMachinePath = isWithin(WORKSPACE, path);
  return joinHints(
    looksLikeMachinePath &&
      'This reads your own side, never a sandbox. For files there use sandbox.pull_outputs, storage.submit with sandbox_uid, or outputs in sandbox.run.',
    'Run the command in run within an hour. Until it has succeeded, it can be run again.',
  );
}
