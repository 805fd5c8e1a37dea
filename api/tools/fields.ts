import { z } from 'zod';
import { LIMITS } from '../../contract/limits';

/** The inputs and outputs that several tools share. */

export const id = z.string().trim().max(128);
export const name = z.string().trim().max(LIMITS.nameLength);
export const path = z.string().min(1, 'a path cannot be empty.').max(4096);
export const paths = z.array(path).max(LIMITS.pathsPerCall);

export const variableName = z
  .string()
  .regex(/^[A-Za-z_]\w{0,255}$/, 'a name has letters, digits and underscores, and starts with no digit.')
  .refine(
    (name) => !/^(E?UID|PPID|BASHOPTS|SHELLOPTS|BASH_VERSINFO)$/.test(name),
    'bash does not let that name be set.',
  );

export const target = { sandbox_uid: id.optional(), experiment_id: id.optional() };
export const publicKey = z.string().max(20_000);
export const waitSeconds = z.number().min(0).optional().describe('Up to 30.');
export const idempotencyKey = z.string().trim().max(256).optional().describe('A repeat does nothing more.');

export const paging = {
  limit: z
    .int()
    .min(1)
    .default(100)
    .transform((limit) => Math.min(limit, LIMITS.listLength)),
  page: id.regex(/^[a-z]{3}_[a-z0-9]+$/, 'give the next_page of the previous reply.').optional(),
};
export const nextPage = z.string().nullable();

export const Next = z.object({ tool: z.string(), arguments: z.record(z.string(), z.unknown()) });
export type Next = z.infer<typeof Next>;

export const advice = { hint: z.string().optional(), next: Next.optional() };
export type Advice = { hint?: string; next?: Next };

export const hintOf = (...notes: (string | false | null | undefined)[]): string | undefined =>
  notes.filter(Boolean).join(' ') || undefined;
