import type { Offer } from '../../contract/offer';
import { gpuMemory, gpuModel } from '../kit/gpu';
import { sharedRead } from '../kit/pace';
import { hourlyPrice } from '../kit/price';
import { withFixedSpotPrice } from '../kit/spot';
import type { Provider } from '../provider';
import type { VastApi } from './api';
import type { Settings } from './config';
import { type Slot, searchSlots } from './slots';

const USUAL_DISK_GB = 100;
const LEAST_DISK_GB = 8;
/** A bid is this many times the least that wins. With no margin, the next bidder's first try would end the machine. */
const BID_MARGIN = 1.1;
const HOURS_IN_MONTH = 720;
/** A driver keeps up to this share of a GPU's memory for itself, and does not report it. */
const MOST_MEMORY_RESERVED = 0.1;

/** Each host has its own price, processors and faults, so a type stands for some number of GPUs on one host. */
function typeName({ gpu_name, num_gpus, machine_id }: Slot): string {
  return `${gpu_name.trim().replace(/\W+/g, '_')}_x${num_gpus}_host${machine_id}`;
}

export const hostId = (instanceType: string): number => Number(/_host(\d+)$/.exec(instanceType)?.[1]);

/** A free slot shows both its price and its least bid, so callers share one search whatever market and disk they want. */
export function openOffers(api: VastApi, settings: Settings): Pick<Provider, 'offers' | 'spotOffers'> {
  const listSlots = sharedRead(0, () => searchSlots(api, settings, { urgent: true }));
  const list = async (describe: (slot: Slot) => Offer): Promise<Offer[]> => {
    const offers = (await listSlots()).map(describe);
    // A map keeps the last value for a key, so the reversal keeps each type's cheapest slot.
    return [...new Map(offers.toReversed().map((offer) => [offer.instance_type, offer])).values()];
  };
  return {
    offers: (diskGb = USUAL_DISK_GB) => list((slot) => toOffer(slot, diskGb, slot.dph_base)),
    spotOffers: (diskGb = USUAL_DISK_GB) =>
      list((slot) => withFixedSpotPrice(toOffer(slot, diskGb, usualBid(slot)), toOffer(slot, diskGb, slot.dph_base))),
  };
}

export const usualBid = ({ min_bid }: Slot): number | null => min_bid && min_bid * BID_MARGIN;

/** `rate` is the dollars an hour without the disk: the host's own price, or our bid. */
export function toOffer(slot: Slot, wantedDiskGb: number, rate: number | null): Offer {
  const diskGb = Math.max(Math.min(Math.ceil(wantedDiskGb), Math.floor(slot.disk_space)), LEAST_DISK_GB);
  const { cpu_cores: hostCores, cpu_cores_effective: cores, cpu_ram: hostMemory } = slot;
  return {
    provider: 'vast',
    instance_type: typeName(slot),
    // A place is free text that ends in its country's code, such as "Quebec, CA".
    region: /\b[A-Z]{2}$/.exec(slot.geolocation?.trim() ?? '')?.[0] ?? null,
    gpu: gpuModel(slot.gpu_name),
    gpu_count: slot.num_gpus,
    gpu_memory: nominalGpuMemory(slot),
    cpu: cores ? Math.floor(cores) : null,
    memory: cores && hostCores && hostMemory ? Math.floor((hostMemory * cores) / hostCores) : null,
    disk_gb: diskGb,
    price_usd_per_hour: hourlyPrice([rate, 1], [slot.storage_cost, diskGb / HOURS_IN_MONTH]),
    available: diskGb <= slot.disk_space,
  };
}

/** The size that the GPU is sold as, so that a filter for 24 or 80 GB finds it as it does on other clouds. */
function nominalGpuMemory({ gpu_name, gpu_ram }: Slot): number {
  const usual = gpuMemory(gpu_name);
  const isUsualSize = usual !== null && gpu_ram <= usual && gpu_ram >= usual * (1 - MOST_MEMORY_RESERVED);
  return isUsualSize ? usual : Math.round(gpu_ram / 1024) * 1024;
}
