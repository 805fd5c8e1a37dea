import { type Expression, type SqlBool, sql } from 'kysely';
import { Refusal } from '../contract/errors';
import type { Outcome } from '../contract/job';
import { LIMITS } from '../contract/limits';
import { type Call, claimCall, type Made } from './calls';
import type { Changes } from './changes';
import { interrupt } from './experiments';
import { before, type Page, type PageRequest, pageOf } from './page';
import { inProject } from './projects';
import type { Sealer } from './seal';
import type { Db, Tables } from './tables';

export type JobRow = Tables['jobs'];

/** What a job needs beyond its command. Paths are absolute, except a copy's, which is within the workspace. */
export interface JobSpec {
  cwd?: string;
  timeoutSeconds?: number;
  outputs?: string;
  /** The names of its secrets, which outlast their sealed values. */
  secrets?: string[];
  /** A copy's storage object, and its path on the machine. */
  copy?: { objectId: string; path: string };
}

export type NewJob = Pick<
  JobRow,
  'id' | 'project_id' | 'sandbox_uid' | 'experiment_id' | 'kind' | 'label' | 'name' | 'command'
> & {
  spec: JobSpec;
  env?: Record<string, string>;
  secrets?: Record<string, string>;
};

export interface Ending extends Outcome {
  detail?: string | null;
  killed_leftovers?: 0 | 1;
  started_at?: number;
  finished_at: number;
}

/** Whose jobs a list is of. An experiment has its own, and the `merv_run` launches on its machines. */
export interface JobScope {
  project_id: string;
  sandbox_uid?: string;
  experiment_id?: string;
}

// Written out, not bound, so that the planner can use the partial indexes.
const OPEN = sql<SqlBool>`status = 'running'`;
const LAUNCHED = sql<SqlBool>`kind = 'merv_run'`;

export const specOf = (job: Pick<JobRow, 'spec'>): JobSpec => JSON.parse(job.spec);

export class Jobs {
  constructor(
    private readonly db: Db,
    private readonly changes: Changes,
    private readonly sealer: Sealer,
  ) {}

  /** Stores a job that its lease has yet to accept, unless the call's key made one before. */
  propose(job: NewJob, call?: Call): Promise<Made> {
    const made = { id: job.id, sandbox_uid: job.sandbox_uid };
    return inProject(this.db, job.project_id, async (tx) => {
      const first = call ? await claimCall(tx, call, made) : made;
      if (first !== made) return first;
      const open = await this.openQuery(tx, job).select('id').execute();
      if (open.length >= LIMITS.jobsPerMachine) {
        throw new Refusal(
          'rate_limited',
          `This machine has ${open.length} unfinished jobs, which is the most. Wait for one, or cancel one.`,
        );
      }
      await tx.insertInto('jobs').values(this.rowOf(job)).execute();
      return made;
    });
  }

  /** Records a `merv_run` launch, once. */
  async adopt(job: NewJob, startedAt: number): Promise<JobRow> {
    await this.db
      .insertInto('jobs')
      .values({ ...this.rowOf(job), accepted: 1, state: 'running', created_at: startedAt, started_at: startedAt })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
    this.changes.publish(job.sandbox_uid);
    return this.query({ sandbox_uid: job.sandbox_uid, label: job.label }).executeTakeFirstOrThrow();
  }

  async accept(job: Pick<JobRow, 'id' | 'sandbox_uid'>): Promise<void> {
    await this.change(job, { accepted: 1 }, sql`accepted = 0`);
  }

  /** The job as accepted, which can no longer be withdrawn. Undefined if it was. */
  async accepted(job: JobRow | undefined): Promise<JobRow | undefined> {
    if (!job || job.accepted) return job;
    await this.accept(job);
    return this.find(job.id);
  }

  /** For a job that its lease refused. False if an earlier try was accepted after all. */
  async withdraw(id: string): Promise<boolean> {
    const query = this.db.deleteFrom('jobs').where((where) => where.and({ id, accepted: 0 }));
    return (await query.executeTakeFirstOrThrow()).numDeletedRows > 0;
  }

  /** With `projectId`, another project's job is not found, nor one that was never accepted. */
  async get(id: string, projectId?: string): Promise<JobRow> {
    const job = await this.query(projectId ? { id, project_id: projectId, accepted: 1 } : { id }).executeTakeFirst();
    if (job) return job;
    throw new Refusal('not_found', 'This project has no job with that job_id. sandbox.runs shows them.');
  }

  /** Undefined once it was withdrawn. */
  find(id: string): Promise<JobRow | undefined> {
    return this.query({ id }).executeTakeFirst();
  }

  byLabel(sandbox_uid: string, label: string): Promise<JobRow | undefined> {
    return this.query({ sandbox_uid, label }).executeTakeFirst();
  }

  /** Those not yet accepted too. */
  openOn(lease: Pick<JobRow, 'project_id' | 'sandbox_uid'>): Promise<JobRow[]> {
    return this.openQuery(this.db, lease).selectAll().execute();
  }

  /** The ids of those that ended with no receipt read. */
  async unknownOn(sandbox_uid: string): Promise<string[]> {
    const rows = await this.query({ sandbox_uid, status: 'unknown' }).clearSelect().select('id').execute();
    return rows.map(({ id }) => id);
  }

