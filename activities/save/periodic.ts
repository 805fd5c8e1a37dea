import { errorMessage, Refusal } from '../../contract/errors';
import { GiB } from '../../contract/limits';
import { jobStage } from '../../store/records/job-stages';
import type { Lease } from '../../store/records/leases';
import { SaveSuperseded } from '../../store/saves/errors';
import { HOUR_MS } from '../../store/spend/ledger';
import { connectToMachine, type Dependencies } from '../dependencies';
import { saveRunningTrial } from '../task/checkpoint';
import { followLease } from '../watch/follow-lease';
import { saveTarget } from './last-save';
import { outputsTarget, retainTarget, type SaveTarget } from './targets';

/** Some clouds charge for traffic, which no spend limit counts. So saves at the default pace average no more than this. */
const DEFAULT_BYTES_PER_HOUR = 10 * GiB;

/** The time from one save's end to the next one's start. */
export function pauseAfterSave(everySeconds: number | undefined, movedBytes: number, defaultMs: number): number {
  if (everySeconds !== undefined) return everySeconds * 1000;
  return Math.max(defaultMs, (movedBytes / DEFAULT_BYTES_PER_HOUR) * HOUR_MS);
}

interface Scheduled {
  target: SaveTarget;
  /** When there began to be something to save. The first save comes one pause after that. */
  since: number;
}

/**
 * Saves a machine's `retain` paths and its jobs' `outputs` while work runs, until the lease ends or `signal` aborts.
 * It runs beside the watch, so it adds nothing to a history. It never throws: the next save makes up for a failed one.
 */
export async function saveWhileWorkRuns(deps: Dependencies, uid: string, signal: AbortSignal): Promise<void> {
  const { store, settings, log } = deps;
  /** The saves that are under way, by artifact. Each runs to its end, and none waits for another. */
  const underWay = new Map<string, AbortController>();
  const warn = (error: unknown): void => log.warn({ sandbox_uid: uid, error: errorMessage(error) }, 'a save failed');

  async function listScheduled(lease: Lease): Promise<Scheduled[]> {
    const jobs = (await store.jobs.listUnfinished(lease.state)).filter((job) => jobStage(job) === 'running');
    const all = [
      { target: retainTarget(lease), since: lease.ordered_at ?? Date.now() },
      ...jobs.map((job) => ({ target: outputsTarget(lease, job), since: job.started_at ?? job.created_at })),
    ];
    return all.filter((each): each is Scheduled => each.target !== undefined && each.target.everySeconds !== 0);
  }

  async function dueAt({ target, since }: Scheduled): Promise<number> {
    const artifact = await store.files.find(target.artifact.id);
    const pauseMs = pauseAfterSave(
      target.everySeconds,
      artifact?.periodic_save_bytes ?? 0,
      settings.timings.saveEveryMs,
    );
    return (artifact?.periodic_save_at ?? since) + pauseMs;
  }

  async function save(lease: Lease, target: SaveTarget, stopped: AbortSignal): Promise<void> {
    const { id, job_id } = target.artifact;
    await store.files.create(target.artifact);
    // A read that hangs must not keep every later save from being made.
    const stalled = new AbortController();
    const watchdog = setTimeout(() => stalled.abort(), settings.timings.stallMs);
    const signal = AbortSignal.any([stopped, stalled.signal]);
    let movedBytes = 0;
    try {
      const machine = connectToMachine(deps, lease);
      const onProgress = (): void => void watchdog.refresh();
      ({ movedBytes } = await (target.attempt
        ? saveRunningTrial(deps, machine, target, target.attempt, signal, onProgress)
        : saveTarget(deps, machine, target, signal, onProgress)));
    } catch (error) {
      // If it was stopped, whoever watches the machine next goes on with it at once.
      if (stopped.aborted) return;
      // The folder may not have been made yet, or the last save may have taken over.
      const isExpected = error instanceof Refusal || error instanceof SaveSuperseded;
      if (!isExpected) warn(error);
    } finally {
      clearTimeout(watchdog);
    }
    await store.files.notePeriodicSave(id, movedBytes);
    if (!(await store.files.find(id))?.saved_at) return;
    if (job_id) await store.jobs.showArtifact({ id: job_id, sandbox_uid: uid }, id);
    else await store.leases.showRetainedArtifact(uid, id);
  }

  /** Starts the saves that are due, stops those that are no longer wanted, and gives the time of the next look. */
  async function look(lease: Lease): Promise<number> {
    const scheduled = await listScheduled(lease);
    for (const [id, controller] of underWay) {
      if (!scheduled.some(({ target }) => target.artifact.id === id)) controller.abort();
    }
    let nextLookAt = Number.POSITIVE_INFINITY;
    for (const each of scheduled.filter(({ target }) => !underWay.has(target.artifact.id))) {
      const due = await dueAt(each);
      if (due > Date.now()) nextLookAt = Math.min(nextLookAt, due);
      else start(lease, each.target);
    }
    return nextLookAt;
  }

  function start(lease: Lease, target: SaveTarget): void {
    const controller = new AbortController();
    underWay.set(target.artifact.id, controller);
    save(lease, target, controller.signal)
      .catch(warn)
      .finally(() => {
        underWay.delete(target.artifact.id);
        store.changes.deliver(uid);
      });
  }

  await followLease(deps, uid, signal, { look, warn });
  for (const controller of underWay.values()) controller.abort();
}
