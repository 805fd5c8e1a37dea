import { z } from 'zod';
import { type ApiKey, cloudName, sshPort, sshUser } from '../kit/fields';
import type { ProviderConfig } from '../provider';

export const Settings = z.strictObject({
  image_family: cloudName('An image family. Left out, the newest Lambda Stack, which has GPU drivers.').optional(),
  ssh_user: sshUser('ubuntu'),
  ssh_port: sshPort,
});
export type Settings = z.infer<typeof Settings>;

export type Config = ProviderConfig<ApiKey, Settings>;
