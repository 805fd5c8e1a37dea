import { type RawBuilder, sql } from 'kysely';
import { Refusal } from '../../contract/errors';
import type { LeaseStatus } from '../../contract/lease';
import { type LeaseState, leaseEnding } from '../../contract/lease-state';
import type { MachineAccess } from '../../contract/machine';
import type { PriceStep } from '../../contract/market';
import type { Results } from '../../contract/saving';
import { iso } from '../../contract/time';
import type { Changes } from '../db/changes';
import { HAND_OVER_DUE } from '../db/migrations/003-lease-states';
import { type Page, type PageRequest, pageStartId, toPage } from '../db/page';
import type { Db, Tables } from '../db/tables';
import { NOT_TERMINATED } from '../spend/books';
import { closeCharges } from '../spend/close-charges';
import { mergeSteps } from '../spend/prices';
import { recordAttachments } from './attachments';
import { withProjectLock } from './projects';

/** A lease's row, with its JSON columns parsed. */
export interface Lease extends Omit<Tables['leases'], 'state' | 'access'> {
  state: LeaseState;
  access: MachineAccess | null;
}

/** How far a task has come in making a machine ready: its image, its inputs, its files, then its setup. */
export interface Preparation {
  stepsDone: number;
  /** How often the next step has failed. */
  failures: number;
  /** The job that carries out the next step, from before it is launched. */
  jobId?: string;
}

export const parsePreparation = ({ preparation }: Pick<Lease, 'preparation'>): Preparation =>
  preparation === null ? { stepsDone: 0, failures: 0 } : JSON.parse(preparation);

const parseLease = (row: Tables['leases']): Lease => ({
  ...row,
  state: JSON.parse(row.state),
  access: row.access === null ? null : JSON.parse(row.access),
});

/** With `projectId`, another project's lease is not found. */
export async function getLease(db: Db, uid: string, projectId?: string): Promise<Lease> {
  const row = await db.selectFrom('leases').selectAll().where('id', '=', uid).executeTakeFirst();
  if (row && (projectId === undefined || row.project_id === projectId)) return parseLease(row);
  throw new Refusal('not_found', 'This project has no machine with that sandbox_uid. sandbox.list shows them.');
}

/**
 * An experiment's machines in the order in which a call means them: running, provisioning, then only the newest other.
 * A call never means a task's machine.
 */
export async function attachedTo(db: Db, project_id: string, experiment_id: string): Promise<Lease[]> {
  const attached = db
    .selectFrom('attachments')
    .innerJoin('leases', 'leases.id', 'sandbox_uid')
    .selectAll('leases')
    .where((where) =>
      where.and({ 'attachments.project_id': project_id, 'attachments.experiment_id': experiment_id, active: 1 }),
    )
    .where('task_id', 'is', null);
  const open = await attached.where('status', 'in', NOT_TERMINATED).orderBy('sandbox_uid').execute();
  const having = (status: LeaseStatus): Tables['leases'][] => open.filter((row) => row.status === status);
  const live = [...having('running'), ...having('provisioning')];
  return (live.length ? live : await attached.orderBy('sandbox_uid', 'desc').limit(1).execute()).map(parseLease);
}

/** Words for the lease's timeline. Empty if nothing changed that a person would look for there. */
function describeChange(old: LeaseState, next: LeaseState): string {
  const notes: string[] = [];
  if (next.phase !== old.phase) {
    const reason = next.status === old.status ? undefined : leaseEnding(next)?.reason;
    notes.push([next.phase, reason, next.detail].filter(Boolean).join(': '));
  }
  if (next.term && next.term.expires_at !== old.term?.expires_at) notes.push(`expires at ${iso(next.term.expires_at)}`);
  for (const id of next.experiments) if (!old.experiments.includes(id)) notes.push(`attached ${id}`);
  for (const id of old.experiments) if (!next.experiments.includes(id)) notes.push(`detached ${id}`);
  return notes.join('; ');
}

/** Whether a lease's id, its provider, its project's name or one of its experiments holds the text, in any case. */
function matchesSearch(text: string): RawBuilder<boolean> {
  const pattern = `%${text.replace(/[!%_]/g, '!$&')}%`;
  const holdsText = (column: string) => sql`lower(${sql.ref(column)}) like lower(${pattern}) escape '!'`;
  return sql<boolean>`(${holdsText('leases.id')} or ${holdsText('leases.provider')}
    or project_id in (select id from projects where ${holdsText('name')})
    or id in (select sandbox_uid from attachments where ${holdsText('attachments.experiment_id')}))`;
}

