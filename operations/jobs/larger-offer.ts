import type { Offer } from '../../contract/offer';
import type { Cause } from '../../contract/usage';
import type { JobRow } from '../../store/records/jobs';
import type { ProjectContext } from '../context';

/** The offer only improves a hint, so a slow cloud is hardly waited for. */
const PATIENCE_MS = 1000;

const LACKING: Partial<Record<Cause, 'memory' | 'gpu_memory' | 'disk_gb'>> = {
  out_of_memory: 'memory',
  gpu_out_of_memory: 'gpu_memory',
  disk_full: 'disk_gb',
};

/** The cheapest offer of the same cloud that has more of what the job ran out of, and no less of its GPUs. */
export async function findLargerOffer(context: ProjectContext, job: JobRow): Promise<Offer | undefined> {
  const { store, catalog, project, settings } = context;
  const lacking = job.cause ? LACKING[job.cause] : undefined;
  if (!lacking) return undefined;
  const { offer: had } = (await store.leases.get(job.sandbox_uid)).state;
  const amount = had[lacking];
  if (amount === null) return undefined;

  const enabled = await store.accounts.listEnabled(project.id, settings);
  const accounts = enabled.filter(({ provider }) => provider === had.provider);
  const { offers } = await catalog.list(accounts, undefined, PATIENCE_MS);
  const keeps = (offer: Offer, name: 'gpu_count' | 'gpu_memory'): boolean => (offer[name] ?? 0) >= (had[name] ?? 0);
  return offers.find(
    (offer) =>
      offer.available && (offer[lacking] ?? 0) > amount && keeps(offer, 'gpu_count') && keeps(offer, 'gpu_memory'),
  );
}
