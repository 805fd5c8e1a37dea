import { CancellationScope, condition } from '@temporalio/workflow';
import { earliest, latestBackstop, type MovableBackstop, safeUntil } from '../../contract/backstop';
import { type LeaseState, readyMachine, wasAcceptedByCloud } from '../../contract/lease-state';
import type { MachineBackstop } from '../../machine/runner/backstop';
import { describeError, ONE_TRY, remoteActivities, storeActivities } from '../steps';
import type { Lease } from './lease';

// Keeps a lease's backstop where it belongs. `backstop_at` shows only what the machine or the cloud has confirmed, and
// time is granted only up to `safeUntil`, which also counts whatever may have been set without our hearing of it.

/**
 * What the project's other machines spend changes how long the limits would let this one go on. Each review takes six
 * calls to Temporal, which are all that an idle lease costs there.
 */
const REVIEW_EVERY_MS = 7_200_000;
const LONGEST_RETRY_MS = 3_600_000;
/** How long a reply waits for a move that it does not depend on, so that it usually shows the new time. */
const REPLY_WAIT_MS = 2000;
/** An expiry may be waiting for these steps, so they must end. */
const STEP_LIMIT = { scheduleToCloseTimeout: '5m' } as const;

/** Once the deletion has begun, the backstop is left to do its work if that fails. */
const isStillNeeded = (lease: Lease): boolean => lease.isLive || lease.state.phase === 'stopping_jobs';

/** A cloud can be asked as soon as it has the order, and a machine only once it has been set up. */
function canBeMoved(state: LeaseState): boolean {
  const by = state.term?.backstop?.by;
  if (by === 'scheduled_stop') return wasAcceptedByCloud(state.order) && !state.order.missed;
  return by !== undefined && readyMachine(state) !== null;
}

/** Runs beside the lease for all its life. On a cloud with no backstop it only waits. */
export async function keepBackstop(lease: Lease): Promise<void> {
  let retryMs = lease.timings.pollMs;
  for (;;) {
    await condition(() => !isStillNeeded(lease) || canBeMoved(lease.state));
    if (!isStillNeeded(lease)) return;
    const { name } = lease.state.order;
    const problem = await moveBackstop(lease);
    const pauseMs = problem ? retryMs : REVIEW_EVERY_MS;
    retryMs = problem ? Math.min(2 * retryMs, LONGEST_RETRY_MS) : lease.timings.pollMs;
    const hasNews = (): boolean =>
      lease.backstopNeedsReview || lease.state.order.name !== name || !isStillNeeded(lease);
    await condition(hasNews, pauseMs, {
      summary: 'Until the next look at the backstop',
    });
  }
}

/** For a change that moves the backstop, but holds whether or not that works. */
export async function reviewBackstopBriefly(lease: Lease): Promise<void> {
  lease.backstopNeedsReview = true;
  if (!canBeMoved(lease.state) || lease.state.phase === 'unreachable') return;
  const isReviewed = (): boolean => !lease.backstopNeedsReview && !lease.backstopIsMoving;
  await CancellationScope.nonCancellable(() =>
    condition(isReviewed, REPLY_WAIT_MS, { summary: 'While the backstop moves' }),
  );
}

/** For time that may be granted only if the backstop moves. Gives the reason if it did not. */
export async function moveBackstopFor(lease: Lease, neededUntil: number): Promise<string | null> {
  return canBeMoved(lease.state) ? moveBackstop(lease, neededUntil) : 'The machine is not ready yet.';
}

/** For a machine that has just been set up. Nothing shows yet that its user data did set the backstop. */
export async function confirmBackstop(lease: Lease): Promise<void> {
  const { term } = lease.state;
  if (!term?.backstop) return;
  if (term.backstop.by !== 'scheduled_stop') {
    const unconfirmed_at = Number.isFinite(safeUntil(term)) ? safeUntil(term) : undefined;
    changeBackstop(lease, { unconfirmed_at }, term.backstop.latest_at);
  }
  await moveBackstop(lease);
}

export function noteJobWithOutputs(lease: Lease): void {
  const backstop = lease.state.term?.backstop;
  if (!backstop || backstop.had_outputs) return;
  changeBackstop(lease, { had_outputs: true });
  lease.backstopNeedsReview = true;
}

