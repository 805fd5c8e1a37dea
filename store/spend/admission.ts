import { type BackstopRules, latestBackstop, type MovableBackstop, safeUntil } from '../../contract/backstop';
import { Refusal } from '../../contract/errors';
import { isLive } from '../../contract/lease';
import type { Extension, LeaseBasics, LeaseState, Term } from '../../contract/lease-state';
import { DAY_MS } from '../../contract/limits';
import { admittedPrice } from '../../contract/market';
import type { Offer } from '../../contract/offer';
import { iso } from '../../contract/time';
import type { Changes } from '../db/changes';
import type { Db } from '../db/tables';
import { saveAttachment } from '../records/attachments';
import { type Call, claimCall, findCall } from '../records/calls';
import { attachedTo, getLease, type Lease } from '../records/leases';
import { type Project, withProjectLock } from '../records/projects';
import { requireWantsMachines } from '../tasks/tasks';
import { chooseBackstop, keepsResults, longestOverrunMs } from './backstop';
import { lastPayer, type Payer } from './ledger';
import { checkSpend } from './limits';
import { toPriceColumns } from './prices';
import { type BudgetedTask, countTaskBudget, fitToBudget, readTaskBudget } from './task-budget';

/** No lease lasts longer than this, even with `max_lifetime_seconds` cleared. */
const LONGEST_LEASE_MS = 366 * DAY_MS;

interface Order {
  accountId: string;
  /** Set where a machine can be made to end itself. */
  backstop?: BackstopRules;
}

/** An extension is within every limit, but its machine would end itself before the grace of that expiry is over. */
export class BackstopInTheWay extends Error {
  constructor(readonly expiry: number) {
    super('The backstop has to be moved first.');
  }
}

export interface LeaseRequest extends Order {
  call: Call;
  publicKey?: string;
  /** Whether the experiment's live machine, if it has one, will do. */
  reuse: boolean;
  retain?: string[];
  /** The offer is sold out: the limits are checked, but the lease is given no time yet. */
  waits?: boolean;
  draft: LeaseDraft;
}

/** A new lease, before admission has given it a status and its term. */
export type LeaseDraft = Omit<LeaseBasics, 'revision' | 'requested_at' | 'updated_at' | 'detail'>;

const lifetimeMs = ({ rules }: Project): number =>
  Math.min((rules.max_lifetime_seconds ?? Number.POSITIVE_INFINITY) * 1000, LONGEST_LEASE_MS);

function leaseLimitRefusal(field: string, latest: number, from: number): Refusal {
  const seconds = Math.max(0, Math.floor((latest - from) / 1000));
  return new Refusal(
    'lease_limit',
    `This lease cannot last beyond ${iso(latest)}, by the project's max_lifetime_seconds (at most 366 days) or the cloud's own limit. ` +
      (seconds ? `Give ${field} of at most ${seconds}.` : 'Keep your results and rent a new machine.'),
    { latest_expires_at: iso(latest) },
  );
}

/** Checks a new order against every limit, and gives its term. Throws the refusal of the first limit that it passes. */
async function grantTerm(
  tx: Db,
  project: Project,
  { sandbox_uid, offer, time_limit, plan }: Pick<LeaseBasics, 'sandbox_uid' | 'offer' | 'time_limit' | 'plan'>,
  {
    backstop,
    experiment,
    isNewMachine,
    retains,
  }: Pick<Order, 'backstop'> & { experiment: string | null; isNewMachine: boolean; retains: boolean },
): Promise<Term> {
  const usdPerHour = admittedPrice(offer);
  const order = { usdPerHour, wantedMs: time_limit * 1000, machinesWanted: plan.task?.machinesWanted ?? 1 };
  const { termMs, taskBudget } = fitToBudget(await readTaskBudget(tx, plan.task?.id), order);
  const now = Date.now();
  const span = { from: now, to: now + termMs };
  const cloudAllowsMs = (backstop?.longestLifeSeconds ?? Number.POSITIVE_INFINITY) * 1000;
  const longest = Math.min(lifetimeMs(project), cloudAllowsMs - (backstop?.graceMs ?? 0));
  if (span.to > now + longest) throw leaseLimitRefusal('a time_limit', now + longest, now);
  const demand = { provider: offer.provider, experiment, usdPerHour, span, isNewMachine, taskBudget };
  await checkSpend(tx, project, demand, now);
  const term = { ordered_at: now, expires_at: span.to, backstop_at: null };
  if (!backstop) return term;

  // The life that an order gives a machine is fixed, so it allows for all that the lease could come to need.
  const lifeMs = Math.min(cloudAllowsMs, longest + longestOverrunMs(project, backstop.graceMs));
  const latestAt = backstop.longestLifeSeconds ? now + lifeMs : null;
  const lease = { sandbox_uid, task_id: plan.task?.id ?? null };
  const need = { lease, rules: backstop, demand, countedUntil: now, neededUntil: span.to, latestAt };
  // User data sets a backstop on the machine. A cloud can be asked for a stop only once it has the order.
  const isInUserData = backstop.by !== 'scheduled_stop';
  return {
    ...term,
    backstop_at: isInUserData
      ? await chooseBackstop(tx, project, { ...need, keepsResults: keepsResults(plan, retains) })
      : null,
    backstop: { by: backstop.by, latest_at: latestAt },
  };
}

