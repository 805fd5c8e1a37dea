import { z } from 'zod';
import { sshPort, sshUser, token } from '../kit/fields';
import { regionsSetting } from '../kit/sdk/regions';
import type { ProviderConfig } from '../provider';

const guid = (description: string) =>
  z
    .string()
    .trim()
    .toLowerCase()
    .regex(/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/, 'must be a GUID: 32 hex digits in five groups')
    .describe(description);

const urn = (usual: string, description: string) =>
  z
    .string()
    .trim()
    .regex(/^[\w.-]+(:[\w.-]+){3}$/, 'must be publisher:offer:sku:version')
    .default(usual)
    .describe(description);

export const Credentials = z.strictObject({
  tenant_id: z
    .string()
    .trim()
    .toLowerCase()
    .regex(/^[a-z0-9][a-z0-9.-]*$/, "must be the directory's GUID or its domain name")
    .describe('The directory (tenant) id.'),
  client_id: guid('The application (client) id of a service principal.'),
  client_secret: token("The client secret's value, not its id."),
  subscription_id: guid('The subscription that pays.'),
});

export const Settings = z.strictObject({
  // The portal shows `East US 2` for `eastus2`.
  regions: regionsSetting(/^[a-z][a-z0-9 ]*$/, ['eastus'], 'The regions to rent in.').overwrite((names) => [
    ...new Set(names.map((name) => name.replaceAll(' ', ''))),
  ]),
  image: urn('microsoft-dsvm:ubuntu-hpc:2204:latest', 'The image for GPU machines, as publisher:offer:sku:version.'),
  cpu_image: urn('Canonical:ubuntu-24_04-lts:server:latest', 'The same, for machines with no GPU.'),
  ssh_user: sshUser('ubuntu'),
  ssh_port: sshPort,
});

export type Settings = z.infer<typeof Settings>;
export type Config = ProviderConfig<z.infer<typeof Credentials>, Settings>;
