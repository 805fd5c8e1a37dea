import { z } from 'zod';
import { invalid } from '../../contract/errors';
import { ImageName } from '../../contract/image';
import { LIMITS } from '../../contract/limits';
import { MarketFilter } from '../../contract/offer';
import { canReachJob } from '../../contract/variables';
import type { ViewRange } from '../../contract/view';

/** The inputs and outputs that several tools share. */

export const id = z.string().trim().max(128);
export const name = z.string().trim().max(LIMITS.nameLength);
export const path = z.string().min(1, 'a path cannot be empty.').max(4096);
export const paths = z.array(path).max(LIMITS.pathsPerCall);

const wellFormedName = z
  .string()
  .regex(/^[A-Za-z_]\w{0,255}$/, 'a name has letters, digits and underscores, and starts with no digit.');
export const variableName = wellFormedName.refine(canReachJob, 'bash does not let that name be set. Choose another.');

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

export const secretName = z.string().trim().pipe(variableName);
/** A secret may have been stored under a name that is refused today. */
export const storedSecretName = z.string().trim().pipe(wellFormedName);

export const imageFields = {
  image: ImageName.optional().describe('A container image, or none.'),
  registry_secret: storedSecretName.optional().describe('A secret with user:password.'),
};

const minimum = z.number().min(0).optional();

export const offerFilters = {
  provider: name.optional(),
  region: name.toLowerCase().optional(),
  gpu: name.toLowerCase().optional().describe('A model, such as h100.'),
  gpu_count: minimum,
  gpu_memory: minimum.describe('MiB each.'),
  cpu: minimum,
  memory: minimum.describe('MiB.'),
  disk_gb: z.int().min(0).max(1_000_000).optional(),
  market: MarketFilter.optional().describe('Default on_demand. Spot is cheaper, and can be taken back.'),
};

/** How much of a log is shown unless the call asks for more. */
export const DEFAULT_LOG_BYTES = 4096;

export const WEEK_SECONDS = 7 * 86_400;

export const retain = paths
  .optional()
  .describe('Paths or patterns, saved as an artifact while it runs and when it ends.');

export const idleTimeoutSeconds = z
  .int()
  .min(0)
  .max(WEEK_SECONDS)
  .optional()
  .describe('End after this long with no work or SSH session.');

export const saveEverySeconds = z
  .int()
  .min(0)
  .max(WEEK_SECONDS)
  .refine((seconds) => seconds === 0 || seconds >= LIMITS.shortestSaveSeconds, {
    error: `give at least ${LIMITS.shortestSaveSeconds}, or 0 to save only at the end`,
  })
  .optional()
  .describe('Default 300. 0 saves only at the end.');

const YEAR_SECONDS = 366 * 86_400;

/** How a command is run, by `sandbox.run` and for each attempt of a task. */
export const jobSettings = {
  ...imageFields,
  timeout_seconds: z.int().min(0).max(YEAR_SECONDS).default(0),
  stall_timeout_seconds: z
    .int()
    .min(0)
    .max(YEAR_SECONDS)
    .optional()
    .describe('Stop after this long with no output. Tasks: 6 h.'),
  save_every_seconds: saveEverySeconds,
  stop_grace_seconds: z.int().min(0).max(LIMITS.stopGraceSeconds).optional().describe('From SIGTERM to SIGKILL.'),
  env: z.record(variableName, z.string()).default({}),
  secrets: z.array(secretName).max(50).optional().describe('Names from secret.list: set as variables, masked in logs.'),
};

/** A count above the largest page is lowered to it, and not refused. */
export const byteCount = (least: number) =>
  z
    .int()
    .min(least)
    .transform((count) => Math.min(count, LIMITS.logPageBytes));

export const byteRange = {
  tail: byteCount(0).optional(),
  offset: z.int().min(0).optional(),
  limit: byteCount(1).optional(),
};

/** For a list that has no ids to page by. Its pages are named by the number of items before them. */
export const numberedPage = z
  .string()
  .trim()
  .regex(/^\d{1,9}$/, 'give the next_page of the previous reply.')
  .transform(Number)
  .optional();

export const viewRange = {
  ...byteRange,
  limit: byteRange.limit.describe('Bytes (4096), or entries (100).'),
  page: numberedPage,
};

export function toViewRange({ tail, offset, limit, page }: ViewRange & { page?: number }): ViewRange {
  if (offset !== undefined && tail !== undefined) throw invalid('tail', 'give either it or offset.');
  return { tail, offset: page ?? offset, limit };
}
