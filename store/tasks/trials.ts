import { isKept } from '../../contract/files';
import { newId } from '../../contract/ids';
import { MOST_SPOT_LOSSES, type TaskState } from '../../contract/task';
import type { Changes } from '../db/changes';
import type { Db, Tables } from '../db/tables';
import { withProjectLock } from '../records/projects';
import { moveTrials } from './counts';
import { getTask, type TaskRef, type TaskRow } from './tasks';

export type TrialRow = Tables['trials'];

/** A trial that has a slot, with what its attempt's job says. The job's fields are null while it is only claimed. */
export interface PlacedTrial extends Pick<TrialRow, 'number' | 'slot' | 'claimed_job_id' | 'cancel_asked'> {
  sandbox_uid: string;
  recoveries_used: number;
  spot_losses: number;
  job_state: Tables['jobs']['state'] | null;
  job_ending: string | null;
  job_cancel_asked: 0 | 1 | null;
}

/** A trial that waits for the proof that its last attempt is dead. */
export interface BlockedTrial extends Pick<TrialRow, 'number' | 'state' | 'spot_losses'> {
  blocked_by: string;
}

/** What becomes of a trial whose attempt has ended. */
export interface Settlement {
  to: TaskState;
  columns: Partial<TrialRow>;
  /** More that must be written with it, or not at all. */
  alsoWrite?(tx: Db): Promise<void>;
}

/** A slot is free again once its attempt's processes are dead. The last save does not need it. */
export function holdsSlot({ claimed_job_id, job_state, job_ending }: PlacedTrial): boolean {
  if (claimed_job_id !== null) return true;
  return (job_state === 'queued' || job_state === 'running') && job_ending === null;
}

const UNPLACED = { claimed_job_id: null, sandbox_uid: null, slot: null } as const;

export function getTrial(db: Db, task_id: string, number: number): Promise<TrialRow> {
  const query = db.selectFrom('trials').selectAll();
  return query.where((where) => where.and({ task_id, number })).executeTakeFirstOrThrow();
}

export async function updateTrial(
  db: Db,
  { task_id, number }: Pick<TrialRow, 'task_id' | 'number'>,
  columns: Partial<TrialRow>,
): Promise<void> {
  const query = db.updateTable('trials').set(columns);
  await query.where((where) => where.and({ task_id, number })).execute();
}

function listPlaced(db: Db, taskId: string): Promise<PlacedTrial[]> {
  return db
    .selectFrom('trials')
    .leftJoin('jobs', (join) => join.onRef('jobs.id', '=', 'trials.job_id').on('claimed_job_id', 'is', null))
    .select(['number', 'slot', 'claimed_job_id', 'trials.cancel_asked', 'trials.sandbox_uid', 'recoveries_used'])
    .select('spot_losses')
    .select(['jobs.state as job_state', 'jobs.ending as job_ending', 'jobs.cancel_asked as job_cancel_asked'])
    .where('trials.task_id', '=', taskId)
    .where('trials.sandbox_uid', 'is not', null)
    .$narrowType<{ sandbox_uid: string }>()
    .execute();
}

function listBlocked(db: Db, taskId: string): Promise<BlockedTrial[]> {
  return db
    .selectFrom('trials')
    .select(['number', 'state', 'spot_losses', 'blocked_by'])
    .where('task_id', '=', taskId)
    .where('blocked_by', 'is not', null)
    .$narrowType<{ blocked_by: string }>()
    .execute();
}

/**
 * Trials' rows. An attempt starts in three steps, each safe to repeat: the trial claims a slot and the id of its job,
 * that job is launched, and the trial begins. So a crash at any point leads to the same job, and never to a second.
 */
export class Trials {
  constructor(
    private readonly db: Db,
    private readonly changes: Changes,
  ) {}

  get(taskId: string, number: number): Promise<TrialRow> {
    return getTrial(this.db, taskId, number);
  }

