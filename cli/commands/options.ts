import { LIMITS } from '../../contract/limits';
import { admittedPrice } from '../../contract/market';
import type { Offer } from '../../contract/offer';
import { PatientClient } from '../client/patient-client';
import { toOfferFilters } from '../client/renting';
import type { FilterFlags, JsonFlag } from '../flags';
import { formatGpus, formatMemory, formatOfferPrice, formatRate } from '../output/format';
import { type Column, printTable } from '../output/table';
import { note, printJson, showProgress, stopProgress } from '../output/terminal';

const COLUMNS: Column<Offer>[] = [
  { title: 'TYPE', cell: (offer) => offer.instance_type },
  { title: 'PROVIDER', cell: (offer) => offer.provider },
  { title: 'GPU', cell: formatGpus, narrow: 'cut' },
  { title: 'PRICE/H', cell: formatOfferPrice, right: true },
  { title: 'STOCK', cell: (offer) => (offer.available ? 'yes' : 'none') },
  { title: 'REGION', cell: (offer) => offer.region, narrow: 'drop' },
  { title: 'VRAM', cell: (offer) => formatMemory(offer.gpu_memory), right: true, narrow: 'drop' },
  { title: 'CPUS', cell: (offer) => offer.cpu, right: true, narrow: 'drop' },
  { title: 'MEMORY', cell: (offer) => formatMemory(offer.memory), right: true, narrow: 'drop' },
  { title: 'DISK', cell: (offer) => offer.disk_gb && `${offer.disk_gb} GB`, right: true, narrow: 'drop' },
  { title: 'IMAGES', cell: (offer) => offer.images?.replace('_', ' '), narrow: 'drop' },
];

export async function options(flags: FilterFlags & JsonFlag & { limit: number }): Promise<void> {
  const { limit, maxPrice } = flags;
  // The tool has no filter by price, so with one we ask for all offers and filter them here.
  const filtersByPrice = maxPrice !== undefined;
  if (process.stderr.isTTY) showProgress('Asking the clouds');
  const reply = await new PatientClient().call('sandbox.options', {
    ...toOfferFilters(flags),
    limit: filtersByPrice ? LIMITS.listLength : limit,
  });
  stopProgress();
  const isAffordable = (offer: Offer): boolean => !filtersByPrice || (admittedPrice(offer) ?? Infinity) <= maxPrice;
  const affordable = reply.options.filter(isAffordable);
  const shown = affordable.slice(0, limit);
  const total = filtersByPrice ? affordable.length : reply.total;
  if (flags.json) return printJson({ options: shown, total, errors: reply.errors });

  for (const { provider, message } of reply.errors) note(`${provider} did not answer: ${message}`);
  if (reply.total === 0) return note(`${reply.hint}`);
  if (total === 0) return note(`Nothing that matches costs ${formatRate(maxPrice)} or less.`);
  printTable(shown, COLUMNS);
  if (total > shown.length) note(`${shown.length} of ${total}. Narrow them with --gpu, or raise --limit.`);
}
