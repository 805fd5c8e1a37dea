import { createHash } from 'node:crypto';
import { createReadStream, lstatSync, readdirSync, readFileSync, readlinkSync, type Stats, statSync } from 'node:fs';
import { NEVER_UPLOADED } from '../../contract/files';
import { LIMITS, MiB } from '../../contract/limits';
import { type PathKey, toText } from '../../machine/files/facts';
import { showBytes } from '../output/progress-bar';

/** Something on this computer that is to be stored. Its paths are bytes, since a name need not be UTF-8. */
export interface LocalEntry {
  key: PathKey;
  location: Buffer;
  type: 'file' | 'folder' | 'link' | 'special';
  mode: number;
  modifiedMs: number;
  size: number;
  linkTarget?: PathKey;
  /** A file's, once `hashFiles` has run. */
  sha256?: string;
}

const isNeverUploaded = (name: string): boolean =>
  NEVER_UPLOADED.some((glob) => (glob.endsWith('*') ? name.startsWith(glob.slice(0, -1)) : name === glob));

function toEntry(key: PathKey, location: Buffer, stats: Stats): LocalEntry {
  const entry = { key, location, mode: stats.mode, modifiedMs: stats.mtimeMs, size: 0 };
  if (stats.isFile()) return { ...entry, type: 'file', size: stats.size };
  if (stats.isSymbolicLink()) return { ...entry, type: 'link', linkTarget: readlinkSync(location, 'latin1') };
  return { ...entry, type: stats.isDirectory() ? 'folder' : 'special' };
}

export const describeFile = (path: string, key: PathKey): LocalEntry => toEntry(key, Buffer.from(path), statSync(path));

/** All that is in a folder, each folder before what it holds. No link is followed. */
export function listFolder(root: string): { entries: LocalEntry[]; leftOut: string[] } {
  const entries: LocalEntry[] = [];
  const leftOut: string[] = [];
  const locate = (key: PathKey): Buffer => Buffer.concat([Buffer.from(`${root}/`), Buffer.from(key, 'latin1')]);
  let files = 0;
  let bytes = 0;
  function visit(prefix: PathKey): void {
    for (const name of readdirSync(locate(prefix), 'latin1').sort()) {
      const key = prefix + name;
      if (isNeverUploaded(name)) {
        leftOut.push(toText(key));
        continue;
      }
      const entry = toEntry(key, locate(key), lstatSync(locate(key)));
      entries.push(entry);
      files += Number(entry.type === 'file');
      bytes += entry.size;
      if (files > LIMITS.saveFiles || bytes > LIMITS.saveBytes)
        throw new Error(`A folder may hold at most ${LIMITS.saveFiles} files and 500 GiB. Store it in parts.`);
      if (entry.type === 'folder') visit(`${key}/`);
    }
  }
  visit('');
  return { entries, leftOut };
}

/** A small file is read in one call, which is several times faster than a stream. */
export const readLocal = ({ location, size }: LocalEntry): AsyncIterable<Buffer> | Buffer[] =>
  size < MiB ? [readFileSync(location)] : createReadStream(location, { highWaterMark: MiB });

export async function hashFiles(files: LocalEntry[]): Promise<void> {
  const total = files.reduce((sum, { size }) => sum + size, 0);
  let done = 0;
  for (const file of files) {
    const hash = createHash('sha256');
    for await (const chunk of readLocal(file)) {
      hash.update(chunk);
      done += chunk.length;
      showBytes('Hashing', done, total);
    }
    file.sha256 = hash.digest('hex');
  }
}
