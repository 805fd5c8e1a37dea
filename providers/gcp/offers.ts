import { z } from 'zod';
import type { Market, Offer } from '../../contract/offer';
import { gpuModel } from '../kit/gpu';
import { hourlyPrice } from '../kit/price';
import { cacheFor } from '../kit/sdk/cache';
import {
  CATALOG_FRESH_MS,
  type Catalog,
  chooseDiskGb,
  HOURS_A_MONTH,
  offersAcross,
  SPOT_PRICES_FRESH_MS,
} from '../kit/sdk/offers';
import { allPagesByToken, requireField } from '../kit/sdk/replies';
import { withMovingSpotPrices } from '../kit/spot';
import type { Api, MachineType } from './api';
import { type Config, regionOfZone } from './config';

/** The types that are sold on demand and boot from a `pd-balanced` disk, and a few small ones with no GPU. */
const OFFERED_TYPES = '(g2|a2)-.*|a3-(high|mega)gpu-8g|n1-standard-(4|8)|e2-standard-(2|4|8|16)';
/** An N1 type has no GPU of its own, and is offered with one of these, under its name plus `suffix`. */
export const ATTACHED_GPU = { type: 'nvidia-tesla-t4', suffix: '-t4' };
/** Each GPU's memory in GB, and the names that the price list has used for it. */
const GPUS: Record<string, { gb: number; skus: string[] }> = {
  'nvidia-tesla-t4': { gb: 16, skus: ['nvidia tesla t4'] },
  'nvidia-l4': { gb: 24, skus: ['nvidia l4'] },
  'nvidia-tesla-a100': { gb: 40, skus: ['nvidia tesla a100'] },
  'nvidia-a100-80gb': { gb: 80, skus: ['nvidia tesla a100 80gb'] },
  'nvidia-h100-80gb': { gb: 80, skus: ['nvidia h100 80gb'] },
  'nvidia-h100-mega-80gb': { gb: 80, skus: ['nvidia h100 80gb mega', 'nvidia h100 80gb plus'] },
};
/** The price list says so either before a description or after it. */
const SPOT_WORDS = /^(spot )?preemptible | attached to (spot )?preemptible vms$/;
const SKUS_A_PAGE = 5000;
const LOCAL_SSD_GB = 375;
/** A public IPv4 address costs the same in every region. */
const ADDRESS_USD_PER_HOUR = 0.005;
const HOURS_IN_UNIT: Record<string, number> = { h: 1, 'GiBy.h': 1, 'GiBy.mo': HOURS_A_MONTH };

const Money = z.object({ units: z.coerce.number().default(0), nanos: z.number().default(0) });
const Expression = z.object({ usageUnit: z.string(), tieredRates: z.array(z.object({ unitPrice: Money })) });
const Sku = z.object({
  description: z.string(),
  serviceRegions: z.array(z.string()),
  category: z.object({ usageType: z.enum(['OnDemand', 'Preemptible']) }),
  pricingInfo: z.array(z.object({ pricingExpression: Expression })),
});
const SkuPage = z.object({ skus: z.array(z.unknown()), nextPageToken: z.string().optional() });

/**
 * Dollars an hour, by `<region> <description>` with the description's place cut off. Only a whole description is
 * ever looked up, which leaves out its variants: custom, sole tenancy, reserved and so on. A spot rate is found under
 * the usual description with `spot ` before it.
 */
async function readRates(api: Api, regions: string[]): Promise<Map<string, number>> {
  const skus = await allPagesByToken(async (token) => {
    const page = requireField(SkuPage.safeParse(await api.skus(SKUS_A_PAGE, token)).data, 'prices');
    const known = page.skus.flatMap((sku) => Sku.safeParse(sku).data ?? []);
    const items = known.filter((sku) => regions.some((region) => sku.serviceRegions.includes(region)));
    return { items, next: page.nextPageToken };
  });
  const rates = new Map<string, number>();
  for (const { description, serviceRegions, category, pricingInfo } of skus) {
    const { usageUnit = '', tieredRates = [] } = pricingInfo[0]?.pricingExpression ?? {};
    // The first tier can be a free allowance.
    const usd = Math.max(0, ...tieredRates.map(({ unitPrice }) => unitPrice.units + unitPrice.nanos / 1e9));
    const hours = HOURS_IN_UNIT[usageUnit];
    if (!usd || !hours) continue;
    const name = description.toLowerCase().replace(/( running)? in .*/, '');
    const what = category.usageType === 'Preemptible' ? `spot ${name.replace(SPOT_WORDS, '')}` : name;
    for (const key of serviceRegions.map((region) => `${region} ${what}`)) {
      rates.set(key, Math.max(usd / hours, rates.get(key) ?? 0));
    }
  }
  return rates;
}

