import { Refusal } from '../contract/errors';
import { isLive, type LeaseState } from '../contract/lease';
import { DAY_MS } from '../contract/limits';
import type { Offer } from '../contract/offer';
import { iso } from '../contract/time';
import { type Call, claimCall, findCall } from './calls';
import type { Changes } from './changes';
import { attachedTo, getLease, type Lease, saveAttachment } from './leases';
import { inProject, type Project } from './projects';
import { checkSpend } from './spend-limits';
import type { Db } from './tables';

/** Even with `max_lifetime_seconds` cleared. */
const LONGEST_LEASE_MS = 366 * DAY_MS;

interface Order {
  accountId: string;
  /** Where the cloud can end a machine by itself: the longest life that it allows, and the grace to leave. */
  backstop?: { maxMs: number; graceMs: number };
}

export interface LeaseRequest extends Order {
  call: Call;
  publicKey: string;
  /** Whether the experiment's live machine, if it has one, will do. */
  reuse: boolean;
  retain?: string[];
  /** The offer is sold out: the limits are checked, but the lease is given no time yet. */
  waits?: boolean;
  /** The new lease, with none of its times set. */
  draft: LeaseState;
}

export interface Grant {
  ordered_at: number;
  expires_at: number;
  backstop_at: number | null;
}

const lifetimeMs = ({ rules }: Project): number =>
  Math.min((rules.max_lifetime_seconds ?? Number.POSITIVE_INFINITY) * 1000, LONGEST_LEASE_MS);

function tooLong(field: string, latest: number, from: number): Refusal {
  const seconds = Math.max(0, Math.floor((latest - from) / 1000));
  return new Refusal(
    'lease_limit',
    `This lease cannot last beyond ${iso(latest)}, by the project's max_lifetime_seconds (at most 366 days) or the cloud's own limit. ` +
      (seconds ? `Give ${field} of at most ${seconds}.` : 'Keep your results and rent a new machine.'),
    { latest_expires_at: iso(latest) },
  );
}

async function grant(
  tx: Db,
  project: Project,
  { offer, time_limit }: Pick<LeaseState, 'offer' | 'time_limit'>,
  {
    backstop,
    experiment,
    isNewMachine,
  }: Pick<Order, 'backstop'> & { experiment: string | null; isNewMachine: boolean },
): Promise<Grant> {
  const now = Date.now();
  const span = { from: now, to: now + time_limit * 1000 };
  const longest = Math.min(lifetimeMs(project), backstop ? backstop.maxMs - backstop.graceMs : LONGEST_LEASE_MS);
  if (span.to > now + longest) throw tooLong('a time_limit', now + longest, now);
  await checkSpend(
    tx,
    project,
    { provider: offer.provider, experiment, usdPerHour: offer.price_usd_per_hour, span, isNewMachine },
    now,
  );
  // No cloud lets a running machine's backstop be moved, so it is set for the longest that the lease can get.
  return { ordered_at: now, expires_at: span.to, backstop_at: backstop ? now + longest + backstop.graceMs : null };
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
    return inProject(this.db, draft.project_id, async (tx, project) => {
      const earlier = await findCall(tx, call);
      if (earlier) return { uid: earlier.sandbox_uid, reused: earlier.id !== earlier.sandbox_uid };
      const [current] = experiment && request.reuse ? await attachedTo(tx, project.id, experiment) : [];
      if (current && isLive(current)) {
        await claimCall(tx, call, { id: 'reuse', sandbox_uid: current.id });
        return { uid: current.id, reused: true };
      }

      const times = await grant(tx, project, draft, { backstop, experiment, isNewMachine: true });
      const [uid, now] = [draft.sandbox_uid, times.ordered_at];
      const { provider, price_usd_per_hour } = draft.offer;
      const state = {
        ...draft,
        requested_at: now,
        updated_at: now,
        ...(request.waits ? { phase: 'waiting_for_capacity' } : times),
      };
      await tx
        .insertInto('leases')
        .values({
          id: uid,
          project_id: project.id,
          experiment_id: experiment,
          account_id: request.accountId,
          provider,
          status: state.status,
          revision: state.revision,
          state: JSON.stringify(state),
          public_key: request.publicKey,
          price_usd_per_hour,
          retain: request.retain && JSON.stringify(request.retain),
          ordered_at: state.ordered_at,
          committed_until: state.expires_at,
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

  /** Moves a lease that holds no machine on to another offer. A repeat replaces the first grant. */
  reorder(state: LeaseState, { offer, accountId, backstop }: Order & { offer: Offer }): Promise<Grant> {
    return inProject(this.db, state.project_id, async (tx, project) => {
      const lease = tx.updateTable('leases').where('id', '=', state.sandbox_uid);
      const { experiment_id: experiment } = await lease
        .set({ ordered_at: null, committed_until: null })
        .returning('experiment_id')
        .executeTakeFirstOrThrow();
      const times = await grant(tx, project, { ...state, offer }, { backstop, experiment, isNewMachine: false });
      const { provider, price_usd_per_hour } = offer;
      await lease
        .set({
          provider,
          price_usd_per_hour,
          account_id: accountId,
          ordered_at: times.ordered_at,
          committed_until: times.expires_at,
        })
        .execute();
      return times;
    });
  }

  /** Adds `seconds` once for each `id`, and gives the lease's expiry with every admitted extension. */
  async extend(lease: Pick<Lease, 'id' | 'project_id'>, id: string, seconds: number, graceMs: number): Promise<number> {
    const until = await inProject(this.db, lease.project_id, async (tx, project) => {
      const current = await getLease(tx, lease.id);
      const { committed_until: from, ordered_at, provider, experiment_id: experiment } = current;
      if (from !== null && (await findExtension(tx, id))) return from;
      if (from === null || ordered_at === null || !isLive(current)) {
        throw new Refusal(
          'not_running',
          `${lease.id} is ${current.status}, so it cannot be extended. Rent a new machine.`,
        );
      }
      const span = { from, to: from + seconds * 1000 };
      const backstop = current.state.backstop_at ?? Number.POSITIVE_INFINITY;
      const latest = Math.min(ordered_at + lifetimeMs(project), backstop - graceMs);
      if (span.to > latest) throw tooLong('seconds', Math.max(latest, from), from);
      // The time since a missed expiry has already accrued.
      const now = Date.now();
      const ahead = { from: Math.max(from, now), to: span.to };
      const demand = { provider, experiment, usdPerHour: current.price_usd_per_hour, span: ahead, isNewMachine: false };
      await checkSpend(tx, project, demand, now);

      await tx
        .insertInto('extensions')
        .values({ id, sandbox_uid: lease.id, seconds, at: Date.now(), expires_at: span.to })
        .execute();
      await tx.updateTable('leases').set({ committed_until: span.to }).where('id', '=', lease.id).execute();
      return span.to;
    });
    this.changes.publish(lease.id);
    return until;
  }

  /** Admitted is not enough: the lease may have ended before it heard of this extension, or of a later one. */
  async extensionHeld({ state, committed_until }: Lease, id: string): Promise<boolean> {
    const extension = await findExtension(this.db, id);
    if (!extension) return false;
    return state.expires_at === committed_until || (state.expires_at ?? 0) >= (extension.expires_at ?? Infinity);
  }
}

const findExtension = (db: Db, id: string): Promise<{ expires_at: number | null } | undefined> =>
  db.selectFrom('extensions').select('expires_at').where('id', '=', id).executeTakeFirst();
