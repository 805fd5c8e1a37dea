import { z } from 'zod';
import type { Offer } from '../../contract/offer';
import { gpuMemory, gpuModel } from '../kit/gpu';
import { type Charge, hourlyPrice, Rate } from '../kit/price';
import { Rows } from '../kit/rows';
import type { HyperstackApi } from './api';

const Flavor = z.object({
  name: z.string(),
  region_name: z.string(),
  cpu: z.number(),
  ram: z.number(),
  disk: z.number(),
  ephemeral: z.number().nullish(),
  gpu: z.string().nullish(),
  gpu_count: z.number().nullish(),
  stock_available: z.boolean().nullish(),
  image_restrictions: z.unknown().optional(),
});
type Flavor = z.infer<typeof Flavor>;
const FlavorGroup = z.object({ flavors: Rows });
const Price = z.object({ name: z.string(), value: Rate });

/** A spot flavor's GPU has a name of its own, which is that of its row in the pricebook. */
const gpuName = ({ gpu }: Flavor): string => (gpu ?? '').replace(/-spot$/i, '');

export async function listOffers(api: HyperstackApi): Promise<Offer[]> {
  const region = await api.getRegion();
  const [flavors, pricebook] = await Promise.all([listFlavors(api, region), api.call('GET', '/pricebook', Rows)]);
  const rates = new Map(api.rows.parse(pricebook, Price).map((row) => [row.name, row.value]));

  return flavors.map((flavor) => ({
    provider: 'hyperstack',
    instance_type: flavor.name,
    region,
    gpu: gpuModel(gpuName(flavor)),
    gpu_count: flavor.gpu_count ?? 0,
    gpu_memory: gpuMemory(gpuName(flavor)),
    cpu: flavor.cpu,
    memory: Math.round(flavor.ram * 1024),
    disk_gb: flavor.disk,
    price_usd_per_hour: priceFlavor(flavor, rates),
    available: flavor.stock_available === true,
  }));
}

export async function listFlavors(api: HyperstackApi, region: string): Promise<Flavor[]> {
  const reply = await api.call('GET', '/core/flavors', z.object({ data: Rows }), { query: { region } });
  const rows = api.rows.parse(reply.data, FlavorGroup).flatMap((group) => group.flavors);
  return api.rows.parse(rows, Flavor).filter((flavor) => flavor.region_name === region);
}

/** The pricebook has no rows for flavors. A GPU's row covers the rest of the machine, except for its address. */
function priceFlavor(flavor: Flavor, rates: Map<string, number | null>): number | null {
  const address: Charge = [rates.get('PublicIP') ?? 0, 1];
  if (flavor.gpu) {
    return flavor.gpu_count ? hourlyPrice([rates.get(flavor.gpu), flavor.gpu_count], address) : null;
  }
  return hourlyPrice(
    [rates.get('vCPU (cpu-only-flavors)'), flavor.cpu],
    [rates.get('RAM (cpu-only-flavors)'), flavor.ram],
    [rates.get('hypervisor-local-storage (cpu-only-flavors)'), flavor.disk + (flavor.ephemeral ?? 0)],
    address,
  );
}
