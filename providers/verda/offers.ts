import { z } from 'zod';
import type { Market, Offer } from '../../contract/offer';
import { gpuModel } from '../kit/gpu';
import { type Charge, hourlyPrice, Rate } from '../kit/price';
import { Rows } from '../kit/rows';
import { withFixedSpotPrice } from '../kit/spot';
import type { VerdaApi } from './api';

const Gigabytes = z.object({ size_in_gigabytes: z.number().nullish() }).nullish();
const InstanceType = z.object({
  instance_type: z.string(),
  model: z.string().nullish(),
  gpu: z.object({ number_of_gpus: z.number().nullish() }).nullish(),
  cpu: z.object({ number_of_cores: z.number() }),
  memory: Gigabytes,
  gpu_memory: Gigabytes,
  price_per_hour: Rate,
  spot_price: Rate,
  /** Overrides the prices for the locations that it names. */
  location_prices: z.array(z.object({ location_code: z.string(), price_per_hour: Rate, spot_price: Rate })).nullish(),
  currency: z.string().nullish(),
});
type InstanceType = z.infer<typeof InstanceType>;
const LocationStock = z.object({ location_code: z.string(), availabilities: z.array(z.string()) });
const VolumeType = z.object({
  type: z.string(),
  price: z.object({ price_per_month_per_gb: Rate, currency: z.string().nullish() }).nullish(),
});

/** The OS volume that a machine is ordered with, which is billed apart from it. */
interface Disk {
  gb: number;
  charge: Charge;
}

const DEFAULT_DISK_GB = 100;
const SMALLEST_DISK_GB = 50;
const HOURS_A_MONTH = 730;

export async function listOffers(api: VerdaApi, market: Market, wantedDiskGb = DEFAULT_DISK_GB): Promise<Offer[]> {
  const [typeRows, stockRows, disk] = await Promise.all([
    api.call('GET', '/instance-types', Rows, { query: { currency: 'usd' } }),
    // Spot has a stock of its own.
    api.call('GET', '/instance-availability', Rows, market === 'spot' ? { query: { is_spot: 'true' } } : {}),
    priceDisk(api, Math.max(wantedDiskGb, SMALLEST_DISK_GB)),
  ]);
  const types = api.rows.parse(typeRows, InstanceType);
  const stock = api.rows.parse(stockRows, LocationStock);

  return types.flatMap((type) => {
    const locations = stock.filter(({ availabilities }) => availabilities.includes(type.instance_type));
    // A type that is sold out everywhere is still listed, as unavailable.
    const codes = locations.length > 0 ? locations.map(({ location_code }) => location_code) : [null];
    return codes.map((code) => {
      const onDemand = toOffer(type, code, disk, 'price_per_hour');
      return market === 'spot' ? withFixedSpotPrice(toOffer(type, code, disk, 'spot_price'), onDemand) : onDemand;
    });
  });
}

async function priceDisk(api: VerdaApi, gb: number): Promise<Disk> {
  const volumeTypes = api.rows.parse(await api.call('GET', '/volume-types', Rows), VolumeType);
  const price = volumeTypes.find(({ type }) => type === 'NVMe')?.price;
  return { gb, charge: [inUsd(price?.price_per_month_per_gb, price?.currency), gb / HOURS_A_MONTH] };
}

function toOffer(
  type: InstanceType,
  location: string | null,
  disk: Disk,
  priceField: 'price_per_hour' | 'spot_price',
): Offer {
  const gpuCount = type.gpu?.number_of_gpus ?? 0;
  const allGpusGb = type.gpu_memory?.size_in_gigabytes ?? 0;
  const locationPrice = type.location_prices?.find(({ location_code }) => location_code === location);
  const rate = (locationPrice ?? type)[priceField];
  return {
    provider: 'verda',
    instance_type: type.instance_type,
    region: location,
    gpu: gpuCount ? gpuModel(type.model ?? '') : null,
    gpu_count: gpuCount,
    gpu_memory: gpuCount ? toMib(allGpusGb / gpuCount) : null,
    cpu: type.cpu.number_of_cores,
    memory: toMib(type.memory?.size_in_gigabytes),
    disk_gb: disk.gb,
    price_usd_per_hour: hourlyPrice([inUsd(rate, type.currency), 1], disk.charge),
    available: location !== null,
  };
}

/** A rate in another currency counts as unknown. */
function inUsd(rate: number | null | undefined, currency: string | null | undefined): number | null | undefined {
  return (currency ?? 'usd').toLowerCase() === 'usd' ? rate : null;
}

const toMib = (gb: number | null | undefined): number | null => (gb ? Math.round(gb * 1024) : null);
