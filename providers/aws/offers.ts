import type { InstanceTypeInfo } from '@aws-sdk/client-ec2';
import { z } from 'zod';
import type { Offer } from '../../contract/offer';
import { gpuModel } from '../kit/gpu';
import { hourlyPrice, Rate } from '../kit/price';
import { cacheFor } from '../kit/sdk/cache';
import { CATALOG_FRESH_MS, type Catalog, chooseDiskGb, HOURS_A_MONTH, offersAcross } from '../kit/sdk/offers';
import { requireRegion } from '../kit/sdk/regions';
import { allPagesByToken, parseJson } from '../kit/sdk/replies';
import { withMovingSpotPrices } from '../kit/spot';
import type { Provider } from '../provider';
import { type Api, toFilters } from './api';
import type { Config, Settings } from './config';
import { chooseImage, type ImageSetting, listImages, smallestDiskGb } from './images';
import type { Machines } from './machines';
import { dearestZoneSteps, readSpotRates } from './spot';

/** The families that the default image has drivers for. */
const GPU_TYPES = [
  'g4dn.*',
  'g5.*',
  'g6.*',
  'g6e.*',
  'g7e.*',
  'p4d.*',
  'p4de.*',
  'p5.*',
  'p5e.*',
  'p5en.*',
  'p6-b200.*',
];
const CPU_TYPES = ['t3.medium', 'm6i.large', 'm6i.xlarge', 'm6i.2xlarge', 'c6i.4xlarge'];
/**
 * The memory that each model is sold as. AWS lists less for some, such as 22,888 MiB for the L4, which a minimum of
 * 24 GB would miss. The A100 comes in two sizes, so it keeps the listed one.
 */
const NOMINAL_GPU_GB: Record<string, number> = {
  T4: 16,
  A10: 24,
  L4: 24,
  L40S: 48,
  H100: 80,
  RTXPRO6000: 96,
  H200: 141,
  B200: 180,
};
/** A public IPv4 address costs the same in every region. */
const ADDRESS_USD_PER_HOUR = 0.005;
const SPOT_RATES_FRESH_MS = 300_000;
const ON_DEMAND_LINUX = {
  operatingSystem: 'Linux',
  tenancy: 'Shared',
  preInstalledSw: 'NA',
  capacitystatus: 'Used',
  marketoption: 'OnDemand',
};

const Dimension = z.object({ unit: z.string(), pricePerUnit: z.object({ USD: Rate }) });
const Product = z.object({
  product: z.object({ attributes: z.object({ instanceType: z.string().optional() }) }),
  terms: z.object({ OnDemand: z.record(z.string(), z.object({ priceDimensions: z.record(z.string(), Dimension) })) }),
});

/** The key of a rate that belongs to no instance type, such as a disk's. */
const NO_TYPE = '';

/** Dollars a `unit`, by instance type. Where the list has several rates for one type, the highest counts. */
async function readRates(api: Api, unit: string, wanted: Record<string, string>): Promise<Map<string, number>> {
  const Filters = Object.entries(wanted).map(([Field, Value]) => ({ Type: 'TERM_MATCH' as const, Field, Value }));
  const products = await allPagesByToken(async (NextToken) => {
    const page = await api.prices((pricing, options) =>
      pricing.getProducts({ ServiceCode: 'AmazonEC2', Filters, MaxResults: 100, NextToken }, options),
    );
    // Each is JSON text in a String object.
    const texts: unknown[] = page.PriceList ?? [];
    const items = texts.flatMap((text) => Product.safeParse(parseJson(String(text))).data ?? []);
    return { items, next: page.NextToken };
  });
  const rates = new Map<string, number>();
  for (const { product, terms } of products) {
    const type = product.attributes.instanceType ?? NO_TYPE;
    const dimensions = Object.values(terms.OnDemand).flatMap((term) => Object.values(term.priceDimensions));
    for (const dimension of dimensions) {
      const usd = dimension.pricePerUnit.USD;
      if (usd && dimension.unit === unit) rates.set(type, Math.max(usd, rates.get(type) ?? 0));
    }
  }
  return rates;
}

function readTypes(api: Api, region: string): Promise<InstanceTypeInfo[]> {
  const Filters = toFilters({ 'instance-type': [...GPU_TYPES, ...CPU_TYPES] });
  return allPagesByToken(async (NextToken) => {
    const page = await api.read(region, (ec2, options) => ec2.describeInstanceTypes({ Filters, NextToken }, options));
    return { items: page.InstanceTypes ?? [], next: page.NextToken };
  });
}

/** What a region sells, and at what rates. */
interface RegionCatalog {
  types: InstanceTypeInfo[];
  machineUsdPerHour: Map<string, number>;
  diskUsdPerGbMonth: number | undefined;
  gpuImageGb: number;
  cpuImageGb: number;
}

