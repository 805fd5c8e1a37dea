import { z } from 'zod';
import { fetchOutside } from '../../contract/proxy';
import { ProviderError, type ProviderErrorKind } from '../provider';
import { Pace } from './pace';
import { RowParser } from './rows';

export interface Reply {
  status: number;
  headers: Headers;
  text: string;
  /** Undefined if the body is not JSON. */
  json: unknown;
  /** The credentials that the call carried, which a refusal may repeat. */
  secrets: string[];
}

export interface CallOptions {
  query?: Record<string, string | number>;
  body?: unknown;
  /** Marks a delete, or a read that a delete depends on. See `Pace.turn`. */
  urgent?: boolean;
  timeoutMs?: number;
  /** A stricter limit that the cloud sets on this kind of call. */
  pace?: Pace;
  /** Credentials in the body. Those in the headers are known already. */
  secrets?: string[];
}

/** What a cloud's reply says is wrong. With no `kind`, the HTTP status decides whether and how the call failed. */
export interface Explanation {
  kind?: ProviderErrorKind;
  message?: string;
}

export interface HttpApiOptions {
  baseUrl: string;
  authHeaders(): Record<string, string> | Promise<Record<string, string>>;
  /** The least time between two calls. */
  intervalMs: number;
  /** How many calls may go with no pause after a quiet time. By default, one. */
  burst?: number;
  /** Reads the cloud's own error format. */
  explain?(reply: Reply): Explanation | undefined;
  /** Whether a reply says that the thing asked for does not exist. By default, any 404 does. */
  isAbsence?(reply: Reply): boolean;
  /** Told of each row that `rows` skips. */
  warn?(message: string): void;
}

const DEFAULT_TIMEOUT_MS = 20_000;
const DEFAULT_RETRY_AFTER_MS = 1000;
const LONGEST_RETRY_AFTER_MS = 300_000;
const MOST_PAGES = 200;
const LONGEST_MESSAGE = 300;

/** Failures that happen before a connection exists, so that the request cannot have reached the cloud. */
const NEVER_CONNECTED = new Set(['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN']);

