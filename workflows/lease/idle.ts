import { condition } from '@temporalio/workflow';
import { remoteActivities } from '../steps';
import type { Lease } from './lease';

const LOOKS_PER_TIMEOUT = 4;
const SHORTEST_PAUSE_MS = 250;

/** With `idle_timeout_seconds`, ends a machine that has been seen to do nothing for that long. */
export async function endWhenIdle(lease: Lease): Promise<void> {
  while (lease.isLive) {
    const seconds = lease.state.plan.idle_timeout_seconds;
    const isOutdated = (): boolean => !lease.isLive || lease.state.plan.idle_timeout_seconds !== seconds;
    if (!seconds) await condition(isOutdated);
    else if (await awaitIdleness(lease, seconds * 1000, isOutdated)) lease.end('idle');
  }
}

/** False if the timeout was changed, or the lease ended, before the machine had been idle for that long. */
async function awaitIdleness(lease: Lease, timeoutMs: number, isOutdated: () => boolean): Promise<boolean> {
  // A copy leaves no mark on the machine, so the lease itself remembers when it last knew of any work.
  let lastBusyAt = Date.now();
  let jobsAtLastLook = lease.jobsStarted;
  let leftMs = timeoutMs;
  while (leftMs > 0) {
    const pauseMs = Math.ceil(Math.max(SHORTEST_PAUSE_MS, Math.min(leftMs, timeoutMs / LOOKS_PER_TIMEOUT)));
    if (await condition(isOutdated, pauseMs, { summary: 'Until the next look for idleness' })) return false;

    lease.measureHistory();
    const { lookAtWork } = remoteActivities('See whether the machine is idle');
    const work = await lookAtWork(lease.uid).catch(() => undefined);
    if (work?.busy || lease.jobsStarted !== jobsAtLastLook) lastBusyAt = Date.now();
    jobsAtLastLook = lease.jobsStarted;
    // A machine that cannot be read has been idle for no time at all.
    const idleMs = Math.min(Date.now() - lastBusyAt, (work?.idleSeconds ?? 0) * 1000);
    leftMs = timeoutMs - idleMs;
  }
  return !isOutdated();
}
