import { Refusal } from '../../contract/errors';
import { newId } from '../../contract/ids';
import { allowsExecution, type ExperimentStatus } from '../../contract/project';
import type { Db, Tables } from '../db/tables';
import { type Project, withProjectLock } from './projects';

export type Experiment = Tables['experiments'];
export type Transition = 'approve' | 'complete' | 'retry_running';

export interface ExperimentEvent {
  type: 'created' | 'interrupted' | Transition;
  /** After the event. */
  status: ExperimentStatus;
  evidence?: unknown;
  job_id?: string;
  sandbox_uid?: string;
}

const TRANSITIONS: Record<Transition, { from: ExperimentStatus[]; to: ExperimentStatus }> = {
  approve: { from: ['planned', 'complete', 'interrupted', 'running'], to: 'running' },
  complete: { from: ['planned', 'complete', 'interrupted', 'running'], to: 'complete' },
  retry_running: { from: ['interrupted', 'running'], to: 'running' },
};

/** What a refusal tells the caller to do, for an experiment in each status. */
const WAY_OUT: Record<ExperimentStatus, string> = {
  planned: 'The operator must approve it with experiment.transition.',
  complete: 'Use another experiment, or have the operator reopen it with the transition "approve".',
  interrupted: 'Call experiment.transition with "retry_running" and your evidence first.',
  running: '',
};

const USE_PRECISION_MS = 60_000;

const find = (db: Db, project_id: string, id: string): Promise<Experiment | undefined> =>
  db
    .selectFrom('experiments')
    .selectAll()
    .where((where) => where.and({ project_id, id }))
    .executeTakeFirst();

/** Gives the experiment the event's status, creating it if need be, and adds the event to its history. */
async function recordEvent(tx: Db, project_id: string, id: string, event: ExperimentEvent): Promise<void> {
  const at = Date.now();
  await tx
    .insertInto('experiments')
    .values({ project_id, id, status: event.status, closed_usd: 0, created_at: at, used_at: at })
    .onConflict((conflict) => conflict.columns(['project_id', 'id']).doUpdateSet({ status: event.status, used_at: at }))
    .execute();
  await tx
    .insertInto('experiment_events')
    .values({ id: newId('evt'), project_id, experiment_id: id, at, event: JSON.stringify(event) })
    .execute();
}

async function findOrCreate(tx: Db, project: Project, id: string): Promise<ExperimentStatus> {
  const found = await find(tx, project.id, id);
  if (found) return found.status;
  const status = project.rules.require_approval ? 'planned' : 'running';
  await recordEvent(tx, project.id, id, { type: 'created', status });
  return status;
}

/** Marks a job's experiment as interrupted. Call it in the transaction that gives the job the status `unknown`. */
export async function interrupt(tx: Db, job: Tables['jobs']): Promise<void> {
  const { project_id, experiment_id, id: job_id, sandbox_uid } = job;
  const experiment = experiment_id === null ? undefined : await find(tx, project_id, experiment_id);
  if (experiment?.status !== 'running' && experiment?.status !== 'interrupted') return;
  await recordEvent(tx, project_id, experiment.id, { type: 'interrupted', status: 'interrupted', job_id, sandbox_uid });
  // A task tries again by itself. This is one change, so that none of its other trials is refused in between.
  if (job.task_id !== null && experiment.status === 'running') await recordRecovery(tx, job);
}

/** Records that a task goes on after one of its jobs lost its machine. */
function recordRecovery(tx: Db, job: Tables['jobs']): Promise<void> {
  const { project_id, experiment_id, id: job_id, sandbox_uid, task_id, trial } = job;
  const evidence = { task_id, trial, why: 'It lost its machine. Its task tries again once it is proven dead.' };
  const event = { type: 'retry_running', status: 'running', evidence, job_id, sandbox_uid } as const;
  return recordEvent(tx, project_id, experiment_id ?? '', event);
}

