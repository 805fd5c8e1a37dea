import { CancellationScope, uuid4 } from '@temporalio/workflow';
import type { ExtensionVerdict } from '../../activities/lease/record';
import { safeUntil } from '../../contract/backstop';
import type { ErrorBody } from '../../contract/errors';
import { type Extension, leaseEnding, withExpiry } from '../../contract/lease-state';
import { parseExtendSignal } from '../messages';
import { describeError, storeActivities } from '../steps';
import { moveBackstopFor } from './backstop';
import type { Lease } from './lease';

const SIGNAL_REFUSED = 'The extend signal was refused: ';
/** One move is enough, unless other extensions are admitted meanwhile. */
const MOST_MOVES = 3;

export function notRunning({ uid, state }: Lease): ErrorBody {
  const wayOut =
    state.status === 'provisioning' ? 'Wait for it with sandbox.get.' : 'Rent another with sandbox.request.';
  const why = state.phase === 'waiting_for_capacity' ? 'waiting for capacity' : leaseEnding(state)?.reason;
  return {
    code: 'not_running',
    message: `${uid} is ${state.status}${why ? ` (${why})` : ''}. ${wayOut}`,
    details: { status: state.status },
  };
}

/**
 * Every extension comes here: a caller's, an operator's and the lease's own.
 * Gives the refusal, if there is one.
 */
export async function extend(lease: Lease, extension: Extension): Promise<ErrorBody | undefined> {
  if (!lease.isLive || lease.state.term === null) return notRunning(lease);
  lease.measureHistory();
  lease.pendingExtensions++;
  try {
    const verdict = await CancellationScope.nonCancellable(() => admit(lease, extension));
    if ('refusal' in verdict) return verdict.refusal;
    if (!lease.isLive) return notRunning(lease);
    // A later extension may have been admitted, and heard of, before this one.
    if (verdict.until > lease.state.term.expires_at) lease.become(withExpiry(lease.state, verdict.until));
    return undefined;
  } catch (error) {
    return { code: 'unavailable', message: `The store did not answer: ${describeError(error)}`, details: {} };
  } finally {
    lease.pendingExtensions--;
    lease.backstopNeedsReview = true;
  }
}

/** An extension whose grace would reach past the backstop is admitted only once that has moved. */
async function admit(
  lease: Lease,
  extension: Extension,
): Promise<Exclude<ExtensionVerdict, { backstopMustMoveFor: number }>> {
  const { graceMs } = lease.timings;
  // The expiry waits for this step, so it must not be retried for ever.
  const { admitExtension } = storeActivities(`Admit ${extension.seconds} s more`, { scheduleToCloseTimeout: '5m' });
  let problem: string | null = null;
  for (let moves = 0; ; moves++) {
    const verdict = await admitExtension(lease.uid, extension, graceMs, lease.state.term);
    if (!('backstopMustMoveFor' in verdict)) return verdict;
    if (problem || moves === MOST_MOVES) return { refusal: backstopDidNotMove(lease, problem) };
    problem = await moveBackstopFor(lease, verdict.backstopMustMoveFor);
  }
}

function backstopDidNotMove({ state, timings }: Lease, problem: string | null): ErrorBody {
  const roomMs = state.term ? safeUntil(state.term) - timings.graceMs - state.term.expires_at : 0;
  const seconds = Math.floor(roomMs / 1000);
  const wayOut = seconds > 0 ? `Try again, or give seconds of at most ${seconds}.` : 'Try again.';
  const message = `That much time reaches past the machine's backstop, which could not be moved. ${problem ?? ''}`;
  return { code: 'unavailable', message: `${message.trim()} ${wayOut}`, details: { cause: 'backstop' } };
}

export const isForBackstop = (refusal: ErrorBody | undefined): boolean => refusal?.details.cause === 'backstop';

/** A signal has no reply, so its refusal is left in `detail` until a later signal succeeds. */
export async function extendBySignal(lease: Lease, input: unknown): Promise<void> {
  const seconds = parseExtendSignal(input);
  const problem =
    seconds === null
      ? 'it takes a whole number of seconds, such as 600 or {"seconds": 600}.'
      : (await extend(lease, { id: uuid4(), seconds }))?.message;
  if (!lease.isLive) return;
  if (problem) lease.change({ detail: SIGNAL_REFUSED + problem });
  else if (lease.state.detail?.startsWith(SIGNAL_REFUSED)) lease.change({ detail: null });
}
