import { z } from 'zod';

/**
 * Dollars, as a number or a decimal string. Anything else is read as null, an unknown rate, so that it costs one offer
 * its price and does not fail the whole list.
 */
export const Rate = z
  .union([z.number(), z.string().trim().min(1).transform(Number)])
  .pipe(z.number().nonnegative())
  .nullable()
  .catch(null);

/** One line of a bill: the dollars for one unit, and the number of units in an hour. */
export type Charge = [rate: number | null | undefined, amount: number];

const MILLIONTHS = 1e6;

/**
 * The price of one hour of a machine and its extras, or null if a rate that it needs is unknown. A machine's own rate
 * of 0 counts as unknown: no cloud gives machines away, and a price that is too low would slip past the spend limits.
 */
export function hourlyPrice(machine: Charge, ...extras: Charge[]): number | null {
  const [machineRate] = machine;
  if (!machineRate) return null;

  let total = 0;
  for (const [rate, amount] of [machine, ...extras]) {
    if (amount <= 0) continue;
    if (rate === null || rate === undefined) return null;
    total += rate * amount;
  }
  const rounded = Math.round(total * MILLIONTHS) / MILLIONTHS;
  return rounded > 0 ? rounded : null;
}
