import { isCopy } from '../../contract/job';
import { ARTIFACT, type FileRow } from '../../store/records/files';
import type { JobRow } from '../../store/records/jobs';
import type { Lease } from '../../store/records/leases';
import { checklistUpdate } from '../../workflows/messages';
import type { ProjectContext } from '../context';
import { recordNewerState } from './current-state';
import { actingExperiment, type Target } from './target';
import { findUnstored, type UnstoredWorkspace } from './unstored';

const MOST_KEPT_FILES = 50;

/** What releasing one machine would stop, what has been kept from it, and what would be destroyed. */
export interface ReleaseChecklist {
  lease: Lease;
  /** Another experiment uses the machine, so it would go on. */
  onlyDetaches: boolean;
  runningJobs: JobRow[];
  artifacts: FileRow[];
  objects: FileRow[];
  rescueMib: number;
  otherExperiments: string[];
  workspace: UnstoredWorkspace;
}

function wouldOnlyDetach({ state }: Lease, { experiment_id }: Target): boolean {
  return experiment_id !== undefined && state.experiments.some((attached) => attached !== experiment_id);
}

const wouldDestroyWork = (lease: Lease, target: Target): boolean =>
  lease.status === 'running' && !wouldOnlyDetach(lease, target);

/** Whether no checklist was shown yet, or a command has started that the last one did not show. */
export async function needsChecklist({ workflows }: ProjectContext, lease: Lease, target: Target): Promise<boolean> {
  if (!wouldDestroyWork(lease, target)) return false;
  const shownJobIds = lease.state.status === 'running' ? lease.state.checklist : null;
  if (shownJobIds === null) return true;
  const runningJobs = await workflows.openJobs(lease);
  return runningJobs.some((job) => !isCopy(job) && !shownJobIds.includes(job.id));
}

/** Also tells the lease's workflow which jobs the checklist shows, so that it can judge the confirmation. */
export async function issueChecklist(context: ProjectContext, lease: Lease, target: Target): Promise<ReleaseChecklist> {
  const { store, workflows } = context;
  const keptFiles = await store.files.fromMachine(lease.id, MOST_KEPT_FILES);
  // The slow step comes early, so that the list of jobs is as fresh as it can be.
  const workspace = await findUnstored(context, lease);
  const runningJobs = await workflows.openJobs(lease);
  if (wouldDestroyWork(lease, target)) {
    const state = await workflows.update(lease.id, checklistUpdate, { running_jobs: runningJobs.map(({ id }) => id) });
    await recordNewerState(context, lease, state);
  }
  const ownExperiment = actingExperiment(lease, target);
  return {
    lease,
    rescueMib: context.project.rules.rescue_mib,
    onlyDetaches: wouldOnlyDetach(lease, target),
    runningJobs,
    artifacts: keptFiles.filter(({ kind }) => kind === ARTIFACT),
    objects: keptFiles.filter(({ kind }) => kind !== ARTIFACT),
    otherExperiments: lease.state.experiments.filter((id) => id !== ownExperiment),
    workspace,
  };
}
