import { type JobRow, parseSpec } from '../../store/records/jobs';
import type { Lease } from '../../store/records/leases';
import type { Dependencies } from '../dependencies';
import { outputsArtifactId, retainedArtifactId } from '../save/targets';

/** The id of the artifact or the object that a job fills. Undefined if it takes nothing off its machine. */
export function fileFilledBy(job: JobRow): string | undefined {
  const { outputs, copy } = parseSpec(job);
  if (job.kind === 'copy_out') return copy?.objectId;
  return outputs === undefined ? undefined : outputsArtifactId(job.id);
}

/** The artifacts and objects that callers asked to have taken off the machine, and that are not finished. */
export async function listAwaitedFiles({ store, workflows }: Dependencies, lease: Lease): Promise<string[]> {
  const ids = (await workflows.openJobs(lease)).flatMap((job) => fileFilledBy(job) ?? []);
  if (lease.retain === null) return ids;
  const retained = await store.files.find(retainedArtifactId(lease.id));
  const isClosed = retained !== undefined && retained.status !== 'uploading';
  return isClosed ? ids : [...ids, retainedArtifactId(lease.id)];
}
