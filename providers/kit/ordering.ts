import type { Offer } from '../../contract/offer';
import { ProviderError } from '../provider';

/** Renting takes some clouds far longer than any other call, and giving up early leaves the outcome unknown. */
export const ORDER_TIMEOUT_MS = 60_000;

const WORDS_FOR_QUOTA = /quota|balance|credit|funds|need at least|limit (reached|exceeded)/i;

export const soldOut = (offer: Offer): ProviderError =>
  new ProviderError('no_capacity', `${offer.instance_type} is sold out.`);

/**
 * Gives the error to throw for a failed order, at a cloud that has no known codes for its refusals. A refusal is about
 * quota if its words say so, and about capacity if a new look at the stock finds none.
 */
export async function classifyRefusal(error: unknown, isInStock: () => Promise<boolean>): Promise<unknown> {
  const isUnexplainedRefusal = error instanceof ProviderError && error.kind === 'invalid';
  if (!isUnexplainedRefusal) return error;
  if (WORDS_FOR_QUOTA.test(error.message)) return new ProviderError('quota', error.message);
  // If the stock cannot be read, the refusal stands as it came.
  const mayBeInStock = await isInStock().catch(() => true);
  return mayBeInStock ? error : new ProviderError('no_capacity', error.message);
}

/**
 * Wraps a script for clouds that take cloud-init as an object and write the YAML themselves. It travels as base64 in
 * one line, so that nothing depends on how they quote.
 */
export function scriptAsCloudInit(script: string): { runcmd: string[] } {
  const encoded = Buffer.from(script).toString('base64');
  return { runcmd: [`f=$(mktemp) && echo ${encoded} | base64 -d >$f && sh $f; rm -f $f`] };
}
