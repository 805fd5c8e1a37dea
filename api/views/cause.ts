import type { Offer } from '../../contract/offer';
import type { Cause } from '../../contract/usage';

const REMEDIES: Record<Cause, string> = {
  out_of_memory:
    'The kernel killed it for lack of memory. Load less at once, use fewer workers, or rent a machine with more memory.',
  gpu_out_of_memory: 'It ran out of GPU memory. Use a smaller batch, or rent a machine with more gpu_memory.',
  disk_full:
    'A disk was full. Jobs still start on the machine itself, so free space with one, or rent a machine with more disk_gb.',
  preempted: 'The cloud took its machine back. Run it again from its last save, on a machine that is on demand.',
  stalled:
    'It printed nothing and changed nothing in its outputs for stall_timeout_seconds. See in its log where it hung, or raise that.',
};

function describeOffer({ instance_type, provider, region, price_usd_per_hour: price }: Offer): string {
  const place = region === null ? provider : `${provider} in ${region}`;
  return `The next larger offer is ${instance_type} of ${place}${price === null ? '' : `, at $${price.toFixed(2)} an hour`}.`;
}

/** What to do about a failure with this cause. */
export const causeHint = (cause: Cause, largerOffer?: Offer): string =>
  largerOffer ? `${REMEDIES[cause]} ${describeOffer(largerOffer)}` : REMEDIES[cause];

export const stallHint = (quietSeconds: number): string =>
  `Warning: it seems stalled. It has printed and saved nothing for ${Math.floor(quietSeconds / 60)} minutes, and uses no CPU or GPU. Read its log, and cancel it if it hangs.`;
