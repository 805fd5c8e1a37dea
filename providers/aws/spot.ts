import type { _InstanceType } from '@aws-sdk/client-ec2';
import type { NoticeSource } from '../../contract/machine';
import type { PriceStep } from '../../contract/market';
import { Rate } from '../kit/price';
import { allPagesByToken } from '../kit/sdk/replies';
import { METADATA_ORIGIN } from '../kit/spot';
import type { Api } from './api';

/** From this time on, a type costs this much in one zone. */
export interface SpotRate extends PriceStep {
  type: string;
  zone: string;
}

export const describeNotice = (origin = METADATA_ORIGIN): NoticeSource => ({
  url: `${origin}/latest/meta-data/spot/instance-action`,
  header: 'X-aws-ec2-metadata-token: ',
  token: { url: `${origin}/latest/api/token`, header: 'X-aws-ec2-metadata-token-ttl-seconds: 60' },
  pattern: '"action"',
  seconds: 120,
});

/** For each type and zone, the rate that held at `since` and each change after it, oldest first. */
export async function readSpotRates(api: Api, region: string, types: string[], since: number): Promise<SpotRate[]> {
  const query = {
    InstanceTypes: types as _InstanceType[],
    ProductDescriptions: ['Linux/UNIX'],
    StartTime: new Date(since),
  };
  const entries = await allPagesByToken(async (NextToken) => {
    const page = await api.read(region, (ec2, options) =>
      ec2.describeSpotPriceHistory({ ...query, NextToken }, options),
    );
    return { items: page.SpotPriceHistory ?? [], next: page.NextToken };
  });
  const rates = entries.flatMap(({ InstanceType: type, AvailabilityZone: zone, SpotPrice, Timestamp }) => {
    const usdPerHour = Rate.parse(SpotPrice);
    return type && zone && usdPerHour && Timestamp ? { type, zone, usdPerHour, from: Timestamp.getTime() } : [];
  });
  return rates.sort((a, b) => a.from - b.from);
}

/** One type's rate over time, in whichever of these zones was the dearest at each moment. */
export function dearestZoneSteps(rates: SpotRate[]): PriceStep[] {
  const byZone = new Map<string, number>();
  return rates.map(({ zone, from, usdPerHour }) => ({
    from,
    usdPerHour: Math.max(...byZone.set(zone, usdPerHour).values()),
  }));
}