  /** In order. Without a `limit`, all of them. */
  list(task_id: string, state?: TaskState, range?: { offset: number; limit: number }): Promise<TrialRow[]> {
    const all = this.db
      .selectFrom('trials')
      .selectAll()
      .where((where) => where.and({ task_id, state }))
      .orderBy('number');
    return (range ? all.limit(range.limit).offset(range.offset) : all).execute();
  }

  /** The failed trials, with only what tells one kind of failure from another. */
  listFailed(task_id: string): Promise<Pick<TrialRow, 'number' | 'exit_code' | 'cause'>[]> {
    const query = this.db.selectFrom('trials').select(['number', 'exit_code', 'cause']).orderBy('number');
    return query.where((where) => where.and({ task_id, state: 'failed' })).execute();
  }

  /** The unfinished trials that had a checkpoint, which is no longer kept. */
  async listWithLostCheckpoint(task_id: string): Promise<number[]> {
    const rows = await this.db
      .selectFrom('trials')
      .innerJoin('files', 'files.id', 'trials.checkpoint_id')
      .select(['trials.number', 'files.status'])
      .where('trials.task_id', '=', task_id)
      .where('trials.state', 'in', ['queued', 'running'])
      .orderBy('trials.number')
      .execute();
    return rows.filter((checkpoint) => !isKept(checkpoint)).map(({ number }) => number);
  }

  /** The numbers of the first trials that may start now, on any machine. */
  async listStartable(task_id: string, limit: number): Promise<number[]> {
    const rows = await this.selectStartable(task_id).where('spot_losses', '<', MOST_SPOT_LOSSES).limit(limit).execute();
    return rows.map(({ number }) => number);
  }

  /** All those that may start now, but only on a machine on demand. */
  async listStartableOnDemand(task_id: string): Promise<number[]> {
    // The index is used only if the query has its very condition.
    const losing = this.selectStartable(task_id).where(({ eb, lit }) => eb('spot_losses', '>', lit(0)));
    const rows = await losing.where('spot_losses', '>=', MOST_SPOT_LOSSES).execute();
    return rows.map(({ number }) => number);
  }

  private selectStartable(task_id: string) {
    return this.db
      .selectFrom('trials')
      .select('number')
      .where((where) => where.and({ task_id, state: 'queued' }))
      .where(({ fn }) => fn.coalesce('sandbox_uid', 'blocked_by'), 'is', null)
      .orderBy('number');
  }

  listBlocked(taskId: string): Promise<BlockedTrial[]> {
    return listBlocked(this.db, taskId);
  }

  /** Reads a task and its trials at one moment, so that a trial which starts or is settled meanwhile counts exactly once. */
  takeStock(id: string): Promise<{ task: TaskRow; placed: PlacedTrial[]; blocked: BlockedTrial[] }> {
    // The project's lock would do too, but this runs at every piece of news, and would hold up all that writes.
    const snapshot = this.db.transaction().setIsolationLevel('repeatable read');
    return snapshot.execute(async (tx) => ({
      task: await getTask(tx, id),
      placed: await listPlaced(tx, id),
      blocked: await listBlocked(tx, id),
    }));
  }

  /** Every job that was an attempt of the trial, oldest first. */
  listAttempts(task_id: string, trial: number): Promise<Tables['jobs'][]> {
    const query = this.db.selectFrom('jobs').selectAll().orderBy('id');
    return query.where((where) => where.and({ task_id, trial, accepted: 1 })).execute();
  }

  /** Gives the trial with its claim, which may be one from before. Undefined if it cannot start, or there is no free slot. */
  claim(task: TaskRef, number: number, machine: { uid: string; slots: number }): Promise<TrialRow | undefined> {
    return withProjectLock(this.db, task.project_id, async (tx) => {
      const trial = await getTrial(tx, task.id, number);
      if (trial.claimed_job_id !== null) return trial;
      if (trial.state !== 'queued' || trial.blocked_by !== null) return undefined;

      const neighbours = (await listPlaced(tx, task.id)).filter(({ sandbox_uid }) => sandbox_uid === machine.uid);
      const taken = new Set(neighbours.filter(holdsSlot).map(({ slot }) => slot));
      const slot = [...Array(machine.slots).keys()].find((each) => !taken.has(each));
      if (slot === undefined) return undefined;
      const claim = {
        claimed_job_id: newId('job'),
        sandbox_uid: machine.uid,
        slot,
        fallback_checkpoint_id: trial.is_fallback ? trial.fallback_checkpoint_id : trial.earlier_checkpoint_id,
      };
      await updateTrial(tx, trial, claim);
      return { ...trial, ...claim };
    });
  }

