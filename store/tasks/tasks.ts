import { type SqlBool, sql } from 'kysely';
import { Refusal } from '../../contract/errors';
import { isUnfinished, type TaskReason, type TaskSpec, type TaskState, type Values } from '../../contract/task';
import type { Changes } from '../db/changes';
import { type Page, type PageRequest, pageStartId, toPage } from '../db/page';
import type { Db, Tables } from '../db/tables';
import { type Call, claimCall, findCall } from '../records/calls';
import { withProjectLock } from '../records/projects';
import { inBatches } from '../saves/marks';
import type { Sealer } from '../seal';
import { moveTrials } from './counts';

export interface TaskRow extends Omit<Tables['tasks'], 'spec'> {
  spec: TaskSpec;
}

/** The parts of a task that may hold secrets. */
export interface SealedParts {
  env: Record<string, string>;
  files: Record<string, string>;
}

export interface NewTask
  extends Pick<TaskRow, 'id' | 'project_id' | 'experiment_id' | 'name' | 'spec' | 'budget_usd' | 'reserve_ms'>,
    SealedParts {
  trials: Values[];
}

export type TaskRef = Pick<TaskRow, 'id' | 'project_id'>;

export interface Stop {
  reason: TaskReason;
  detail?: string | null;
  failedSetupJobId?: string;
}

// This is written out and not bound, because only then can the planner use the partial index.
const IS_OPEN = sql<SqlBool>`finished_at is null`;

const FRESH_COUNTS = { retries_used: 0, recoveries_used: 0, spot_losses: 0, cancel_asked: 0, is_fallback: 0 } as const;

const parseTask = (row: Tables['tasks']): TaskRow => ({ ...row, spec: JSON.parse(row.spec) });

export async function getTask(db: Db, id: string, projectId?: string): Promise<TaskRow> {
  const row = await db.selectFrom('tasks').selectAll().where('id', '=', id).executeTakeFirst();
  if (row && (projectId === undefined || row.project_id === projectId)) return parseTask(row);
  throw new Refusal('not_found', 'This project has no task with that task_id. task.list shows them.');
}

/** Choosing an offer takes seconds, in which a task may be cancelled. Call this under the lock that admits its machine. */
export async function requireWantsMachines(tx: Db, id: string): Promise<void> {
  const task = await getTask(tx, id);
  if (!isUnfinished(task) || task.reason !== null) throw new Refusal('not_running', `${id} needs no more machines.`);
}

async function hasLiveMachine(tx: Db, { id }: TaskRef): Promise<boolean> {
  const leases = tx.selectFrom('leases').select('id').where('task_id', '=', id);
  return (await leases.where('status', 'in', ['provisioning', 'running']).executeTakeFirst()) !== undefined;
}

function judgeFinishedTask(task: TaskRow): Pick<TaskRow, 'state' | 'reason' | 'detail'> {
  if (task.failed + task.cancelled === 0) return { state: 'succeeded', reason: null, detail: null };
  const reason = task.reason ?? (task.failed > 0 ? 'trials_failed' : (task.earlier_reason ?? 'cancel'));
  return { state: reason === 'cancel' ? 'cancelled' : 'failed', reason, detail: task.detail };
}

/** Tasks' rows. Whatever changes a task or its trials does so under the project's lock. */
export class Tasks {
  constructor(
    private readonly db: Db,
    private readonly changes: Changes,
    private readonly sealer: Sealer,
  ) {}

  /** Gives the id of the new task, or of the one that the call's key made before. */
  create({ trials, env, files, spec, ...task }: NewTask, call: Call): Promise<string> {
    return withProjectLock(this.db, task.project_id, async (tx) => {
      const { id } = await claimCall(tx, call, { id: task.id, sandbox_uid: '' });
      if (id !== task.id) return id;
      const now = Date.now();
      const counts = { queued: trials.length, running: 0, succeeded: 0, failed: 0, cancelled: 0, endings: 0 };
      const stored = { spec: JSON.stringify(spec), sealed: this.sealer.seal({ env, files } satisfies SealedParts, id) };
      await tx
        .insertInto('tasks')
        .values({ ...task, ...counts, ...stored, state: 'queued', round: 1, round_began_at: now, created_at: now })
        .execute();

      const fresh = { ...FRESH_COUNTS, task_id: id, state: 'queued', attempts: 0 } as const;
      const rows = trials.map((params, number) => ({ ...fresh, number, params: JSON.stringify(params) }));
      for (const batch of inBatches(rows)) await tx.insertInto('trials').values(batch).execute();
      for (const file_id of new Set(spec.inputs.map(({ fileId }) => fileId))) {
        await tx.insertInto('task_inputs').values({ file_id, task_id: id }).execute();
      }
      return id;
    });
  }

  /** With `projectId`, another project's task is not found. */
  get(id: string, projectId?: string): Promise<TaskRow> {
    return getTask(this.db, id, projectId);
  }

  unseal({ id, sealed }: TaskRow): SealedParts {
    return this.sealer.open(sealed, id);
  }

  async list(
    filter: { project_id?: string; state?: TaskState; experiment_id?: string },
    request: PageRequest,
  ): Promise<Page<TaskRow>> {
    const rows = await this.db
      .selectFrom('tasks')
      .selectAll()
      .where((where) => where.and(filter))
      .where('id', '<', pageStartId(request))
      .orderBy('id', 'desc')
      .limit(request.limit + 1)
      .execute();
    return toPage(rows.map(parseTask), request);
  }