/** The same for a job whose end was read, which interrupted nothing. */
export async function recordRecoveryIfRunning(tx: Db, job: Tables['jobs']): Promise<void> {
  const experiment = job.experiment_id === null ? undefined : await find(tx, job.project_id, job.experiment_id);
  if (experiment?.status === 'running') await recordRecovery(tx, job);
}

export class Experiments {
  constructor(private readonly db: Db) {}

  async get(projectId: string, id: string): Promise<Experiment> {
    const experiment = await find(this.db, projectId, id);
    if (experiment) return experiment;
    throw new Refusal(
      'not_found',
      'This project has no such experiment. None has to be created: it exists once sandbox.request or sandbox.attach is given its experiment_id. experiment.list shows them.',
    );
  }

  /** Makes the experiment if this is its first use. */
  async use(project: Project, id: string): Promise<ExperimentStatus> {
    const found = await find(this.db, project.id, id);
    if (!found) return withProjectLock(this.db, project.id, (tx) => findOrCreate(tx, project, id));
    await this.noteUse(found);
    return found.status;
  }

  /** A burst of calls in one experiment writes nothing, since that would change neither its rank nor its minute. */
  private async noteUse({ project_id, id, used_at }: Experiment): Promise<void> {
    const now = Date.now();
    const others = this.db.selectFrom('experiments').select('id').where('project_id', '=', project_id);
    const usedSince = others.where('used_at', '>=', used_at).where('id', '!=', id).limit(1);
    if (now - used_at < USE_PRECISION_MS && !(await usedSince.executeTakeFirst())) return;
    const update = this.db.updateTable('experiments').set({ used_at: now });
    await update.where((where) => where.and({ project_id, id })).execute();
  }

  /** Refuses unless the experiment may rent and run. Call it before either. */
  async requireExecution(project: Project, id: string | null): Promise<void> {
    if (id === null) return;
    const status = await this.use(project, id);
    if (allowsExecution(status, project.rules)) return;
    throw new Refusal('execution_not_allowed', `The experiment is ${status}. ${WAY_OUT[status]}`, {
      experiment_id: id,
      status,
    });
  }

  /** Gives the status that the experiment had before. */
  transition(projectId: string, id: string, type: Transition, evidence: unknown): Promise<ExperimentStatus> {
    return withProjectLock(this.db, projectId, async (tx, project) => {
      const status = await findOrCreate(tx, project, id);
      if (!TRANSITIONS[type].from.includes(status)) {
        throw new Refusal(
          'execution_not_allowed',
          `The experiment is ${status}, so there is nothing to retry. ${WAY_OUT[status]}`,
          {
            experiment_id: id,
            status,
          },
        );
      }
      await recordEvent(tx, projectId, id, { type, status: TRANSITIONS[type].to, evidence });
      return status;
    });
  }

  /** For a project that no longer requires approval. */
  approvePlanned(project_id: string): Promise<void> {
    return withProjectLock(this.db, project_id, async (tx) => {
      const planned = tx.selectFrom('experiments').select('id');
      for (const { id } of await planned.where((where) => where.and({ project_id, status: 'planned' })).execute()) {
        await recordEvent(tx, project_id, id, { type: 'approve', status: 'running' });
      }
    });
  }

  /** The latest `limit` events, oldest first. */
  async events(
    project_id: string,
    experiment_id: string,
    limit: number,
  ): Promise<(ExperimentEvent & { at: number })[]> {
    const rows = await this.db
      .selectFrom('experiment_events')
      .select(['at', 'event'])
      .where((where) => where.and({ project_id, experiment_id }))
      .orderBy('id', 'desc')
      .limit(limit)
      .execute();
    return rows.reverse().map(({ at, event }) => ({ ...JSON.parse(event), at }));
  }

  /** The most recently used first. */
  list(project_id: string, status: ExperimentStatus | undefined, limit: number, offset = 0): Promise<Experiment[]> {
    const query = this.db.selectFrom('experiments').selectAll().orderBy('used_at', 'desc').orderBy('id', 'desc');
    return query
      .where((where) => where.and({ project_id, status }))
      .limit(limit)
      .offset(offset)
      .execute();
  }
}
