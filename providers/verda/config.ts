import { z } from 'zod';
import { cloudName, sshPort, sshUser, token } from '../kit/fields';
import type { ProviderConfig } from '../provider';

export const Credentials = z.strictObject({
  client_id: token('The client id of a set of cloud API credentials.'),
  client_secret: token('Its client secret.'),
});
export type Credentials = z.infer<typeof Credentials>;

export const Settings = z.strictObject({
  image: cloudName('The image of GPU machines. Left out, Ubuntu 24.04 or older, with CUDA.').optional(),
  cpu_image: cloudName('The image of machines with no GPU. Left out, Ubuntu 24.04 or older.').optional(),
  ssh_user: sshUser('root'),
  ssh_port: sshPort,
});
export type Settings = z.infer<typeof Settings>;

export type Config = ProviderConfig<Credentials, Settings>;
