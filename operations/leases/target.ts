import { invalid, Refusal } from '../../contract/errors';
import type { Lease } from '../../store/records/leases';
import type { ProjectContext } from '../context';

/** How a request names a machine: by its id, by an experiment that uses it, or by both. */
export interface Target {
  sandbox_uid?: string;
  experiment_id?: string;
}

/** The leases that a target can mean, the likeliest first. Only an experiment can have none. */
export async function findTargetLeases({ store, project }: ProjectContext, target: Target): Promise<Lease[]> {
  const { sandbox_uid, experiment_id } = target;
  if (sandbox_uid === undefined) {
    if (experiment_id === undefined) {
      throw invalid('sandbox_uid', 'give it, or an experiment_id. sandbox.list shows both.');
    }
    return store.leases.ofExperiment(project.id, experiment_id);
  }
  const lease = await store.leases.get(sandbox_uid, project.id);
  if (experiment_id === undefined || lease.state.experiments.includes(experiment_id)) return [lease];
  throw new Refusal(
    'not_found',
    `${lease.id} is not attached to that experiment. Use sandbox.attach, or leave experiment_id out.`,
  );
}

/** The one machine that a call acts on. It never picks among an experiment's several, since it could pick wrongly. */
export async function resolveTarget(context: ProjectContext, target: Target): Promise<Lease> {
  const leases = await findTargetLeases(context, target);
  const [lease] = leases;
  if (!lease) throw new Refusal('not_found', 'That experiment has no machine. Rent one with sandbox.request.');
  if (leases.length === 1) return lease;
  const sandbox_uids = leases.map(({ id }) => id);
  throw new Refusal(
    'invalid_input',
    `sandbox_uid: that experiment has ${leases.length} live machines, so give one of ${sandbox_uids.join(', ')}.`,
    { field: 'sandbox_uid', sandbox_uids },
  );
}

/** The ids of the machines that a call which reads can mean, the likeliest first. */
export async function listMeantMachines(context: ProjectContext, target: Target): Promise<string[]> {
  return (await findTargetLeases(context, target)).map(({ id }) => id);
}

/** If a call names only an experiment that has several live machines: those besides the one that its reply shows. */
export async function listOtherMachines(context: ProjectContext, target: Target, shownUid?: string): Promise<string[]> {
  if (target.sandbox_uid !== undefined || target.experiment_id === undefined) return [];
  const uids = await listMeantMachines(context, target);
  return uids.length > 1 ? uids.filter((uid) => uid !== shownUid) : [];
}

/** A request that names no experiment acts as the oldest one that is attached to its machine. */
export function actingExperiment(lease: Lease, { experiment_id }: Target = {}): string | null {
  return experiment_id ?? lease.state.experiments[0] ?? null;
}
