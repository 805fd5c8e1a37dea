import { invalid } from '../../contract/errors';
import { type Sample, thinSamples } from '../../contract/usage';
import type { Lease } from '../../store/records/leases';
import type { ProjectContext, ServiceContext } from '../context';
import { resolveTarget, type Target } from './target';

export interface UsageRequest extends Target {
  job_id?: string;
  points: number;
}

/** The latest sample of each of the machines that is running and has a fresh one, by its id. */
export function findLatestSamples({ store }: ServiceContext, leases: Lease[]): Promise<Map<string, Sample>> {
  return store.samples.latest(leases.filter(({ status }) => status === 'running').map(({ id }) => id));
}

/** A machine's samples, oldest first: all of them, or those from while a job ran. */
export async function readUsage(
  context: ProjectContext,
  { job_id, points, ...target }: UsageRequest,
): Promise<{ sandbox_uid: string; samples: Sample[] }> {
  const { store, project } = context;
  if (job_id === undefined) {
    const { id } = await resolveTarget(context, target);
    return { sandbox_uid: id, samples: thinSamples(await store.samples.list(id), points) };
  }
  const { sandbox_uid, started_at, finished_at } = await store.jobs.get(job_id, project.id);
  if ((target.sandbox_uid ?? sandbox_uid) !== sandbox_uid) {
    throw invalid('sandbox_uid', `that job ran on ${sandbox_uid}. Give only job_id.`);
  }
  const samples =
    started_at === null ? [] : await store.samples.list(sandbox_uid, started_at, finished_at ?? undefined);
  return { sandbox_uid, samples: thinSamples(samples, points) };
}
