import type { ResourceSku, Usage } from '@azure/arm-compute';
import type { Market, Offer } from '../../contract/offer';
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
import { withMovingSpotPrices } from '../kit/spot';
import { type Api, readAll } from './api';
import type { Config } from './config';
import { openPriceList } from './prices';

/**
 * Azure lists no GPU's model, and its count can be wrong: 12 for the ND96isr_H100_v5. The NV sizes are left out,
 * because they need a GRID driver.
 */
const GPU_SIZES: Record<string, { model: string; gb: number; count: number }> = {
  Standard_NC4as_T4_v3: { model: 'T4', gb: 16, count: 1 },
  Standard_NC8as_T4_v3: { model: 'T4', gb: 16, count: 1 },
  Standard_NC16as_T4_v3: { model: 'T4', gb: 16, count: 1 },
  Standard_NC64as_T4_v3: { model: 'T4', gb: 16, count: 4 },
  Standard_NC24ads_A100_v4: { model: 'A100', gb: 80, count: 1 },
  Standard_NC48ads_A100_v4: { model: 'A100', gb: 80, count: 2 },
  Standard_NC96ads_A100_v4: { model: 'A100', gb: 80, count: 4 },
  Standard_ND96asr_v4: { model: 'A100', gb: 40, count: 8 },
  Standard_ND96amsr_A100_v4: { model: 'A100', gb: 80, count: 8 },
  Standard_NC40ads_H100_v5: { model: 'H100', gb: 94, count: 1 },
  Standard_NC80adis_H100_v5: { model: 'H100', gb: 94, count: 2 },
  Standard_ND96isr_H100_v5: { model: 'H100', gb: 80, count: 8 },
  Standard_ND96isr_H200_v5: { model: 'H200', gb: 141, count: 8 },
};
const CPU_SIZES = /^Standard_D(2|4|8|16)s_v5$/;
/** A disk costs as much as the smallest tier that holds it. */
const DISK_TIERS = { E4: 32, E6: 64, E10: 128, E15: 256, E20: 512, E30: 1024, E40: 2048, E50: 4096 };
const LARGEST_OS_DISK_GB = 4095;
const ADDRESS_USD_PER_HOUR = 0.005;
const QUOTAS_FRESH_MS = 60_000;

/** What a region charges, and how much the subscription may rent there. */
interface RegionTerms {
  market: Market;
  machineUsdPerHour: Map<string, number>;
  diskUsdPerMonth: Map<string, number>;
  quotas: Usage[];
}

const readCapability = (size: ResourceSku, name: string): number | null =>
  Number(size.capabilities?.find((capability) => capability.name === name)?.value) || null;

function isOffered({ resourceType, name = '', restrictions = [] }: ResourceSku): boolean {
  const isKnownSize = CPU_SIZES.test(name) || Object.hasOwn(GPU_SIZES, name);
  const isBarredFromRegion = restrictions.some((restriction) => restriction.type === 'Location');
  return resourceType === 'virtualMachines' && isKnownSize && !isBarredFromRegion;
}

/**
 * Two quotas count a machine's vCPUs: the region's total, which is named "cores", and that of the size's family. Spot
 * machines draw on one pool of their own instead.
 */
function fitsQuotas({ family = '' }: ResourceSku, vcpus: number, { market, quotas }: RegionTerms): boolean {
  const names = market === 'spot' ? ['lowprioritycores'] : ['cores', family.toLowerCase()];
  const relevant = quotas.filter(({ name }) => name.value !== undefined && names.includes(name.value.toLowerCase()));
  return relevant.every(({ limit }) => limit >= vcpus);
}

function toOffer(size: ResourceSku, region: string, terms: RegionTerms, askedDiskGb?: number): Offer {
  const name = size.name ?? '';
  const gpu = GPU_SIZES[name];
  const cpu = readCapability(size, 'vCPUs');
  const memoryGb = readCapability(size, 'MemoryGB');
  const diskGb = Math.min(chooseDiskGb(askedDiskGb, gpu !== undefined), LARGEST_OS_DISK_GB);
  const diskTier = Object.entries(DISK_TIERS).find(([, tierGb]) => tierGb >= diskGb)?.[0];
  return {
    provider: 'azure',
    instance_type: name,
    region,
    gpu: gpu?.model ?? null,
    gpu_count: gpu?.count ?? 0,
    gpu_memory: gpu ? gpu.gb * 1024 : null,
    cpu,
    memory: memoryGb && Math.round(memoryGb * 1024),
    disk_gb: diskGb,
    price_usd_per_hour: hourlyPrice(
      [terms.machineUsdPerHour.get(name), 1],
      [terms.diskUsdPerMonth.get(`${diskTier} LRS`), 1 / HOURS_A_MONTH],
      [ADDRESS_USD_PER_HOUR, 1],
    ),
    // Azure shows no stock. But GPU quotas start at 0, and a size above its quota can never be had.
    available: fitsQuotas(size, cpu ?? 1, terms),
  };
}

export function openCatalog(api: Api, config: Config): Catalog {
  const prices = openPriceList(config);
  const sizesIn = cacheFor(CATALOG_FRESH_MS, async (region) => {
    const filter = `location eq '${region}'`;
    const skus = await api.compute(({ resourceSkus }) => readAll(resourceSkus.list({ filter })));
    return skus.filter(isOffered);
  });
  const readRates = async (region: string, market: Market): Promise<Map<string, number>> => {
    const names = (await sizesIn(region)).flatMap((size) => size.name ?? []);
    return prices.machines(region, names, market);
  };
  const machineRatesIn = cacheFor(CATALOG_FRESH_MS, (region) => readRates(region, 'on_demand'));
  const spotRatesIn = cacheFor(SPOT_PRICES_FRESH_MS * config.paceScale, (region) => readRates(region, 'spot'));
  const diskRatesIn = cacheFor(CATALOG_FRESH_MS, prices.disks);
  const quotasIn = cacheFor(QUOTAS_FRESH_MS * config.paceScale, (region) =>
    api.compute(({ usage }) => readAll(usage.list(region))),
  );

  async function listIn(region: string, market: Market, diskGb?: number): Promise<Offer[]> {
    const [sizes, machineUsdPerHour, diskUsdPerMonth, quotas] = await Promise.all([
      sizesIn(region),
      market === 'spot' ? spotRatesIn(region) : machineRatesIn(region),
      diskRatesIn(region),
      quotasIn(region),
    ]);
    return sizes.map((size) => toOffer(size, region, { market, machineUsdPerHour, diskUsdPerMonth, quotas }, diskGb));
  }

  const { regions } = config.settings;
  return {
    offers: offersAcross(regions, (region, diskGb) => listIn(region, 'on_demand', diskGb)),
    spotOffers: offersAcross(regions, async (region, diskGb) =>
      withMovingSpotPrices(
        ...(await Promise.all([listIn(region, 'spot', diskGb), listIn(region, 'on_demand', diskGb)])),
      ),
    ),
  };
}
