/** Hides secrets in a job's output, byte for byte, so that offsets stay true. */

import { quote } from '../shell';

const STAR = 0x2a;

/** Each secret as it is, without the last line end that `$(cat key)` drops, and as a shell quotes it. */
export function secretSpellings(secrets: string[]): Buffer[] {
  const spellings = new Set<string>();
  for (const text of secrets.flatMap((secret) => [secret, secret.trim()])) {
    if (text === '') continue;
    const insideQuotes = quote(text).slice(1, -1);
    spellings.add(text).add(insideQuotes);
  }
  return [...spellings].map((text) => Buffer.from(text));
}

export function maskSecrets(bytes: Buffer, secrets: Buffer[]): Buffer {
  const result = Buffer.from(bytes);
  for (const secret of secrets) {
    // Matches may overlap, and each byte is filled only once.
    let maskedUpTo = 0;
    for (let at = bytes.indexOf(secret); at >= 0; at = bytes.indexOf(secret, at + 1)) {
      result.fill(STAR, Math.max(at, maskedUpTo), at + secret.length);
      maskedUpTo = at + secret.length;
    }
  }
  return result;
}

/** How many of the last bytes could be the start of a secret that is still being written. */
export function partialSecretLength(bytes: Buffer, secrets: Buffer[]): number {
  let longest = 0;
  for (const secret of secrets) {
    for (let length = Math.min(secret.length - 1, bytes.length); length > longest; length--) {
      if (bytes.compare(secret, 0, length, bytes.length - length) === 0) longest = length;
    }
  }
  return longest;
}
