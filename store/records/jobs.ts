import { type SqlBool, sql, type UpdateObject } from 'kysely';
import { Refusal, rateLimited } from '../../contract/errors';
import { COPY_KINDS, type Outcome } from '../../contract/job';
import type { JobEvent } from '../../contract/job-stages';
import { LIMITS } from '../../contract/limits';
import type { Cause } from '../../contract/usage';
import type { Changes } from '../db/changes';
import { type Page, type PageRequest, pageStartId, toPage } from '../db/page';
import type { Db, Tables } from '../db/tables';
import { type Call, claimCall, type EarlierResult } from './calls';
import { interrupt } from './experiments';
import type { JobSecrets, PrivateValues } from './job-secrets';
import { jobStage, stageAllows } from './job-stages';
import { withProjectLock } from './projects';
import { WEBHOOK } from './secrets';

export type JobRow = Tables['jobs'];

/** What a job needs beyond its command. Paths are absolute, except a copy's, which is within the workspace. */
export interface JobSpec {
  cwd?: string;
  timeoutSeconds?: number;
  stallTimeoutSeconds?: number;
  outputs?: string;
  saveEverySeconds?: number;
  stopGraceSeconds?: number;
  /** The names of its secrets, which outlast their sealed values. */
  secrets?: string[];
  /** The sealed `SecretTrace`s of all that its logs are masked for, which outlast those values too. */
  traces?: string;
  /** Set if it runs in a container. The login to the registry is sealed with its secrets. */
  container?: { image: string; pullKey?: string };
  /** A copy's storage object, and its path on the machine. */
  copy?: { objectId: string; path: string };
  /** For a trial's attempt: the checkpoint that is put into `outputs` before it starts. */
  checkpointId?: string;
}

export type NewJob = Pick<
  JobRow,
  'id' | 'project_id' | 'sandbox_uid' | 'experiment_id' | 'kind' | 'label' | 'name' | 'command'
> &
  PrivateValues & { spec: JobSpec; task_id?: string; trial?: number };

/** How a job ended: its outcome, and what else its row records then. */
export interface Ending extends Outcome {
  detail?: string | null;
  cause?: Cause | null;
  /** An `EndUsage`, as JSON. */
  end_usage?: string;
  killed_leftovers?: 0 | 1;
  started_at?: number;
  finished_at: number;
}

/** Whose jobs a list is of. An experiment has its own, and the `merv_run` launches on its machines. */
export interface JobScope {
  project_id: string;
  sandbox_uid?: string;
  experiment_id?: string;
  state?: JobRow['state'];
}

/** Enough to change a job, and to wake those who wait for it or for its machine. */
type JobRef = Pick<JobRow, 'id' | 'sandbox_uid'>;

const FULL_MACHINE_RETRY_SECONDS = 5;

// These values are written out and not bound, because only then can the planner use the partial indexes.
const IS_UNFINISHED = sql<SqlBool>`status = 'running'`;
const AWAITS_ANNOUNCEMENT = sql<SqlBool>`announcement_due = 1`;
const IS_MERV_RUN = sql<SqlBool>`kind = 'merv_run'`;

export const parseSpec = (job: Pick<JobRow, 'spec'>): JobSpec => JSON.parse(job.spec);

/** Two callers may launch a trial's claim at once. If one was refused and dropped it, the other must start nothing. */
async function requireClaimStands(tx: Db, { id, task_id, trial }: NewJob): Promise<void> {
  if (!task_id || typeof trial !== 'number') return;
  const trials = tx.selectFrom('trials').select('number');
  const claim = await trials.where((where) => where.and({ task_id, number: trial, claimed_job_id: id })).execute();
  if (claim.length === 0) throw new Refusal('not_running', `Trial ${trial} no longer has that slot.`);
}

/** Jobs' rows. Each write that moves a job names its event, and does nothing unless `JOB_TRANSITIONS` allows it. */
export class Jobs {
  constructor(
    private readonly db: Db,
    private readonly changes: Changes,
    private readonly secrets: JobSecrets,
  ) {}

