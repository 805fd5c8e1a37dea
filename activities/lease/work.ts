import { isCopy } from '../../contract/job';
import { allowsExecution } from '../../contract/project';
import { Runner } from '../../machine/runner/runner';
import { type JobRow, parseSpec } from '../../store/records/jobs';
import type { Lease } from '../../store/records/leases';
import type { Project } from '../../store/records/projects';
import { askCloudAboutSilence } from '../cloud/outage';
import { connectToMachine, type Dependencies } from '../dependencies';

export interface Work {
  /** Whether a job or a copy has not ended. */
  busy: boolean;
  /** Since any work was last seen or a job ended, and 0 while it is busy. Null if the machine cannot be read. */
  idleSeconds: number | null;
  /** Neither the machine nor its cloud answers. */
  outageIsOurs: boolean;
  /** Who may be charged for more time: the experiments of the running jobs that may still execute. Null is no experiment. */
  payers: (string | null)[];
}

/** A launch that never succeeds must not keep a machine billing. */
const LONGEST_LAUNCH_MS = 1_800_000;

const awaitsLaunch = (job: JobRow): boolean =>
  job.state === 'queued' && job.ending === null && Date.now() - job.created_at < LONGEST_LAUNCH_MS;

/** A copy, a checkpoint's restore or the last save of a job's outputs. However well it gets on, it keeps a machine only for `max_save_seconds`. */
function isTransferring(job: JobRow, { rules }: Project): boolean {
  const isRestoring = job.state === 'queued' && parseSpec(job).checkpointId !== undefined;
  if (!isCopy(job) && !isRestoring && job.ending === null) return false;
  const since: number = job.ending === null ? job.created_at : JSON.parse(job.ending).finished_at;
  return Date.now() - since < rules.max_save_seconds * 1000;
}

type WorkReading = Pick<Work, 'busy' | 'idleSeconds'> & { openJobs: JobRow[] };

/** Asks the machine too, which knows of a `merv_run` launch before the store does. */
export async function readWork(deps: Dependencies, lease: Lease, project: Project): Promise<WorkReading> {
  const { store, workflows } = deps;
  // The store is read before and after the machine, so that a job which is launched meanwhile is in one of the looks.
  const hadQueuedJob = (await workflows.openJobs(lease)).some(awaitsLaunch);
  const seen = await new Runner(connectToMachine(deps, lease)).idleness().catch(() => undefined);
  const openJobs = await workflows.openJobs(lease);

  // Of commands the machine knows best, since the store may not have heard of an end yet.
  const runsCommand = seen ? seen.jobs > 0 : openJobs.some((job) => !isCopy(job) && job.ending === null);
  const hasOtherWork = openJobs.some((job) => awaitsLaunch(job) || isTransferring(job, project));
  const busy = hadQueuedJob || runsCommand || hasOtherWork;
  if (!seen) return { busy, idleSeconds: null, openJobs };
  if (busy) return { busy, idleSeconds: 0, openJobs };

  const lastEndUnknownToMachine = await store.jobs.findLastEndUnknownToMachine(lease.id);
  const secondsSinceThatEnd = (Date.now() - (lastEndUnknownToMachine ?? 0)) / 1000;
  return { busy, idleSeconds: Math.min(seen.seconds, secondsSinceThatEnd), openJobs };
}

export function workActivities(deps: Dependencies) {
  const { store } = deps;

  async function listPayers(project: Project, lease: Lease, jobs: JobRow[]): Promise<Work['payers']> {
    // A launch that the store has not heard of yet belongs to the machine's own experiment.
    const owners = jobs.length > 0 ? jobs.map((job) => job.experiment_id) : [lease.state.experiments[0] ?? null];
    const payers: Work['payers'] = [];
    for (const experiment of new Set(owners)) {
      const status = experiment === null ? 'running' : await store.experiments.use(project, experiment);
      if (allowsExecution(status, project.rules)) payers.push(experiment);
    }
    return payers;
  }

  return {
    async lookAtWork(uid: string): Promise<Work> {
      const lease = await store.leases.get(uid);
      const project = await store.projects.get(lease.project_id);
      const { busy, idleSeconds, openJobs } = await readWork(deps, lease, project);
      return {
        busy,
        idleSeconds,
        outageIsOurs: idleSeconds === null && (await askCloudAboutSilence(deps, lease)).outageIsOurs,
        payers: await listPayers(project, lease, openJobs),
      };
    },
  };
}
