import type { Offer } from '../../../contract/offer';
import type { Provider } from '../../provider';

/** How long a cloud's types and list prices are kept. They rarely change, and take many calls to read. */
export const CATALOG_FRESH_MS = 6 * 3_600_000;
/** Where a cloud changes its spot prices at most daily. */
export const SPOT_PRICES_FRESH_MS = 3_600_000;
/** The month by which clouds turn a disk's monthly price into an hourly one. */
export const HOURS_A_MONTH = 730;

const DEFAULT_DISK_GB = 100;
/** What the default images need. Those with GPU drivers are far larger. */
const SMALLEST_DISK_GB = { withGpu: 100, withoutGpu: 30 };

export function chooseDiskGb(askedGb: number | undefined, hasGpu: boolean): number {
  const smallestGb = hasGpu ? SMALLEST_DISK_GB.withGpu : SMALLEST_DISK_GB.withoutGpu;
  return Math.max(Math.ceil(askedGb ?? DEFAULT_DISK_GB), smallestGb);
}

export type Catalog = Required<Pick<Provider, 'offers' | 'spotOffers'>>;

/** Makes a provider's `offers` from a function that reads those of one region. Regions are read side by side. */
export function offersAcross(
  regions: string[],
  offersIn: (region: string, diskGb?: number) => Promise<Offer[]>,
): (diskGb?: number) => Promise<Offer[]> {
  return async (diskGb) => {
    const byRegion = await Promise.all(regions.map((region) => offersIn(region, diskGb)));
    return byRegion.flat();
  };
}