  async listOpen(project_id?: string): Promise<TaskRow[]> {
    const query = this.db.selectFrom('tasks').selectAll().where(IS_OPEN);
    return (await query.where((where) => where.and({ project_id })).execute()).map(parseTask);
  }

  /** An unfinished task that has this object or artifact among its inputs, if there is one. */
  async findUserOfInput(fileId: string): Promise<string | undefined> {
    const users = this.db.selectFrom('task_inputs').innerJoin('tasks', 'tasks.id', 'task_id').select('task_id');
    return (await users.where('file_id', '=', fileId).where(IS_OPEN).executeTakeFirst())?.task_id;
  }

  /** Begins to wind the task down: no trial starts from here on. The first reason stands, unless this is a cancel. */
  stop(ref: TaskRef, { reason, detail = null, failedSetupJobId }: Stop): Promise<void> {
    return this.change(ref, async (tx, task) => {
      if (!isUnfinished(task) || (task.reason !== null && reason !== 'cancel')) return;
      await updateTask(tx, task, { reason, detail, failed_setup_job_id: failedSetupJobId });
      // A task that may no longer execute lets its running trials end. Where money has run out, their leases stop them.
      const stopsAttempts = reason === 'cancel' || reason === 'setup_failed';
      await cancelTrials(tx, task, { stopsAttempts });
    });
  }

  /** Cancels some trials, and lets the others go on. */
  cancelTrials(ref: TaskRef, numbers: number[]): Promise<void> {
    return this.change(ref, async (tx, task) => {
      await updateTask(tx, task, { earlier_reason: null });
      await cancelTrials(tx, task, { numbers, stopsAttempts: true });
    });
  }

  /** Queues again the trials that failed or were cancelled, or those of them in `numbers`. A repeat of the call does nothing. */
  resume(
    ref: TaskRef,
    call: Call,
    { numbers, budget_usd }: { numbers?: number[]; budget_usd?: number },
  ): Promise<void> {
    return this.change(ref, async (tx, task) => {
      if (await findCall(tx, call)) return;
      if (isUnfinished(task) && task.reason !== null) {
        throw new Refusal(
          'not_running',
          `${task.id} is still stopping. Wait for its end with task.get, then resume it.`,
        );
      }
      await claimCall(tx, call, { id: task.id, sandbox_uid: '' });
      const afresh = { ...FRESH_COUNTS, exit_code: null, cause: null, detail: null };
      let queued = 0;
      for (const from of ['failed', 'cancelled'] as const) {
        queued += await moveTrials(tx, task.id, { from, to: 'queued', numbers }, afresh);
      }
      if (budget_usd !== undefined) await updateTask(tx, task, { budget_usd });
      if (queued === 0 && !isUnfinished(task)) return;
      // What earlier machines came to, such as running out of money, says nothing of those that are rented from now on.
      await updateTask(tx, task, { round_began_at: Date.now() });
      if (isUnfinished(task)) return;
      const reopened = { state: 'queued', reason: null, detail: null, failed_setup_job_id: null } as const;
      await updateTask(tx, task, {
        ...reopened,
        earlier_reason: task.reason,
        finished_at: null,
        round: task.round + 1,
      });
    });
  }

  /** Gives the task its last state, unless a trial was resumed or a machine admitted since that was decided. */
  finish(ref: TaskRef): Promise<void> {
    return this.change(ref, async (tx, task) => {
      if (!isUnfinished(task) || task.queued + task.running > 0 || (await hasLiveMachine(tx, task))) return;
      await updateTask(tx, task, { ...judgeFinishedTask(task), finished_at: Date.now() });
    });
  }

  /** Shows what holds a task up. A task that is winding down keeps the detail that says why. */
  async noteDetail(id: string, detail: string | null): Promise<void> {
    await this.db
      .updateTable('tasks')
      .set({ detail })
      .where('id', '=', id)
      .where('reason', 'is', null)
      .where(IS_OPEN)
      .execute();
  }

  /** Never lowers it. */
  async raiseReserve(id: string, reserve_ms: number): Promise<void> {
    await this.db
      .updateTable('tasks')
      .set({ reserve_ms })
      .where('id', '=', id)
      .where('reserve_ms', '<', reserve_ms)
      .execute();
  }

  private async change(ref: TaskRef, work: (tx: Db, task: TaskRow) => Promise<void>): Promise<void> {
    await withProjectLock(this.db, ref.project_id, async (tx) => work(tx, await getTask(tx, ref.id)));
    this.changes.publish(ref.id);
  }
}

async function updateTask(tx: Db, { id }: TaskRef, columns: Partial<Tables['tasks']>): Promise<void> {
  await tx.updateTable('tasks').set(columns).where('id', '=', id).execute();
}

/** A trial that has no slot is cancelled at once. One that has is only marked, and ends when its attempt has. */
async function cancelTrials(
  tx: Db,
  { id }: TaskRef,
  { numbers, stopsAttempts }: { numbers?: number[]; stopsAttempts: boolean },
): Promise<void> {
  await moveTrials(tx, id, { from: 'queued', to: 'cancelled', numbers, onlyUnplaced: true });
  if (!stopsAttempts) return;
  await tx
    .updateTable('trials')
    .set({ cancel_asked: 1 })
    .where('task_id', '=', id)
    .where('sandbox_uid', 'is not', null)
    .$if(numbers !== undefined, (query) => query.where('number', 'in', numbers ?? []))
    .execute();
}
