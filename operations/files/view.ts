import type { Extent } from '../../contract/job';
import { KiB, LIMITS } from '../../contract/limits';
import type { SecretTrace } from '../../contract/variables';
import type { FolderItem, View, ViewRange } from '../../contract/view';
import { maskSecrets, secretSpellings } from '../../machine/runner/mask';
import { findTracedSecrets } from '../../machine/runner/traces';
import type { ProjectContext } from '../context';
import { bytesToRead, cutPage, type Range } from '../jobs/log-page';

/** How much of a file's start decides whether it is text. */
export const SNIFFED_BYTES = 8 * KiB;
const DEFAULT_TEXT_BYTES = 4096;
const DEFAULT_ENTRIES = 100;
/** Random bytes have about twice this share of odd characters, and a text in an old encoding has far fewer. */
const MOST_ODD_SHARE = 0.3;

const IMAGE_STARTS = {
  'image/png': /^89504e470d0a1a0a/,
  'image/jpeg': /^ffd8ff/,
  'image/gif': /^474946383[79]61/,
  'image/webp': /^52494646.{8}57454250/,
};

/** A file on a machine or in storage. */
export interface ReadableFile {
  path: string;
  size: number;
  /** Gives fewer bytes only if the file has shrunk. */
  read(extent: Extent): Promise<Buffer>;
}

interface Secrets {
  values: Buffer[];
  traces: SecretTrace[];
}

/** Reads only what it shows, so it answers at once for a file of any size. */
export async function viewFile(file: ReadableFile, range: ViewRange, secrets: () => Promise<Secrets>): Promise<View> {
  const { path, size } = file;
  const start = await readSome(file, { start: 0, end: Math.min(size, SNIFFED_BYTES) });
  const media_type = Object.entries(IMAGE_STARTS).find(([, magic]) => magic.test(start.toString('hex', 0, 12)))?.[0];
  if (media_type && size <= LIMITS.imageBytes) {
    const bytes = size === start.length ? start : await file.read({ start: 0, end: size });
    return { kind: 'image', path, size_bytes: bytes.length, media_type, base64: bytes.toString('base64') };
  }
  if (media_type || !looksLikeText(start)) return { kind: 'binary', path, size_bytes: size, media_type };
  const { tail, offset = 0, limit = DEFAULT_TEXT_BYTES } = range;
  return viewText(file, tail === undefined ? { offset, limit } : { tail }, await secrets());
}

const readSome = async (file: ReadableFile, extent: Extent): Promise<Buffer> =>
  extent.start < extent.end ? file.read(extent) : Buffer.alloc(0);

function looksLikeText(bytes: Buffer): boolean {
  if (bytes.includes(0)) return false;
  const text = bytes.toString();
  const isOdd = (char: string): boolean => char === '\uFFFD' || (char < ' ' && !'\b\t\n\f\r\x1b'.includes(char));
  return [...text].filter(isOdd).length <= text.length * MOST_ODD_SHARE;
}

async function viewText(file: ReadableFile, range: Range, secrets: Secrets): Promise<View> {
  const whole = { start: 0, end: file.size };
  const needed = bytesToRead(whole, range);
  // A secret may lie across either end of the page, so read past both by the length of the longest.
  const margin = Math.max(0, ...[...secrets.values, ...secrets.traces].map(({ length }) => length));
  const wide = { start: Math.max(0, needed.start - margin), end: Math.min(file.size, needed.end + margin) };
  const read = await readSome(file, wide);
  const hasShrunk = read.length < wide.end - wide.start;
  if (hasShrunk) return viewText({ ...file, size: read.length === 0 ? 0 : wide.start + read.length }, range, secrets);

  const values = [...secrets.values, ...findTracedSecrets(read, secrets.traces)];
  const masked = maskSecrets(read, values).subarray(needed.start - wide.start, needed.end - wide.start);
  const { start, end, bytes } = cutPage(whole, range, masked, true);
  const truncated = start > 0 || end < file.size;
  return { kind: 'text', path: file.path, text: bytes.toString(), start, end, total_length: file.size, truncated };
}

/** Which of a folder's entries are shown, by their places in the order of their names. */
export function entriesToShow({ offset = 0, limit = DEFAULT_ENTRIES }: ViewRange): Extent {
  return { start: offset, end: offset + Math.min(limit, LIMITS.listLength) };
}

/** `following` are the entries from the first that is shown on, with at least one more if there are more. */
export function viewFolder(path: string, following: FolderItem[], { start, end }: Extent): View {
  const next_page = following.length > end - start ? String(end) : null;
  return { kind: 'folder', path, entries: following.slice(0, end - start), next_page };
}

/**
 * What to mask in a file: every secret of the project, since files move between machines, and all that the jobs of `uid`
 * were given, in `env` or as a secret that has been replaced since. Of those that ended, only traces are left.
 */
export async function listSecretsToMask({ store, project }: ProjectContext, uid: string | null): Promise<Secrets> {
  const names = await store.secrets.list(project.id);
  const current = await Promise.all(names.map(({ name }) => store.secrets.open(project.id, name)));
  const running = uid === null ? [] : await store.jobs.listUnfinished({ project_id: project.id, sandbox_uid: uid });
  const held = running.flatMap((job) => Object.values(store.jobSecrets.unsealSecrets(job)));
  const values = secretSpellings([...held, ...current.filter((value) => value !== undefined)]);
  return { values, traces: uid === null ? [] : await store.jobSecrets.listTraces(uid) };
}
