import { z } from 'zod';
import { cloudName, sshPort, sshUser, token } from '../kit/fields';
import { regionsSetting } from '../kit/sdk/regions';
import type { ProviderConfig } from '../provider';

export const TEMPORARY_KEYS_REFUSED =
  'Temporary keys expire within hours, and a machine that outlived them could not be deleted. ' +
  'Use the access key of an IAM user, with no session_token.';

/** AWS starts the id of every temporary key with ASIA. */
export function areTemporary(credentials: unknown): boolean {
  const { access_key_id, session_token } = Object(credentials);
  return Boolean(session_token) || /^\s*ASIA/.test(String(access_key_id));
}

export const Credentials = z.preprocess(
  (given, context) => {
    if (areTemporary(given)) context.addIssue({ code: 'custom', message: TEMPORARY_KEYS_REFUSED });
    return given;
  },
  z.strictObject({
    access_key_id: token("The id of an IAM user's access key."),
    secret_access_key: token('The secret access key.'),
  }),
);

/** An earlier release stored temporary keys too. They may still find and delete the machines that they rented. */
type StoredCredentials = z.infer<typeof Credentials> & { session_token?: string };

export const Settings = z.strictObject({
  regions: regionsSetting(/^[a-z]{2}(-[a-z]+)+-\d+$/, ['us-east-1'], 'The regions to rent in.'),
  subnet_ids: z
    .array(
      z
        .string()
        .trim()
        .regex(/^subnet-[0-9a-f]+$/, 'must be a subnet id, such as subnet-0a1b2c3d'),
    )
    .default([])
    .describe('Public subnets, one a region at most. A region with none uses its default VPC.'),
  image: cloudName('The name of the image for GPU machines. * matches anything, and the newest is taken.').default(
    'Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 22.04) *',
  ),
  image_owner: cloudName('The account that publishes image.').default('amazon'),
  cpu_image: cloudName('The same, for machines with no GPU.').default(
    'ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-*',
  ),
  cpu_image_owner: cloudName("The account that publishes cpu_image. Canonical's by default.").default('099720109477'),
  ssh_user: sshUser('ubuntu'),
  ssh_port: sshPort,
});

export type Settings = z.infer<typeof Settings>;
export type Config = ProviderConfig<StoredCredentials, Settings>;
