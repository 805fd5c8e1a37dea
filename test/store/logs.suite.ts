import { randomBytes } from 'node:crypto';
import { outcomeFromReceipt } from '../../contract/job';
import { LIMITS, MiB } from '../../contract/limits';
import { BLOCK_BYTES, storedExtent } from '../../store/records/logs';
import { newJob, type World } from './harness';

export function logsSuite(world: World) {
  async function newLog() {
    const { id } = await newJob(world.store);
    const job = () => world.store.jobs.get(id);
    const extent = async () => storedExtent(await job(), 'stdout');
    return {
      id,
      job,
      extent,
      append: async (bytes: Buffer | string, offset?: number) =>
        world.store.logs.append(await job(), 'stdout', offset ?? (await extent()).end, Buffer.from(bytes as Buffer)),
      read: async (start: number, end: number) => world.other.logs.read(await job(), 'stdout', { start, end }),
    };
  }

  test('any range reads back exactly, across appends and blocks', async () => {
    const log = await newLog();
    const pieces = [1, 0, BLOCK_BYTES - 1, 5, 2 * BLOCK_BYTES + 7, 0, 100].map((size) => randomBytes(size));
    for (const piece of pieces) await log.append(piece);
    const whole = Buffer.concat(pieces);
    const marks = [0, 1, BLOCK_BYTES - 1, BLOCK_BYTES, BLOCK_BYTES + 1, whole.length - 1, whole.length];
    for (const start of marks) {
      for (const end of marks.filter((mark) => mark >= start))
        expect((await log.read(start, end))?.equals(whole.subarray(start, end))).toBe(true);
    }
    expect(await log.job()).toMatchObject({ stdout_start: 0, stdout_end: whole.length, stderr_end: 0 });
    expect(await world.keys(`logs/${log.id}`)).toHaveLength(4);
  });

  test('two workers that ship the same bytes repeat none', async () => {
    const log = await newLog();
    await log.append('one ');
    const stale = await log.job();
    await Promise.all([
      world.store.logs.append(stale, 'stdout', 4, Buffer.from('two ')),
      world.other.logs.append(stale, 'stdout', 4, Buffer.from('two ')),
    ]);
    await world.other.logs.append(stale, 'stdout', 4, Buffer.from('tw'));
    expect(await log.extent()).toEqual({ start: 0, end: 8 });
    expect(String(await log.read(0, 8))).toBe('one two ');
    expect(await world.store.logs.read(stale, 'stdout', { start: 0, end: 4 })).toBeNull();
  });

  test('a long stream keeps its last 64 MiB, and the extent says so', async () => {
    const log = await newLog();
    const piece = randomBytes(13 * MiB + 1);
    for (let i = 0; i < 5; i++) await log.append(piece);
    expect(await log.extent()).toEqual({ start: MiB, end: 65 * MiB + 5 });
    expect(await log.read(MiB, MiB + 9)).toEqual(piece.subarray(MiB, MiB + 9));
    expect(await log.read(0, 9)).toBeNull();
    expect(await world.keys(`logs/${log.id}`)).toHaveLength(LIMITS.logKeptBytes / BLOCK_BYTES + 1);
  });

  test('bytes that expired on the machine leave no hole, also beyond 4 GiB', async () => {
    const log = await newLog();
    await log.append('early');
    await expect(log.append('astray', 9)).rejects.toThrow('cannot go on at 9');
    await log.append('late', 2 ** 33);
    expect(await log.extent()).toEqual({ start: 2 ** 33, end: 2 ** 33 + 4 });
    expect(String(await log.read(2 ** 33, 2 ** 33 + 4))).toBe('late');
    expect(await world.keys(`logs/${log.id}`)).toHaveLength(1);
  });

  test('a last block that a backup lacks is named, and asked for again', async () => {
    const log = await newLog();
    await log.append('one ');
    await world.store.blobs.removeFolder(`logs/${log.id}`);
    await expect(log.read(0, 4)).rejects.toThrow('gone from the store');
    await log.append('two');
    expect(await log.extent()).toEqual({ start: 0, end: 0 });
    await log.append('one two');
    expect(String(await log.read(0, 7))).toBe('one two');
  });

  test("an ended job's log does not grow, and expires after 60 days with its length kept", async () => {
    const log = await newLog();
    await log.append('done');
    await world.store.jobs.finish(await log.job(), { ...outcomeFromReceipt('exit', 0), finished_at: 1000 });
    await log.append('more');
    expect(await world.store.logs.expire(1000 + LIMITS.keptMs, 9)).toBe(0);
    expect(String(await log.read(0, 4))).toBe('done');
    expect(await world.store.logs.expire(1001 + LIMITS.keptMs, 9)).toBe(1);
    expect(await log.extent()).toEqual({ start: 4, end: 4 });
    expect(await world.keys(`logs/${log.id}`)).toEqual([]);
    expect(await world.store.logs.expire(1001 + LIMITS.keptMs, 9)).toBe(0);
  });
}
