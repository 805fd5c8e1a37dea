import type { BackstopMethod } from '../../contract/backstop';
import type { Machine } from '../ssh/pool';

// The service's side of `scripts/backstop`.

/** A backstop that the machine keeps itself. */
export interface MachineBackstop {
  by: Exclude<BackstopMethod['by'], 'scheduled_stop'>;
  at: number;
}

const MOVE_MS = 60_000;
const LONGEST_ANSWER = 100;

/** The time is rounded up, so that a backstop never comes early. */
export const backstopArguments = ({ by, at }: MachineBackstop, turn: number): (string | number)[] => [
  by,
  Math.ceil(at / 1000),
  turn,
];

/** Gives the time that the machine read back, or null if it has no backstop. `turn` must rise with each call. */
export async function moveMachineBackstop(
  machine: Machine,
  backstop: MachineBackstop,
  turn: number,
): Promise<number | null> {
  const options = { timeoutMs: MOVE_MS, maxBytes: LONGEST_ANSWER };
  const printed = (await machine.call('backstop', backstopArguments(backstop, turn), options)).toString();
  if (printed === 'none\n') return null;
  const [, seconds] = /^at (\d{1,11})\n$/.exec(printed) ?? [];
  if (!seconds) throw new Error('The machine gave an answer that cannot be read.');
  return Number(seconds) * 1000;
}
