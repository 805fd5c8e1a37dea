import { z } from 'zod';
import { imageSetting, minCudaSetting } from '../kit/container';
import type { ApiKey } from '../kit/fields';
import type { ProviderConfig } from '../provider';

export const Settings = z.strictObject({
  image: imageSetting('runpod/pytorch:1.0.2-cu1281-torch280-ubuntu2404'),
  min_cuda_version: minCudaSetting,
});
export type Settings = z.infer<typeof Settings>;

export type Config = ProviderConfig<ApiKey, Settings>;
