import { createHash } from 'node:crypto';
import { Refusal } from '../../contract/errors';
import { LIMITS } from '../../contract/limits';
import { packArchive } from './archive';
import { commitDraft, loadStored } from './commit';
import { Draft } from './draft';
import { ContentDamaged, SaveSuperseded } from './errors';
import { type FileEntry, keyFromName, type ManifestPointer } from './manifest';
import { readEntries, readFirstFile } from './reading';
import type { SaveWriter } from './writer';

export interface CloseOptions {
  /** A sentence that says what kept the last save from being made or finished. */
  cutShortBy?: string;
  /** How long the artifact is kept from now. */
  keepMs?: number;
}

const DID_NOT_END = 'The last save did not end.';
const DAMAGED = "The store's copy of it was damaged.";

/** Gives the artifact its final status, from what is stored alone. Its `error` says what cut it short, if anything. */
export async function closeArtifact(writer: SaveWriter, keepMs: number = LIMITS.keptMs): Promise<void> {
  let sha256: string | null;
  try {
    await settleInterruptedSave(writer);
    sha256 = await hashWithoutDamagedFiles(writer);
  } catch (error) {
    if (!(error instanceof ContentDamaged)) throw error;
    return fail(writer, error.message);
  }

  const { pointer, artifact } = writer;
  const interruption = artifact.error ?? (artifact.save_unfinished ? DID_NOT_END : undefined);
  const isWhole = pointer?.shortfall === null && interruption === undefined;
  const problems = [interruption, pointer?.shortfall].filter(Boolean).join(' ');
  if (!pointer || (!isWhole && !artifact.file_count)) return fail(writer, problems || 'Nothing was saved.');

  const savedAt = new Date(artifact.saved_at ?? Date.now()).toISOString();
  const age = interruption === undefined ? '' : ` It holds what had been saved by ${savedAt}.`;
  await writer.update({
    status: isWhole ? 'available' : 'partial',
    error: isWhole ? null : problems + age,
    sha256,
    size_bytes: sha256 === null ? null : pointer.downloadBytes,
    expires_at: Date.now() + keepMs,
  });
}

/** Makes a storage object available as the one file that its last save took, if that is what the row expects. */
export async function closeAsFile(writer: SaveWriter, path: string): Promise<void> {
  const { pointer, artifact } = writer;
  if (!pointer || pointer.shortfall !== null || artifact.save_unfinished) throw new SaveSuperseded(artifact.id);
  const file = await readFirstFile(writer.packs, pointer.content);
  if (file?.path !== path) throw new Refusal('invalid_input', `${path} is not one readable file.`);
  if (artifact.size_bytes !== null && artifact.size_bytes !== file.size) throw notAsSubmitted('size_bytes');
  if (artifact.sha256 !== null && artifact.sha256 !== file.sha256) throw notAsSubmitted('sha256');
  await writer.update({
    status: 'available',
    manifest: JSON.stringify({ ...pointer, downloadBytes: file.size, isSingleFile: true } satisfies ManifestPointer),
    sha256: file.sha256,
    size_bytes: file.size,
    expires_at: Date.now() + LIMITS.keptMs,
  });
}

const notAsSubmitted = (field: string): Refusal =>
  new Refusal('invalid_input', `The file does not have the ${field} that was submitted, and was not stored.`);

/** The sweep then frees whatever it had stored. */
const fail = (writer: SaveWriter, error: string): Promise<void> =>
  writer.update({ status: 'failed', error, expires_at: Date.now() });

/** Takes in the files that an interrupted save had finished, and lets go of the ranges of those that it had not. */
async function settleInterruptedSave(writer: SaveWriter): Promise<void> {
  const recordedAt = await writer.lastRecordedAt();
  const mayHoldRanges = writer.artifact.save_unfinished === 1 && writer.pointer?.shortfall;
  if (recordedAt !== null || mayHoldRanges) await rewriteManifest(writer, [], recordedAt);
}

async function rewriteManifest(writer: SaveWriter, damaged: FileEntry[], recordedAt: number | null): Promise<void> {
  const draft = new Draft();
  try {
    await loadStored(writer, draft, { withOmissions: true });
    draft.unfinished.clear();
    for (const file of damaged) {
      draft.dropEntry(keyFromName(file));
      draft.omit(keyFromName(file), 'lacking', DAMAGED);
    }
    const savedAt = recordedAt ?? writer.artifact.saved_at ?? Date.now();
    await commitDraft(writer, draft, { ending: 'cut_short', savedAt });
  } finally {
    draft.close();
  }
}

/** The download's SHA-256, or null if it is too large to have one. One damaged file must not cost all the others. */
async function hashWithoutDamagedFiles(writer: SaveWriter): Promise<string | null> {
  const { pointer, artifact } = writer;
  if (!pointer || (artifact.saved_bytes ?? 0) > LIMITS.hashedDownloadBytes) return null;
  try {
    return await hashDownload(writer, pointer);
  } catch (error) {
    if (!(error instanceof ContentDamaged)) throw error;
    await rewriteManifest(writer, await findDamagedFiles(writer, pointer), null);
    await writer.update({ save_unfinished: artifact.save_unfinished });
    return hashDownload(writer, writer.pointer ?? pointer);
  }
}

async function hashDownload({ packs }: SaveWriter, { content }: ManifestPointer): Promise<string> {
  const hash = createHash('sha256');
  // Checksums find damage here at a fraction of the cost. Every real download checks each file's hash as well.
  for await (const chunk of packArchive(readEntries(packs, content, 'checksums'))) hash.update(chunk);
  return hash.digest('hex');
}

async function findDamagedFiles(writer: SaveWriter, { content }: ManifestPointer): Promise<FileEntry[]> {
  const damaged: FileEntry[] = [];
  for await (const { entry, bytes } of readEntries(writer.packs, content, 'checksums')) {
    if (entry.kind !== 'file') continue;
    try {
      for await (const _ of bytes);
    } catch (error) {
      if (!(error instanceof ContentDamaged)) throw error;
      damaged.push(entry);
      await writer.forget(entry.sha256);
    }
  }
  return damaged;
}
