import { posix } from 'node:path';
import { Refusal } from '../../contract/errors';
import type { Extent } from '../../contract/job';
import { iso } from '../../contract/time';
import type { FolderItem } from '../../contract/view';
import type { Machine } from '../ssh/pool';
import { throwAsRefusal } from './destination';
import { malformedReply } from './replies';

const READ_MS = 25_000;
const KINDS: Record<string, FolderItem['kind']> = { f: 'file', d: 'folder', l: 'link' };

/** One path of a workspace. Each call refuses it if it leads outside, also through a link. */
export class RemotePath {
  constructor(
    private readonly machine: Machine,
    private readonly workdir: string,
    readonly path: string,
  ) {}

  /** A file's size and up to `length` of its first bytes. It refuses what is neither a file nor a folder. */
  async peek(length: number): Promise<'folder' | { size: number; start: Buffer }> {
    const reply = await this.ask('peek', length);
    const lineEnd = reply.indexOf('\n');
    const word = reply.toString('latin1', 0, lineEnd);
    if (word === 'folder') return word;
    if (word === 'absent') {
      const advice = `Read its folder, ${JSON.stringify(posix.dirname(this.path))}, to see what does.`;
      throw new Refusal('not_found', `${JSON.stringify(this.path)} does not exist. ${advice}`);
    }
    if (!/^\d{1,19}$/.test(word)) throw malformedReply('a file has no size');
    return { size: Number(word), start: reply.subarray(lineEnd + 1) };
  }

  async read({ start, end }: Extent): Promise<Buffer> {
    return (await this.ask('bytes', start, end - start)).subarray(0, end - start);
  }

  /** A folder's entries at those places in the order of their names. Links are not followed. */
  async list({ start, end }: Extent): Promise<FolderItem[]> {
    const records = (await this.ask('entries', start, end - start)).toString().split('\0').slice(0, -1);
    return records.map((record) => {
      const [, name, type = '', size, seconds] = /^(.+)\/(\w) (\d+) (-?[\d.]+)$/s.exec(record) ?? [];
      if (name === undefined) throw malformedReply('an entry has no name');
      const kind = KINDS[type] ?? 'special';
      const size_bytes = kind === 'file' ? Number(size) : null;
      return { path: posix.join(this.path, name), kind, size_bytes, modified_at: toIsoTime(Number(seconds) * 1000) };
    });
  }

  private ask(verb: string, ...args: number[]): Promise<Buffer> {
    const call = this.machine.call('files', [verb, this.workdir, this.path, ...args], { timeoutMs: READ_MS });
    return call.catch(throwAsRefusal);
  }
}

/** A file can be given a time that no date can hold. */
export const toIsoTime = (ms: number): string | null => (Number.isNaN(new Date(ms).getTime()) ? null : iso(ms));