/** The disk that an order needs today, or once the newest image has come into use. 0 if there is no such image. */
async function readImageGb(api: Api, settings: Settings, region: string, setting: ImageSetting): Promise<number> {
  const newestFirst = await listImages(api, settings, region, setting);
  return Math.max(smallestDiskGb(chooseImage(newestFirst, Date.now())), smallestDiskGb(newestFirst[0]));
}

async function readCatalog(api: Api, settings: Settings, regionCode: string): Promise<RegionCatalog> {
  const [types, machineUsdPerHour, diskRates, gpuImageGb, cpuImageGb] = await Promise.all([
    readTypes(api, regionCode),
    readRates(api, 'Hrs', { regionCode, ...ON_DEMAND_LINUX }),
    readRates(api, 'GB-Mo', { regionCode, productFamily: 'Storage', volumeApiName: 'gp3' }),
    readImageGb(api, settings, regionCode, 'image'),
    readImageGb(api, settings, regionCode, 'cpu_image'),
  ]);
  return { types, machineUsdPerHour, diskUsdPerGbMonth: diskRates.get(NO_TYPE), gpuImageGb, cpuImageGb };
}

const priceWithExtras = (machineRate: number | undefined, catalog: RegionCatalog, diskGb: number): number | null =>
  hourlyPrice([machineRate, 1], [catalog.diskUsdPerGbMonth, diskGb / HOURS_A_MONTH], [ADDRESS_USD_PER_HOUR, 1]);

function toOffer(type: InstanceTypeInfo, region: string, catalog: RegionCatalog, askedDiskGb?: number): Offer {
  const name = type.InstanceType ?? '';
  const gpu = type.GpuInfo?.Gpus?.[0];
  // AWS calls one model "RTX PRO Server 6000".
  const model = gpuModel(gpu?.Name?.replace(/\bServer\b/i, '') ?? '');
  const nominalGb = NOMINAL_GPU_GB[model ?? ''];
  const imageGb = gpu ? catalog.gpuImageGb : catalog.cpuImageGb;
  const diskGb = Math.max(chooseDiskGb(askedDiskGb, Boolean(gpu)), imageGb);
  return {
    provider: 'aws',
    instance_type: name,
    region,
    gpu: model,
    gpu_count: gpu?.Count ?? 0,
    gpu_memory: nominalGb ? nominalGb * 1024 : (gpu?.MemoryInfo?.SizeInMiB ?? null),
    cpu: type.VCpuInfo?.DefaultVCpus ?? null,
    memory: type.MemoryInfo?.SizeInMiB ?? null,
    disk_gb: diskGb,
    price_usd_per_hour: priceWithExtras(catalog.machineUsdPerHour.get(name), catalog, diskGb),
    // Only a launch shows whether there is stock.
    available: true,
  };
}

export function openCatalog(
  api: Api,
  { settings, paceScale }: Config,
  machines: Machines,
): Catalog & Pick<Provider, 'spotPriceHistory'> {
  const catalogIn = cacheFor(CATALOG_FRESH_MS, (region) => readCatalog(api, settings, region));
  // EC2 picks the zone, so an offer has the price of the dearest.
  const spotRatesIn = cacheFor(SPOT_RATES_FRESH_MS * paceScale, async (region) => {
    const names = (await catalogIn(region)).types.flatMap((type) => type.InstanceType ?? []);
    const rates = names.length > 0 ? await readSpotRates(api, region, names, Date.now()) : [];
    const rateOf = (name: string) =>
      dearestZoneSteps(rates.filter(({ type }) => type === name)).at(-1)?.usdPerHour ?? 0;
    return new Map<string, number>(names.map((name) => [name, rateOf(name)]));
  });
  const listOffers = (region: string, catalog: RegionCatalog, diskGb?: number): Offer[] =>
    catalog.types.map((type) => toOffer(type, region, catalog, diskGb));

  return {
    offers: offersAcross(settings.regions, async (region, diskGb) =>
      listOffers(region, await catalogIn(region), diskGb),
    ),

    spotOffers: offersAcross(settings.regions, async (region, diskGb) => {
      const [catalog, machineUsdPerHour] = await Promise.all([catalogIn(region), spotRatesIn(region)]);
      const spot = listOffers(region, { ...catalog, machineUsdPerHour }, diskGb);
      return withMovingSpotPrices(spot, listOffers(region, catalog, diskGb));
    }),

    async spotPriceHistory(ref, offer, since) {
      const region = requireRegion(ref);
      const [catalog, zone] = await Promise.all([catalogIn(region), machines.findZone(ref)]);
      // Another zone's history would replace the prices that were read while AWS still showed the machine.
      if (zone === undefined) return [];
      const rates = await readSpotRates(api, region, [offer.instance_type], since);
      const steps = rates.filter((rate) => rate.zone === zone);
      return steps.flatMap(({ from, usdPerHour: rate }) => {
        const usdPerHour = priceWithExtras(rate, catalog, offer.disk_gb ?? 0);
        return usdPerHour === null ? [] : { from, usdPerHour };
      });
    },
  };
}