/** Everything from the start of a script or a private key onwards, and any long run of base64. */
const LOOKS_LIKE_BOOT_SCRIPT = /(#!\\?\/|-----BEGIN).*|[\w+/=]{48,}/gs;

/** A cloud's JSON API: paced, with a deadline on every call, no retries, and failures as `ProviderError`. */
export class HttpApi {
  readonly rows: RowParser;
  private readonly pace: Pace;

  constructor(private readonly options: HttpApiOptions) {
    this.rows = new RowParser(options.warn);
    this.pace = new Pace(options.intervalMs, options.burst);
  }

  /** Sends a call that must succeed, and reads its body. */
  async call<T>(method: string, path: string, schema: z.ZodType<T>, options?: CallOptions): Promise<T> {
    return this.read(await this.send(method, path, options), schema);
  }

  /** Gets one thing, or null if the cloud says that there is none. */
  async find<T>(path: string, schema: z.ZodType<T>, options?: CallOptions): Promise<T | null> {
    const reply = await this.send('GET', path, options);
    return this.isAbsence(reply) ? null : this.read(reply, schema);
  }

  /** Asks for a deletion. It also succeeds if the thing is absent already. */
  async remove(method: string, path: string, options?: CallOptions): Promise<void> {
    const reply = await this.send(method, path, { urgent: true, ...options });
    if (!this.isAbsence(reply)) this.throwIfRefused(reply);
  }

  /** Sends a call and gives whatever came back, for callers to which a refusal such as 409 is an answer. */
  async send(method: string, path: string, options: CallOptions = {}): Promise<Reply> {
    const url = new URL(this.options.baseUrl.replace(/\/+$/, '') + path);
    for (const [name, value] of Object.entries(options.query ?? {})) url.searchParams.set(name, String(value));
    const authHeaders = await this.options.authHeaders();
    await options.pace?.turn(options.urgent);
    await this.pace.turn(options.urgent);

    const { status, headers, text } = await fetchText(method, url, authHeaders, options);
    if (status === 429) {
      const waitMs = parseRetryAfterMs(headers.get('retry-after'));
      this.pace.pause(waitMs);
      throw new ProviderError('retry_later', `${url.host} is limiting our calls (HTTP 429).`, waitMs);
    }
    const tokens = Object.values(authHeaders).map((value) => value.replace(/^Bearer /, ''));
    return { status, headers, text, json: parseJson(text), secrets: [...tokens, ...(options.secrets ?? [])] };
  }

  /** Gives a reply's body, or throws if the reply is a refusal. */
  read<T>(reply: Reply, schema: z.ZodType<T>): T {
    this.throwIfRefused(reply);
    return parseShape(reply.json, schema);
  }

  throwIfRefused(reply: Reply): void {
    const { kind, message } = this.options.explain?.(reply) ?? {};
    const isSuccess = kind === undefined && reply.status < 300;
    if (isSuccess) return;
    // Only the cloud's own message is passed on: a raw body can echo the request, with its boot script.
    const reason = message ? `: ${scrub(message, reply.secrets)}` : '.';
    throw new ProviderError(kind ?? kindOfStatus(reply.status), `HTTP ${reply.status}${reason}`);
  }

  private isAbsence(reply: Reply): boolean {
    return this.options.isAbsence?.(reply) ?? reply.status === 404;
  }
}

export const bearerHeader = (token: string): Record<string, string> => ({ authorization: `Bearer ${token}` });

/** Data of an unknown shape counts as an outage. Taking it for an empty result would make machines look deleted. */
export function parseShape<T>(data: unknown, schema: z.ZodType<T>): T {
  const parsed = schema.safeParse(data);
  if (parsed.success) return parsed.data;
  throw new ProviderError('unavailable', `The cloud's reply has an unknown shape: ${z.prettifyError(parsed.error)}`);
}

/**
 * A cloud's message, without what it may echo of our request. A boot script can come back quoted or encoded in any
 * way, so it is recognised by its look.
 */
export function scrub(message: string, secrets: string[] = []): string {
  let text = message;
  for (const secret of secrets.filter(Boolean)) text = text.replaceAll(secret, '[redacted]');
  // The cut to length comes last, because half a secret would no longer be recognised.
  return text.replace(LOOKS_LIKE_BOOT_SCRIPT, '[redacted]').slice(0, LONGEST_MESSAGE);
}

/**
 * Reads a list to its end. `readPage` gets the page's number, from 1, and the number of items read so far.
 * A page that fails throws, so that a part of the list is never taken for the whole.
 */
export async function allPages<T>(
  readPage: (page: number, itemsSoFar: number) => Promise<[items: T[], hasMore: boolean]>,
): Promise<T[]> {
  const all: T[] = [];
  for (let page = 1; page <= MOST_PAGES; page++) {
    const [items, hasMore] = await readPage(page, all.length);
    all.push(...items);
    if (!hasMore) return all;
  }
  throw new ProviderError('unavailable', `The cloud's list did not end within ${MOST_PAGES} pages.`);
}

export function kindOfStatus(status: number): ProviderErrorKind {
  if (status === 401 || status === 403) return 'denied';
  if (status === 402) return 'quota';
  if (status === 429) return 'retry_later';
  // After a timeout, nobody knows whether the call took effect.
  if (status === 408) return 'unavailable';
  return status >= 400 && status < 500 ? 'invalid' : 'unavailable';
}

/** One whole exchange, the reply's body included, within the call's deadline. */
async function fetchText(
  method: string,
  url: URL,
  authHeaders: Record<string, string>,
  { body, timeoutMs = DEFAULT_TIMEOUT_MS }: CallOptions,
): Promise<{ status: number; headers: Headers; text: string }> {
  const headers: Record<string, string> = {
    'user-agent': 'merv-sandboxes',
    accept: 'application/json',
    ...authHeaders,
  };
  if (body !== undefined) headers['content-type'] = 'application/json';
  try {
    const response = await fetchOutside(url, {
      method,
      headers,
      body: body === undefined ? undefined : JSON.stringify(body),
      // A redirect could carry the credentials to another host.
      redirect: 'error',
      signal: AbortSignal.timeout(timeoutMs),
    });
    return { status: response.status, headers: response.headers, text: await response.text() };
  } catch (error) {
    const { cause, message } = error as Error & { cause?: { code?: string } };
    const kind = NEVER_CONNECTED.has(cause?.code ?? '') ? 'retry_later' : 'unavailable';
    throw new ProviderError(kind, `No answer from ${url.host} (${cause?.code ?? message}).`);
  }
}

/** The header holds either a number of seconds or a date. */
function parseRetryAfterMs(header: string | null): number {
  if (header === null) return DEFAULT_RETRY_AFTER_MS;
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? Math.min(ms, LONGEST_RETRY_AFTER_MS) : DEFAULT_RETRY_AFTER_MS;
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
