import { CancellationScope } from '@temporalio/workflow';
import type { LeaseState } from '../../contract/lease-state';
import type { ReleaseRequest, ReleaseVerdict } from '../messages';
import { storeActivities } from '../steps';
import type { Lease } from './lease';

type Verdict = ReleaseVerdict['verdict'];

/** A change of experiments voids the standing checklist, since its reader did not know of that change. */
export function setExperiments(lease: Lease, experiments: string[]): LeaseState {
  const { state } = lease;
  return lease.become(
    state.status === 'running' ? { ...state, experiments, checklist: null } : { ...state, experiments },
  );
}

/** The second step of a release. It ends a running machine only if what the checklist showed is still true. */
export async function release(lease: Lease, request: ReleaseRequest): Promise<Verdict> {
  const early = judgeByState(lease, request);
  if (early) return early;

  const jobsBefore = lease.jobsStarted;
  const { runningCommands } = storeActivities('Look for jobs started since the checklist');
  const running = await CancellationScope.nonCancellable(() => runningCommands(lease.uid));

  // Other handlers may have run during that step, so everything is judged again.
  const late = judgeByState(lease, request);
  if (late) return late;
  const shown = (lease.state.status === 'running' && lease.state.checklist) || [];
  const hasUnseenJob = lease.jobsStarted !== jobsBefore || running.some((id) => !shown.includes(id));
  if (hasUnseenJob) return 'needs_checklist';
  lease.end('released', null, { rescue: request.rescue ?? false });
  return 'ending';
}

/** Settles the release where the state alone can. Undefined for a running machine with a standing checklist. */
function judgeByState(lease: Lease, request: ReleaseRequest): Verdict | undefined {
  const { experiment } = request;
  const { state } = lease;
  if (!lease.isLive) return 'ending';

  const others = state.experiments.filter((id) => id !== experiment);
  const isShared = experiment !== undefined && others.length > 0;
  if (isShared) {
    if (state.experiments.includes(experiment)) setExperiments(lease, others);
    return 'detached';
  }
  if (state.status === 'running') return state.checklist === null ? 'needs_checklist' : undefined;
  // A machine that is still provisioning holds no work to check.
  lease.end('released', null, { rescue: request.rescue ?? false });
  return 'ending';
}
