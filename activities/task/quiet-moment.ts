import { setTimeout as sleep } from 'node:timers/promises';
import { KiB } from '../../contract/limits';
import { type Facts, type PathKey, toText } from '../../machine/files/facts';
import { listTree, type Tree } from '../../machine/files/listing';
import type { SaveSession } from '../../machine/files/session';
import { mayBeLog } from '../save/changing-files';

const QUIET_MS = 3000;
const SHORTEST_PAUSE_MS = 500;
/** Listing a large tree again and again should take only a small part of the machine's time. */
const PAUSE_PER_LISTING = 4;
const TAIL_BYTES = 8 * KiB;
/** With more files than this changing at once, they are not taken for logs. */
const MOST_LOGS = 200;

/** What a folder held at one moment, when nothing but logs had changed for 3 s. */
export interface Moment {
  files: Map<PathKey, Pick<Facts, 'size' | 'modifiedMs'>>;
  /** The files that were seen to be texts that only grow. */
  logs: Set<PathKey>;
}

/** Gives such a moment or, if none comes before `until`, a path that kept changing. */
export async function awaitQuietMoment(
  session: SaveSession,
  tree: Tree,
  { until, signal }: { until: number; signal: AbortSignal },
): Promise<Moment | { restlessPath: string }> {
  const logs = new LogFinder(session);
  for (;;) {
    // The time of day jumps when this computer wakes, which would pass for a listing that took hours.
    const startedAt = performance.now();
    const { facts: top, nowMs } = await session.look('.');
    const files: Moment['files'] = new Map();
    const isRecent = ({ changedMs }: Facts): boolean => changedMs > nowMs - QUIET_MS;
    const recent = top && isRecent(top) ? [top] : [];
    await listTree(session, tree, (found) => {
      if (found.kind === 'skipped') return;
      if (found.kind === 'file') files.set(found.key, { size: found.size, modifiedMs: found.modifiedMs });
      if (isRecent(found) && recent.length <= MOST_LOGS) recent.push(found);
    });

    const areLogs = await Promise.all(recent.map((facts) => logs.observe(facts)));
    const restless = recent.length > MOST_LOGS ? recent.at(-1) : recent.findLast((_, index) => !areLogs[index]);
    if (!restless) return { files, logs: logs.proven };
    if (Date.now() >= until) return { restlessPath: toText(restless.key) };
    await sleep(Math.max(SHORTEST_PAUSE_MS, (performance.now() - startedAt) * PAUSE_PER_LISTING), null, { signal });
  }
}

/** Tells a log from a file that is being rewritten: a log has grown since the last look, and its old end is still there. */
class LogFinder {
  readonly proven = new Set<PathKey>();
  private readonly lastSeen = new Map<PathKey, { facts: Facts; tail: Buffer }>();

  constructor(private readonly session: SaveSession) {}

  async observe(facts: Facts): Promise<boolean> {
    const { key } = facts;
    if (facts.type !== 'file') return false;
    const earlier = this.lastSeen.get(key);
    if (earlier?.facts.stamp === facts.stamp) return this.proven.has(key);

    const tail = await this.readTail(facts);
    const hasGrown = earlier?.facts.inode === facts.inode && earlier.facts.size > 0 && facts.size > earlier.facts.size;
    const isLog = hasGrown && mayBeLog(key, tail) && (await this.readTail(earlier.facts)).equals(earlier.tail);
    this.lastSeen.set(key, { facts, tail });
    if (isLog) this.proven.add(key);
    else this.proven.delete(key);
    return isLog;
  }

  /** The bytes that are now where the file ended when it had these facts. */
  private async readTail({ key, size }: Facts): Promise<Buffer> {
    const length = Math.min(size, TAIL_BYTES);
    const pieces: Buffer[] = [];
    await this.session.readRange(key, { offset: size - length, length }, (piece) => pieces.push(Buffer.from(piece)));
    return Buffer.concat(pieces);
  }
}
