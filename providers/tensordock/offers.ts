import type { Offer } from '../../contract/offer';
import { gpuMemory, gpuModel } from '../kit/gpu';
import { hourlyPrice } from '../kit/price';
import type { Stock, TensorDockApi } from './api';

// TensorDock sells GPUs, vCPUs, memory and disk by the piece, so these sizes are our own.
const GPU_COUNTS = [1, 2, 4, 8];
const VCPUS_PER_GPU = 8;
const RAM_GB_PER_GPU = 32;
const SMALLEST = { vcpus: 2, ramGb: 8, diskGb: 100 };

export const typeName = (stock: Stock, gpuCount: number): string => `${stock.v0Name}_x${gpuCount}`;

export async function listOffers(api: TensorDockApi, wantedDiskGb: number = SMALLEST.diskGb): Promise<Offer[]> {
  const allStock = await api.listStock();
  return allStock.flatMap((stock) => {
    // A model that is sold out is still listed with one GPU, as unavailable.
    const gpuCounts = GPU_COUNTS.filter((count) => count <= Math.max(stock.max_count, 1));
    return gpuCounts.map((gpuCount) => toOffer(stock, gpuCount, wantedDiskGb));
  });
}

function toOffer(stock: Stock, gpuCount: number, wantedDiskGb: number): Offer {
  const { vcpus, ramGb, diskGb } = fitSize(stock, gpuCount, wantedDiskGb);
  return {
    provider: 'tensordock',
    instance_type: typeName(stock, gpuCount),
    region: stock.location,
    gpu: gpuModel(stock.v0Name),
    gpu_count: gpuCount,
    gpu_memory: gpuMemory(stock.v0Name),
    cpu: vcpus,
    memory: ramGb * 1024,
    disk_gb: diskGb,
    price_usd_per_hour: hourlyPrice(
      [stock.price_per_hr, gpuCount],
      [stock.pricing?.per_vcpu_hr, vcpus],
      [stock.pricing?.per_gb_ram_hr, ramGb],
      [stock.pricing?.per_gb_storage_hr, diskGb],
    ),
    available: gpuCount <= stock.max_count && isReachable(stock) && fitsSmallestSize(stock),
  };
}

/** Our size for this many GPUs, cut down to what the location has. TensorDock wants even vCPUs and set sizes of RAM. */
function fitSize({ resources }: Stock, gpuCount: number, wantedDiskGb: number): typeof SMALLEST {
  const mostEvenVcpus = resources.max_vcpus - (resources.max_vcpus % 2);
  const mostRamAsPowerOfTwo = 2 ** Math.floor(Math.log2(resources.max_ram_gb));
  const mostDiskGb = Math.floor(resources.max_storage_gb);
  return {
    vcpus: Math.max(Math.min(VCPUS_PER_GPU * gpuCount, mostEvenVcpus), SMALLEST.vcpus),
    ramGb: Math.max(Math.min(RAM_GB_PER_GPU * gpuCount, mostRamAsPowerOfTwo), SMALLEST.ramGb),
    diskGb: Math.max(Math.min(wantedDiskGb, mostDiskGb), SMALLEST.diskGb),
  };
}

function isReachable({ network_features: network }: Stock): boolean {
  return Boolean(network?.dedicated_ip_available || network?.port_forwarding_available);
}

function fitsSmallestSize({ resources }: Stock): boolean {
  return (
    resources.max_vcpus >= SMALLEST.vcpus &&
    resources.max_ram_gb >= SMALLEST.ramGb &&
    resources.max_storage_gb >= SMALLEST.diskGb
  );
}
