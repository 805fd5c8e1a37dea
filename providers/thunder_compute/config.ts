import { z } from 'zod';
import { type ApiKey, cloudName, sshUser } from '../kit/fields';
import type { ProviderConfig } from '../provider';

export const Settings = z.strictObject({
  template: cloudName('The template or snapshot to start from. `base` has CUDA and PyTorch.').default('base'),
  ssh_user: sshUser('ubuntu'),
});
export type Settings = z.infer<typeof Settings>;

export type Config = ProviderConfig<ApiKey, Settings>;