  /** For a claim whose job was accepted. */
  begin(task: TaskRef, claimed: TrialRow): Promise<void> {
    return this.whileClaimStands(task, claimed, async (tx, { number, attempts, is_fallback, claimed_job_id }) => {
      const attempt = { job_id: claimed_job_id, claimed_job_id: null, attempts: attempts + (is_fallback ? 0 : 1) };
      const noOutcome = { exit_code: null, cause: null, detail: null };
      await moveTrials(tx, task.id, { from: 'queued', to: 'running', numbers: [number] }, { ...attempt, ...noOutcome });
    });
  }

  /** For a claim whose job was refused. It stands if another caller has got that job through meanwhile. */
  dropClaim(task: TaskRef, claimed: TrialRow): Promise<void> {
    return this.whileClaimStands(task, claimed, async (tx, trial) => {
      const job = await tx.selectFrom('jobs').select('id').where('id', '=', trial.claimed_job_id).executeTakeFirst();
      if (job) return;
      await updateTrial(tx, trial, UNPLACED);
      const isUnwanted = trial.cancel_asked === 1 || (await getTask(tx, task.id)).reason !== null;
      if (isUnwanted) await moveTrials(tx, task.id, { from: 'queued', to: 'cancelled', numbers: [trial.number] });
    });
  }

  /** Ends the trial or queues it again, as `judge` says. It does nothing unless the job is the trial's current attempt. */
  async settle(
    ref: TaskRef,
    { id: jobId, trial: number }: { id: string; trial: number },
    judge: (task: TaskRow, trial: TrialRow) => Settlement,
  ): Promise<void> {
    await withProjectLock(this.db, ref.project_id, async (tx) => {
      const trial = await getTrial(tx, ref.id, number);
      if (trial.state !== 'running' || trial.job_id !== jobId) return;
      const { to, columns, alsoWrite } = judge(await getTask(tx, ref.id), trial);
      await moveTrials(tx, ref.id, { from: 'running', to, numbers: [number] }, { ...columns, ...UNPLACED });
      await alsoWrite?.(tx);
    });
    this.changes.publish(ref.id);
  }

  /** Lets blocked trials start again. With `failWith`, those that are queued fail with that detail instead. */
  async unblock(task: TaskRef, numbers: number[], failWith?: string): Promise<void> {
    await withProjectLock(this.db, task.project_id, async (tx) => {
      if (failWith) await moveTrials(tx, task.id, { from: 'queued', to: 'failed', numbers }, { detail: failWith });
      const blocked = tx.updateTable('trials').where('task_id', '=', task.id).where('number', 'in', numbers);
      await blocked.set({ blocked_by: null }).execute();
    });
    this.changes.publish(task.id);
  }

  /** Shows what a save of a running attempt found. It does nothing once that attempt is settled. */
  async noteSave(
    { task_id, number, job_id }: Pick<TrialRow, 'task_id' | 'number' | 'job_id'>,
    columns: Partial<Pick<TrialRow, 'artifact_id' | 'metrics' | 'detail'>>,
  ): Promise<void> {
    const query = this.db.updateTable('trials').set(columns);
    await query.where((where) => where.and({ task_id, number, job_id, state: 'running' })).execute();
  }

  private async whileClaimStands(
    task: TaskRef,
    claimed: TrialRow,
    change: (tx: Db, trial: TrialRow) => Promise<void>,
  ): Promise<void> {
    await withProjectLock(this.db, task.project_id, async (tx) => {
      const trial = await getTrial(tx, task.id, claimed.number);
      if (trial.claimed_job_id === claimed.claimed_job_id) await change(tx, trial);
    });
    this.changes.publish(task.id);
  }
}
