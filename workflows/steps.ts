import {
  type ActivityOptions,
  CancellationScope,
  isCancellation,
  proxyActivities,
  TimeoutFailure,
} from '@temporalio/workflow';
import type { Activities } from '../activities';

/** There is no limit on attempts: giving up would leave a machine billing, or a job unreported, with nobody watching. */
const RETRY_FOR_EVER = { initialInterval: '250ms', maximumInterval: '10s' } as const;

/** For a step that tells its own outcome after one try, because the workflow decides what follows a failure. */
export const ONE_TRY = { retry: { maximumAttempts: 1 } } as const;

/** Activities that only read or write the store. `summary` labels the step in Temporal UI. */
export const storeActivities = (summary: string, options?: ActivityOptions): Activities =>
  proxyActivities<Activities>({ summary, startToCloseTimeout: '10s', retry: RETRY_FOR_EVER, ...options });

/** Activities that wait on a cloud or a machine. They heartbeat, so that another worker soon takes over a dead one's. */
export const remoteActivities = (summary: string, options?: ActivityOptions): Activities =>
  proxyActivities<Activities>({
    summary,
    startToCloseTimeout: '10m',
    heartbeatTimeout: '10s',
    cancellationType: 'TRY_CANCEL',
    retry: RETRY_FOR_EVER,
    ...options,
  });

interface Race<T> {
  stop(): Promise<unknown>;
  work(): Promise<T>;
}

/** Runs `work` until it ends or `stop` resolves, and cancels what is left of both. Undefined if `stop` came first. */
export async function runUntil<T>({ stop, work }: Race<T>): Promise<T | undefined> {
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

/** Gives the innermost message, which is what the activity itself said before Temporal wrapped it. */
export function describeError(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  if (error.cause instanceof Error) return describeError(error.cause);
  return error instanceof TimeoutFailure ? 'No worker finished the step in time.' : error.message;
}
