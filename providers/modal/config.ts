import { z } from 'zod';
import { token } from '../kit/fields';
import type { ProviderConfig } from '../provider';

const name = (description: string) =>
  z
    .string()
    .trim()
    .regex(/^[\w.-]{1,63}$/, 'must be up to 63 letters, digits, dashes, dots and underscores')
    .describe(description);

const image = (usual: string, description: string) =>
  z
    .string()
    .trim()
    .regex(/^\w[\w./:@-]*$/, `must be an image in a public registry, such as ${usual}`)
    .default(usual)
    .describe(description);

export const Credentials = z.strictObject({
  token_id: token('The token id.'),
  token_secret: token('The token secret.'),
});

export const Settings = z.strictObject({
  app: name('The Modal app that holds the sandboxes. It is made if missing.').default('merv-sandboxes'),
  environment: name("The Modal environment. By default, the workspace's own default.").optional(),
  image: image('nvidia/cuda:12.8.1-devel-ubuntu24.04', 'A Debian or Ubuntu image for GPU sandboxes.'),
  cpu_image: image('ubuntu:24.04', 'The same, for sandboxes with no GPU.'),
  queue_seconds: z.int().min(1).default(600).describe('How long a sandbox may wait for a worker.'),
});

export type Settings = z.infer<typeof Settings>;
export type Config = ProviderConfig<z.infer<typeof Credentials>, Settings>;
