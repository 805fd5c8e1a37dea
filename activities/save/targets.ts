import { leaseWorkdir } from '../../contract/lease';
import type { Machine } from '../../machine/ssh/pool';
import { ARTIFACT, type NewFile } from '../../store/records/files';
import { type JobRow, parseSpec } from '../../store/records/jobs';
import type { Lease } from '../../store/records/leases';
import type { SaveRequest } from './save';

/** Something on a machine that is saved, and the artifact that it goes into. */
export interface SaveTarget {
  /** Its id follows from the job's or the lease's, so that every save of the target finds the same artifact. */
  artifact: NewFile & { sandbox_uid: string; job_id: string | null };
  tree: Omit<SaveRequest, 'artifactId' | 'signal' | 'onProgress'>;
  /** The caller's `save_every_seconds`. */
  everySeconds?: number;
  /** Set for a trial's folder, whose saves are the checkpoints that it can go on from. */
  attempt?: { task_id: string; number: number; job_id: string };
  /** Asks the machine, before each attempt, for stamps that are left out besides the tree's own. */
  readMoreStamps?(machine: Machine): Promise<string[]>;
}

export const outputsArtifactId = (jobId: string): string => jobId.replace('job_', 'art_');
export const retainedArtifactId = (uid: string): string => uid.replace('sbx_', 'art_');

/** Undefined for a job that has no `outputs`. */
export function outputsTarget(lease: Lease, job: JobRow): SaveTarget | undefined {
  const { outputs, saveEverySeconds } = parseSpec(job);
  if (outputs === undefined) return undefined;
  const { project_id, sandbox_uid, experiment_id, task_id, trial } = job;
  const names = { id: outputsArtifactId(job.id), name: `${job.id}.tar.gz`, title: `Outputs of ${job.name}` };
  return {
    artifact: { ...names, kind: ARTIFACT, job_id: job.id, project_id, sandbox_uid, experiment_id },
    tree: { workdir: leaseWorkdir(lease.state), folder: outputs, paths: ['.'] },
    everySeconds: saveEverySeconds,
    attempt: task_id !== null && trial !== null ? { task_id, number: trial, job_id: job.id } : undefined,
  };
}

/** An artifact of the machine itself, and not of one of its jobs. */
export function machineArtifact(lease: Lease, names: Pick<NewFile, 'id' | 'name' | 'title'>): SaveTarget['artifact'] {
  const experiment_id = lease.state.experiments[0] ?? null;
  return { ...names, kind: ARTIFACT, job_id: null, project_id: lease.project_id, sandbox_uid: lease.id, experiment_id };
}

/** Undefined for a lease that has no `retain`. */
export function retainTarget(lease: Lease): SaveTarget | undefined {
  if (lease.retain === null) return undefined;
  const { id, state } = lease;
  const workdir = leaseWorkdir(state);
  return {
    artifact: machineArtifact(lease, {
      id: retainedArtifactId(id),
      name: `${id}.tar.gz`,
      title: `Retained from ${id}`,
    }),
    tree: { workdir, folder: workdir, paths: JSON.parse(lease.retain) },
    everySeconds: state.plan.save_every_seconds,
  };
}
