import { randomBytes } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import envPaths from 'env-paths';
import { z } from 'zod';
import { DEFAULT_SWEEP_SECONDS, DEFAULT_TIMINGS, type Settings } from '../contract/settings';

type Env = Record<string, string | undefined>;

const whole = (least: number, most: number) => z.coerce.number().int().min(least).max(most);
const address = z
  .url({ protocol: /^https?$/, error: 'it must be an http or https URL' })
  .transform((url) => url.replace(/\/+$/, ''));
const secret = z.string().regex(/^[!-~]{8,}$/, 'it needs 8 or more plain characters, with no spaces');

const Variables = z.object({
  MERV_HOST: z.string().default('127.0.0.1'),
  MERV_PORT: whole(0, 65_535).default(8787),
  MERV_PUBLIC_URL: address.optional(),
  MERV_ADMIN_KEY: secret.optional(),
  MERV_MASTER_KEY: secret.optional(),
  MERV_DATABASE_URL: z.string().optional(),
  MERV_BLOB_URL: z.string().optional(),
  MERV_LOCAL_PROVIDER: z.stringbool().optional(),
  MERV_SWEEP_SECONDS: whole(1, 86_400).default(DEFAULT_SWEEP_SECONDS),
  MERV_MODAL_TOKEN_ID: z.string().optional(),
  MERV_MODAL_TOKEN_SECRET: z.string().optional(),
  MERV_TASK_QUEUE: z.string().default('merv'),
  MERV_TEMPORAL_UI: address.optional(),
  MERV_LOG_LEVEL: z
    .string()
    .toLowerCase()
    .pipe(z.enum(['debug', 'info', 'warn', 'error', 'silent']))
    .default('info'),
  MERV_TIMINGS: z
    .string()
    .transform((text): Env => Object.fromEntries(new URLSearchParams(text.replace(/[\s,]+/g, '&'))))
    .pipe(z.partialRecord(z.enum(Object.keys(DEFAULT_TIMINGS)), z.coerce.number<string>().min(0)))
    .optional(),
});

export const dataDirOf = (env: Env = process.env): string =>
  resolve(env.MERV_DATA_DIR?.trim() || envPaths('merv-sandboxes', { suffix: '' }).data);

/** Makes the data folder and its two keys on first use. */
export function readSettings(env: Env = process.env, { localProvider = false } = {}): Settings {
  const given = Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) => (value?.trim() ? [[name, value.trim()] as const] : [])),
  );
  const variables = checked(Variables, given);
  const { MERV_MODAL_TOKEN_ID: token_id, MERV_MODAL_TOKEN_SECRET: token_secret } = variables;
  if (!token_id !== !token_secret)
    throw new Error('Set both MERV_MODAL_TOKEN_ID and MERV_MODAL_TOKEN_SECRET, or neither.');
  const baseUrls = Object.keys(given).flatMap((name) => {
    const provider = /^MERV_(\w+)_BASE_URL$/.exec(name)?.[1]?.toLowerCase();
    return provider ? [[provider, checked(z.object({ [name]: address }), given)[name] as string] as const] : [];
  });

  const dataDir = dataDirOf(env);
  try {
    mkdirSync(dataDir, { recursive: true, mode: 0o700 });
    return {
      dataDir,
      host: variables.MERV_HOST,
      port: variables.MERV_PORT,
      publicUrl: variables.MERV_PUBLIC_URL,
      adminKey: variables.MERV_ADMIN_KEY ?? keptKey(join(dataDir, 'admin.key'), 'ma_'),
      masterKey: variables.MERV_MASTER_KEY ?? keptKey(join(dataDir, 'master.key'), ''),
      databaseUrl: variables.MERV_DATABASE_URL,
      blobUrl: variables.MERV_BLOB_URL,
      taskQueue: variables.MERV_TASK_QUEUE,
      temporalUi: variables.MERV_TEMPORAL_UI,
      localProvider: variables.MERV_LOCAL_PROVIDER ?? localProvider,
      baseUrls: Object.fromEntries(baseUrls),
      modal: token_id && token_secret ? { token_id, token_secret } : undefined,
      sweepSeconds: variables.MERV_SWEEP_SECONDS,
      logLevel: variables.MERV_LOG_LEVEL,
      timings: { ...DEFAULT_TIMINGS, ...variables.MERV_TIMINGS },
    };
  } catch (error) {
    throw new Error(
      `Cannot use the data folder ${dataDir} (${(error as NodeJS.ErrnoException).code}). Set MERV_DATA_DIR to one that you can write.`,
    );
  }
}

function checked<T>(schema: z.ZodType<T>, variables: Env): T {
  const parsed = schema.safeParse(variables);
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  throw new Error(`${issue?.path.join('.')} is not valid: ${issue?.message}.`);
}

/** Linked into place, so that two processes which start at once agree on one key. */
function keptKey(file: string, prefix: string): string {
  if (!existsSync(file)) {
    const fresh = `${file}.${process.pid}`;
    writeFileSync(fresh, `${prefix}${randomBytes(32).toString('hex')}\n`, { mode: 0o600, flush: true });
    try {
      linkSync(fresh, file);
    } catch (error) {
      if (!existsSync(file)) throw error;
    } finally {
      rmSync(fresh);
    }
  }
  return readFileSync(file, 'utf8').trim();
}
