import { activityInfo } from '@temporalio/activity';
import { errorMessage } from '../../contract/errors';
import type { OrderState } from '../../contract/lease-state';
import { isSpot } from '../../contract/market';
import { bootstrap, SetUpFailed } from '../../machine/runner/bootstrap';
import { countGpus } from '../../machine/runner/gpus';
import { getDefinition } from '../../providers/clouds';
import type { Address } from '../../providers/provider';
import type { Lease } from '../../store/records/leases';
import { connectToMachine, type Dependencies } from '../dependencies';
import { CloudMachine, shownId } from './cloud-machine';
import { notYet } from './not-yet';

/** How a boot ended. Without an `endpoint`, the machine will never come up. */
export interface BootResult {
  id: string | null;
  endpoint?: Address;
  noCapacity: boolean;
  refused?: boolean;
  preempted?: boolean;
  detail?: string;
}

/** What came of one try to set a machine up. `failed` and `lacks_gpus` may pass, and `unfit` will not. */
export type SetUpResult =
  | { outcome: 'ready'; workdir: string; gpus: number | null }
  | { outcome: 'lacks_gpus'; workdir: string; detail: string }
  | { outcome: 'failed' | 'unfit'; detail: string; preempted?: boolean };

const ENDED_WHILE_BOOTING = 'The cloud ended the machine while it booted.';
/** While SSH does not answer, every this many attempts ask the cloud whether the machine has moved or died. */
const ATTEMPTS_BETWEEN_LOOKS = 4;

/** A count that cannot be read is no fault. Nor is a low one on an owner's own host, where only the owner can mend it. */
function judgeGpus({ provider, state }: Lease, workdir: string, gpus: number | null): SetUpResult {
  const paidFor = state.offer.gpu_count;
  const lacksGpus = gpus !== null && gpus < (paidFor ?? 0) && !getDefinition(provider).borrowed;
  if (lacksGpus) return { outcome: 'lacks_gpus', workdir, detail: `The machine shows ${gpus} of its ${paidFor} GPUs.` };
  // A machine that is sold with no GPU has no program to count them with.
  return { outcome: 'ready', workdir, gpus: gpus ?? (paidFor === 0 ? 0 : null) };
}

export function bootActivities(deps: Dependencies) {
  const { store, keys } = deps;

  /** The address that the cloud gives now, or the boot's end if the machine is no more. Empty if it is not asked, or cannot say. */
  async function lookAgainIfDue(lease: Lease, order: OrderState): Promise<{ address?: Address; end?: SetUpResult }> {
    if (activityInfo().attempt % ATTEMPTS_BETWEEN_LOOKS !== 0) return {};
    const found = await new CloudMachine(deps, lease, order).inspect().catch(() => undefined);
    const isUnlisted = found?.state === 'gone' || found?.state === 'remnants';
    const hasVanished = isUnlisted && Date.now() > order.lag_until;
    if (found?.state === 'ended' || hasVanished) {
      return { end: { outcome: 'unfit', detail: ENDED_WHILE_BOOTING, preempted: found?.preempted } };
    }
    return found?.state === 'up' ? { address: found.ssh } : {};
  }

  return {
    /** Throws until the machine has an address or is known to have failed. */
    async awaitAddress(uid: string, order: OrderState): Promise<BootResult> {
      const askedAt = Date.now();
      const found = await new CloudMachine(deps, await store.leases.get(uid), order).inspect();
      const id = shownId(found);
      switch (found.state) {
        case 'up':
          return { id, endpoint: found.ssh, noCapacity: false };
        case 'ended': {
          const { noCapacity = false, refused, preempted, detail = ENDED_WHILE_BOOTING } = found;
          return { id, noCapacity, refused, preempted, detail };
        }
        case 'starting':
          if (found.stuck) return { id, noCapacity: false, detail: found.stuck };
          throw notYet('The cloud says that it is starting.');
        case 'stopped':
          throw notYet('The cloud says that it is stopped.');
        case 'gone':
        case 'remnants': {
          if (id === null && askedAt < order.lag_until) throw notYet('The cloud does not show the machine yet.');
          // If the order's reply was lost, the lease already shows that error, which is the better explanation.
          const detail = order.outcome === 'unknown' ? undefined : 'The machine vanished while it booted.';
          return { id, noCapacity: false, preempted: found.preempted, detail };
        }
      }
    },

    /** Throws until the machine has let the service in, and has had its turn to be set up. */
    async bootstrapMachine(uid: string, order: OrderState, firstAddress: Address): Promise<SetUpResult> {
      const lease = await store.leases.get(uid);
      const { address, end } = await lookAgainIfDue(lease, order);
      if (end) return end;
      const endpoint = address ?? firstAddress;
      const { runsBootScript, borrowed } = getDefinition(lease.provider);
      const provider = isSpot(lease.state.offer) ? await new CloudMachine(deps, lease, order).provider() : undefined;
      try {
        const { workdir, gpus } = await bootstrap(keys, {
          uid,
          endpoint,
          ranBootScript: runsBootScript,
          borrowedAs: borrowed ? order.name : undefined,
          notice: provider?.spotNotice,
          pinned: endpoint.hostKey ?? lease.access?.hostKey,
          save: (access) => store.leases.setAccess(uid, access),
        });
        return judgeGpus(lease, workdir, gpus);
      } catch (error) {
        if (error instanceof SetUpFailed) return { outcome: error.isFinal ? 'unfit' : 'failed', detail: error.message };
        throw notYet(errorMessage(error));
      }
    },

    /** Throws while the machine does not answer, as when it restarts to load a driver. */
    async recountGpus(uid: string, order: OrderState, workdir: string): Promise<SetUpResult> {
      const lease = await store.leases.get(uid);
      const { end } = await lookAgainIfDue(lease, order);
      if (end) return end;
      const gpus = await countGpus(connectToMachine(deps, lease)).catch((error: unknown) => {
        throw notYet(errorMessage(error));
      });
      return judgeGpus(lease, workdir, gpus);
    },
  };
}
