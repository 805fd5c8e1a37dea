// Vast.ai is a market. It sells no types, only slots: some GPUs of one host, which the first renter takes.
import { z } from 'zod';
import { Rate } from '../kit/price';
import { Rows } from '../kit/rows';
import type { VastApi } from './api';
import type { Settings } from './config';

/** A search has no pages. */
const MOST_SLOTS = 3000;
/** On a slower link, pulling an image would take much of the boot timeout. */
const LEAST_DOWNLOAD_MBPS = 128;
const DAY_SECONDS = 86_400;
const HOME_HOSTING = 0;

const Slot = z.object({
  id: z.int(),
  /** Names the host. */
  machine_id: z.int(),
  gpu_name: z.string(),
  num_gpus: z.int().positive(),
  /** MB for one GPU, as its driver reports it. */
  gpu_ram: z.number(),
  /** The host's cores and MB of memory, and this slot's share of the cores. */
  cpu_cores: z.number().nullish(),
  cpu_ram: z.number().nullish(),
  cpu_cores_effective: z.number().nullish(),
  disk_space: z.number(),
  geolocation: z.string().nullish(),

  /** Dollars an hour without the disk, dollars a GB a month, and dollars a GB each way. */
  dph_base: Rate,
  storage_cost: Rate,
  inet_up_cost: Rate,
  inet_down_cost: Rate,

  /** The least dollars an hour that win it as spot now. */
  min_bid: Rate,

  verification: z.string().nullish(),
  hosting_type: z.number().nullish(),
  reliability2: z.number().nullish(),
  cuda_max_good: z.number().nullish(),
  direct_port_count: z.number().nullish(),
  /** For how many more seconds the host is on offer. */
  duration: z.number().nullish(),
});
export type Slot = z.infer<typeof Slot>;
const Found = z.object({ offers: Rows });

/** The free slots that the settings allow, cheapest first. `narrowing` adds or replaces conditions in Vast.ai's own form. */
export async function searchSlots(
  api: VastApi,
  settings: Settings,
  { narrowing = {}, urgent = false }: { narrowing?: object; urgent?: boolean },
): Promise<Slot[]> {
  const body = { ...toConditions(settings), ...narrowing, order: [['dph_total', 'asc']], limit: MOST_SLOTS };
  const { offers } = await api.call('POST', '/v0/bundles/', Found, { body, urgent, pace: api.paces.search });
  return api.rows.parse(offers, Slot).filter((slot) => isTrusted(slot, settings) && isUsable(slot, settings));
}

function toConditions(settings: Settings): object {
  return {
    type: 'ondemand',
    rentable: { eq: true },
    rented: { eq: false },
    ...(settings.trust !== 'any_host' && { verified: { eq: true } }),
    ...(settings.trust === 'data_centers' && { datacenter: { eq: true } }),
    cpu_arch: { eq: 'amd64' },
    gpu_arch: { eq: 'nvidia' },
    direct_port_count: { gte: 1 },
    inet_down: { gt: LEAST_DOWNLOAD_MBPS },
    reliability: { gte: settings.min_reliability },
    cuda_max_good: { gte: Number(settings.min_cuda_version) },
    duration: { gte: settings.min_host_days * DAY_SECONDS },
    inet_up_cost: { lte: settings.max_traffic_usd_per_gb },
    inet_down_cost: { lte: settings.max_traffic_usd_per_gb },
  };
}

// A search is not known to keep to its conditions, so each slot is checked again. What a slot leaves unsaid counts
// against it.

function isTrusted({ verification, hosting_type }: Slot, { trust }: Settings): boolean {
  const isVerified = verification === 'verified';
  const isInDataCenter = (hosting_type ?? HOME_HOSTING) > HOME_HOSTING;
  return { data_centers: isVerified && isInDataCenter, verified_hosts: isVerified, any_host: true }[trust];
}

function isUsable(slot: Slot, settings: Settings): boolean {
  const isReachable = (slot.direct_port_count ?? 0) >= 1;
  const isReliable = (slot.reliability2 ?? 0) >= settings.min_reliability;
  const runsImage = (slot.cuda_max_good ?? 0) >= Number(settings.min_cuda_version);
  const staysLongEnough = (slot.duration ?? 0) >= settings.min_host_days * DAY_SECONDS;
  const hasFairTraffic = [slot.inet_up_cost, slot.inet_down_cost].every(
    (rate) => rate !== null && rate <= settings.max_traffic_usd_per_gb,
  );
  return isReachable && isReliable && runsImage && staysLongEnough && hasFairTraffic;
}
