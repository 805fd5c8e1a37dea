import { attachUpdate } from '../../workflows/messages';
import type { ProjectContext } from '../context';
import { recordNewerState, requireRunning } from './current-state';
import { grantAccess, type LeaseAccess, normalizeSubject } from './ssh-access';

export interface AttachRequest {
  sandbox_uid: string;
  experiment_id: string;
  public_key?: string;
}

/** Shares a running machine with another experiment. */
export async function attachExperiment(context: ProjectContext, request: AttachRequest): Promise<LeaseAccess> {
  const { store, workflows, project } = context;
  const subject = normalizeSubject(request);
  const stored = await store.leases.get(request.sandbox_uid, project.id);
  await store.experiments.requireExecution(project, request.experiment_id);
  const lease = await requireRunning(context, stored);
  const state = await workflows.update(lease.id, attachUpdate, { experiment: request.experiment_id });
  return grantAccess(context, await recordNewerState(context, lease, state), subject);
}
