import { setTimeout as sleep } from 'node:timers/promises';
import { type ErrorBody, type ErrorCode, HTTP_STATUS, Refusal, retryAfterSeconds } from '../contract/errors';
import { fetchWithoutProxy } from '../contract/proxy';
import type { tools } from './tools';

type AnyTool = (typeof tools)[number];
type TypesOf<Name> = NonNullable<Extract<AnyTool, { name: Name }>['types']>;

export type ToolName = AnyTool['name'];
export type ToolInput<Name extends ToolName> = TypesOf<Name>['input'];
export type ToolOutput<Name extends ToolName> = TypesOf<Name>['output'];
export { type ErrorCode, Refusal };

export interface ClientOptions {
  url: string;
  apiKey: string;
  /** Added to every call. The admin key needs it. */
  projectId?: string;
  /** For how long a call that is `rate_limited` is sent again, each time after its `Retry-After`. 60 s by default. */
  rateLimitPatienceMs?: number;
}

/** This is longer than a gateway ever takes to answer. */
const TIMEOUT_MS = 45_000;
const RATE_LIMIT_PATIENCE_MS = 60_000;
/** A pause is up to this much longer than was asked, so that calls which were refused together do not return together. */
const JITTER = 0.5;

/** An `unavailable` that no gateway sent. Unless the connection was refused, the call may have taken effect. */
export class NoReply extends Refusal {
  constructor(
    url: string,
    readonly mayHaveArrived: boolean,
  ) {
    super('unavailable', `No gateway answered at ${url}. Start one with \`merv-sandboxes dev\`, or check MERV_URL.`);
  }
}

/** Calls the tools over HTTP. An error reply, or no reply, is thrown as a `Refusal`. */
export class MervClient {
  constructor(readonly options: ClientOptions) {}

  call<Name extends ToolName>(tool: Name, input: ToolInput<Name>, signal?: AbortSignal): Promise<ToolOutput<Name>> {
    return this.send(tool, input, signal) as Promise<ToolOutput<Name>>;
  }

  /** For a tool that is known only when the program runs, such as a reply's `next`. */
  send(tool: string, input: object, signal?: AbortSignal): Promise<Record<string, unknown>> {
    const { project_id } = input as { project_id?: unknown };
    const body = { ...input, project_id: project_id ?? this.options.projectId };
    return this.post(`/v1/tools/${encodeURIComponent(tool)}`, body, signal);
  }

  /** Nothing was done of a call that is `rate_limited`, so any call is safe to send again. */
  async post(path: string, body: object, signal?: AbortSignal): Promise<Record<string, unknown>> {
    const deadline = Date.now() + (this.options.rateLimitPatienceMs ?? RATE_LIMIT_PATIENCE_MS);
    for (;;) {
      try {
        return await this.postOnce(path, body, signal);
      } catch (error) {
        if (!(error instanceof Refusal) || error.code !== 'rate_limited') throw error;
        const pauseMs = Math.max(1, retryAfterSeconds(error) ?? 0) * 1000 * (1 + JITTER * Math.random());
        if (Date.now() + pauseMs > deadline) throw error;
        await sleep(pauseMs, null, { signal }).catch(() => signal?.throwIfAborted());
      }
    }
  }

  private async postOnce(path: string, body: object, signal?: AbortSignal): Promise<Record<string, unknown>> {
    const { url, apiKey } = this.options;
    const timeout = AbortSignal.timeout(TIMEOUT_MS);
    const request = {
      method: 'POST',
      headers: { authorization: `Bearer ${apiKey.trim()}`, 'content-type': 'application/json' },
      body: JSON.stringify(body),
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    };
    let response: Awaited<ReturnType<typeof fetchWithoutProxy>>;
    let text: string;
    try {
      response = await fetchWithoutProxy(`${url.trim().replace(/\/+$/, '')}${path}`, request);
      text = await response.text();
    } catch (error) {
      signal?.throwIfAborted();
      const neverConnected = (error as { cause?: { code?: string } }).cause?.code === 'ECONNREFUSED';
      throw new NoReply(url, !neverConnected);
    }
    const reply = parseReply(text);
    if (response.ok && reply) return reply;

    const refusal = toRefusal(url, response.status, reply?.error);
    const seconds = parseRetryAfter(response.headers.get('retry-after'));
    if (seconds !== undefined) refusal.details.retry_after_seconds = seconds;
    throw refusal;
  }
}

/** Undefined if it is not JSON, like a load balancer's own error page. */
function parseReply(text: string): { error?: ErrorBody } | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function toRefusal(url: string, status: number, error: ErrorBody | undefined): Refusal {
  if (error?.code) return new Refusal(error.code, error.message, error.details);
  if (status !== HTTP_STATUS.rate_limited) return new NoReply(url, true);
  return new Refusal('rate_limited', `A proxy in front of ${url} takes no more calls for now. Try again later.`);
}

/** The header holds a number of seconds or a date. */
function parseRetryAfter(header: string | null): number | undefined {
  if (!header) return undefined;
  const seconds = /^\d+$/.test(header) ? Number(header) : Math.ceil((Date.parse(header) - Date.now()) / 1000);
  return Number.isNaN(seconds) ? undefined : Math.max(0, seconds);
}
