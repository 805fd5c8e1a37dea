import { errorMessage } from '../../contract/errors';
import type { OrderState } from '../../contract/lease-state';
import { getDefinition } from '../../providers/clouds';
import { ProviderError } from '../../providers/provider';
import type { Dependencies } from '../dependencies';
import { CloudMachine, shownId } from './cloud-machine';
import { followSpotPrice } from './spot-prices';

export interface Deletion {
  /** The cloud's last answer showed nothing of the machine. */
  gone: boolean;
  /** The machine's id, if the cloud showed it on the way. */
  id: string | null;
  problem: string | null;
}

const NOTHING_TO_DELETE: Deletion = { gone: true, id: null, problem: null };

export function deleteActivities(deps: Dependencies) {
  return {
    /** Makes one try. The workflow decides whether `gone` can be believed yet, and when to try again. */
    async deleteMachine(uid: string, order: OrderState): Promise<Deletion> {
      const lease = await deps.store.leases.get(uid);
      const wasNeverSent = order.outcome === 'unsent' && lease.order_sent !== order.name;
      const madeNothing = order.outcome === 'refused' || wasNeverSent;
      // An owner's host that refused because it is off could confirm nothing, and would hold the lease until it is back.
      if (madeNothing && getDefinition(lease.provider).borrowed) return NOTHING_TO_DELETE;

      const machine = new CloudMachine(deps, lease, order);
      const deletion: Deletion = { gone: false, id: null, problem: null };
      let isLockedOut = false;
      const noteProblem = (error: unknown): void => {
        isLockedOut ||= error instanceof ProviderError && error.kind === 'denied';
        const isRateLimit = error instanceof ProviderError && Boolean(error.retryAfterMs);
        if (!isRateLimit) deletion.problem ??= errorMessage(error);
      };
      const askCloud = async (): Promise<void> => {
        const found = await machine.inspect().catch(noteProblem);
        deletion.id ??= found ? shownId(found) : null;
        deletion.gone = found?.state === 'gone';
      };

      if (order.outcome !== 'seen') await askCloud();
      if (deletion.gone && order.id === null) return deletion;
      // Credentials that can neither order nor look have made nothing, and could never confirm that.
      if (madeNothing && order.denied && isLockedOut) return NOTHING_TO_DELETE;
      await machine.destroy().catch(noteProblem);
      await askCloud();
      // The charge is about to be closed, and the price may have moved since the last sweep.
      if (deletion.gone) await followSpotPrice(deps, lease);
      return deletion;
    },
  };
}
