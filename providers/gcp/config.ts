import { createPrivateKey } from 'node:crypto';
import { z } from 'zod';
import { cloudName, sshPort, sshUser } from '../kit/fields';
import { regionsSetting } from '../kit/sdk/regions';
import { parseJson } from '../kit/sdk/replies';
import type { ProviderConfig } from '../provider';

const projectId = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^([a-z0-9.-]+:)?[a-z][a-z0-9-]+$/, "must be a project's id, such as my-project-123");

const resourceName = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/, 'must be a bare name, such as default');

function isRsaKey(pem: string): boolean {
  try {
    return createPrivateKey(pem).asymmetricKeyType === 'rsa';
  } catch {
    return false;
  }
}

/** All that is kept of a key file. Its `token_uri` is dropped, so that a file cannot say where we call. */
const KeyFile = z.object({
  project_id: projectId,
  client_email: z.string().trim().includes('@'),
  private_key: z
    .string()
    // A key that has passed through a shell or a variable often has its line ends escaped twice.
    .overwrite((pem) => pem.replace(/(\\r|\r)?(\\n|\n)/g, '\n').trim())
    .refine(isRsaKey),
});

const KeyFileText = z
  .string()
  .trim()
  .superRefine((text, context) => {
    const { error } = KeyFile.safeParse(parseJson(text));
    if (!error) return;
    const fields = error.issues.flatMap((issue) => issue.path).join(', ');
    const fault = fields ? `this has no usable ${fields}` : 'this is not a JSON object';
    context.addIssue({ code: 'custom', message: `must be the whole of a service account's key file, but ${fault}` });
  })
  .overwrite((text) => JSON.stringify(KeyFile.safeParse(parseJson(text)).data ?? text));

const isObject = (value: unknown): value is object => typeof value === 'object' && value !== null;

/** Whether the key file itself was given as the credentials, and not as their `service_account_json` field. */
function isBareKeyFile(value: unknown): boolean {
  if (typeof value === 'string') return true;
  return isObject(value) && ['type', 'private_key', 'client_email'].some((field) => field in value);
}

export const Credentials = z.preprocess(
  (given) => (isBareKeyFile(given) ? { service_account_json: given } : given),
  z.strictObject({
    service_account_json: z
      .preprocess((file) => (isObject(file) ? JSON.stringify(file) : file), KeyFileText)
      .describe("A service account's JSON key file, whole."),
  }),
);

export const Settings = z.strictObject({
  project_id: projectId.optional().describe("The project to rent in. By default, the key file's."),
  zones: regionsSetting(/^[a-z]+-[a-z]+\d+-[a-z]$/, ['us-central1-a'], 'The zones to rent in.'),
  network: resourceName.default('default').describe('The VPC network.'),
  subnetwork: resourceName.optional().describe('For a network in custom mode: a name that it has in each region.'),
  image: cloudName('The image or image family for GPU machines.').default(
    'projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2204-nvidia-580',
  ),
  cpu_image: cloudName('The same, for machines with no GPU.').default(
    'projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64',
  ),
  ssh_user: sshUser('ubuntu'),
  ssh_port: sshPort,
});

export type Settings = z.infer<typeof Settings>;
export type Config = ProviderConfig<z.infer<typeof Credentials>, Settings>;

export const parseKeyFile = ({ credentials }: Config): z.infer<typeof KeyFile> =>
  KeyFile.parse(parseJson(credentials.service_account_json));

export const regionOfZone = (zone: string): string => zone.replace(/-[a-z]$/, '');
