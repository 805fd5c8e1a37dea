import { createHash } from 'node:crypto';
import type { Store } from '../../store';
import type { FileRow } from '../../store/records/files';
import { type FileEntry, keyFromName, type PathKey } from '../../store/saves/manifest';
import { mayBeLog } from '../save/changing-files';
import type { Moment } from './quiet-moment';

/** For a file that has not been seen to grow, only its name can say that it is a log. */
const NAME_OF_A_LOG = /\.(log|jsonl|csv|tsv|out|err)$|\.tfevents[^/]*$/;

async function* listFiles({ saves }: Store, save: FileRow): AsyncGenerator<[PathKey, FileEntry]> {
  for await (const entry of saves.entries(save)) if (entry.kind === 'file') yield [keyFromName(entry), entry];
}

/** Whether a save holds the very files of that moment. Only logs may have grown since. */
export async function holdsMoment(store: Store, save: FileRow, { files, logs }: Moment): Promise<boolean> {
  let count = 0;
  for await (const [key, { size, modifiedMs }] of listFiles(store, save)) {
    const then = files.get(key);
    if (!then) return false;
    const isUnchanged = size === then.size && modifiedMs === then.modifiedMs;
    const isGrownLog = size >= then.size && (logs.has(key) || NAME_OF_A_LOG.test(key));
    if (!isUnchanged && !isGrownLog) return false;
    count++;
  }
  return count === files.size;
}

export async function differsInMoreThanLogs(store: Store, older: FileRow, newer: FileRow): Promise<boolean> {
  const unmatched = new Map<PathKey, Pick<FileEntry, 'sha256' | 'size'>>();
  for await (const [key, { sha256, size }] of listFiles(store, older)) unmatched.set(key, { sha256, size });

  const grown: [FileEntry, Pick<FileEntry, 'sha256' | 'size'>][] = [];
  for await (const [key, file] of listFiles(store, newer)) {
    const old = unmatched.get(key);
    unmatched.delete(key);
    if (old?.sha256 === file.sha256 || NAME_OF_A_LOG.test(key)) continue;
    if (!old || file.size <= old.size) return true;
    grown.push([file, old]);
  }
  if ([...unmatched.keys()].some((key) => !NAME_OF_A_LOG.test(key))) return true;
  for (const [file, old] of grown) if (!(await isTextStartingWith(store, newer, file, old))) return true;
  return false;
}

async function isTextStartingWith(
  { saves }: Store,
  save: FileRow,
  file: FileEntry,
  start: Pick<FileEntry, 'sha256' | 'size'>,
): Promise<boolean> {
  const hash = createHash('sha256');
  for await (const bytes of saves.readFile(save, file, { start: 0, end: start.size })) {
    if (!mayBeLog(keyFromName(file), bytes)) return false;
    hash.update(bytes);
  }
  return start.size > 0 && hash.digest('hex') === start.sha256;
}
