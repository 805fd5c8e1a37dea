import type { Machine } from '../ssh/pool';

// The service's side of `scripts/gpus`.

const COUNT_MS = 70_000;
const LONGEST_ANSWER = 100;

/** Null if the machine could not tell. */
export const parseGpuCount = (printed: string): number | null =>
  /^\d{1,4}$/.test(printed.trim()) ? Number(printed) : null;

export async function countGpus(machine: Machine): Promise<number | null> {
  return parseGpuCount((await machine.call('gpus', [], { timeoutMs: COUNT_MS, maxBytes: LONGEST_ANSWER })).toString());
}
