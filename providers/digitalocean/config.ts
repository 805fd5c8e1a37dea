import { z } from 'zod';
import { type ApiKey, cloudName, sshPort, sshUser } from '../kit/fields';
import type { ProviderConfig } from '../provider';

export const Settings = z.strictObject({
  image: cloudName('The image of GPU machines. Left out, the AI/ML image that suits the size.').optional(),
  cpu_image: cloudName('The image of machines with no GPU.').default('ubuntu-24-04-x64'),
  ssh_user: sshUser('root'),
  ssh_port: sshPort,
});
export type Settings = z.infer<typeof Settings>;

export type Config = ProviderConfig<ApiKey, Settings>;