/** The stored copies of what lease workflows know: for lists, for ended leases, and for when no worker answers. */
export class Leases {
  constructor(
    private readonly db: Db,
    private readonly changes: Changes,
  ) {}

  get(uid: string, projectId?: string): Promise<Lease> {
    return getLease(this.db, uid, projectId);
  }

  async find(uid: string): Promise<Lease | undefined> {
    const row = await this.db.selectFrom('leases').selectAll().where('id', '=', uid).executeTakeFirst();
    return row && parseLease(row);
  }

  /** Those of `uids` that exist, by id. Each is a parameter of one query, so ask for a thousand at most. */
  async findMany(uids: string[]): Promise<Map<string, Lease>> {
    const rows =
      uids.length > 0 ? await this.db.selectFrom('leases').selectAll().where('id', 'in', uids).execute() : [];
    return new Map(rows.map((row) => [row.id, parseLease(row)]));
  }

  ofExperiment(projectId: string, experimentId: string): Promise<Lease[]> {
    return attachedTo(this.db, projectId, experimentId);
  }

  async list(projectId: string, status: LeaseStatus | undefined, request: PageRequest): Promise<Page<Lease>> {
    const rows = await this.db
      .selectFrom('leases')
      .selectAll()
      .where((where) => where.and({ project_id: projectId, status }))
      .where('id', '<', pageStartId(request))
      .orderBy('id', 'desc')
      .limit(request.limit + 1)
      .execute();
    return toPage(rows.map(parseLease), request);
  }

  /** Terminated leases of all projects, the last to end first. A page starts after the lease that `page` names. */
  async listEnded(search: string, request: PageRequest): Promise<Page<Lease>> {
    let query = this.db.selectFrom('leases').selectAll().where('status', '=', 'terminated');
    if (search) query = query.where(matchesSearch(search));
    if (request.page) {
      query = query.where(
        sql<boolean>`(terminated_at, id) < (select terminated_at, id from leases where id = ${request.page})`,
      );
    }
    const rows = await query
      .orderBy('terminated_at', 'desc')
      .orderBy('id', 'desc')
      .limit(request.limit + 1)
      .execute();
    return toPage(rows.map(parseLease), request);
  }

  /** Every machine that may be billing, oldest first. */
  async notTerminated(projectId?: string): Promise<Lease[]> {
    const query = this.db.selectFrom('leases').selectAll().where('status', 'in', NOT_TERMINATED).orderBy('id');
    return (await (projectId ? query.where('project_id', '=', projectId) : query).execute()).map(parseLease);
  }

  /** The same leases, with only what tells whether each is overdue. */
  listDeadlines(): Promise<Pick<Lease, 'id' | 'status' | 'committed_until'>[]> {
    const query = this.db.selectFrom('leases').select(['id', 'status', 'committed_until']);
    return query.where('status', 'in', NOT_TERMINATED).execute();
  }

  /** An account's spot machines that may be billing. */
  async listOpenSpot(accountId: string): Promise<Lease[]> {
    const open = this.db.selectFrom('leases').selectAll().where('status', 'in', NOT_TERMINATED);
    return (await open.where('account_id', '=', accountId).where('prices', 'is not', null).execute()).map(parseLease);
  }

  /** Every machine that the task has rented, oldest first. */
  async ofTask(taskId: string): Promise<Lease[]> {
    const rows = await this.db.selectFrom('leases').selectAll().where('task_id', '=', taskId).orderBy('id').execute();
    return rows.map(parseLease);
  }

  /** Moves a task's machine on in its preparation. False if someone else has moved it since `lease` was read. */
  async recordPreparation(lease: Pick<Lease, 'id' | 'preparation'>, next: Preparation): Promise<boolean> {
    const { numUpdatedRows } = await this.db
      .updateTable('leases')
      .set({ preparation: JSON.stringify(next) })
      .where('id', '=', lease.id)
      .where('preparation', lease.preparation === null ? 'is' : '=', lease.preparation)
      .executeTakeFirstOrThrow();
    return numUpdatedRows > 0;
  }

