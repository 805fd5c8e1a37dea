import { cancellationSignal } from '@temporalio/activity';
import { isCopy } from '../contract/job';
import { WORKSPACE } from '../contract/lease';
import { LIMITS } from '../contract/limits';
import { allowsExecution } from '../contract/project';
import type { Retained } from '../contract/unattended';
import { Runner } from '../machine/runner';
import { ARTIFACT, type FileRow } from '../store/files';
import type { JobRow } from '../store/jobs';
import type { Lease } from '../store/leases';
import { capture } from './capture';
import { type Dependencies, machineOf } from './context';

export interface Work {
  /** Jobs and copies that have not ended. */
  busy: boolean;
  /** Since a job or a caller's SSH session was last seen on the machine. Null if it cannot be read. */
  idleSeconds: number | null;
  /** Whether its experiment may still be given time. */
  mayExtend: boolean;
}

/** A launch that never succeeds must not keep a machine billing. */
const LAUNCH_MS = 1_800_000;

/** The machine knows nothing of such a job yet. */
const awaitsLaunch = ({ state, created_at }: JobRow): boolean =>
  state === 'queued' && Date.now() - created_at < LAUNCH_MS;

export function unattendedActivities(deps: Dependencies) {
  const { store, workflows } = deps;
  return {
    /** Asks the machine too, which knows of a `merv_run` launch before the store does. */
    async lookAtWork(uid: string): Promise<Work> {
      const lease = await store.leases.get(uid);
      // Before the machine is asked, so that a launch between the two looks is in one of them.
      const hadQueued = (await workflows.openJobs(lease)).some(awaitsLaunch);
      const seen = await new Runner(machineOf(deps, lease)).idleness().catch(() => undefined);
      const open = await workflows.openJobs(lease);
      const project = await store.projects.get(lease.project_id);
      const [experiment] = lease.state.experiments;
      const status = experiment === undefined ? 'running' : await store.experiments.use(project, experiment);
      // What the machine says of commands is newer than the store, which may not have heard of an end yet.
      const isOurs = (job: JobRow): boolean => isCopy(job) || awaitsLaunch(job) || job.ending !== null;
      const busy = hadQueued || (seen ? seen.jobs > 0 || open.some(isOurs) : open.length > 0);
      return { busy, idleSeconds: seen?.seconds ?? null, mayExtend: allowsExecution(status, project.rules) };
    },
  };
}

const retainedArtifact = ({ store }: Dependencies, { id, project_id, state }: Lease): Promise<FileRow> =>
  store.files.create({
    id: id.replace('sbx_', 'art_'),
    kind: ARTIFACT,
    name: `${id}.tar.gz`,
    title: `Retained from ${id}`,
    project_id,
    sandbox_uid: id,
    experiment_id: state.experiments[0] ?? null,
  });

/** Captures the lease's `retain` paths. An outage throws, until the time for a capture is over. */
export async function retain(deps: Dependencies, lease: Lease): Promise<void> {
  if (lease.retain === null || Date.now() > (lease.state.ending_at ?? Date.now()) + LIMITS.captureSeconds * 1000)
    return;
  const workdir = lease.state.workdir ?? WORKSPACE;
  const what = { workdir, folder: workdir, paths: JSON.parse(lease.retain) };
  await capture(deps.store, machineOf(deps, lease), await retainedArtifact(deps, lease), what, cancellationSignal());
}

/** How the capture ended, once nothing more can come of it. */
export async function closeRetained(
  deps: Dependencies,
  lease: Lease,
  machineLost: boolean,
): Promise<Retained | undefined> {
  if (lease.retain === null) return undefined;
  const { id } = await retainedArtifact(deps, lease);
  const cause = machineLost
    ? 'The machine was lost first.'
    : 'The machine could not be read, or the time for that ran out.';
  await deps.store.files.fail(id, cause);
  const file = await deps.store.files.find(id);
  return file?.status === 'available'
    ? { artifact_id: id, error: null, skipped: JSON.parse(file.skipped).length }
    : { artifact_id: null, error: file?.error ?? cause };
}
