import { Refusal } from '../../contract/errors';
import { isLive } from '../../contract/lease';
import type { Lease } from '../../store/records/leases';
import { type ReleaseVerdict, releaseUpdate } from '../../workflows/messages';
import type { ProjectContext } from '../context';
import { recordNewerState, refreshLease, unlessAlreadyEnded } from './current-state';
import { issueChecklist, needsChecklist, type ReleaseChecklist } from './release-checklist';
import { findTargetLeases, type Target } from './target';

export interface ReleaseRequest extends Target {
  confirm_retained: boolean;
  /** Saves what else is in the workspace first, as every other ending does. */
  rescue?: boolean;
}

export type ReleaseResult =
  /** An earlier release detached this experiment from this machine. */
  | { outcome: 'already_detached'; sandbox_uid: string }
  /** Nothing was released. */
  | { outcome: 'needs_confirmation'; checklists: ReleaseChecklist[] }
  /** Each machine is ending or detached, unless its checklist became void at the last moment and it has a new one. */
  | { outcome: 'confirmed'; ending: Lease[]; detached: string[]; checklists: ReleaseChecklist[] };

interface LeaseVerdict {
  verdict: ReleaseVerdict['verdict'];
  lease: Lease;
}

/** Gives machines back in two steps: the first request gets a checklist, and the second confirms it. */
export async function releaseMachines(context: ProjectContext, request: ReleaseRequest): Promise<ReleaseResult> {
  const { sandbox_uid, experiment_id } = request;
  if (sandbox_uid !== undefined && (await wasDetached(context, sandbox_uid, experiment_id))) {
    return { outcome: 'already_detached', sandbox_uid };
  }
  const stored = await findTargetLeases(context, request);
  if (stored.length === 0) {
    throw new Refusal('not_found', 'That experiment has no machine to release. sandbox.list shows those that exist.');
  }
  const leases = await Promise.all(stored.map((lease) => refreshLease(context, lease)));
  const issueChecklists = (pending: Lease[]): Promise<ReleaseChecklist[]> =>
    Promise.all(pending.map((lease) => issueChecklist(context, lease, request)));

  // Every machine is checked before any is ended. Each workflow then checks again, and has the last word.
  const live = leases.filter(isLive);
  const lacksChecklist = await Promise.all(live.map((lease) => needsChecklist(context, lease, request)));
  const isConfirmed = request.confirm_retained && !lacksChecklist.includes(true);
  if (live.length > 0 && !isConfirmed)
    return { outcome: 'needs_confirmation', checklists: await issueChecklists(live) };

  const verdicts = await Promise.all(leases.map((lease) => confirmRelease(context, lease, request)));
  const leasesWith = (wanted: LeaseVerdict['verdict']): Lease[] =>
    verdicts.filter(({ verdict }) => verdict === wanted).map(({ lease }) => lease);
  return {
    outcome: 'confirmed',
    ending: leasesWith('ending'),
    detached: leasesWith('detached').map(({ id }) => id),
    checklists: await issueChecklists(leasesWith('needs_checklist')),
  };
}

/** Without this, the repeat of a release that only detached would be refused for naming a machine not attached. */
async function wasDetached({ store, project }: ProjectContext, uid: string, experimentId?: string): Promise<boolean> {
  if (experimentId === undefined) return false;
  const attachment = await store.attachments.find(uid, experimentId);
  return attachment?.project_id === project.id && attachment.active === 0;
}

async function confirmRelease(context: ProjectContext, lease: Lease, request: ReleaseRequest): Promise<LeaseVerdict> {
  const { experiment_id: experiment, rescue } = request;
  if (isLive(lease)) {
    const answer = await unlessAlreadyEnded(context.workflows.update(lease.id, releaseUpdate, { experiment, rescue }));
    if (answer) return { verdict: answer.verdict, lease: await recordNewerState(context, lease, answer.state) };
  }
  return { verdict: 'ending', lease: await context.store.leases.get(lease.id) };
}
