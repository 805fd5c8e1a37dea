import { condition, sleep } from '@temporalio/workflow';
import { safeUntil } from '../../contract/backstop';
import type { Hold } from '../../contract/lease-state';
import { remoteActivities, storeActivities } from '../steps';
import { moveBackstopFor } from './backstop';
import type { Lease } from './lease';

// How long a machine that is ending is kept for its results. It always has the grace, unless its saves stall. Past the
// grace it is held only for saves and copies that were asked for, while they move and the project's limits allow it.

const REVIEWS_PER_GRACE = 5;
const REVIEWS_PER_STALL = 10;
const OUR_OUTAGE = 'Neither the machine nor its cloud answers, so its results are waited for. It may still bill.';
const BACKSTOP_IN_THE_WAY = "The machine's backstop could not be moved, so it could not be held any longer.";

const meetsBackstop = ({ state }: Lease, until: number): boolean =>
  state.term !== null && until > safeUntil(state.term);

const isHurried = (lease: Lease): boolean => lease.endingState.ending.hurry_at !== null;

/** Resolves when the machine may be kept no longer, with a sentence that says why. It keeps its count in `hold`. */
export async function awaitEndOfHold(lease: Lease, hold: Hold): Promise<string> {
  return Promise.race([awaitEndOfHurry(lease), reviewUntilTimeIsUp(lease, hold)]);
}

async function awaitEndOfHurry(lease: Lease): Promise<string> {
  const { hurryMs } = lease.timings;
  await condition(() => isHurried(lease));
  const { delete_by, hurry_at } = lease.endingState.ending;
  if (delete_by === undefined) {
    await sleep(hurryMs, { summary: "Until the operator's wait is over" });
    return 'An operator ended the machine first.';
  }
  // A task that is slow to say that its budget is spent must not put off the deletion. But if it said so only after
  // `delete_by`, as after an outage of ours, the budget may be lost already, and the work should not be lost as well.
  const cameInTime = hurry_at !== null && hurry_at < delete_by;
  const waitMs = cameInTime ? Math.min(delete_by - Date.now(), hurryMs) : hurryMs;
  await sleep(Math.max(1, waitMs), { summary: "Until the task's budget is spent" });
  return "The task's budget_usd was spent first.";
}

async function reviewUntilTimeIsUp(lease: Lease, hold: Hold): Promise<string> {
  const { graceMs, stallMs } = lease.timings;
  const { term, ending } = lease.endingState;
  const stepMs = Math.ceil(Math.min(graceMs / REVIEWS_PER_GRACE, stallMs / REVIEWS_PER_STALL));
  const graceLeftMs = (): number =>
    Math.max(term?.expires_at ?? 0, ending.began_at) + graceMs + hold.excused_ms - Date.now();

  let pauseMs = stepMs;
  for (;;) {
    // The grace ends later than was planned if the service was off at the expiry, or has been since.
    if (graceLeftMs() > 0 && meetsBackstop(lease, Date.now() + graceLeftMs())) lease.backstopNeedsReview = true;
    await sleep(Math.max(1, pauseMs), { summary: 'Until the next look at the saves' });
    const review = await remoteActivities('See how the saves are getting on').reviewSaves(lease.uid);
    const countedMs = countTime(hold, stepMs, review.outageIsOurs);
    const isStalled = review.awaited.length > 0 && review.progressMark === hold.progress_mark;
    hold.stalled_ms = isStalled ? hold.stalled_ms + countedMs : 0;
    hold.progress_mark = review.progressMark;
    hold.awaited = [...new Set([...hold.awaited, ...review.awaited])];
    showOutage(lease, review.outageIsOurs);

    if (hold.stalled_ms >= stallMs) return review.stallMessage;
    if (review.outageIsOurs) {
      // Nothing could be deleted now anyway.
      pauseMs = stepMs;
    } else if (graceLeftMs() > 0) {
      pauseMs = Math.min(stepMs, graceLeftMs());
    } else if (review.awaited.length === 0) {
      return 'The grace after the end of the lease was over first.';
    } else {
      const { admitHold } = storeActivities('Admit more time for the saves');
      const verdict = await admitHold(lease.uid, -graceLeftMs(), stepMs);
      if ('refusal' in verdict) return verdict.refusal;
      if (!(await makeRoomForHold(lease, Date.now() + verdict.ms))) return BACKSTOP_IN_THE_WAY;
      pauseMs = verdict.ms;
    }
    await carryOverIfLong(lease, hold);
  }
}

/** The backstop follows each step of a hold, but only a step that would reach past it waits for that. */
async function makeRoomForHold(lease: Lease, until: number): Promise<boolean> {
  if (meetsBackstop(lease, until)) await moveBackstopFor(lease, until);
  else lease.backstopNeedsReview = true;
  return !meetsBackstop(lease, until);
}

/**
 * Gives the time since the last review that counts against the machine, and excuses the rest. None counts while our own
 * network is down. And a review that comes late was held up by us: the computer slept, or no worker ran.
 */
function countTime(hold: Hold, stepMs: number, outageIsOurs: boolean): number {
  const elapsedMs = Date.now() - hold.reviewed_at;
  const countedMs = outageIsOurs ? 0 : Math.min(elapsedMs, 2 * stepMs);
  hold.excused_ms += elapsedMs - countedMs;
  hold.reviewed_at = Date.now();
  return countedMs;
}

/** The note replaces no other, such as the limit that ended the lease. */
function showOutage(lease: Lease, outageIsOurs: boolean): void {
  const { detail } = lease.state;
  if (outageIsOurs && detail === null) lease.change({ detail: OUR_OUTAGE });
  if (!outageIsOurs) clearOutageNote(lease);
}

export function clearOutageNote(lease: Lease): void {
  if (lease.state.detail === OUR_OUTAGE) lease.change({ detail: null });
}

/** The count goes into the state only here, since storing it at every review would double the history's growth. */
async function carryOverIfLong(lease: Lease, hold: Hold): Promise<void> {
  lease.measureHistory();
  if (!lease.historyIsLong) return;
  lease.changeEnding({ hold: { ...hold } });
  await condition(() => lease.hasNoPendingWork);
  await lease.continueAsNewIfLong();
}