  /** Stores a job that its lease has yet to accept. If the call's key has made a job before, gives that one instead. */
  propose(job: NewJob, call?: Call): Promise<EarlierResult> {
    const proposed = { id: job.id, sandbox_uid: job.sandbox_uid };
    return withProjectLock(this.db, job.project_id, async (tx) => {
      const keyHolder = call ? await claimCall(tx, call, proposed) : proposed;
      const isRepeat = keyHolder !== proposed;
      if (isRepeat) return keyHolder;
      await requireClaimStands(tx, job);

      // Nothing can refuse a `merv_run` launch, so those must not use up the room of the jobs that can be refused.
      const unfinished = await this.selectUnfinished(tx, job).where('kind', '!=', 'merv_run').select('id').execute();
      if (unfinished.length >= LIMITS.jobsPerMachine) {
        throw rateLimited(
          `This machine has ${unfinished.length} unfinished jobs, which is the most. Wait for one, or cancel one.`,
          FULL_MACHINE_RETRY_SECONDS,
        );
      }
      await tx.insertInto('jobs').values(this.proposedRow(job)).execute();
      return proposed;
    });
  }

  /** Records a job that `merv_run` has started. If its label is already recorded, gives that job instead. */
  async adopt(job: NewJob, startedAt: number): Promise<JobRow> {
    const alreadyRunning = { accepted: 1, state: 'running', created_at: startedAt, started_at: startedAt } as const;
    await this.db
      .insertInto('jobs')
      .values({ ...this.proposedRow(job), ...alreadyRunning })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
    this.changes.publish(job.sandbox_uid);
    return this.selectWhere({ sandbox_uid: job.sandbox_uid, label: job.label }).executeTakeFirstOrThrow();
  }

  /** Notes that the lease has taken the job on. From here on callers see it, and it cannot be withdrawn. */
  async accept(job: JobRef): Promise<void> {
    await this.move(job, 'accept', { accepted: 1 });
  }

  /** Accepts the job if it is still proposed, and gives its row. Undefined if it was withdrawn first. */
  async ensureAccepted(job: JobRow | undefined): Promise<JobRow | undefined> {
    if (!job || jobStage(job) !== 'proposed') return job;
    await this.accept(job);
    return this.find(job.id);
  }

  /** Deletes a job that its lease did not take on. False if it has been accepted after all, or is already gone. */
  async withdraw(id: string): Promise<boolean> {
    const query = this.db.deleteFrom('jobs').where('id', '=', id).where(stageAllows('withdraw'));
    const { numDeletedRows } = await query.executeTakeFirstOrThrow();
    return numDeletedRows > 0;
  }

  /** The job's `env` has reached the machine by now, so it is forgotten here. */
  async markRunning(job: JobRow, started_at: number): Promise<void> {
    await this.move(job, 'start', { state: 'running', started_at, sealed_env: null });
  }

  async askCancel(job: JobRow): Promise<void> {
    await this.move(job, 'ask_cancel', { cancel_asked: 1 });
  }

  /** Keeps a job's true ending while its outputs are saved, in case the machine does not last that long. */
  async holdEnding(job: JobRow, ending: Ending, artifact_id: string): Promise<void> {
    await this.move(job, 'hold_ending', { ending: JSON.stringify(ending), artifact_id });
  }

  /** Names the job's artifact to its callers, which is done once there is something in it. */
  async showArtifact(job: JobRef, artifact_id: string): Promise<void> {
    await this.db.updateTable('jobs').set({ artifact_id }).where('id', '=', job.id).where(IS_UNFINISHED).execute();
  }

