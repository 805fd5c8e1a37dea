import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';

/** One setting that a call changed, as the audit log keeps it. Null stands for no value. */
export const Change = z.object({ field: z.string(), old: z.unknown(), new: z.unknown() });
export type Change = z.infer<typeof Change>;

/** Neither record may hold a secret. */
export function listChanges(before: Record<string, unknown>, after: Record<string, unknown>): Change[] {
  return Object.keys({ ...before, ...after })
    .map((field) => ({ field, old: before[field] ?? null, new: after[field] ?? null }))
    .filter((change) => !isDeepStrictEqual(change.old, change.new));
}

/** Says that a secret was changed, and nothing of its value. */
export const secretChange = (field: string, what: 'set' | 'removed'): Change => ({ field, old: null, new: what });
