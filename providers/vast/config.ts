import { z } from 'zod';
import { imageSetting, minCudaSetting } from '../kit/container';
import type { ApiKey } from '../kit/fields';
import type { ProviderConfig } from '../provider';

export const Settings = z.strictObject({
  trust: z
    .enum(['data_centers', 'verified_hosts', 'any_host'])
    .default('data_centers')
    .describe(
      "Whose hosts to rent. A host's owner can read all that runs on it. data_centers: only data centres that Vast.ai " +
        "has verified. verified_hosts: also tested machines in people's homes. any_host: untested ones too.",
    ),
  image: imageSetting('nvidia/cuda:12.8.1-devel-ubuntu24.04'),
  min_cuda_version: minCudaSetting,
  min_reliability: z.number().min(0).max(1).default(0.95).describe("The lowest of Vast.ai's scores to accept, 0 to 1."),
  min_host_days: z
    .number()
    .min(0)
    .default(7)
    .describe('For how many more days a host must be on offer. Its machines are stopped when that time ends.'),
  max_traffic_usd_per_gb: z
    .number()
    .min(0)
    .default(0.02)
    .describe('The most that a host may charge for a GB in or out. Traffic is in no hourly price or spend limit.'),
});
export type Settings = z.infer<typeof Settings>;

export type Config = ProviderConfig<ApiKey, Settings>;
