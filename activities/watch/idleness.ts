import { errorMessage } from '../../contract/errors';
import type { Lease } from '../../store/records/leases';
import { seemsIdleSignal } from '../../workflows/messages';
import type { Dependencies } from '../dependencies';
import { readWork } from '../lease/work';
import { followLease } from './follow-lease';

/** A tunnel or a GPU's load leaves a mark on the machine only if it is seen, so it is looked for several times. */
const LOOKS_PER_TIMEOUT = 4;
const LONGEST_PAUSE_AFTER_ERROR_MS = 60_000;

/**
 * Tells the lease once its machine has done nothing for `idle_timeout_seconds`, and again until the lease ends. It runs
 * beside the watch, so a machine that works for days costs Temporal nothing. It never throws.
 */
export function reportIdleness(deps: Dependencies, uid: string, signal: AbortSignal): Promise<void> {
  /** Zero where there is none. */
  let timeoutMs = 0;
  let nextLookAt = 0;
  /** The wait for a launch and the save of a job's outputs leave no mark on the machine. */
  let lastBusyAt = 0;

  async function look(lease: Lease): Promise<number> {
    const timeoutBefore = timeoutMs;
    timeoutMs = (lease.state.plan.idle_timeout_seconds ?? 0) * 1000;
    const pauseMs = timeoutMs / LOOKS_PER_TIMEOUT;
    if (timeoutMs !== timeoutBefore) {
      // A timeout that has just been set runs in full, however long the machine was idle before. So does one that is
      // taken over from another worker, since what that worker saw is not known.
      lastBusyAt = Date.now();
      nextLookAt = Date.now() + pauseMs;
    }
    if (timeoutMs === 0) return Number.POSITIVE_INFINITY;
    if (Date.now() < nextLookAt) return nextLookAt;

    // This time stands only if the look fails.
    nextLookAt = Date.now() + Math.min(pauseMs, LONGEST_PAUSE_AFTER_ERROR_MS);
    const project = await deps.store.projects.get(lease.project_id);
    const { busy, idleSeconds } = await readWork(deps, lease, project);
    if (busy) lastBusyAt = Date.now();
    // A machine that cannot be read has been idle for no time at all.
    const leftMs = timeoutMs - Math.min(Date.now() - lastBusyAt, (idleSeconds ?? 0) * 1000);
    const seemsIdle = leftMs <= 0;
    if (seemsIdle) await deps.workflows.signal(uid, seemsIdleSignal, null);
    nextLookAt = Date.now() + (seemsIdle ? pauseMs : Math.min(pauseMs, leftMs));
    return nextLookAt;
  }

  const warn = (error: unknown): void =>
    deps.log.warn({ sandbox_uid: uid, error: errorMessage(error) }, 'could not tell whether the machine is idle');
  return followLease(deps, uid, signal, { look, warn });
}
