import { z } from 'zod';
import { FileStatus } from '../../contract/files';
import { Job } from '../../contract/job';
import { survey } from '../../machine/selection';
import { ARTIFACT } from '../../store/files';
import type { Lease } from '../../store/leases';
import { inTime } from '../in-time';
import type { Context } from '../tool';

const KEPT_SHOWN = 50;
const SURVEY_MS = 10_000;

const Kept = z.object({ name: z.string(), status: FileStatus, size_bytes: z.number().nullable() });

export const Checklist = z.object({
  sandbox_uid: z.string(),
  running_jobs: z.array(Job.pick({ job_id: true, kind: true, label: true, name: true, experiment_id: true })),
  artifacts: z.array(Kept.extend({ artifact_id: z.string() })),
  objects: z.array(Kept.extend({ object_id: z.string() })),
  retain: z.array(z.string()).describe('Paths that the release itself will capture.'),
  other_experiments: z.array(z.string()),
  workspace: z.array(z.object({ path: z.string(), size_bytes: z.number().nullable() })).nullable(),
});
export type Checklist = z.infer<typeof Checklist>;

/** What a release would stop, what was kept, and what would be destroyed. */
export async function checklistOf(context: Context, lease: Lease, experiment: string | null): Promise<Checklist> {
  const { store, pool, workflows } = context;
  const { workdir, experiments } = lease.state;
  const workspace =
    workdir && lease.access
      ? await inTime(survey(pool.machine(lease.id, lease.access), workdir), SURVEY_MS).catch(() => null)
      : null;
  const [jobs, files] = await Promise.all([workflows.openJobs(lease), store.files.fromMachine(lease.id, KEPT_SHOWN)]);
  const kept = files.map(({ id, kind, title, name, status, size_bytes }) => ({
    id,
    kind,
    shown: { name: title ?? name, status, size_bytes },
  }));
  return {
    sandbox_uid: lease.id,
    running_jobs: jobs.map(({ id, kind, label, name, experiment_id }) => ({
      job_id: id,
      kind,
      label,
      name,
      experiment_id,
    })),
    artifacts: kept.filter(({ kind }) => kind === ARTIFACT).map(({ id, shown }) => ({ artifact_id: id, ...shown })),
    objects: kept.filter(({ kind }) => kind !== ARTIFACT).map(({ id, shown }) => ({ object_id: id, ...shown })),
    retain: JSON.parse(lease.retain ?? '[]'),
    other_experiments: experiments.filter((id) => id !== experiment),
    workspace,
  };
}
