import { rescuedArtifactId } from '../../contract/files';
import { isCopy, outcomeFromReceipt, unknownOutcome } from '../../contract/job';
import { LIMITS } from '../../contract/limits';
import type { Retained } from '../../contract/unattended';
import { ARTIFACT, type FileRow, isDownloadable, isFolder } from '../../store/records/files';
import type { Ending, JobRow } from '../../store/records/jobs';
import type { Lease } from '../../store/records/leases';
import { receiptSignal } from '../../workflows/messages';
import type { Dependencies } from '../dependencies';
import { closeIfStoreAllows, describeShortfall } from '../save/last-save';
import { retainedArtifactId, retainTarget } from '../save/targets';
import { announceJob } from '../webhooks';
import { fileFilledBy } from './awaited-files';

export interface CloseRequest {
  reason: 'machine_lost' | 'lease_ended';
  /** Set if the cloud took the machine back. */
  cause?: 'preempted';
  /** A sentence that says why a save that is still open was not finished. */
  cutShortBy: string;
  /** The artifacts and objects that the ending waited for. */
  awaited: string[];
}

/** The losses go into every snapshot, so they are kept short. Each artifact has its own whole error. */
const MOST_LOSSES_TOLD = 3;
const LONGEST_LOSSES = 1500;

const RETAIN_WAS_CLEARED = 'No last save was needed, because the retain paths were cleared.';

export function closeWorkActivities(deps: Dependencies) {
  const { store, workflows } = deps;

  /** Closes an artifact or an object with what is stored of it. Undefined if it was never begun. */
  async function closeFile(id: string, cutShortBy: string, keepMs?: number): Promise<FileRow | undefined> {
    const file = await store.files.find(id);
    if (file?.status !== 'uploading') return file;
    if (isFolder(file)) return closeIfStoreAllows(store, id, { cutShortBy, keepMs });
    await store.files.fail(id, cutShortBy);
    return store.files.find(id);
  }

  function lastEnding(job: JobRow, file: FileRow | undefined, { reason, cause }: CloseRequest): Ending {
    const finished_at = Date.now();
    if (isCopy(job)) {
      // The service makes a copy itself, so its outcome is never unknown.
      if (file?.status === 'available') return { ...outcomeFromReceipt('exit', 0), detail: null, finished_at };
      const outcome = outcomeFromReceipt(reason === 'machine_lost' ? 'lost' : reason, null);
      return { ...outcome, detail: file?.error ?? null, finished_at };
    }
    const ending: Ending =
      job.ending === null ? { ...unknownOutcome(reason), cause, finished_at } : JSON.parse(job.ending);
    const shortfall = file && describeShortfall('its outputs', file);
    return { ...ending, detail: [ending.detail, shortfall].filter(Boolean).join(' ') || null };
  }

  async function closeJob(job: JobRow, request: CloseRequest): Promise<void> {
    const fileId = fileFilledBy(job);
    const file = fileId === undefined ? undefined : await closeFile(fileId, request.cutShortBy);
    // A job that its lease never accepted did not run, and its caller's next try is refused.
    if (await store.jobs.withdraw(job.id)) return;
    if (file?.kind === ARTIFACT) await store.jobs.showArtifact(job, file.id);
    await store.jobs.finish(job, lastEnding(job, file, request));
    await reportEnd(job.id);
  }

  /** An ended job's workflow announces the end as it closes. Where there is no workflow, this does. */
  async function reportEnd(id: string): Promise<void> {
    if (!(await workflows.signalJob({ id }, receiptSignal))) await announceJob(deps, await store.jobs.get(id));
  }

  async function closeRetained(lease: Lease, cutShortBy: string): Promise<Retained | undefined> {
    const target = retainTarget(lease);
    if (target) await store.files.create(target.artifact);
    const cause = target ? cutShortBy : RETAIN_WAS_CLEARED;
    const file = await closeFile(retainedArtifactId(lease.id), cause);
    if (!file) return undefined;
    if (!isDownloadable(file)) return { artifact_id: null, error: file.error };
    return { artifact_id: file.id, error: file.error, skipped: JSON.parse(file.skipped).length };
  }

  /** Undefined if no rescue was begun, or there was nothing to rescue. */
  async function closeRescue(lease: Lease, cutShortBy: string): Promise<FileRow | undefined> {
    const file = await closeFile(rescuedArtifactId(lease.id), cutShortBy, LIMITS.rescueKeptMs);
    const isEmpty = file?.status === 'deleted' || (file?.status === 'available' && file.file_count === 0);
    if (!isEmpty) return file;
    await store.files.remove(file.id);
    return undefined;
  }

  /** A sentence for each artifact or object that came to less than was asked for. */
  async function describeLosses(ids: string[]): Promise<string[]> {
    const files = await Promise.all([...new Set(ids)].map((id) => store.files.find(id)));
    const short = files.filter((file) => file !== undefined && file.error !== null) as FileRow[];
    return short.map(
      ({ id, status, error }) => `${id} ${status === 'partial' ? 'is partial' : 'was not kept'}: ${error}`,
    );
  }

  return {
    /** Ends the jobs and saves that could not be finished before the machine went, and records what was kept. */
    async closeWork(uid: string, request: CloseRequest): Promise<void> {
      const lease = await store.leases.get(uid);
      if (lease.results !== null) return;
      // This notes which jobs the lease had accepted, so that none of those is withdrawn below.
      const accepted = await workflows.openJobs(lease);
      // An earlier attempt may have ended some jobs, and died before it reported them.
      for (const id of await store.jobs.listUnknownIds(uid)) await reportEnd(id);
      for (const job of await store.jobs.listUnfinished(lease.state)) await closeJob(job, request);
      const retained = await closeRetained(lease, request.cutShortBy);
      const rescue = await closeRescue(lease, request.cutShortBy);

      const awaited = [...request.awaited, ...accepted.flatMap((job) => fileFilledBy(job) ?? [])];
      const losses = await describeLosses(awaited.filter((id) => id !== retainedArtifactId(uid)));
      // A caller who cleared the paths asked for no last save, so its lack is no loss.
      if (retained?.error && lease.retain !== null) {
        losses.unshift(`${retained.artifact_id ? 'Not all was' : 'Nothing was'} retained: ${retained.error}`);
      }
      if (rescue?.error)
        losses.push(`${isDownloadable(rescue) ? 'Not all was' : 'Nothing was'} rescued: ${rescue.error}`);
      await store.leases.recordResults(uid, {
        retained,
        rescued_artifact_id: rescue && isDownloadable(rescue) ? rescue.id : null,
        losses: losses.slice(0, MOST_LOSSES_TOLD).join(' ').slice(0, LONGEST_LOSSES) || null,
      });
      await workflows.tellTask(lease.task_id);
    },
  };
}
