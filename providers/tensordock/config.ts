import { z } from 'zod';
import { type ApiKey, cloudName, sshPort, sshUser } from '../kit/fields';
import type { ProviderConfig } from '../provider';

export const Settings = z.strictObject({
  image: cloudName('The image. The default has GPU drivers and PyTorch.').default('ubuntu2404_ml_pytorch'),
  ssh_user: sshUser('user'),
  ssh_port: sshPort,
});
export type Settings = z.infer<typeof Settings>;

export type Config = ProviderConfig<ApiKey, Settings>;
