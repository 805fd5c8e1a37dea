import { z } from 'zod';
import type { Market } from '../../contract/offer';
import { Pace } from '../kit/pace';
import { Rate } from '../kit/price';
import { exchange, retryAfterMs } from '../kit/sdk/exchange';
import { allPagesByToken, parseJson, requireField } from '../kit/sdk/replies';
import { ProviderError } from '../provider';
import type { Config } from './config';

const PRICE_LIST_URL = 'https://prices.azure.com/api/retail/prices';
/** A region's whole list has many thousand items, and a filter may have only so many terms. */
const SIZES_A_CALL = 10;
const INTERVAL_MS = 200;
const NOT_PLAIN_LINUX = /Windows|Dedicated|Cloud ?Services|Low Priority/;

const optionalText = z.string().catch('');
const Item = z.object({
  armSkuName: optionalText,
  skuName: optionalText,
  productName: optionalText,
  meterName: optionalText,
  unitOfMeasure: optionalText,
  retailPrice: Rate,
});
const Page = z.object({ Items: z.array(Item), NextPageLink: z.string().nullish() });
type Item = z.infer<typeof Item>;

function highestRatesBy(items: Item[], key: 'armSkuName' | 'skuName'): Map<string, number> {
  const rates = new Map<string, number>();
  for (const item of items) {
    if (item.retailPrice) rates.set(item[key], Math.max(item.retailPrice, rates.get(item[key]) ?? 0));
  }
  return rates;
}

/** The public price list, which takes no login and has no SDK. */
export function openPriceList({ baseUrl, paceScale }: Config) {
  const pace = new Pace(INTERVAL_MS * paceScale);

  function readItems(region: string, wanted: string): Promise<Item[]> {
    const filter = `priceType eq 'Consumption' and armRegionName eq '${region}' and ${wanted}`;
    return allPagesByToken(async (next) => {
      await pace.turn(true);
      const search = next ? new URL(next).search : `?$filter=${encodeURIComponent(filter)}`;
      const { status, headers, text } = await exchange(PRICE_LIST_URL + search, {}, baseUrl);
      if (status === 429) {
        const waitMs = retryAfterMs(headers);
        pace.pause(waitMs * paceScale);
        throw new ProviderError('retry_later', 'The price list is limiting our calls (HTTP 429).', waitMs);
      }
      if (status !== 200) throw new ProviderError('unavailable', `The price list answered HTTP ${status}.`);
      const page = requireField(Page.safeParse(parseJson(text)).data, 'prices');
      return { items: page.Items, next: page.NextPageLink };
    });
  }

  return {
    /** Dollars an hour for Linux, by size. */
    async machines(region: string, sizes: string[], market: Market): Promise<Map<string, number>> {
      const found: Item[] = [];
      for (let at = 0; at < sizes.length; at += SIZES_A_CALL) {
        const names = sizes.slice(at, at + SIZES_A_CALL).map((size) => `armSkuName eq '${size}'`);
        found.push(...(await readItems(region, `serviceName eq 'Virtual Machines' and (${names.join(' or ')})`)));
      }
      const isWanted = ({ productName, meterName }: Item): boolean =>
        !NOT_PLAIN_LINUX.test(`${productName} ${meterName}`) && /Spot/.test(meterName) === (market === 'spot');
      return highestRatesBy(found.filter(isWanted), 'armSkuName');
    },

    /** Dollars a month, by tier, such as `E10 LRS`. */
    async disks(region: string): Promise<Map<string, number>> {
      const found = await readItems(region, "productName eq 'Standard SSD Managed Disks'");
      const monthly = found.filter((item) => /Month/.test(item.unitOfMeasure) && /Disks?$/.test(item.meterName));
      return highestRatesBy(monthly, 'skuName');
    },
  };
}
