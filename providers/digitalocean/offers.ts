import { z } from 'zod';
import type { Offer } from '../../contract/offer';
import { gpuModel } from '../kit/gpu';
import { hourlyPrice, Rate } from '../kit/price';
import type { DigitalOceanApi } from './api';

const Size = z.object({
  slug: z.string(),
  price_hourly: Rate,
  vcpus: z.number(),
  memory: z.number(),
  disk: z.number(),
  available: z.boolean(),
  regions: z.array(z.string()),
  gpu_info: z
    .object({
      count: z.number(),
      model: z.string(),
      vram: z.object({ amount: z.number(), unit: z.string() }).nullish(),
    })
    .nullish(),
});
type Size = z.infer<typeof Size>;

export async function listOffers(api: DigitalOceanApi): Promise<Offer[]> {
  const rows = await api.listAll('/sizes', 'sizes', z.unknown());
  return api.rows.parse(rows, Size).filter(needsNoContract).flatMap(toOffers);
}

/** Only its slug tells a size that needs a contract. */
const needsNoContract = (size: Size): boolean => !/-contracted$/i.test(size.slug);

function toOffers(size: Size): Offer[] {
  // A size that is in no region is still listed, as unavailable.
  const regions = size.regions.length > 0 ? size.regions : [null];
  return regions.map((region) => ({
    provider: 'digitalocean',
    instance_type: size.slug,
    region,
    gpu: gpuModel(size.gpu_info?.model ?? ''),
    gpu_count: size.gpu_info?.count ?? 0,
    gpu_memory: mibPerGpu(size),
    cpu: size.vcpus,
    memory: size.memory,
    disk_gb: size.disk,
    price_usd_per_hour: hourlyPrice([size.price_hourly, 1]),
    available: size.available && region !== null,
  }));
}

/**
 * It is not documented whether `vram` is for one GPU or for all. So the slug comes first, which is known to end in the
 * total: `gpu-h100x8-640gb`.
 */
function mibPerGpu({ slug, gpu_info: gpu }: Size): number | null {
  if (!gpu?.count) return null;
  const gbInSlug = Number(/-(\d+)gb\b/.exec(slug)?.[1]);
  const gbInVram = gpu.vram?.unit === 'gib' ? gpu.vram.amount : 0;
  const totalGb = gbInSlug || gbInVram;
  return totalGb ? Math.round((totalGb * 1024) / gpu.count) : null;
}
