import { z } from 'zod';
import type { Offer } from '../../contract/offer';
import { gpuModel } from '../kit/gpu';
import type { HttpApi } from '../kit/http';
import { sharedRead } from '../kit/pace';
import { hourlyPrice, Rate } from '../kit/price';
import { Rows } from '../kit/rows';
import { CLOUD } from './api';
import type { Settings } from './config';

const GPU_COUNTS = [1, 2, 4, 8];
const USUAL_DISK_GB = 100;
/** The catalogue has no rate for the disk. RunPod's pages give ten cents a GB a month. */
const DISK_USD_PER_GB_HOUR = 0.1 / 720;

const GpuType = z.object({
  /** Such as `NVIDIA GeForce RTX 4090`. With an underscore in it, it could not be read back from a type's name. */
  id: z.string().regex(/^[^_]+$/),
  name: z.string(),
  manufacturer: z.string(),
  memory: z.number(),
  /** Whether RunPod's own data centres sell it. A price can be filled in although they do not. */
  secure: z.boolean(),
  price: z.object({ secure: Rate }),
  maxCount: z.object({ secure: z.number() }),
  dataCenters: z.array(z.object({ id: z.string(), availability: z.string() })).nullish(),
});
type GpuType = z.infer<typeof GpuType>;
const Catalogue = z.object({ gpus: Rows });

/** A GPU type with its stock for pods of `count` GPUs. */
type Stock = GpuType & { count: number };

const typeName = ({ id, count }: Stock): string => `${id.replaceAll(' ', '_')}_x${count}`;

/** The id by which RunPod knows the GPU of one of our types. */
export const gpuTypeId = (instanceType: string): string => instanceType.replace(/_x\d+$/, '').replaceAll('_', ' ');

/** Gives the function that lists offers. Callers who want different disks share the calls. */
export function openOffers(api: HttpApi, settings: Settings): (diskGb?: number) => Promise<Offer[]> {
  const listStock = sharedRead(0, async () => {
    const allStock: Stock[] = [];
    // Availability holds only for the count that was asked about, so each count takes a call.
    for (const count of GPU_COUNTS) {
      const minCudaVersion = settings.min_cuda_version;
      const query = { include: 'AVAILABILITY', product: 'POD', cloud: CLOUD, count, minCudaVersion };
      const { gpus } = await api.call('GET', '/catalog/gpus', Catalogue, { query, urgent: true });
      allStock.push(...api.rows.parse(gpus, GpuType).map((gpu) => ({ ...gpu, count })));
    }
    return allStock.filter(isForSale);
  });
  return async (diskGb = USUAL_DISK_GB) => (await listStock()).flatMap((stock) => toOffers(stock, Math.ceil(diskGb)));
}

function isForSale({ secure, manufacturer, count, maxCount }: Stock): boolean {
  return secure && manufacturer === 'NVIDIA' && count <= maxCount.secure;
}

/** One offer for each data centre that has stock. A type that is sold out everywhere is listed once, with no region. */
function toOffers(stock: Stock, diskGb: number): Offer[] {
  const regions = (stock.dataCenters ?? []).filter(({ availability }) => availability !== 'NONE').map(({ id }) => id);
  return (regions.length > 0 ? regions : [null]).map((region) => ({
    provider: 'runpod',
    instance_type: typeName(stock),
    region,
    gpu: gpuModel(stock.name),
    gpu_count: stock.count,
    gpu_memory: stock.memory * 1024,
    // These depend on the host that a pod lands on.
    cpu: null,
    memory: null,
    disk_gb: diskGb,
    price_usd_per_hour: hourlyPrice([stock.price.secure, stock.count], [DISK_USD_PER_GB_HOUR, diskGb]),
    available: region !== null,
  }));
}
