import { CancellationScope } from '@temporalio/workflow';
import type { ErrorBody } from '../contract/errors';
import type { Lease } from './lease-state';
import { causeOf, quick } from './steps';

export function notRunning({ uid, state }: Lease): ErrorBody {
  const wayOut =
    state.status === 'provisioning' ? 'Wait for it with sandbox.get.' : 'Rent another with sandbox.request.';
  const why = state.end_reason ?? (state.ordered_at === null && 'waiting for capacity');
  return {
    code: 'not_running',
    message: `${uid} is ${state.status}${why ? ` (${why})` : ''}. ${wayOut}`,
    details: { status: state.status },
  };
}

/** Every extension comes here: a caller's, an operator's and the lease's own. Gives the refusal, if there is one. */
export async function extend(lease: Lease, id: string, seconds: number): Promise<ErrorBody | undefined> {
  if (!lease.live || lease.state.ordered_at === null) return notRunning(lease);
  // Bounded, because the expiry waits for it.
  const { admitExtension } = quick(`Admit ${seconds} s more`, { scheduleToCloseTimeout: '5m' });
  lease.measureHistory();
  lease.extending++;
  try {
    const verdict = await CancellationScope.nonCancellable(() =>
      admitExtension(lease.uid, id, seconds, lease.timings.graceMs),
    );
    if ('refusal' in verdict) return verdict.refusal;
    if (!lease.live) return notRunning(lease);
    const { expires_at, ordered_at } = lease.state;
    if (verdict.until > (expires_at ?? 0))
      lease.change({ expires_at: verdict.until, time_limit: Math.round((verdict.until - ordered_at) / 1000) });
    return undefined;
  } catch (error) {
    return { code: 'unavailable', message: `The store did not answer: ${causeOf(error)}`, details: {} };
  } finally {
    lease.extending--;
  }
}
