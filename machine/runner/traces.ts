/** Finds a secret in a text without having the secret, so that it can be masked after the service has forgotten it. */

import { createHash } from 'node:crypto';
import type { SecretTrace } from '../../contract/variables';

const MULTIPLIER = 16_777_619;

const digest = (bytes: Buffer): string => createHash('sha256').update(bytes).digest('base64');
const extendSum = (sum: number, byte: number): number => (Math.imul(sum, MULTIPLIER) + byte) | 0;

export const toTrace = (secret: Buffer): SecretTrace => ({
  length: secret.length,
  sum: secret.reduce(extendSum, 0),
  sha256: digest(secret),
});

/** The secrets that occur in `bytes`. It makes one pass for each length, and hashes only where the rolling sum fits. */
export function findTracedSecrets(bytes: Buffer, traces: SecretTrace[]): Buffer[] {
  const lengths = new Set(traces.map(({ length }) => length));
  return [...lengths].flatMap((length) =>
    findOfLength(
      bytes,
      length,
      traces.filter((trace) => trace.length === length),
    ),
  );
}

function findOfLength(bytes: Buffer, length: number, traces: SecretTrace[]): Buffer[] {
  const found: Buffer[] = [];
  let wanted = traces;
  let sums = new Set(wanted.map(({ sum }) => sum));
  let weightOfLeavingByte = 1;
  for (let count = 0; count < length; count++) weightOfLeavingByte = Math.imul(weightOfLeavingByte, MULTIPLIER);

  let sum = 0;
  for (let end = 1; end <= bytes.length; end++) {
    const leavingByte = end > length ? (bytes[end - length - 1] ?? 0) : 0;
    sum = (extendSum(sum, bytes[end - 1] ?? 0) - Math.imul(leavingByte, weightOfLeavingByte)) | 0;
    if (end < length || !sums.has(sum)) continue;
    const candidate = bytes.subarray(end - length, end);
    const sha256 = digest(candidate);
    if (!wanted.some((trace) => trace.sha256 === sha256)) continue;
    found.push(candidate);
    wanted = wanted.filter((trace) => trace.sha256 !== sha256);
    sums = new Set(wanted.map((trace) => trace.sum));
  }
  return found;
}
