import { randomInt } from 'node:crypto';

const BASE = 36;
const TIME_DIGITS = 9;
const RANDOM_DIGITS = 7;

let lastMs = 0;

/** `<prefix>_<16 letters and digits>`. Ids sort by age, so lists are ordered and paged by id alone. */
export function newId(prefix: string): string {
  // Two ids of the same millisecond must still sort in the order in which they were made.
  lastMs = Math.max(Date.now(), lastMs + 1);
  const time = lastMs.toString(BASE).padStart(TIME_DIGITS, '0');
  const random = randomInt(BASE ** RANDOM_DIGITS).toString(BASE);
  return `${prefix}_${time}${random.padStart(RANDOM_DIGITS, '0')}`;
}
