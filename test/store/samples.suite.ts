import { sql } from 'kysely';
import { DAY_MS, LIMITS } from '../../contract/limits';
import { thinSamples } from '../../contract/usage';
import type { World } from './harness';

const EVERY_MS = 15_000;
const START = Date.parse('2030-01-01T00:00:00Z');
const figures = (memory_used: number) => ({
  cpu_percent: 55.5,
  memory_used,
  disk_free_gb: 20_000.25 - memory_used / 1000,
  gpus: Array.from({ length: 8 }, (_, index) => ({ percent: index ? 100 : null, memory_used: 81_000 })),
});
const sample = (sandbox_uid: string, at: number, memory: number) => ({ sandbox_uid, at, figures: figures(memory) });

export function samplesSuite(world: World) {
  test('a week of eight GPUs is thinned to under 1 MB, and its peak survives that and any fewer points', async () => {
    const { samples, db } = world.store;
    const uid = 'sbx_0123456789abcdef';
    const [end, peakAt] = [START + 7 * DAY_MS, START + DAY_MS + 7 * EVERY_MS];
    await samples.add([sample(uid, START, 100_000), sample(uid, peakAt, 900_000)]);
    const later = sql`${sql.lit(START)} + n * cast(${sql.lit(EVERY_MS)} as float8)`;
    await sql`insert into samples
      with recursive steps (n) as (select 1 union all select n + 1 from steps where n < ${sql.lit((7 * DAY_MS) / EVERY_MS)})
      select sandbox_uid, ${later}, 0, figures from steps, samples where at = ${START} and ${later} != ${peakAt}`.execute(
      db,
    );
    await samples.thin(uid, end - 3 * DAY_MS);
    await Promise.all([samples.thin(uid, end), world.other.samples.thin(uid, end)]);

    const rows = await db.selectFrom('samples').selectAll().execute();
    // Twice the row's text leaves room for its two indexes.
    expect(2 * JSON.stringify(rows.map(Object.values)).length).toBeLessThan(1_000_000);
    const all = await samples.list(uid, 0, end);
    expect(all.filter(({ at }) => Date.parse(at) > end - 3_600_000)).toHaveLength(240);
    for (const kept of [all, thinSamples(all, 20), await samples.list(uid, peakAt - 1, peakAt + 1)]) {
      expect(kept.filter(({ memory_used }) => memory_used > 100_000)).toMatchObject([figures(900_000)]);
    }
    expect(thinSamples(all, 20)).toHaveLength(20);

    while ((await samples.expire(end + LIMITS.keptMs, 500)) === 500);
    expect(await samples.list(uid, 0, end)).toHaveLength(1);
  });

  test("only a fresh sample is a machine's latest", async () => {
    const { samples } = world.store;
    await samples.add([sample('old', Date.now() - 31_000, 1), sample('new', Date.now() + 60_000, 3)]);
    await samples.add([sample('new', Date.now(), 2)]);
    expect([...(await samples.latest(['old', 'new']))]).toMatchObject([['new', figures(3)]]);
  });
}
