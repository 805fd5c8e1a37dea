import { condition } from '@temporalio/workflow';
import { remoteActivities } from '../steps';
import type { Lease } from './lease';

/**
 * With `idle_timeout_seconds`, ends a machine that has done nothing for that long. Its watch keeps the time and says when
 * that is so. The lease still looks for itself, since work may have begun, or the timeout changed, since the signal was sent.
 */
export async function endWhenIdle(lease: Lease): Promise<void> {
  while (lease.isLive) {
    await condition(() => !lease.isLive || lease.seemsIdle);
    lease.seemsIdle = false;
    if (lease.isLive && (await hasIdleTimeoutPassed(lease))) lease.end('idle');
  }
}

async function hasIdleTimeoutPassed(lease: Lease): Promise<boolean> {
  const jobsBefore = lease.jobsStarted;
  lease.measureHistory();
  const { lookAtWork } = remoteActivities('See whether the machine is idle');
  const work = await lookAtWork(lease.uid).catch(() => undefined);

  const timeoutSeconds = lease.state.plan.idle_timeout_seconds;
  const jobCameMeanwhile = lease.jobsStarted !== jobsBefore;
  if (!timeoutSeconds || !work || work.busy || jobCameMeanwhile) return false;
  return work.idleSeconds !== null && work.idleSeconds >= timeoutSeconds;
}
