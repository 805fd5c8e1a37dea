import {
  type ActivityOptions,
  CancellationScope,
  isCancellation,
  proxyActivities,
  TimeoutFailure,
} from '@temporalio/workflow';
import type { Activities } from '../activities';

// No attempt limit anywhere: giving up would leave a machine billing, or a job unreported, with nobody watching.
const retry = { initialInterval: '250ms', maximumInterval: '10s' } as const;

/** Activities that only read or write the store. `summary` labels the step in Temporal UI. */
export const quick = (summary: string, options?: ActivityOptions): Activities =>
  proxyActivities<Activities>({ summary, startToCloseTimeout: '10s', retry, ...options });

/** Activities that wait on a cloud or a machine. They heartbeat, so that a dead worker's are soon taken over. */
export const patient = (summary: string, options?: ActivityOptions): Activities =>
  proxyActivities<Activities>({
    summary,
    startToCloseTimeout: '10m',
    heartbeatTimeout: '10s',
    cancellationType: 'TRY_CANCEL',
    retry,
    ...options,
  });

/** Runs `work` until it ends or `stop` resolves, and cancels what is left of both. Undefined if `stop` came first. */
export async function unless<T>(stop: () => Promise<unknown>, work: () => Promise<T>): Promise<T | undefined> {
  const scope = new CancellationScope();
  try {
    return await scope.run(() => Promise.race([work(), stop().then(() => undefined)]));
  } catch (error) {
    if (isCancellation(error)) return undefined;
    throw error;
  } finally {
    scope.cancel();
  }
}

/** The innermost message: what the activity itself said, under Temporal's wrappers. */
export function causeOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  if (error.cause instanceof Error) return causeOf(error.cause);
  return error instanceof TimeoutFailure ? 'No worker finished the step in time.' : error.message;
}
