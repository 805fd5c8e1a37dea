import type { Offer } from '../../contract/offer';
import { gpuModel } from '../kit/gpu';
import { hourlyPrice } from '../kit/price';
import { findRate, type Rates } from './rates';

// Modal has no call for its catalog. The prices here are its list prices of 2026, in dollars a second, and stand in
// for any rate that the workspace does not give.
const CORE_USD = 0.00003942;
const GIB_USD = 0.00000672;
/** `cores` are the physical cores that come with each GPU. */
const GPUS = [
  { type: 'T4', gb: 16, usd: 0.000164, cores: 2, maxCount: 8 },
  { type: 'L4', gb: 24, usd: 0.000222, cores: 2, maxCount: 8 },
  { type: 'A10G', gb: 24, usd: 0.000306, cores: 2, maxCount: 4 },
  { type: 'L40S', gb: 48, usd: 0.000542, cores: 4, maxCount: 8 },
  { type: 'A100-40GB', gb: 40, usd: 0.000583, cores: 4, maxCount: 8 },
  { type: 'A100-80GB', gb: 80, usd: 0.000694, cores: 4, maxCount: 8 },
  { type: 'H100', gb: 80, usd: 0.001097, cores: 4, maxCount: 8 },
  { type: 'H200', gb: 141, usd: 0.001261, cores: 4, maxCount: 8 },
  { type: 'B200', gb: 180, usd: 0.001736, cores: 4, maxCount: 8 },
];

const CPU_SIZE_CORES = [1, 2, 4, 8];
const GPU_COUNTS = [1, 2, 4, 8];
const VCPUS_A_CORE = 2;
const GIB_A_CORE = { withGpu: 8, withoutGpu: 4 };

type Gpu = (typeof GPUS)[number];

/** Modal sells any amount of each part. These are the combinations that we offer as instance types. */
export interface Size {
  name: string;
  cores: number;
  memoryGib: number;
  gpu?: Gpu;
  gpuCount: number;
}

function cpuSize(cores: number): Size {
  return { name: `cpu-${cores * VCPUS_A_CORE}`, cores, memoryGib: cores * GIB_A_CORE.withoutGpu, gpuCount: 0 };
}

function gpuSizes(gpu: Gpu): Size[] {
  return GPU_COUNTS.filter((gpuCount) => gpuCount <= gpu.maxCount).map((gpuCount) => {
    const name = gpuCount > 1 ? `${gpu.type}:${gpuCount}` : gpu.type;
    const cores = gpu.cores * gpuCount;
    return { name, cores, memoryGib: cores * GIB_A_CORE.withGpu, gpu, gpuCount };
  });
}

export const SIZES: Size[] = [...CPU_SIZE_CORES.map(cpuSize), ...GPUS.flatMap(gpuSizes)];

/** Such as `gpu_hour_cost_a100_80gb`. Modal also calls the 40 GB card plain `A100`. */
function gpuRateKeys({ type }: Gpu): string[] {
  const key = `gpu_hour_cost_${type.toLowerCase().replaceAll('-', '_')}`;
  return [key, key.replace(/_40gb$/, '')];
}

function priceAnHour({ cores, memoryGib, gpu, gpuCount }: Size, rates: Rates): number | null {
  // The keys without `_sandbox` hold the lower rates of Modal's functions.
  const coreRate = findRate(rates, 'cpu_hour_cost_sandbox') ?? CORE_USD * 3600;
  const memoryRate = findRate(rates, 'mem_gib_hour_cost_sandbox') ?? GIB_USD * 3600;
  const gpuRate = gpu && (findRate(rates, ...gpuRateKeys(gpu)) ?? gpu.usd * 3600);
  return hourlyPrice([coreRate, cores], [memoryRate, memoryGib], [gpuRate, gpuCount]);
}

export function toOffer(size: Size, rates: Rates): Offer {
  const { name, cores, memoryGib, gpu, gpuCount } = size;
  return {
    provider: 'modal',
    instance_type: name,
    region: null,
    gpu: gpuModel(gpu?.type ?? ''),
    gpu_count: gpuCount,
    gpu_memory: gpu ? gpu.gb * 1024 : null,
    cpu: cores * VCPUS_A_CORE,
    memory: memoryGib * 1024,
    disk_gb: null,
    price_usd_per_hour: priceAnHour(size, rates),
    // Modal shows no stock: it queues.
    available: true,
    // Modal can take back any sandbox that has a GPU, and no option prevents it.
    preemptible: gpu ? true : undefined,
  };
}
