import { z } from 'zod';

export const FileStatus = z.enum(['uploading', 'available', 'partial', 'failed', 'expired', 'deleted']);
export type FileStatus = z.infer<typeof FileStatus>;

/** A path that was left out of an artifact, and why. */
export const Skipped = z.object({ path: z.string(), reason: z.string() });
export type Skipped = z.infer<typeof Skipped>;

/** A link to a folder. Both paths are relative to the workspace. */
export const FolderLink = z.object({ path: z.string(), target: z.string() });
export type FolderLink = z.infer<typeof FolderLink>;

/** Files that were saved from a machine, as callers see them. */
export const Artifact = z.object({
  artifact_id: z.string(),
  title: z.string().nullable(),
  name: z.string(),
  status: FileStatus,
  error: z.string().nullable(),
  skipped: z.array(Skipped),
  sha256: z.string().nullable(),
  size_bytes: z.number().nullable(),
  file_count: z.number().nullable(),
  saved_at: z.string().nullable(),
  source: z.enum(['outputs', 'retain', 'rescue', 'upload', 'storage']),
  job_id: z.string().nullable(),
  sandbox_uid: z.string().nullable(),
  experiment_id: z.string().nullable(),
  pinned: z.boolean(),
  created_at: z.string(),
  expires_at: z.string().nullable(),
  download_url: z.string().nullable(),
});
export type Artifact = z.infer<typeof Artifact>;

export const rescuedArtifactId = (uid: string): string => `${uid.replace('sbx_', 'art_')}r`;

export const ObjectKind = z.enum(['dataset', 'model', 'other']);

/** One version of a named file or folder in a project's storage, or an artifact that a storage tool was given. */
export const StoredObject = z.object({
  id: z.string(),
  name: z.string(),
  version: z.number(),
  kind: z.enum([...ObjectKind.options, 'artifact']),
  folder: z.boolean().describe('It downloads as a tar.gz, which the hash and the size are of.'),
  status: FileStatus,
  error: z.string().nullable(),
  content_sha256: z.string().nullable(),
  size_bytes: z.number().nullable(),
  file_count: z.number().nullable(),
  skipped: z.array(Skipped),
  pinned: z.boolean(),
  created_at: z.string(),
  expires_at: z.string().nullable(),
});
export type StoredObject = z.infer<typeof StoredObject>;

/** What is left out of a caller's folder, at any depth. A `*` stands for the rest of a name. */
export const NEVER_UPLOADED = ['.git', '.env*'];

/** A pax record in an uploaded tar. The member has no bytes, and stands for content that the project has already. */
export const STORED_CONTENT_RECORD = 'MERV.sha256';

/** Whether the file is closed, and its bytes are kept until it expires. */
export const isKept = ({ status }: { status: FileStatus }): boolean => status === 'available' || status === 'partial';

/** The `kind` of a file that is not a storage object. */
export const ARTIFACT = 'artifact';

/** Whether it holds a tree of files and downloads as a tar.gz. Any other is one file. */
export const isFolder = (file: { kind: string; sandbox_uid: string | null; is_folder: number }): boolean =>
  file.kind === ARTIFACT ? file.sandbox_uid !== null : file.is_folder === 1;
