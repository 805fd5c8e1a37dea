import { DAY_MS, LIMITS } from '../../contract/limits';
import { iso } from '../../contract/time';
import { type Figures, FRESH_SAMPLE_MS, peakFigures, type Sample } from '../../contract/usage';
import type { Db, Tables } from '../db/tables';

const MINUTE_MS = 60_000;
/** Samples that are older than `afterMs` are merged into one for each `stepMs`. The coarsest tier comes first. */
const TIERS = [
  { afterMs: DAY_MS, stepMs: 10 * MINUTE_MS },
  { afterMs: 120 * MINUTE_MS, stepMs: 2 * MINUTE_MS },
];
const ROWS_PER_INSERT = 500;

export interface NewSample {
  sandbox_uid: string;
  at: number;
  figures: Figures;
}

type Row = Tables['samples'];
type Figure = number | null;
/** Figures are stored by position, which takes a third of the room. */
type Packed = [cpu: Figure, memory: Figure, disk: Figure, gpus: [percent: Figure, memory: Figure][]];

function pack({ cpu_percent, memory_used, disk_free_gb, gpus }: Figures): string {
  const packed: Packed = [cpu_percent, memory_used, disk_free_gb, gpus.map((gpu) => [gpu.percent, gpu.memory_used])];
  return JSON.stringify(packed);
}

function toSample(row: Row): Sample {
  const [cpu_percent, memory_used, disk_free_gb, packedGpus]: Packed = JSON.parse(row.figures);
  const gpus = packedGpus.map(([percent, memory]) => ({ percent, memory_used: memory }));
  return { at: iso(row.at), cpu_percent, memory_used, disk_free_gb, gpus };
}

const startOfStep = (at: number, stepMs: number): number => (stepMs === 0 ? at : at - (at % stepMs));

/** What machines have used over time. It outlasts the machine, for as long as logs do. */
export class Samples {
  constructor(private readonly db: Db) {}

  async add(samples: NewSample[]): Promise<void> {
    const rows = samples.map(({ sandbox_uid, at, figures }) => ({
      sandbox_uid,
      at,
      step_ms: 0,
      figures: pack(figures),
    }));
    await this.insert(this.db, rows);
  }

  /** The latest sample of each of the machines that has a fresh one. */
  async latest(uids: string[]): Promise<Map<string, Sample>> {
    if (uids.length === 0) return new Map();
    const fresh = this.db
      .selectFrom('samples')
      .selectAll()
      .where('at', '>=', Date.now() - FRESH_SAMPLE_MS);
    const rows = await fresh.where('sandbox_uid', 'in', uids).orderBy('at').execute();
    return new Map(rows.map((row) => [row.sandbox_uid, toSample(row)]));
  }

  /** Oldest first. A merged sample counts if any of the time that it stands for lies in the range. */
  async list(sandbox_uid: string, from = 0, to = Date.now()): Promise<Sample[]> {
    const longestStepMs = Math.max(...TIERS.map(({ stepMs }) => stepMs));
    const rows = await this.selectOf(this.db, sandbox_uid)
      .where('at', '>=', from)
      .where('at', '<=', to + longestStepMs)
      .execute();
    return rows.filter(({ at, step_ms }) => startOfStep(at, step_ms) <= to).map(toSample);
  }

  /** Merges a machine's older samples. Only whole steps are merged, so a repeat changes nothing. */
  async thin(sandbox_uid: string, now: number): Promise<void> {
    for (const { afterMs, stepMs } of TIERS) {
      await this.db.transaction().execute(async (tx) => {
        const due = await tx
          .deleteFrom('samples')
          .where('sandbox_uid', '=', sandbox_uid)
          .where('at', '<', startOfStep(now - afterMs, stepMs))
          .where('step_ms', '<', stepMs)
          .returningAll()
          .execute();
        const byStep = new Map<number, Row>();
        for (const row of due) {
          const step = startOfStep(row.at, stepMs);
          const earlier = byStep.get(step) ?? row;
          const figures = pack(peakFigures([toSample(earlier), toSample(row)]));
          byStep.set(step, { sandbox_uid, at: Math.max(earlier.at, row.at), step_ms: stepMs, figures });
        }
        await this.insert(tx, [...byStep.values()]);
      });
    }
  }

  /** Removes the samples that have been kept long enough, about `limit` at most. Gives `limit` if there may be more. */
  async expire(now: number, limit: number): Promise<number> {
    const oldest = this.db
      .selectFrom('samples')
      .select('at')
      .where('at', '<', now - LIMITS.keptMs)
      .orderBy('at')
      .limit(limit);
    const { numDeletedRows } = await this.db.deleteFrom('samples').where('at', 'in', oldest).executeTakeFirstOrThrow();
    return Math.min(limit, Number(numDeletedRows));
  }

  private selectOf(db: Db, sandbox_uid: string) {
    return db.selectFrom('samples').selectAll().where('sandbox_uid', '=', sandbox_uid).orderBy('at');
  }

  private async insert(db: Db, rows: Row[]): Promise<void> {
    for (let at = 0; at < rows.length; at += ROWS_PER_INSERT) {
      const insert = db.insertInto('samples').values(rows.slice(at, at + ROWS_PER_INSERT));
      await insert.onConflict((conflict) => conflict.doNothing()).execute();
    }
  }
}
