import { Refusal } from './errors';
import { LIMITS } from './limits';

/** Stops waiting for `work` after `ms`, with an `unavailable` refusal. The work itself goes on. */
export function inTime<T>(work: Promise<T>, ms: number = LIMITS.callMs): Promise<T> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void =>
      reject(new Refusal('unavailable', 'The call took too long, and may still take effect. Try again.'));
    const timer = setTimeout(giveUp, ms);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
