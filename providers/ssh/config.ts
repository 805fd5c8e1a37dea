import { createPrivateKey } from 'node:crypto';
import { isIP } from 'node:net';
import { utils } from 'ssh2';
import { z } from 'zod';
import { errorMessage } from '../../contract/errors';
import { normalizePublicKey } from '../../machine/ssh/public-key';
import { sshPort } from '../kit/fields';

const SEND_WHOLE_FILE = 'Send the whole text of the key file, from its BEGIN line to its END line.';
const KEY_IS_ENCRYPTED =
  'this key is encrypted with a passphrase. Make one without for this service: `ssh-keygen -t ed25519 -N ""`.';

/** Reads a private key, however it was pasted. No refusal repeats the input. */
function normalizePrivateKey(input: string): string {
  // Pasting turns line ends into spaces or into a written \n, so the lines are made anew below.
  const text = input.replace(/\\[rn]/g, ' ').replace(/\s+/g, ' ');
  if (/BEGIN ENCRYPTED|Proc-Type: ?4, ?ENCRYPTED/.test(text)) throw new Error(KEY_IS_ENCRYPTED);
  if (text.includes('PuTTY-User-Key-File')) throw new Error('this is a PuTTY key. Export it in OpenSSH format first.');
  const hasPublicKey = /(ssh|ecdsa)-[\w@.-]+ AAAA|BEGIN [\w ]*PUBLIC KEY/.test(text);
  if (hasPublicKey && !text.includes('PRIVATE KEY')) {
    throw new Error('this is a public key. Send the file of the same name without .pub.');
  }
  const [, kind, body = ''] = /BEGIN ((?:\w+ )?PRIVATE KEY) ?-+([^-]*)-+ ?END/.exec(text) ?? [];
  if (!kind) throw new Error(`this is not a whole private key. ${SEND_WHOLE_FILE}`);

  const lines = body.replaceAll(' ', '').replace(/.{1,64}/g, '$&\n');
  const pem = `-----BEGIN ${kind}-----\n${lines}-----END ${kind}-----\n`;
  const key = kind === 'PRIVATE KEY' ? fromPkcs8(pem) : pem;
  const parsed = utils.parseKey(key);
  if (parsed instanceof Error && /encrypted/i.test(parsed.message)) throw new Error(KEY_IS_ENCRYPTED);
  if (parsed instanceof Error || !parsed?.isPrivateKey()) {
    throw new Error(
      `this key is damaged, or is not an ed25519, ECDSA or RSA key as ssh-keygen writes it. ${SEND_WHOLE_FILE}`,
    );
  }
  return key;
}

/** ssh2 reads only the older PEM forms. */
function fromPkcs8(pem: string): string {
  try {
    const key = createPrivateKey(pem);
    return key.export({ format: 'pem', type: key.asymmetricKeyType === 'ec' ? 'sec1' : 'pkcs1' }).toString();
  } catch {
    return pem;
  }
}

/** A text field that is stored as `normalize` gives it, and refused with whatever that throws. */
const pastedKey = (normalize: (input: string) => string, description: string) =>
  z
    .string()
    .describe(description)
    .transform((input, context) => {
      try {
        return normalize(input);
      } catch (error) {
        context.addIssue({ code: 'custom', message: errorMessage(error).replace(/^public_key: /, '') });
        return z.NEVER;
      }
    });

export const Credentials = z.strictObject({
  private_key: pastedKey(normalizePrivateKey, 'A private key with no passphrase that logs in to every host.'),
});
export type Credentials = z.infer<typeof Credentials>;

const Host = z.strictObject({
  name: z
    .string()
    .trim()
    .regex(/^\w[\w.-]{0,63}$/, 'must be at most 64 letters, digits, dots, dashes and underscores')
    .describe('Its instance_type.'),
  host: z
    .string()
    .trim()
    .overwrite((host) => host.replace(/^\[(.*)\]$/, '$1').toLowerCase())
    .refine((host) => isIP(host) > 0 || /^\w[\w.-]*$/.test(host), 'must be a name or an address, with no user or port')
    .describe('An address that the service and its callers both reach.'),
  port: sshPort.describe('Its SSH port.'),
  user: z
    .string()
    .trim()
    .regex(/^\w[\w.@-]{0,63}$/, 'must be a login name')
    .describe('The account that leases use.'),
  host_public_key: pastedKey(normalizePublicKey, "The text of the host's /etc/ssh/ssh_host_ed25519_key.pub."),
  price_usd_per_hour: z.number().min(0).default(0).describe('What it counts as costing.'),
});
export type Host = z.infer<typeof Host>;

export const Settings = z.strictObject({
  hosts: z
    .array(Host)
    .max(100)
    .refine(
      (hosts) => new Set(hosts.map(({ name }) => name.toLowerCase())).size === hosts.length,
      'two hosts have the same name',
    )
    .default([])
    .describe('Each is {name, host, port, user, host_public_key, price_usd_per_hour?}.'),
});
export type Settings = z.infer<typeof Settings>;
