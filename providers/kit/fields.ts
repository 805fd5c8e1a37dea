// The fields that several clouds' credentials and settings share.
import { z } from 'zod';

const VISIBLE_ASCII = /^[\x21-\x7e]+$/;
const LINUX_USER_NAME = /^[a-z_][a-z0-9_-]{0,31}$/;

/** A credential that travels in a header. The spaces and line ends that pasting adds are removed. */
export const token = (description: string): z.ZodString =>
  z.string().trim().regex(VISIBLE_ASCII, 'must be one token, with no spaces inside').describe(description);

/** The credentials of a cloud that needs nothing but one key. */
export const ApiKey = z.strictObject({ api_key: token('The API key or token.') });
export type ApiKey = z.infer<typeof ApiKey>;

/** For every cloud whose API gives an address but no port. */
export const sshPort = z.int().min(1).max(65535).default(22).describe('The port on which the image runs SSH.');

/** A name that the cloud defines, such as an image's. */
export const cloudName = (description: string): z.ZodString => z.string().trim().min(1).describe(description);

/** For clouds whose images differ in the account that takes the SSH key. */
export const sshUser = (defaultUser: string): z.ZodDefault<z.ZodString> =>
  z
    .string()
    .trim()
    .regex(LINUX_USER_NAME, 'must be a Linux user name, such as ubuntu')
    .default(defaultUser)
    .describe("The image's login user.");
