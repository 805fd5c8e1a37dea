import { z } from 'zod';
import { type ApiKey, cloudName, sshPort, sshUser } from '../kit/fields';
import type { ProviderConfig } from '../provider';

export const Settings = z.strictObject({
  operating_system: cloudName('Offer only presets with this system. Left out, TensorML, or else Ubuntu.').optional(),
  ssh_user: sshUser('user'),
  ssh_port: sshPort,
});
export type Settings = z.infer<typeof Settings>;

export type Config = ProviderConfig<ApiKey, Settings>;
