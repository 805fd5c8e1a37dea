import { ProviderError, type ProviderErrorKind } from '../../provider';

/** The longest that one call to a cloud may take. */
export const CALL_TIMEOUT_MS = 20_000;
/** The longest that the calls before an order may take together. */
export const PREPARATION_TIMEOUT_MS = 35_000;

/** Fails after `ms`. The work is not stopped, so it must be safe to leave running. */
export async function waitAtMost<T>(
  ms: number,
  work: Promise<T>,
  lateMessage: string,
  lateKind: ProviderErrorKind = 'unavailable',
): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const deadline = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new ProviderError(lateKind, lateMessage)), ms);
  });
  return Promise.race([work, deadline]).finally(() => clearTimeout(timer));
}
