import { randomBytes } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { DEFAULT_SWEEP_SECONDS, DEFAULT_TIMINGS, type Settings } from '../contract/settings';
import { readProviderSettings } from '../providers/deployment';
import { findDataDir } from './data-dir';

type Env = Record<string, string | undefined>;

const wholeNumber = (least: number, most: number) => z.coerce.number().int().min(least).max(most);
const httpUrl = z.url({ protocol: /^https?$/, error: 'it must be an http or https URL' });
const address = httpUrl.transform((url) => url.replace(/\/+$/, ''));
const secret = z.string().regex(/^[!-~]{8,}$/, 'it needs 8 or more plain characters, with no spaces');

const Variables = z.object({
  MERV_HOST: z.string().default('127.0.0.1'),
  MERV_PORT: wholeNumber(0, 65_535).default(8787),
  MERV_PUBLIC_URL: address.optional(),
  MERV_ADMIN_KEY: secret.optional(),
  MERV_MASTER_KEY: secret.optional(),
  MERV_DATABASE_URL: z.string().optional(),
  MERV_BLOB_URL: z.string().optional(),
  MERV_BLOB_DIRECT: z.stringbool().default(false),
  MERV_LOCAL_PROVIDER: z.stringbool().optional(),
  MERV_LOCAL_NETWORK: z
    .string()
    .toLowerCase()
    .pipe(z.enum(['own', 'host']))
    .default('own'),
  MERV_SWEEP_SECONDS: wholeNumber(1, 86_400).default(DEFAULT_SWEEP_SECONDS),
  MERV_HEARTBEAT_URL: httpUrl
    .refine((url) => !/^\w+:\/\/[^/?#]*@/.test(url), 'it may not hold a user or password')
    .optional(),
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

/** Makes the data folder and its two keys on first use. */
export function readSettings(env: Env = process.env, { localProvider = false } = {}): Settings {
  const given = withoutBlanks(env);
  const variables = parseOrExplain(Variables, given);
  const allowsOwnHost = variables.MERV_LOCAL_PROVIDER ?? localProvider;
  const providerSettings = readProviderSettings(given, allowsOwnHost);
  const baseUrls = readBaseUrls(given);

  const dataDir = findDataDir(env);
  try {
    mkdirSync(dataDir, { recursive: true, mode: 0o700 });
    return {
      dataDir,
      host: variables.MERV_HOST,
      port: variables.MERV_PORT,
      publicUrl: variables.MERV_PUBLIC_URL,
      adminKey: variables.MERV_ADMIN_KEY ?? readOrCreateKey(join(dataDir, 'admin.key'), 'ma_'),
      masterKey: variables.MERV_MASTER_KEY ?? readOrCreateKey(join(dataDir, 'master.key'), ''),
      databaseUrl: variables.MERV_DATABASE_URL,
      blobUrl: variables.MERV_BLOB_URL,
      blobDirect: variables.MERV_BLOB_DIRECT,
      taskQueue: variables.MERV_TASK_QUEUE,
      temporalUi: variables.MERV_TEMPORAL_UI,
      localProvider: allowsOwnHost,
      localNetwork: variables.MERV_LOCAL_NETWORK,
      ...providerSettings,
      baseUrls,
      sweepSeconds: variables.MERV_SWEEP_SECONDS,
      heartbeatUrl: variables.MERV_HEARTBEAT_URL,
      logLevel: variables.MERV_LOG_LEVEL,
      timings: { ...DEFAULT_TIMINGS, ...variables.MERV_TIMINGS },
    };
  } catch (error) {
    throw new Error(
      `Cannot use the data folder ${dataDir} (${(error as NodeJS.ErrnoException).code}). Set MERV_DATA_DIR to one that you can write.`,
    );
  }
}

/** Trims each value, and counts an empty one as not set. */
function withoutBlanks(env: Env): Env {
  const entries = Object.entries(env).map(([name, value]) => [name, value?.trim()] as const);
  return Object.fromEntries(entries.filter(([, value]) => value));
}

/** Reads each `MERV_<PROVIDER>_BASE_URL`, by provider. */
function readBaseUrls(env: Env): Record<string, string> {
  const baseUrls: Record<string, string> = {};
  for (const name of Object.keys(env)) {
    const provider = /^MERV_(\w+)_BASE_URL$/.exec(name)?.[1]?.toLowerCase();
    if (provider) baseUrls[provider] = parseOrExplain(z.object({ [name]: address }), env)[name] as string;
  }
  return baseUrls;
}

function parseOrExplain<T>(schema: z.ZodType<T>, variables: Env): T {
  const parsed = schema.safeParse(variables);
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  throw new Error(`${issue?.path.join('.')} is not valid: ${issue?.message}.`);
}

/** A new key is linked into place, which fails if the file exists, so that two processes which start at once agree on one key. */
function readOrCreateKey(file: string, prefix: string): string {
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