/** The only way in which time on a machine is granted. Each grant is one transaction over the whole project. */
export class Admission {
  constructor(
    private readonly db: Db,
    private readonly changes: Changes,
  ) {}

  /** Gives what the call's key made before, else the experiment's live machine, else a new lease that fits the limits. */
  request(request: LeaseRequest): Promise<{ uid: string; reused: boolean }> {
    const { call, draft, backstop } = request;
    const [experiment = null] = draft.experiments;
    return withProjectLock(this.db, draft.project_id, async (tx, project) => {
      const earlier = await findCall(tx, call);
      if (earlier) return { uid: earlier.sandbox_uid, reused: earlier.id !== earlier.sandbox_uid };
      const [current] = experiment && request.reuse ? await attachedTo(tx, project.id, experiment) : [];
      if (current && isLive(current)) {
        await claimCall(tx, call, { id: 'reuse', sandbox_uid: current.id });
        return { uid: current.id, reused: true };
      }

      if (draft.plan.task) await requireWantsMachines(tx, draft.plan.task.id);
      const retains = request.retain !== undefined;
      const term = await grantTerm(tx, project, draft, { backstop, experiment, isNewMachine: true, retains });
      const uid = draft.sandbox_uid;
      const now = term.ordered_at;
      // A task's budget may have shortened it.
      const time_limit = request.waits ? draft.time_limit : (term.expires_at - now) / 1000;
      const basics = { ...draft, time_limit, revision: 0, requested_at: now, updated_at: now, detail: null };
      const state: LeaseState = request.waits
        ? { ...basics, status: 'provisioning', phase: 'waiting_for_capacity', term: null }
        : { ...basics, status: 'provisioning', phase: 'ordering', term };
      await tx
        .insertInto('leases')
        .values({
          id: uid,
          project_id: project.id,
          experiment_id: experiment,
          account_id: request.accountId,
          provider: draft.offer.provider,
          status: state.status,
          revision: state.revision,
          state: JSON.stringify(state),
          public_key: request.publicKey ?? '',
          ...toPriceColumns(draft.offer, now),
          saved_bytes: 0,
          task_id: draft.plan.task?.id,
          retain: request.retain && JSON.stringify(request.retain),
          ordered_at: state.term?.ordered_at,
          committed_until: state.term?.expires_at,
        })
        .execute();
      await tx
        .insertInto('lease_events')
        .values({ sandbox_uid: uid, revision: state.revision, at: now, status: state.status, what: 'requested' })
        .execute();
      if (experiment) await saveAttachment(tx, state, experiment, { active: 1, public_key: request.publicKey });
      await claimCall(tx, call, { id: uid, sandbox_uid: uid });
      return { uid, reused: false };
    });
  }

  /** Refuses if the limits would not let a task have that offer for even so long. It admits nothing. */
  async checkForTask(
    project: Project,
    task: BudgetedTask & { experiment_id: string | null },
    offer: Offer,
    seconds: number,
  ): Promise<void> {
    const { provider } = offer;
    const usdPerHour = admittedPrice(offer);
    const order = { usdPerHour, wantedMs: seconds * 1000, machinesWanted: 1 };
    const { termMs, taskBudget } = fitToBudget(await countTaskBudget(this.db, task), order);
    const now = Date.now();
    // A task waits for a place among `max_sandboxes`, so that limit is left out.
    const demand = { provider, experiment: task.experiment_id, usdPerHour, isNewMachine: false, taskBudget };
    await checkSpend(this.db, project, { ...demand, span: { from: now, to: now + termMs } }, now);
  }

  /** Moves a lease that holds no machine on to another offer. A repeat replaces the first grant. */
  reorder(state: LeaseState, { offer, accountId, backstop }: Order & { offer: Offer }): Promise<Term> {
    return withProjectLock(this.db, state.project_id, async (tx, project) => {
      const lease = tx.updateTable('leases').where('id', '=', state.sandbox_uid);
      const { experiment_id: experiment, retain } = await lease
        .set({ ordered_at: null, committed_until: null })
        .returning(['experiment_id', 'retain'])
        .executeTakeFirstOrThrow();
      const order = { backstop, experiment, isNewMachine: false, retains: retain !== null };
      const term = await grantTerm(tx, project, { ...state, offer }, order);
      await lease
        .set({
          provider: offer.provider,
          ...toPriceColumns(offer, term.ordered_at),
          account_id: accountId,
          // The address and the host key were those of the last order's machine.
          access: null,
          ordered_at: term.ordered_at,
          committed_until: term.expires_at,
        })
        .execute();
      return term;
    });
  }

