import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { Refusal } from '../../contract/errors';
import type { Extent } from '../../contract/job';
import { MiB } from '../../contract/limits';
import { inCommands, quote, quoteWords } from '../shell';
import { type Machine, MachineRefused, type StartProgram } from '../ssh/pool';
import { type Facts, type PathKey, parseFacts, toName } from './facts';
import { malformedReply } from './replies';

type Bytes = AsyncIterable<Buffer> | Iterable<Buffer>;

/** What is moved from the stage into one folder of the destination. */
export interface Move {
  into: PathKey;
  keys: PathKey[];
  /** What is there and must go first, since a folder cannot be moved over a file or a link. */
  inTheWay: PathKey[];
}

export interface LargeFile {
  key: PathKey;
  size: number;
  mode: number;
  modifiedMs: number;
}

const REFUSAL_EXIT_CODE = 66;
const LONGEST_REPLY = 512 * MiB;

/** Where a path of the workspace really is. It refuses one that leads outside, or that cannot take a file or a folder. */
export async function findTarget(
  machine: Machine,
  workdir: string,
  path: string,
  kind: 'file' | 'folder',
): Promise<string> {
  return String(await machine.call('restore', ['target', workdir, path, kind]).catch(throwAsRefusal));
}

export function throwAsRefusal(error: unknown): never {
  const wasRefused = error instanceof MachineRefused && error.code === REFUSAL_EXIT_CODE;
  throw wasRefused ? new Refusal('invalid_input', error.message) : error;
}

/** The verbs of `scripts/restore`, for one folder on a machine: a destination, or the stage inside it. */
export class Destination {
  constructor(
    private readonly start: StartProgram,
    readonly folder: string,
  ) {}

  async look(keys: PathKey[]): Promise<Map<PathKey, Facts>> {
    const found = (await this.askAbout('look', keys)).map(parseFacts);
    return new Map(found.map((facts) => [facts.key, facts]));
  }

  /** The SHA-256 of each of those files that can be read. */
  async hash(keys: PathKey[]): Promise<Map<PathKey, string>> {
    const records = await this.askAbout('hash', keys);
    return new Map(records.map((record) => [record.slice(64 + '  ./'.length), record.slice(0, 64)]));
  }

  async unpack(tar: Bytes): Promise<void> {
    await this.run('unpack', [], tar);
  }

  /** Keeps the first `offset` bytes of the file, adds the rest, and gives the SHA-256 of it all. */
  async append({ key, size, mode, modifiedMs }: LargeFile, offset: number, rest: Bytes): Promise<string> {
    const args = [inOctal(toName(key)), offset, size, (mode & 0o777).toString(8), (modifiedMs / 1000).toFixed(6)];
    return (await this.run('append', args, rest)).toString();
  }

  /** Has the machine download the pieces after the file's first `offset` bytes. Gives the size that it got to. */
  async fetch(key: PathKey, offset: number, pieces: (Extent & { url: string })[]): Promise<number> {
    const lines = pieces.map(({ start, end, url }) => `${start} ${end - 1} ${url}\n`).join('');
    const size = Number(await this.run('fetch', [inOctal(toName(key)), offset], [Buffer.from(lines)]));
    if (!Number.isSafeInteger(size) || size < offset) throw malformedReply('a file has no size');
    return size;
  }

  /** Moves files, links and whole folders out of the stage, each in one step, and removes the stage. */
  async place(stageName: string, moves: Move[]): Promise<void> {
    const lines = ['{'];
    for (const { into, keys, inTheWay } of moves) {
      const folder = quote(toName(into));
      lines.push(`[ -w ${folder} ] || chmod u+w ${folder}`);
      for (const names of inCommands(inTheWay.map(toName))) lines.push(`rm -f ${quoteWords(names)}`);
      for (const names of inCommands(keys.map((key) => `./${stageName}/${key}`)))
        lines.push(`mv -f -t ${folder} ${quoteWords(names)}`);
    }
    lines.push(`rm -rf ${quote(`./${stageName}`)}`, '}\n');
    await this.run('place', [], [Buffer.from(lines.join('\n'), 'latin1')]);
  }

  private async askAbout(verb: string, keys: PathKey[]): Promise<string[]> {
    if (keys.length === 0) return [];
    const names = Buffer.from(keys.map((key) => `${toName(key)}\0`).join(''), 'latin1');
    return (await this.run(verb, [], [names])).toString('latin1').split('\0').slice(0, -1);
  }

  /** An error of `input` is thrown in preference to what it causes. */
  private async run(verb: string, args: (string | number)[], input: Bytes): Promise<Buffer> {
    const { stdin, stdout, exit } = await this.start('restore', [verb, this.folder, ...args]);
    let inputError: unknown;
    async function* watchedInput(): AsyncGenerator<Buffer> {
      let isSending = false;
      try {
        for await (const chunk of input) {
          isSending = true;
          yield chunk;
          isSending = false;
        }
      } catch (error) {
        if (!isSending) inputError = error;
        throw error;
      }
    }
    // If the machine stops reading, its exit says why.
    const sent = pipeline(watchedInput(), stdin).catch(() => inputError && Promise.reject(inputError));
    const [printed] = await Promise.all([buffer(bounded(stdout)), sent, exit.catch(throwAsRefusal)]);
    return printed;
  }
}

/** A command's arguments must be UTF-8, and a name need not be. printf turns this back into its bytes. */
const inOctal = (name: string): string =>
  name.replace(/[^\w./]/g, (byte) => `\\0${byte.charCodeAt(0).toString(8).padStart(3, '0')}`);

async function* bounded(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let length = 0;
  for await (const chunk of chunks) {
    length += chunk.length;
    if (length > LONGEST_REPLY) throw malformedReply('it has no end');
    yield chunk;
  }
}