function changeBackstop(lease: Lease, changes: Partial<MovableBackstop>, confirmedAt?: number | null): LeaseState {
  const { state } = lease;
  if (!state.term?.backstop) return state;
  const backstop_at = confirmedAt === undefined ? state.term.backstop_at : confirmedAt;
  return lease.become({
    ...state,
    term: { ...state.term, backstop_at, backstop: { ...state.term.backstop, ...changes } },
  });
}

/** Moves take turns. Gives the reason if the backstop is not where it belongs afterwards. */
async function moveBackstop(lease: Lease, neededUntil = 0): Promise<string | null> {
  return CancellationScope.nonCancellable(async () => {
    while (lease.backstopIsMoving) await condition(() => !lease.backstopIsMoving);
    lease.backstopIsMoving = true;
    lease.backstopNeedsReview = false;
    try {
      return await planAndMove(lease, neededUntil);
    } catch (error) {
      return describeError(error);
    } finally {
      lease.backstopIsMoving = false;
    }
  });
}

async function planAndMove(lease: Lease, neededUntil: number): Promise<string | null> {
  acceptUnknownStop(lease);
  const planned = lease.state;
  if (!planned.term?.backstop || latestBackstop(planned.term) <= Date.now()) return null;
  lease.measureHistory();
  const { planBackstop } = storeActivities('See where the backstop belongs', STEP_LIMIT);
  // A machine that is still saving is needed now, however long ago its time was over.
  const until = Math.max(neededUntil, lease.isLive ? 0 : Date.now());
  const at = await planBackstop(planned, planned.term.backstop, lease.timings.graceMs, until);

  const { term, order } = lease.state;
  if (!term?.backstop || order.name !== planned.order.name || !isStillNeeded(lease)) return null;
  const { by, stops = [], unconfirmed_at } = term.backstop;
  const isThere = at === term.backstop_at && unconfirmed_at === undefined && stops.length <= 1;
  if (isThere) return null;
  // Time that was granted since the plan was made, or is being granted now, counts on the backstop coming no sooner.
  const planMayBeStale = lease.pendingExtensions > 0 || term.expires_at !== planned.term.expires_at;
  const comesSooner = earliest(at) < safeUntil(term);
  if (comesSooner && planMayBeStale) return 'The lease was being extended meanwhile.';

  if (by === 'scheduled_stop') return moveScheduledStop(lease, at);
  return at === null ? null : moveOnMachine(lease, { by, at });
}

/** The row must show a try before it is made, or a run that resumes from the row would not know of it. */
async function noteTry(lease: Lease, at: number): Promise<void> {
  const unconfirmed_at = earliest(at, lease.state.term?.backstop?.unconfirmed_at);
  const state = changeBackstop(lease, { unconfirmed_at });
  await storeActivities('Store the try to move the backstop', STEP_LIMIT).recordLease(state);
}

async function moveOnMachine(lease: Lease, wanted: MachineBackstop): Promise<string | null> {
  await noteTry(lease, wanted.at);
  const { setMachineBackstop } = remoteActivities('Move the backstop, and read it back', { ...ONE_TRY, ...STEP_LIMIT });
  const result = await setMachineBackstop(lease.uid, wanted, lease.state.revision);
  if ('problem' in result) return result.problem;
  const endsAt = earliest(result.at, lease.state.term?.backstop?.latest_at);
  changeBackstop(lease, { unconfirmed_at: undefined }, Number.isFinite(endsAt) ? endsAt : null);
  return null;
}

async function moveScheduledStop(lease: Lease, at: number | null): Promise<string | null> {
  const { order, term } = lease.state;
  if (at !== null) await noteTry(lease, at);
  const { setScheduledStop } = remoteActivities('Move the stop that the cloud has scheduled', ONE_TRY);
  const { stops, replyWasLost, problem } = await setScheduledStop(lease.uid, order, term?.backstop?.stops ?? [], at);
  if (lease.state.order.name !== order.name) return null;
  const stopsAt = stops.length > 0 ? earliest(...stops.map((stop) => stop.at)) : null;
  changeBackstop(lease, replyWasLost ? { stops } : { stops, unconfirmed_at: undefined }, stopsAt);
  return problem;
}

/** A stop whose id was never heard cannot be cancelled, so the lease has to end before it. */
function acceptUnknownStop(lease: Lease): void {
  const backstop = lease.state.term?.backstop;
  if (backstop?.by !== 'scheduled_stop' || backstop.unconfirmed_at === undefined) return;
  changeBackstop(lease, {
    latest_at: earliest(backstop.latest_at, backstop.unconfirmed_at),
    unconfirmed_at: undefined,
  });
}
