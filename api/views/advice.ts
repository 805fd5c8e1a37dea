import { z } from 'zod';

/** A call that is ready to be sent as it is. */
export const Next = z.object({ tool: z.string(), arguments: z.record(z.string(), z.unknown()) });
export type Next = z.infer<typeof Next>;

/** The fields of a reply that calls for another step. */
export const advice = { hint: z.string().optional(), next: Next.optional() };
export type Advice = { hint?: string; next?: Next };

/** Joins the sentences that apply, so that each can be written as `condition && sentence`. */
export function joinHints(...sentences: (string | false | null | undefined)[]): string | undefined {
  return sentences.filter(Boolean).join(' ') || undefined;
}
