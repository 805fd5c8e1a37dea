import { sleep } from '@temporalio/workflow';
import type { Activities } from '../../activities';
import type { SetUpResult } from '../../activities/cloud/boot';
import type { OrderState } from '../../contract/lease-state';
import type { Address } from '../../providers/provider';
import type { Lease } from './lease';

const POLLS_BETWEEN_TRIES = 2;

/**
 * Gives a machine that is ready for work, or the reason for giving it up. A first boot may still be loading a driver or
 * setting up its network, so each kind of trouble is given `settleMs` to pass, unless it is known that it never will.
 * `polling` gives activities that are retried until the boot's deadline.
 */
export async function setUpMachine(
  lease: Lease,
  order: OrderState,
  address: Address,
  polling: (summary: string) => Activities,
): Promise<SetUpResult> {
  const { settleMs, pollMs } = lease.timings;
  const install = () => polling('Install and test the runner').bootstrapMachine(lease.uid, order, address);
  let result = await install();
  let giveUpAt = Date.now() + settleMs;
  while (lease.isLive && result.outcome !== 'ready' && result.outcome !== 'unfit' && Date.now() < giveUpAt) {
    if (result.detail !== lease.state.detail) lease.change({ detail: result.detail });
    await sleep(POLLS_BETWEEN_TRIES * pollMs, { summary: 'While the machine settles' });
    const before: SetUpResult = result;
    result =
      before.outcome === 'lacks_gpus'
        ? await polling('Count the GPUs again').recountGpus(lease.uid, order, before.workdir)
        : await install();
    if (result.outcome !== before.outcome) giveUpAt = Date.now() + settleMs;
  }
  return result;
}
