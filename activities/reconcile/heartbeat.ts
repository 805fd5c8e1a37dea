import { ApplicationFailure } from '@temporalio/common';
import { fetchOutside } from '../../contract/proxy';
import type { Dependencies } from '../dependencies';

const CALL_MS = 10_000;

export function heartbeatActivities({ settings: { heartbeatUrl }, log }: Dependencies) {
  return {
    /** Tells a dead man's switch that all is well. The URL is a secret, so no failure names it or quotes the answer. */
    async callHeartbeatUrl(): Promise<void> {
      if (!heartbeatUrl) return;
      const signal = AbortSignal.timeout(CALL_MS);
      const response = await fetchOutside(heartbeatUrl, { signal }).catch(() => undefined);
      await response?.body?.cancel();
      if (response?.ok) return;
      const problem = `MERV_HEARTBEAT_URL ${response ? `answered ${response.status}` : 'did not answer'}.`;
      log.warn(problem);
      throw ApplicationFailure.retryable(problem);
    },
  };
}
