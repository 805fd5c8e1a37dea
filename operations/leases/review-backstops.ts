import { isLive } from '../../contract/lease';
import { limitsChangedSignal } from '../../workflows/messages';
import type { ProjectContext } from '../context';

/** After a change of limits, has each live lease move its backstop. One that misses this does so at its next review. */
export async function reviewBackstops({ store, workflows, project }: ProjectContext): Promise<void> {
  const leases = await store.leases.notTerminated(project.id);
  const backstopped = leases.filter((lease) => isLive(lease) && lease.state.term?.backstop);
  await Promise.allSettled(backstopped.map(({ id }) => workflows.signal(id, limitsChangedSignal, null)));
}