  /** Stores a workflow's state, unless a later one is stored. A terminated lease never changes. */
  async record(state: LeaseState): Promise<void> {
    const { sandbox_uid, revision, status, term } = state;
    await withProjectLock(this.db, state.project_id, async (tx) => {
      const row = await tx.selectFrom('leases').selectAll().where('id', '=', sandbox_uid).executeTakeFirstOrThrow();
      if (row.revision >= revision || row.status === 'terminated') return;
      const columns = {
        state: JSON.stringify(state),
        revision,
        status,
        ordered_at: term?.ordered_at ?? null,
        // Between two offers a lease holds no machine, and so nothing of the budget.
        committed_until: term ? (row.committed_until ?? term.expires_at) : null,
        terminated_at: state.status === 'terminated' ? state.terminated_at : null,
        ...(await closeCharges(tx, row, state)),
        ...(leaseEnding(state)?.free && { price_usd_per_hour: 0, prices: null }),
      };
      await tx.updateTable('leases').set(columns).where('id', '=', sandbox_uid).execute();

      if (status === 'terminated') await tx.deleteFrom('watches').where('sandbox_uid', '=', sandbox_uid).execute();

      const old: LeaseState = JSON.parse(row.state);
      await recordAttachments(tx, old, state);
      const what = describeChange(old, state);
      const event = { sandbox_uid, revision, at: state.updated_at, status, what };
      if (what) await tx.insertInto('lease_events').values(event).execute();
    });
    this.changes.publish(sandbox_uid);
  }

  /** Notes what the machine of `lease` has cost. Does nothing if that machine's charge has been closed meanwhile. */
  async recordPrices(lease: Pick<Lease, 'id' | 'project_id' | 'ordered_at'>, news: PriceStep[]): Promise<void> {
    await withProjectLock(this.db, lease.project_id, async (tx) => {
      const { status, ordered_at, prices } = await getLease(tx, lease.id);
      if (status === 'terminated' || ordered_at !== lease.ordered_at || prices === null) return;
      const merged = JSON.stringify(mergeSteps(JSON.parse(prices), news));
      if (merged !== prices)
        await tx.updateTable('leases').set({ prices: merged }).where('id', '=', lease.id).execute();
    });
  }

  timeline(uid: string): Promise<Tables['lease_events'][]> {
    return this.db.selectFrom('lease_events').selectAll().where('sandbox_uid', '=', uid).orderBy('revision').execute();
  }

  async setAccess(uid: string, access: MachineAccess): Promise<void> {
    await this.db
      .updateTable('leases')
      .set({ access: JSON.stringify(access) })
      .where('id', '=', uid)
      .execute();
  }

  /** Does nothing once the lease has begun to end, since its last save may be under way. */
  async setRetain(uid: string, paths: string[] | undefined): Promise<void> {
    const live = this.db.updateTable('leases').where('id', '=', uid).where('status', 'in', ['provisioning', 'running']);
    await live.set({ retain: paths ? JSON.stringify(paths) : null }).execute();
    this.changes.publish(uid);
  }

  /** From here on, no transfer of the machine is shown any more. */
  async recordResults(uid: string, results: Results): Promise<void> {
    const columns = { results: JSON.stringify(results), saving: null };
    await this.db.transaction().execute(async (tx) => {
      await tx.updateTable('leases').set(columns).where('id', '=', uid).execute();
      await tx.deleteFrom('transfers').where('sandbox_uid', '=', uid).execute();
    });
  }

  async showRetainedArtifact(uid: string, retained_artifact_id: string): Promise<void> {
    await this.db.updateTable('leases').set({ retained_artifact_id }).where('id', '=', uid).execute();
  }

  async setAccount(uid: string, account_id: string): Promise<void> {
    await this.db.updateTable('leases').set({ account_id }).where('id', '=', uid).execute();
  }

  /** Notes that the order `name` is about to be sent. False if it may have been sent before. */
  async markOrderSent(uid: string, name: string): Promise<boolean> {
    const { numUpdatedRows } = await this.db
      .updateTable('leases')
      .set({ order_sent: name })
      .where('id', '=', uid)
      .where((where) => where.or([where('order_sent', 'is', null), where('order_sent', '!=', name)]))
      .executeTakeFirstOrThrow();
    return numUpdatedRows > 0;
  }

  /** Takes that note back, for an order that the cloud turned away unread. */
  async unmarkOrderSent(uid: string): Promise<void> {
    await this.db.updateTable('leases').set({ order_sent: null }).where('id', '=', uid).execute();
  }

  /** True from the upgrade of a database that had leases until `finishHandOver`. */
  async isHandOverDue(): Promise<boolean> {
    const mark = await this.db.selectFrom('meta').select('name').where('name', '=', HAND_OVER_DUE).executeTakeFirst();
    return mark !== undefined;
  }

  async finishHandOver(): Promise<void> {
    await this.db.deleteFrom('meta').where('name', '=', HAND_OVER_DUE).execute();
  }
}