async function readTypes(api: Api, zone: string): Promise<MachineType[]> {
  const [types, attachable] = await Promise.all([
    api.list<MachineType>((clients) => clients.machineTypes(), zone, 'name', OFFERED_TYPES),
    api.list<unknown>((clients) => clients.accelerators(), zone, 'name', ATTACHED_GPU.type),
  ]);
  return types.flatMap((type) => {
    const isRetired = type.deprecated?.state && type.deprecated.state !== 'ACTIVE';
    if (isRetired) return [];
    if (!type.name?.startsWith('n1-')) return [type];
    const accelerators = [{ guestAcceleratorType: ATTACHED_GPU.type, guestAcceleratorCount: 1 }];
    return attachable.length > 0 ? [{ ...type, name: type.name + ATTACHED_GPU.suffix, accelerators }] : [];
  });
}

/** What the price list calls a machine type's family. */
function priceListFamily(typeName: string): string {
  if (typeName.startsWith('a3-mega')) return 'a3plus';
  if (typeName.startsWith('n1-')) return 'n1 predefined';
  return typeName.replace(/-.*/, '');
}

function toOffer(type: MachineType, zone: string, rates: Map<string, number>, market: Market, diskGb?: number): Offer {
  const usualRate = (what: string) => rates.get(`${regionOfZone(zone)} ${what}`);
  const rate = (what: string) => usualRate(market === 'spot' ? `spot ${what}` : what);
  const name = requireField(type.name, 'machine type');
  const cpu = requireField(type.guestCpus, 'vCPU count');
  const memory = requireField(type.memoryMb, 'memory size');
  const family = priceListFamily(name);
  const model = type.accelerators?.[0]?.guestAcceleratorType ?? '';
  const gpuCount = type.accelerators?.[0]?.guestAcceleratorCount ?? 0;
  const gpu = GPUS[model];
  const disk = chooseDiskGb(diskGb, gpuCount > 0);
  const gpuRate = gpu?.skus.map((sku) => rate(`${sku} gpu`)).find(Boolean);
  const localSsdGb = (type.bundledLocalSsds?.partitionCount ?? 0) * LOCAL_SSD_GB;
  return {
    provider: 'gcp',
    instance_type: name,
    region: zone,
    gpu: gpuModel(model),
    gpu_count: gpuCount,
    gpu_memory: gpu ? gpu.gb * 1024 : null,
    cpu,
    memory,
    disk_gb: disk,
    price_usd_per_hour: hourlyPrice(
      [rate(`${family} instance core`), cpu],
      [rate(`${family} instance ram`), memory / 1024],
      [gpuRate, gpuCount],
      [rate('ssd backed local storage') ?? usualRate('ssd backed local storage'), localSsdGb],
      [usualRate('balanced pd capacity'), disk],
      [ADDRESS_USD_PER_HOUR, 1],
    ),
    // Only an order shows whether there is stock.
    available: true,
  };
}

export function openCatalog(api: Api, { settings: { zones }, paceScale }: Config): Catalog {
  // One price list covers every region, so all zones share one entry. Spot prices are in it too, and move sooner.
  const readAllRates = () => readRates(api, zones.map(regionOfZone));
  const cachedRates = cacheFor(CATALOG_FRESH_MS, readAllRates);
  const recentRates = cacheFor(SPOT_PRICES_FRESH_MS * paceScale, readAllRates);
  const typesIn = cacheFor(CATALOG_FRESH_MS, (zone) => readTypes(api, zone));
  return {
    offers: offersAcross(zones, async (zone, diskGb) => {
      const [types, rates] = await Promise.all([typesIn(zone), cachedRates('all regions')]);
      return types.map((type) => toOffer(type, zone, rates, 'on_demand', diskGb));
    }),
    spotOffers: offersAcross(zones, async (zone, diskGb) => {
      const [types, rates] = await Promise.all([typesIn(zone), recentRates('all regions')]);
      const list = (market: Market) => types.map((type) => toOffer(type, zone, rates, market, diskGb));
      return withMovingSpotPrices(list('spot'), list('on_demand'));
    }),
  };
}
