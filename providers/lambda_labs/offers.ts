import { z } from 'zod';
import type { Offer } from '../../contract/offer';
import { gpuMemory, gpuModel } from '../kit/gpu';
import { hourlyPrice, Rate } from '../kit/price';
import { envelope, type LambdaApi } from './api';

const Listing = z.object({
  instance_type: z.object({
    name: z.string(),
    gpu_description: z.string(),
    price_cents_per_hour: Rate,
    specs: z.object({ vcpus: z.number(), memory_gib: z.number(), storage_gib: z.number(), gpus: z.number() }),
  }),
  regions_with_capacity_available: z.array(z.object({ name: z.string() })),
});
type Listing = z.infer<typeof Listing>;

const DOLLARS_PER_CENT = 0.01;

export async function listOffers(api: LambdaApi): Promise<Offer[]> {
  const listings = await api.call('GET', '/instance-types', envelope(z.record(z.string(), z.unknown())));
  return api.rows.parse(Object.values(listings.data), Listing).flatMap(toOffers);
}

function toOffers({ instance_type: type, regions_with_capacity_available: regions }: Listing): Offer[] {
  const { gpus, vcpus, memory_gib, storage_gib } = type.specs;
  // Lambda names no region for a type that is sold out everywhere. It is still listed, as unavailable.
  const regionNames = regions.length > 0 ? regions.map(({ name }) => name) : [null];
  return regionNames.map((region) => ({
    provider: 'lambda_labs',
    instance_type: type.name,
    region,
    gpu: gpus ? gpuModel(type.gpu_description) : null,
    gpu_count: gpus,
    gpu_memory: gpus ? gpuMemory(type.gpu_description) : null,
    cpu: vcpus,
    memory: memory_gib * 1024,
    disk_gb: storage_gib,
    price_usd_per_hour: hourlyPrice([type.price_cents_per_hour, DOLLARS_PER_CENT]),
    available: region !== null,
  }));
}