  /** Stores the meters of jobs that have not ended, by their ids. That is no news, so it wakes nobody. */
  async setMeters(meters: Map<string, object>): Promise<void> {
    if (meters.size === 0) return;
    await this.db.transaction().execute(async (tx) => {
      for (const [id, meter] of meters) {
        const update = tx.updateTable('jobs').set({ meter: JSON.stringify(meter) });
        await update.where('id', '=', id).where(IS_UNFINISHED).execute();
      }
    });
  }

  /** Gives a job its outcome, unless it has one. An outcome that is unknown also interrupts the job's experiment. */
  async finish(job: JobRow, ending: Ending): Promise<void> {
    const columns = {
      ...ending,
      started_at: job.started_at ?? ending.started_at,
      logs_expire_at: ending.finished_at + LIMITS.keptMs,
      sealed_env: null,
      // A trial's metrics are masked with its attempt's secrets, which therefore stay until the trial is settled.
      ...(job.trial === null && { sealed_secrets: null }),
      ending: null,
      // This is written with the outcome, so that no crash can come between the two.
      announcement_due: sql<
        1 | null
      >`(select 1 from secrets where project_id = ${job.project_id} and name = ${WEBHOOK})`,
    };
    if (ending.status === 'unknown') {
      await withProjectLock(this.db, job.project_id, async (tx) => {
        const hasMoved = await this.writeEvent(tx, job, 'finish', columns);
        if (hasMoved) await interrupt(tx, job);
      });
    } else {
      await this.writeEvent(this.db, job, 'finish', columns);
    }
    // Also when nothing was written: an earlier try may have died between its write and this notice.
    this.changes.publish(job.id, job.sandbox_uid);
  }

  /** Jobs that have ended, and whose `job.finished` is not yet on its way. */
  listUnannounced(limit: number): Promise<JobRow[]> {
    return this.db.selectFrom('jobs').selectAll().where(AWAITS_ANNOUNCEMENT).orderBy('id').limit(limit).execute();
  }

  async markAnnounced(id: string): Promise<void> {
    await this.db.updateTable('jobs').set({ announcement_due: null }).where('id', '=', id).execute();
  }

  /** With `projectId` this is a caller's view, which has neither another project's job nor one that is only proposed. */
  async get(id: string, projectId?: string): Promise<JobRow> {
    const wanted: Partial<JobRow> = projectId ? { id, project_id: projectId, accepted: 1 } : { id };
    const job = await this.selectWhere(wanted).executeTakeFirst();
    if (job) return job;
    throw new Refusal('not_found', 'This project has no job with that job_id. sandbox.runs shows them.');
  }

  /** Undefined once the job has been withdrawn. */
  find(id: string): Promise<JobRow | undefined> {
    return this.selectWhere({ id }).executeTakeFirst();
  }

  /** By their ids. */
  async findAll(ids: string[]): Promise<Map<string, JobRow>> {
    const rows = ids.length === 0 ? [] : await this.db.selectFrom('jobs').selectAll().where('id', 'in', ids).execute();
    return new Map(rows.map((row) => [row.id, row]));
  }

  findByLabel(sandbox_uid: string, label: string): Promise<JobRow | undefined> {
    return this.selectWhere({ sandbox_uid, label }).executeTakeFirst();
  }

  async listMervRunLabels(sandbox_uid: string): Promise<string[]> {
    const rows = await this.selectWhere({ sandbox_uid }).where(IS_MERV_RUN).clearSelect().select('label').execute();
    return rows.map(({ label }) => label);
  }

  /** A machine's unfinished jobs, including those that are only proposed. */
  listUnfinished(lease: Pick<JobRow, 'project_id' | 'sandbox_uid'>): Promise<JobRow[]> {
    return this.selectUnfinished(this.db, lease).selectAll().execute();
  }

  /** A machine has no record of a copy, or of a command that never started. Null if there has been neither. */
  async findLastEndUnknownToMachine(sandbox_uid: string): Promise<number | null> {
    const unknownToMachine = this.selectWhere({ sandbox_uid })
      .where((column) => column('kind', 'in', COPY_KINDS).or('started_at', 'is', null))
      .clearSelect();
    const { last } = await unknownToMachine
      .select(({ fn }) => fn.max('finished_at').as('last'))
      .executeTakeFirstOrThrow();
    return last;
  }

