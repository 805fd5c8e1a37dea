import { condition, uuid4 } from '@temporalio/workflow';
import type { ErrorBody } from '../../contract/errors';
import { silentMs } from '../../contract/lease-state';
import { remoteActivities, storeActivities } from '../steps';
import { extend, isForBackstop } from './extend';
import type { Lease } from './lease';

const LONGEST_NOTICE_MS = 600_000;
/** When a limit refuses a whole step of `auto_extend`, halves of it are tried, down to this part of it. */
const SMALLEST_PART_OF_STEP = 1 / 8;
const POLLS_BETWEEN_TRIES = 3;
const BACKSTOP_IS_STUCK = "The machine's backstop could not be moved, so the lease could not extend itself.";

/** How long before its expiry a lease tries to extend itself, or else announces the expiry. */
function noticeMs({ state }: Lease): number {
  const spanSeconds = state.plan.auto_extend_seconds ?? state.time_limit;
  return Math.min(LONGEST_NOTICE_MS, Math.floor((spanSeconds * 1000) / 3));
}

/** Ends the lease at its expiry, unless it can extend itself. Resolves once the lease has ended, for any reason. */
export async function endAtExpiry(lease: Lease): Promise<void> {
  while (lease.isLive) {
    const expiry = lease.state.term?.expires_at;
    if (expiry === undefined) await condition(() => !lease.isLive || lease.state.term !== null);
    else await awaitExpiry(lease, expiry);
  }
}

/** Returns once the lease has ended, or its expiry or its plan has changed. */
async function awaitExpiry(lease: Lease, expiry: number): Promise<void> {
  const { plan } = lease.state;
  const isOutdated = (): boolean =>
    !lease.isLive || lease.state.term?.expires_at !== expiry || lease.state.plan !== plan;
  const waitUntil = async (time: number, summary: string): Promise<void> => {
    if (Date.now() < time) await condition(isOutdated, time - Date.now(), { summary });
  };

  await waitUntil(expiry - noticeMs(lease), 'Until shortly before the lease expires');
  while (!isOutdated()) {
    const refusal = await extendIfWorking(lease, expiry);
    await condition(() => isOutdated() || lease.pendingExtensions === 0);
    if (isOutdated()) return;
    if (refusal?.code === 'unavailable') {
      // Ask again: an outage of ours must not end a night's work.
      await waitUntil(Date.now() + POLLS_BETWEEN_TRIES * lease.timings.pollMs, 'Before trying to extend again');
    } else if (Date.now() >= expiry) {
      lease.end(refusal?.code === 'spend_limit' ? 'spend_limit' : 'expired', refusal?.message);
    } else {
      if (refusal) noteRefusal(lease, expiry);
      lease.runInBackground(() => storeActivities('Announce the expiry').announceExpiry(lease.state));
      await waitUntil(expiry, 'Until the lease expires');
    }
  }
}

/** The gateway reads this to warn callers, who would otherwise count on the lease to extend itself. */
function noteRefusal(lease: Lease, expiry: number): void {
  const { state } = lease;
  if (state.status === 'running') lease.become({ ...state, auto_extend_refused_for: expiry });
}

/** With `auto_extend`, adds time while a job runs: a whole step, or what the limits still allow of one. */
async function extendIfWorking(lease: Lease, expiry: number): Promise<ErrorBody | undefined> {
  const stepSeconds = lease.state.plan.auto_extend_seconds;
  if (!stepSeconds || lease.state.status !== 'running') return undefined;

  const work = await remoteActivities('See whether a job is running').lookAtWork(lease.uid);
  const isTrusted =
    work.idleSeconds !== null || work.outageIsOurs || silentMs(lease.state.machine.silence) < lease.timings.silenceMs;
  const wasExtendedMeanwhile = lease.state.term.expires_at !== expiry;
  if (!work.busy || !isTrusted || lease.state.machine.is_damaged || wasExtendedMeanwhile) return undefined;

  // On a shared machine, the time is charged to the first experiment with a running job that can afford it.
  let refusal: ErrorBody | undefined;
  for (const experiment of work.payers) {
    refusal = await extendAsFarAsAllowed(lease, experiment, stepSeconds, expiry);
    if (refusal?.code !== 'spend_limit') break;
  }
  // A backstop that will not move is a limit like any other: ending in time leaves the grace for the last saves.
  const backstopIsStuck = refusal && isForBackstop(refusal) && !work.outageIsOurs;
  return backstopIsStuck ? { code: 'lease_limit', message: BACKSTOP_IS_STUCK, details: {} } : refusal;
}

async function extendAsFarAsAllowed(
  lease: Lease,
  experiment: string | null,
  stepSeconds: number,
  expiry: number,
): Promise<ErrorBody | undefined> {
  const overdueSeconds = Math.max(0, Math.ceil((Date.now() - expiry) / 1000));
  for (let seconds = stepSeconds; ; seconds = Math.floor(seconds / 2)) {
    const extension = { id: uuid4(), seconds: overdueSeconds + seconds, counted_from: expiry, experiment };
    const refusal = await extend(lease, extension);
    const lessMayFit = refusal?.code === 'spend_limit' || refusal?.code === 'lease_limit' || isForBackstop(refusal);
    if (!lessMayFit || seconds <= stepSeconds * SMALLEST_PART_OF_STEP) return refusal;
  }
}
