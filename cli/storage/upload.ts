import { createHash } from 'node:crypto';
import { type ErrorBody, errorMessage } from '../../contract/errors';
import { STORED_CONTENT_RECORD } from '../../contract/files';
import { LIMITS } from '../../contract/limits';
import { fetchWithoutProxy } from '../../contract/proxy';
import { toText } from '../../machine/files/facts';
import { END_OF_TAR, paddingAfter, tarHeader } from '../../store/saves/archive';
import { showBytes } from '../output/progress-bar';
import { type LocalEntry, readLocal } from './local-tree';

const TYPE_FLAGS = { file: '0', link: '2', folder: '5', special: '6' };

/** Sends hashed entries as one tar, in which a file that the project has is only named. Gives what it did send. */
export async function uploadEntries(url: string, entries: LocalEntry[]): Promise<{ files: number; bytes: number }> {
  const hashes = [...new Set(entries.flatMap(({ sha256 }) => sha256 ?? []))];
  const stored = new Set<string | undefined>();
  for (let start = 0; start < hashes.length; start += LIMITS.hashesPerCall) {
    const body = JSON.stringify({ sha256: hashes.slice(start, start + LIMITS.hashesPerCall) });
    for (const hash of (await send(url, { method: 'POST', body })).stored ?? []) stored.add(hash);
  }
  const toSend = new Set<LocalEntry>();
  let bytes = 0;
  for (const entry of entries.filter(({ size }) => size > 0)) {
    if (stored.has(entry.sha256)) continue;
    stored.add(entry.sha256);
    toSend.add(entry);
    bytes += entry.size;
  }
  // If redirects were allowed, fetch would keep a copy of the whole body.
  await send(`${url}?as=tar`, {
    method: 'PUT',
    body: packTar(entries, toSend, bytes),
    duplex: 'half',
    redirect: 'error',
    window: null,
  });
  return { files: toSend.size, bytes };
}

async function send(url: string, request: RequestInit): Promise<{ stored?: string[] }> {
  let reply: { stored?: string[]; error?: ErrorBody };
  try {
    reply = (await (await fetchWithoutProxy(url, request)).json()) as typeof reply;
  } catch (error) {
    const reason = errorMessage((error as Error).cause ?? error);
    throw new Error(`Could not upload (${reason}). Put it again: files that have arrived are not sent twice.`);
  }
  if (reply.error) throw new Error(reply.error.message);
  return reply;
}

async function* packTar(entries: LocalEntry[], toSend: Set<LocalEntry>, totalBytes: number): AsyncGenerator<Buffer> {
  let sentBytes = 0;
  for (const entry of entries) {
    yield headersFor(entry, toSend.has(entry));
    if (!toSend.has(entry)) continue;
    const hash = createHash('sha256');
    let size = 0;
    for await (const chunk of readLocal(entry)) {
      hash.update(chunk);
      size += chunk.length;
      if (size > entry.size) break;
      yield chunk;
      showBytes('Uploading', sentBytes + size, totalBytes);
    }
    if (hash.digest('hex') !== entry.sha256 || size !== entry.size)
      throw new Error(`${toText(entry.key)} changed while it was read`);
    sentBytes += size;
    if (paddingAfter(size) > 0) yield Buffer.alloc(paddingAfter(size));
  }
  yield Buffer.from(END_OF_TAR);
}

/** A pax header carries the name, of any length, and the time to a fraction of a second. */
function headersFor({ key, type, mode, modifiedMs, size, linkTarget, sha256 }: LocalEntry, isSent: boolean): Buffer {
  const records = {
    path: key,
    mtime: (modifiedMs / 1000).toFixed(6),
    linkpath: linkTarget,
    [STORED_CONTENT_RECORD]: size > 0 && !isSent ? sha256 : undefined,
  };
  const text = Object.entries(records).map(([name, value]) => (value === undefined ? '' : paxRecord(name, value)));
  const pax = Buffer.from(text.join(''), 'latin1');
  const name = Buffer.from(key, 'latin1');
  return Buffer.concat([
    tarHeader(name, 'x', pax.length, 0, 0),
    pax,
    Buffer.alloc(paddingAfter(pax.length)),
    tarHeader(name, TYPE_FLAGS[type], isSent ? size : 0, mode, 0),
  ]);
}

/** A record starts with its length, which counts its own digits. */
function paxRecord(name: string, value: string): string {
  const rest = ` ${name}=${value}\n`;
  const guess = rest.length + String(rest.length).length;
  return `${rest.length + String(guess).length}${rest}`;
}