  async list(scope: JobScope, request: PageRequest, onlyOpen = false): Promise<Page<JobRow>> {
    const { project_id, sandbox_uid, experiment_id } = scope;
    const jobs = this.query({ sandbox_uid, accepted: 1 })
      .$if(onlyOpen, (query) => query.where(OPEN))
      .where('id', '<', before(request))
      .orderBy('id', 'desc')
      .limit(request.limit + 1);
    const inOurs = jobs.where('project_id', '=', project_id);
    if (experiment_id === undefined) return pageOf(await inOurs.execute(), request);

    const machines = this.db
      .selectFrom('attachments')
      .select('attachments.sandbox_uid')
      .where((where) =>
        where.and({ 'attachments.project_id': project_id, 'attachments.experiment_id': experiment_id, active: 1 }),
      );
    // Two queries, each with its index. Joined by `or`, or with the project named in the second, SQLite reads all its jobs.
    const own = await inOurs.where('experiment_id', '=', experiment_id).execute();
    const launches = await jobs.where(LAUNCHED).where('sandbox_uid', 'in', machines).execute();
    const merged = [...own, ...launches.filter((job) => job.experiment_id !== experiment_id)];
    return pageOf(
      merged.sort((a, b) => (a.id < b.id ? 1 : -1)),
      request,
    );
  }

  envOf(job: JobRow): Record<string, string> {
    return job.sealed_env === null ? {} : this.sealer.open(job.sealed_env, job.id);
  }

  secretsOf(job: JobRow): Record<string, string> {
    return job.sealed_secrets === null ? {} : this.sealer.open(job.sealed_secrets, `secrets of ${job.id}`);
  }

  /** Of all the secrets that jobs on this machine have asked for. */
  async secretNamesOn(sandbox_uid: string): Promise<Set<string>> {
    const jobs = this.query({ sandbox_uid }).where('spec', 'like', '%"secrets":%');
    const rows = await jobs.clearSelect().select('spec').distinct().execute();
    return new Set(rows.flatMap((row) => specOf(row).secrets ?? []));
  }

  async markRunning(job: JobRow, started_at: number): Promise<void> {
    await this.change(job, { accepted: 1, state: 'running', started_at, sealed_env: null }, sql`state = 'queued'`);
  }

  async askCancel(job: JobRow): Promise<void> {
    await this.change(job, { cancel_asked: 1 }, OPEN);
  }

  /** Keeps a job's true ending while its outputs are captured, in case the machine does not last that long. */
  async holdEnding(job: JobRow, ending: Ending, artifact_id: string): Promise<void> {
    await this.change(job, { ending: JSON.stringify(ending), artifact_id }, OPEN);
  }

  /** Gives a job its terminal state, unless it has one. */
  async finish(job: JobRow, ending: Ending): Promise<void> {
    const columns = {
      ...ending,
      started_at: job.started_at ?? ending.started_at,
      sealed_env: null,
      sealed_secrets: null,
      ending: null,
    };
    const update = (db: Db): Promise<JobRow | undefined> =>
      db
        .updateTable('jobs')
        .set({ ...columns, logs_expire_at: ending.finished_at + LIMITS.keptMs })
        .$if(ending.status !== 'unknown', (query) => query.set({ accepted: 1 }))
        .where('id', '=', job.id)
        .where(OPEN)
        .returningAll()
        .executeTakeFirst();
    if (ending.status !== 'unknown') await update(this.db);
    else {
      await inProject(this.db, job.project_id, async (tx) => {
        const finished = await update(tx);
        if (finished?.accepted) await interrupt(tx, finished);
      });
    }
    this.changes.publish(job.id, job.sandbox_uid);
  }

  private async change(
    job: Pick<JobRow, 'id' | 'sandbox_uid'>,
    columns: Partial<JobRow>,
    only: Expression<SqlBool>,
  ): Promise<void> {
    const query = this.db.updateTable('jobs').set(columns).where('id', '=', job.id).where(only);
    if ((await query.executeTakeFirstOrThrow()).numUpdatedRows) this.changes.publish(job.id, job.sandbox_uid);
  }

  private query(columns: Partial<JobRow>) {
    return this.db
      .selectFrom('jobs')
      .selectAll()
      .where((where) => where.and(columns));
  }

  private openQuery(db: Db, { project_id, sandbox_uid }: Pick<JobRow, 'project_id' | 'sandbox_uid'>) {
    return db
      .selectFrom('jobs')
      .where((where) => where.and({ project_id, sandbox_uid }))
      .where(OPEN);
  }

  private rowOf({ spec, env, secrets, ...job }: NewJob) {
    return {
      ...job,
      spec: JSON.stringify(spec),
      sealed_env: env ? this.sealer.seal(env, job.id) : null,
      sealed_secrets: secrets ? this.sealer.seal(secrets, `secrets of ${job.id}`) : null,
      accepted: 0,
      cancel_asked: 0,
      state: 'queued',
      status: 'running',
      created_at: Date.now(),
      stdout_start: 0,
      stdout_end: 0,
      stderr_start: 0,
      stderr_end: 0,
    } as const;
  }
}
