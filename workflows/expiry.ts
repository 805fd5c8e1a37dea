import { condition, uuid4 } from '@temporalio/workflow';
import type { ErrorBody } from '../contract/errors';
import { extend } from './extend';
import type { Lease } from './lease-state';
import { patient, quick } from './steps';

const NOTICE_MS = 600_000;
/** A machine that has not answered for this long is no longer taken to be working. */
const TRUSTED_MS = 1_800_000;

/** Resolves when the lease has ended, for any reason, and ends it at its expiry. */
export async function untilEnded(lease: Lease): Promise<void> {
  let noticed: number | undefined;
  while (lease.live) {
    const { expires_at: expiry, plan, time_limit } = lease.state;
    const moved = (): boolean => !lease.live || lease.state.expires_at !== expiry;
    const noticeMs = Math.min(NOTICE_MS, Math.floor(((plan?.auto_extend_seconds ?? time_limit) * 1000) / 3));
    if (expiry === null) await condition(moved);
    else if (noticed !== expiry && Date.now() < expiry - noticeMs) {
      await condition(moved, expiry - noticeMs - Date.now(), { summary: 'Until shortly before the lease expires' });
    } else if (noticed === expiry && Date.now() < expiry) {
      await condition(moved, expiry - Date.now(), { summary: 'Until the lease expires' });
    } else {
      const refusal = await extendItself(lease);
      await condition(() => moved() || lease.extending === 0);
      // An outage of ours must not end a night's work.
      if (moved() || refusal?.code === 'unavailable') continue;
      if (Date.now() >= expiry)
        lease.end(refusal?.code === 'spend_limit' ? 'spend_limit' : 'expired', refusal?.message);
      else {
        noticed = expiry;
        lease.inBackground(() => quick('Announce the expiry').announceExpiry(lease.state));
      }
    }
  }
}

/** With `auto_extend`, adds time while a job runs: a whole step, or what the limits still allow of one. */
async function extendItself(lease: Lease): Promise<ErrorBody | undefined> {
  const step = lease.state.plan?.auto_extend_seconds;
  const expiry = lease.state.expires_at;
  if (!step || lease.state.status !== 'running') return undefined;
  const { busy, idleSeconds, mayExtend } = await patient('See whether a job is running').lookAtWork(lease.uid);
  const isSeen = idleSeconds !== null || Date.now() - (lease.state.unreachable_at ?? Date.now()) < TRUSTED_MS;
  if (!busy || !isSeen || !mayExtend || lease.state.expires_at !== expiry) return undefined;

  const overdue = Math.max(0, Math.ceil((Date.now() - (expiry ?? 0)) / 1000));
  for (let seconds = step; ; seconds = Math.floor(seconds / 2)) {
    const refusal = await extend(lease, uuid4(), overdue + seconds);
    if ((refusal?.code !== 'spend_limit' && refusal?.code !== 'lease_limit') || seconds <= step / 8) return refusal;
  }
}

/** With `idle_timeout_seconds`, ends a machine that has been seen to do nothing for that long. */
export async function endWhenIdle(lease: Lease): Promise<void> {
  const timeoutMs = (lease.state.plan?.idle_timeout_seconds ?? 0) * 1000;
  // Copies leave no mark on the machine, so the lease remembers when it last knew of one.
  let [busyAt, followed] = [Date.now(), lease.jobsFollowed];
  for (let leftMs = timeoutMs; timeoutMs > 0; ) {
    const pauseMs = Math.ceil(Math.max(250, Math.min(leftMs, timeoutMs / 4)));
    if (await condition(() => !lease.live, pauseMs, { summary: 'Until the next look for idleness' })) return;
    lease.measureHistory();
    const work = await patient('See whether the machine is idle')
      .lookAtWork(lease.uid)
      .catch(() => undefined);
    if (work?.busy || followed !== lease.jobsFollowed) [busyAt, followed] = [Date.now(), lease.jobsFollowed];
    leftMs = timeoutMs - Math.min(Date.now() - busyAt, (work?.idleSeconds ?? 0) * 1000);
    if (leftMs <= 0) lease.end('idle');
  }
}
