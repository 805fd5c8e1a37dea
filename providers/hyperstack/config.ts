import { z } from 'zod';
import { type ApiKey, cloudName, sshPort, sshUser } from '../kit/fields';
import type { ProviderConfig } from '../provider';

export const Settings = z.strictObject({
  environment_name: cloudName('The environment to rent in. It fixes the region.').default('default-CANADA-1'),
  image: cloudName('The image of GPU machines. Left out, Ubuntu 24.04 or older, with CUDA.').optional(),
  cpu_image: cloudName('The image of machines with no GPU. Left out, Ubuntu 24.04 or older.').optional(),
  ssh_user: sshUser('ubuntu'),
  ssh_port: sshPort,
});
export type Settings = z.infer<typeof Settings>;

export type Config = ProviderConfig<ApiKey, Settings>;
