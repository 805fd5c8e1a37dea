import { createCipheriv, createDecipheriv, createHmac, hkdfSync, randomBytes, timingSafeEqual } from 'node:crypto';

// All of these are part of the stored format. A sealed value is the prefix, then nonce, tag and ciphertext in base64url.
const FORMAT_PREFIX = '1.';
const CIPHER = 'aes-256-gcm';
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const SIGNATURE_HEX_DIGITS = 32;

/** Encrypts and signs with keys derived from the master key. */
export class Sealer {
  private readonly cipherKey: Buffer;
  private readonly signingKey: Buffer;

  constructor(masterKey: string) {
    const deriveKey = (purpose: string): Buffer =>
      Buffer.from(hkdfSync('sha256', masterKey, 'merv-sandboxes', purpose, KEY_BYTES));
    this.cipherKey = deriveKey('sealing');
    this.signingKey = deriveKey('signing');
  }

  /** `owner` names the row, so that a sealed value copied into another row does not open. */
  seal(value: unknown, owner: string): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.cipherKey, nonce).setAAD(Buffer.from(owner));
    const ciphertext = Buffer.concat([cipher.update(JSON.stringify(value)), cipher.final()]);
    return FORMAT_PREFIX + Buffer.concat([nonce, cipher.getAuthTag(), ciphertext]).toString('base64url');
  }

  /** Throws if the value was changed, or was sealed for another owner or with another master key. */
  open<T>(sealed: string, owner: string): T {
    const bytes = Buffer.from(sealed.slice(FORMAT_PREFIX.length), 'base64url');
    const nonce = bytes.subarray(0, NONCE_BYTES);
    const tag = bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES);
    const ciphertext = bytes.subarray(NONCE_BYTES + TAG_BYTES);
    const decipher = createDecipheriv(CIPHER, this.cipherKey, nonce).setAAD(Buffer.from(owner)).setAuthTag(tag);
    const json = Buffer.concat([decipher.update(ciphertext), decipher.final()]).toString();
    return JSON.parse(json) as T;
  }

  /** A keyed digest: it tells values apart, and cannot be forged or used to guess them. Key order does not matter. */
  sign(...values: unknown[]): string {
    const digest = createHmac('sha256', this.signingKey).update(JSON.stringify(values, sortKeys)).digest('hex');
    return digest.slice(0, SIGNATURE_HEX_DIGITS);
  }

  verify(signature: string, ...values: unknown[]): boolean {
    const given = Buffer.from(signature);
    const expected = Buffer.from(this.sign(...values));
    return given.length === expected.length && timingSafeEqual(given, expected);
  }
}

/** A replacer for `JSON.stringify` that writes every object's keys in one order. */
function sortKeys(_key: string, value: unknown): unknown {
  const isObject = typeof value === 'object' && value !== null && !Array.isArray(value);
  if (!isObject) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}