  /**
   * Adds time once for each extension's `id`, and gives the lease's expiry with every admitted extension. `knownTerm` is
   * the workflow's, which knows of a move of the backstop before the row does.
   */
  async extend(
    lease: Pick<Lease, 'id' | 'project_id'>,
    extension: Extension,
    graceMs: number,
    knownTerm?: Term | null,
  ): Promise<number> {
    const { id } = extension;
    const until = await withProjectLock(this.db, lease.project_id, async (tx, project) => {
      const current = await getLease(tx, lease.id);
      const { committed_until: from, ordered_at, provider } = current;
      const experiment = extension.experiment ?? lastPayer(current);
      if (from !== null && (await findExtension(tx, id))) return from;
      if (from === null || ordered_at === null || !isLive(current)) {
        throw new Refusal(
          'not_running',
          `${lease.id} is ${current.status}, so it cannot be extended. Rent a new machine.`,
        );
      }
      const span = { from, to: (extension.counted_from ?? from) + extension.seconds * 1000 };
      if (span.to <= from) return from;
      const term = knownTerm ?? current.state.term;
      const cloudAllows = term ? latestBackstop(term) - graceMs : Number.POSITIVE_INFINITY;
      const latest = Math.min(ordered_at + lifetimeMs(project), cloudAllows);
      if (span.to > latest) throw leaseLimitRefusal('seconds', Math.max(latest, from), from);
      // The time since a missed expiry has already accrued.
      const now = Date.now();
      const ahead = { from: Math.max(from, now), to: span.to };
      const demand = { provider, experiment, usdPerHour: current.price_usd_per_hour, span: ahead, isNewMachine: false };
      await checkSpend(tx, project, { ...demand, taskBudget: await readTaskBudget(tx, current.task_id) }, now);
      if (term && span.to + graceMs > safeUntil(term)) throw new BackstopInTheWay(span.to);

      await tx
        .insertInto('extensions')
        .values({ id, sandbox_uid: lease.id, seconds: (span.to - from) / 1000, at: Date.now(), expires_at: span.to })
        .execute();
      await tx
        .updateTable('leases')
        .set({ committed_until: span.to, payers: withPayer(current, { from, experiment }) })
        .where('id', '=', lease.id)
        .execute();
      return span.to;
    });
    this.changes.publish(lease.id);
    return until;
  }

  /** Commits the cost of keeping a machine that is ending until `until`, for its saves. Its expiry does not move. */
  async hold(lease: Pick<Lease, 'id' | 'project_id'>, until: number): Promise<void> {
    await withProjectLock(this.db, lease.project_id, async (tx, project) => {
      const current = await getLease(tx, lease.id);
      const { provider, price_usd_per_hour: usdPerHour } = current;
      const now = Date.now();
      const span = { from: Math.max(current.committed_until ?? now, now), to: until };
      if (span.to <= span.from) return;
      const demand = { provider, experiment: lastPayer(current), usdPerHour, span, isNewMachine: false, isHold: true };
      await checkSpend(tx, project, { ...demand, taskBudget: await readTaskBudget(tx, current.task_id) }, now);
      await tx.updateTable('leases').set({ committed_until: until }).where('id', '=', lease.id).execute();
    });
  }

  /** Where the lease's backstop belongs now, if its machine is needed for all that was granted and until `neededUntil`. */
  planBackstop(
    state: LeaseState,
    backstop: MovableBackstop,
    rules: BackstopRules,
    neededUntil: number,
  ): Promise<number | null> {
    return withProjectLock(this.db, state.project_id, async (tx, project) => {
      const current = await getLease(tx, state.sandbox_uid);
      const { provider, price_usd_per_hour: usdPerHour } = current;
      const countedUntil = current.committed_until ?? Date.now();
      const taskBudget = await readTaskBudget(tx, current.task_id);
      return chooseBackstop(tx, project, {
        lease: { sandbox_uid: current.id, task_id: current.task_id },
        rules,
        demand: { provider, experiment: lastPayer(current), usdPerHour, taskBudget },
        countedUntil,
        neededUntil: Math.max(countedUntil, neededUntil),
        keepsResults: keepsResults(state.plan, current.retain !== null, backstop.had_outputs),
        latestAt: backstop.latest_at,
      });
    });
  }

  /** Whether the lease really got an extension. Being admitted is not enough: it may have ended before it heard. */
  async extensionHeld({ state }: Lease, id: string): Promise<boolean> {
    const extension = await findExtension(this.db, id);
    return extension !== undefined && state.term !== null && state.term.expires_at >= extension.expires_at;
  }
}

function withPayer(lease: Lease, payer: Payer): string | null {
  if (payer.experiment === lastPayer(lease)) return lease.payers;
  return JSON.stringify([...JSON.parse(lease.payers ?? '[]'), payer]);
}

const findExtension = (db: Db, id: string): Promise<{ expires_at: number } | undefined> =>
  db.selectFrom('extensions').select('expires_at').where('id', '=', id).executeTakeFirst();
