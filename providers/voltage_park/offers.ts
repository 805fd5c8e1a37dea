import { z } from 'zod';
import type { Offer } from '../../contract/offer';
import { gpuMemory, gpuModel } from '../kit/gpu';
import { hourlyPrice, Rate } from '../kit/price';
import { Rows } from '../kit/rows';
import type { VoltageParkApi } from './api';
import type { Settings } from './config';

/** A size of machine together with its operating system, as one location lists it. */
const Preset = z.object({
  id: z.string(),
  resources: z.object({
    vcpu_count: z.number(),
    ram_gb: z.number(),
    storage_gb: z.number(),
    gpus: z.record(z.string(), z.object({ count: z.number() })).nullish(),
  }),
  operating_system: z.string(),
  compute_rate_hourly: Rate,
  storage_rate_hourly: Rate,
  available_vms: z.number(),
});
type Preset = z.infer<typeof Preset>;
const Location = z.object({ available_presets: Rows });
const HasId = z.object({ id: z.string() });

export async function listOffers(api: VoltageParkApi, settings: Settings): Promise<Offer[]> {
  const rows = await listPresetRows(api);
  const presets = keepBestSystem(api.rows.parse(rows, Preset), settings.operating_system);
  const unreadableRows = rows.filter((row) => !Preset.safeParse(row).success);
  const idsWithUnreadableListing = new Set(unreadableRows.map((row) => HasId.safeParse(row).data?.id));

  const distinct = new Map(presets.map((preset) => [preset.id, preset]));
  return [...distinct.values()].map((preset) => {
    const listings = presets.filter(({ id }) => id === preset.id);
    const offer = toOffer(preset, listings);
    // The order could land at the location whose listing was skipped, at a price that we do not know.
    return idsWithUnreadableListing.has(preset.id) ? { ...offer, price_usd_per_hour: null } : offer;
  });
}

export async function isInStock(api: VoltageParkApi, offer: Offer): Promise<boolean> {
  const presets = api.rows.parse(await listPresetRows(api), Preset);
  return presets.some((preset) => preset.id === offer.instance_type && preset.available_vms > 0);
}

/** A preset appears once for each location that lists it. */
async function listPresetRows(api: VoltageParkApi): Promise<unknown[]> {
  const locations = await api.listAll('/virtual-machines/instant/locations', z.unknown());
  return api.rows.parse(locations, Location).flatMap((location) => location.available_presets);
}

/** TensorML is the system made for GPU work, so Ubuntu is offered only on hardware that does not come with it. */
function keepBestSystem(presets: Preset[], wanted: string | undefined): Preset[] {
  if (wanted) return presets.filter((preset) => preset.operating_system.toLowerCase() === wanted.toLowerCase());

  const describeHardware = (preset: Preset) => JSON.stringify(preset.resources);
  const tensorMl = presets.filter((preset) => preset.operating_system.startsWith('TensorML'));
  const ubuntu = presets.filter((preset) => preset.operating_system.startsWith('Ubuntu'));
  const hardwareWithTensorMl = new Set(tensorMl.map(describeHardware));
  return [...tensorMl, ...ubuntu.filter((preset) => !hardwareWithTensorMl.has(describeHardware(preset)))];
}

function toOffer({ id, resources }: Preset, listings: Preset[]): Offer {
  const gpus = Object.entries(resources.gpus ?? {}).map(([name, { count }]) => ({ name, count }));
  const gpu = gpus.find(({ count }) => count > 0) ?? { name: '', count: 0 };
  return {
    provider: 'voltage_park',
    instance_type: id,
    region: null,
    gpu: gpuModel(gpu.name),
    gpu_count: gpu.count,
    gpu_memory: gpuMemory(gpu.name),
    cpu: resources.vcpu_count,
    memory: resources.ram_gb * 1024,
    disk_gb: resources.storage_gb,
    price_usd_per_hour: highestPrice(listings),
    available: listings.some((each) => each.available_vms > 0),
  };
}

/** An order cannot choose among the locations that list a preset, so it may cost as much as the dearest of them. */
function highestPrice(listings: Preset[]): number | null {
  const prices = listings.map((each) => hourlyPrice([each.compute_rate_hourly, 1], [each.storage_rate_hourly, 1]));
  return prices.every((price) => price !== null) ? Math.max(...prices) : null;
}