  /** The ids of a machine's jobs that ended before their receipt could be read. */
  async listUnknownIds(sandbox_uid: string): Promise<string[]> {
    const rows = await this.selectWhere({ sandbox_uid, status: 'unknown' }).clearSelect().select('id').execute();
    return rows.map(({ id }) => id);
  }

  async list(scope: JobScope, request: PageRequest, onlyUnfinished = false): Promise<Page<JobRow>> {
    const { project_id, sandbox_uid, experiment_id, state } = scope;
    const page = this.selectWhere({ sandbox_uid, state, accepted: 1 })
      .$if(onlyUnfinished, (query) => query.where(IS_UNFINISHED))
      .where('id', '<', pageStartId(request))
      .orderBy('id', 'desc')
      .limit(request.limit + 1);
    const projectPage = page.where('project_id', '=', project_id);
    if (experiment_id === undefined) return toPage(await projectPage.execute(), request);

    const attachedMachines = this.db
      .selectFrom('attachments')
      .select('attachments.sandbox_uid')
      .where((where) =>
        where.and({ 'attachments.project_id': project_id, 'attachments.experiment_id': experiment_id, active: 1 }),
      );
    // These are two queries so that each uses its index. If they are joined by `or`, or if the second names the
    // project too, SQLite reads all of the project's jobs.
    const ownJobs = await projectPage.where('experiment_id', '=', experiment_id).execute();
    const launches = await page.where(IS_MERV_RUN).where('sandbox_uid', 'in', attachedMachines).execute();
    const othersLaunches = launches.filter((job) => job.experiment_id !== experiment_id);
    const newestFirst = [...ownJobs, ...othersLaunches].sort((a, b) => (a.id < b.id ? 1 : -1));
    return toPage(newestFirst, request);
  }

  /** Writes an event and, if the job's stage allowed it, wakes those who wait. */
  private async move(job: JobRef, event: JobEvent, columns: Partial<JobRow>): Promise<void> {
    const hasMoved = await this.writeEvent(this.db, job, event, columns);
    if (hasMoved) this.changes.publish(job.id, job.sandbox_uid);
  }

  /** False if the job's stage does not allow the event. Nothing is written then. */
  private async writeEvent(
    db: Db,
    job: JobRef,
    event: JobEvent,
    columns: UpdateObject<Tables, 'jobs'>,
  ): Promise<boolean> {
    const query = db.updateTable('jobs').set(columns).where('id', '=', job.id).where(stageAllows(event));
    const { numUpdatedRows } = await query.executeTakeFirstOrThrow();
    return numUpdatedRows > 0;
  }

  private selectWhere(columns: Partial<JobRow>) {
    return this.db
      .selectFrom('jobs')
      .selectAll()
      .where((where) => where.and(columns));
  }

  private selectUnfinished(db: Db, { project_id, sandbox_uid }: Pick<JobRow, 'project_id' | 'sandbox_uid'>) {
    return db
      .selectFrom('jobs')
      .where((where) => where.and({ project_id, sandbox_uid }))
      .where(IS_UNFINISHED);
  }

  private proposedRow({ spec, env, secrets, traces, ...job }: NewJob) {
    const sealed = this.secrets.seal(job.id, { env, secrets, traces });
    return {
      ...job,
      spec: JSON.stringify({ ...spec, traces: sealed.traces }),
      sealed_env: sealed.env,
      sealed_secrets: sealed.secrets,
      accepted: 0,
      cancel_asked: 0,
      state: 'queued',
      status: 'running',
      created_at: Date.now(),
      saved_bytes: 0,
      stdout_start: 0,
      stdout_end: 0,
      stderr_start: 0,
      stderr_end: 0,
    } as const;
  }
}
