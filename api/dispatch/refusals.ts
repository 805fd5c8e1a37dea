import { errorMessage, Refusal } from '../../contract/errors';
import { Unreachable } from '../../machine/ssh/connection';
import { MachineRefused } from '../../machine/ssh/pool';
import { StoreUnavailable } from '../../store/errors';
import type { Services } from '../services';

/** An error that was not written for callers is logged, and they are told only that it happened. */
export function asRefusal({ log }: Pick<Services, 'log'>, error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  if (error instanceof MachineRefused) return new Refusal('invalid_input', error.message);
  if (error instanceof Unreachable) {
    return new Refusal('unavailable', `${error.message} Try again: sandbox.get shows whether it is reachable.`);
  }
  const { cause, stack } = error as Error;
  const topFrame = stack?.split('\n')[1]?.trim();
  log.error({ error: errorMessage(error), cause: cause && errorMessage(cause), at: topFrame }, 'a call failed');
  if (error instanceof StoreUnavailable) {
    return new Refusal('unavailable', `The ${error.part} is down or full. Try again: /readyz shows when it is back.`);
  }
  return new Refusal('unavailable', 'Temporal, a worker or the store did not answer. Try again: /readyz shows which.');
}
