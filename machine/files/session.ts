import { PassThrough, pipeline, type Writable } from 'node:stream';
import { quote, quoteWords } from '../shell';
import type { Command } from '../ssh/connection';
import { type Facts, type PathKey, parseFacts, toName } from './facts';
import { malformedReply, ReplyReader } from './replies';
import { readTar } from './tar-reader';

type FactsByKey = Map<PathKey, Facts>;

export interface SmallFiles {
  before: FactsByKey;
  /** The machine's clock just before it read them. */
  readAtMs: number;
  /** Lacks a file that could not be opened, that met an error, or that has outgrown the request. */
  contents: Map<PathKey, Buffer>;
  after: FactsByKey;
}

/** A command's output, which ends without an error only if the command did. */
export async function* streamOutput({ stdout, exit }: Command): AsyncGenerator<Buffer> {
  // Packet by packet: a byte stream's iterator copies all that wait into one. A failure comes out of the iteration.
  yield* pipeline(stdout, new PassThrough({ objectMode: true }), () => {});
  await exit;
}

/**
 * Requests to `save serve` on a machine, about the files of one folder. A request is sent at once and replies are read
 * in order, so a caller that asks for the next thing before it awaits the last keeps the link busy.
 */
export class SaveSession {
  private readonly requests: Writable;
  private readonly replies: ReplyReader;
  private lastReply: Promise<unknown> = Promise.resolve();

  constructor(command: Command) {
    // A broken link is reported by the reply that it cuts off.
    this.requests = command.stdin.on('error', () => {});
    this.replies = new ReplyReader(streamOutput(command));
  }

  /** `args` have one character for each byte. Once a reply has failed, so do all later ones. */
  ask<T>(verb: string, args: (string | number)[], read: (replies: ReplyReader) => Promise<T>): Promise<T> {
    return this.request(`"$save" ${verb} "$folder" ${quoteWords(args)}`, read);
  }

  private request<T>(line: string, read: (replies: ReplyReader) => Promise<T>): Promise<T> {
    this.requests.write(`${line}\n`, 'latin1');
    const reply = this.lastReply.then(() => read(this.replies));
    // It may fail before its turn to be awaited.
    reply.catch(() => {});
    this.lastReply = reply;
    return reply;
  }

  /** A file's facts, if it is still there, and the machine's clock. */
  look(key: PathKey): Promise<{ facts: Facts | undefined; nowMs: number }> {
    return this.ask('facts', [toName(key)], async (replies) => ({
      facts: (await readFacts(replies, 1)).get(key),
      nowMs: await readClock(replies),
    }));
  }

  /** Reads files as one stream, and holds at most `maxBytes` of them. */
  readSmall(keys: PathKey[], maxBytes: number): Promise<SmallFiles> {
    return this.ask('small', keys.map(toName), async (replies) => {
      const before = await readFacts(replies, keys.length);
      const readAtMs = await readClock(replies);
      const contents = await readTar(replies, keys.length, maxBytes);
      if (!(await readOutcome(replies))) contents.clear();
      return { before, readAtMs, contents, after: await readFacts(replies, keys.length) };
    });
  }

  /** Hands `take` exactly `length` bytes, which are the file's only if `wasRead`. */
  readRange(
    key: PathKey,
    { offset, length }: { offset: number; length: number },
    take: (piece: Buffer) => void,
  ): Promise<{ wasRead: boolean; after: Facts | undefined }> {
    return this.ask('range', [toName(key), offset, length], async (replies) => {
      await replies.stream(length, take);
      return { wasRead: await readOutcome(replies), after: (await readFacts(replies, 1)).get(key) };
    });
  }

  /** Has the machine upload a range. The hash is of what it read for that, and null if the upload failed. */
  putRange(
    key: PathKey,
    { offset, length }: { offset: number; length: number },
    url: string,
  ): Promise<{ sha256: string | null; after: Facts | undefined }> {
    const line = `url=${quote(url)} "$save" put "$folder" ${quoteWords([toName(key), offset, length])}`;
    return this.request(line, async (replies) => {
      const sha256 = await replies.record();
      return { sha256: sha256 === 'failed' ? null : sha256, after: (await readFacts(replies, 1)).get(key) };
    });
  }

  /** Has the machine hash a file's first `length` bytes. */
  digest(key: PathKey, length: number): Promise<{ sha256: string; after: Facts | undefined }> {
    return this.ask('digest', [toName(key), length], async (replies) => ({
      sha256: await replies.record(),
      after: (await readFacts(replies, 1)).get(key),
    }));
  }
}

export async function readFacts(replies: ReplyReader, maxCount: number): Promise<FactsByKey> {
  const list = (await replies.list(maxCount)).map(parseFacts);
  return new Map(list.map((facts) => [facts.key, facts]));
}

async function readClock(replies: ReplyReader): Promise<number> {
  const seconds = Number.parseFloat(await replies.record());
  if (!Number.isFinite(seconds)) throw malformedReply('the time is no number');
  return seconds * 1000;
}

async function readOutcome(replies: ReplyReader): Promise<boolean> {
  const outcome = await replies.record();
  if (outcome !== 'read' && outcome !== 'failed') throw malformedReply('a read has no outcome');
  return outcome === 'read';
}
