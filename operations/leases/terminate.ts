import pLimit from 'p-limit';
import { invalid } from '../../contract/errors';
import type { Lease } from '../../store/records/leases';
import type { ProjectContext } from '../context';
import { cancelTask } from '../tasks/cancel';
import { recordNewerState, unlessAlreadyEnded } from './current-state';

const TERMINATIONS_AT_ONCE = 16;

export interface TerminateRequest {
  sandbox_uid?: string;
  all: boolean;
  /** Close the machine's books although its cloud cannot confirm the deletion. */
  write_off: boolean;
}

/** Ends one machine, or all of the project's, at once and with no checklist. */
export async function terminateMachines(context: ProjectContext, request: TerminateRequest): Promise<Lease[]> {
  const { store, project } = context;
  const { sandbox_uid, all, write_off } = request;
  const namesOne = sandbox_uid !== undefined;
  if (all === namesOne) throw invalid('sandbox_uid', 'give either it or all: true.');
  if (all && write_off) {
    throw invalid('write_off', 'it takes one sandbox_uid, since a machine that is written off may still bill.');
  }
  // A task would only rent other machines.
  if (all) for (const { id } of await store.tasks.listOpen(project.id)) await cancelTask(context, { task_id: id });
  const leases = namesOne
    ? [await store.leases.get(sandbox_uid, project.id)]
    : await store.leases.notTerminated(project.id);
  return pLimit(TERMINATIONS_AT_ONCE).map(leases, (lease) => terminateLease(context, lease, write_off));
}

async function terminateLease(context: ProjectContext, lease: Lease, writeOff: boolean): Promise<Lease> {
  if (lease.status !== 'terminated') {
    const state = await unlessAlreadyEnded(context.workflows.terminate(lease.id, writeOff));
    if (state) return recordNewerState(context, lease, state);
  }
  return context.store.leases.get(lease.id);
}
