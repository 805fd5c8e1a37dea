import { z } from 'zod';
import type { Offer } from '../../contract/offer';
import { gpuModel } from '../kit/gpu';
import { hourlyPrice, Rate } from '../kit/price';
import type { ThunderApi } from './api';

const Spec = z.object({
  gpuCount: z.number(),
  vramGB: z.number().nullish(),
  vcpuOptions: z.array(z.number()),
  ramPerVCPUGiB: z.number(),
  ramCapGiB: z.number().nullish(),
  storageGB: z.object({ min: z.number(), max: z.number() }),
});
const Specs = z.object({ specs: z.record(z.string(), z.unknown()) });
const NamedSpec = z.tuple([z.string(), Spec]);
const Pricing = z.object({ pricing: z.record(z.string(), Rate) });

const INCLUDED_DISK_GB_PER_GPU = 100;

/** The GPU in a type's name: `a100xl` in `a100xl_x4`. */
export const gpuInType = (type: string): string | undefined => /^(.+)_x\d+$/.exec(type)?.[1];

export async function listOffers(api: ThunderApi, wantedDiskGb: number | undefined): Promise<Offer[]> {
  const [{ specs }, { pricing }, typesInStock] = await Promise.all([
    api.call('GET', '/v2/specs', Specs),
    api.call('GET', '/v2/pricing', Pricing),
    api.listTypesInStock(),
  ]);

  const offers: Offer[] = [];
  for (const [type, spec] of api.rows.parse(Object.entries(specs), NamedSpec)) {
    const gpu = gpuInType(type);
    // The listed price covers the first of the vCPU options.
    const [cpu] = spec.vcpuOptions;
    if (!gpu || !cpu) continue;

    const includedDiskGb = INCLUDED_DISK_GB_PER_GPU * spec.gpuCount;
    const diskGb = Math.min(Math.max(wantedDiskGb ?? includedDiskGb, spec.storageGB.min), spec.storageGB.max);
    const memoryGib = Math.min(cpu * spec.ramPerVCPUGiB, spec.ramCapGiB || Number.POSITIVE_INFINITY);
    offers.push({
      provider: 'thunder_compute',
      instance_type: type,
      region: null,
      gpu: gpuModel(gpu),
      gpu_count: spec.gpuCount,
      gpu_memory: spec.vramGB ? spec.vramGB * 1024 : null,
      cpu,
      memory: memoryGib * 1024,
      disk_gb: diskGb,
      price_usd_per_hour: hourlyPrice([pricing[type], 1], [pricing.disk_gb, diskGb - includedDiskGb]),
      available: typesInStock.includes(type),
    });
  }
  return offers;
}
