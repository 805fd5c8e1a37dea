import { devNull } from 'node:os';
import type { ModalClient, ModalClientParams } from 'modal';
import { isLoopback } from '../../contract/proxy';
import { scrub } from '../kit/http';
import { Pace } from '../kit/pace';
import { loadOnce } from '../kit/sdk/cache';
import { CALL_TIMEOUT_MS } from '../kit/sdk/deadline';
import { CloudRefusal } from '../kit/sdk/replies';
import { ProviderError, type ProviderErrorKind } from '../provider';
import type { Config } from './config';

type Middleware = NonNullable<ModalClientParams['grpcMiddleware']>[number];

const SERVER = 'https://api.modal.com:443';
/** The SDK asks for an image's build log in streams of 55 seconds. */
const STREAM_TIMEOUT_MS = 55_000 + CALL_TIMEOUT_MS;

export const NOT_FOUND = 'NOT_FOUND';
export const ALREADY_EXISTS = 'ALREADY_EXISTS';
const RESOURCE_EXHAUSTED = 'RESOURCE_EXHAUSTED';
const FAILED_PRECONDITION = 'FAILED_PRECONDITION';
const NOT_FOUND_NUMBER = 5;
/** The gRPC statuses that are definite, by number. After any other, the call may have taken effect. */
const REFUSALS: Record<number, { status: string; kind: ProviderErrorKind }> = {
  3: { status: 'INVALID_ARGUMENT', kind: 'invalid' },
  5: { status: NOT_FOUND, kind: 'invalid' },
  6: { status: ALREADY_EXISTS, kind: 'invalid' },
  7: { status: 'PERMISSION_DENIED', kind: 'denied' },
  8: { status: RESOURCE_EXHAUSTED, kind: 'retry_later' },
  9: { status: FAILED_PRECONDITION, kind: 'invalid' },
  12: { status: 'UNIMPLEMENTED', kind: 'invalid' },
  16: { status: 'UNAUTHENTICATED', kind: 'denied' },
};

const INTERVAL_MS = { read: 25, create: 250, terminate: 50 };
const THROTTLED_WAIT_MS = 1000;

/** One status serves for both a rate limit and a limit of the plan, so only the words tell them apart. */
function isQuota(status: string, reason: string): boolean {
  const mayBeQuota = status === RESOURCE_EXHAUSTED || status === FAILED_PRECONDITION;
  return mayBeQuota && /quota|billing|spend|credit|budget|concurren|plan\b/i.test(reason) && !/\brate\b/i.test(reason);
}

function toProviderError(error: unknown, secrets: string[]): ProviderError {
  const { name, message, code, details } = error as Error & { code?: number; details?: string };
  const reason = scrub(details ?? message, secrets);
  const hasBuildFailed = /^Image build for \S+ (failed|timed out)/.test(message);
  if (hasBuildFailed) return new ProviderError('invalid', reason);

  // The SDK's public methods replace a "not found" with an error of their own, which has no number.
  const number = name === 'NotFoundError' ? NOT_FOUND_NUMBER : code;
  const refusal = number === undefined ? undefined : REFUSALS[number];
  if (!refusal) return new ProviderError('unavailable', `The call failed (${code ?? name}): ${reason}`);
  const kind = isQuota(refusal.status, reason) ? 'quota' : refusal.kind;
  const waitMs = kind === 'retry_later' ? THROTTLED_WAIT_MS : undefined;
  return new CloudRefusal(refusal.status, kind, `${refusal.status}: ${reason}`, waitMs);
}

/** Left alone, the SDK sets no deadline, and repeats a failed create. */
const tryOnceWithDeadline: Middleware = async function* (call, options) {
  const bounded = { ...options, retries: 0, timeoutMs: call.responseStream ? STREAM_TIMEOUT_MS : CALL_TIMEOUT_MS };
  return yield* call.next(call.request, bounded);
};

/**
 * The SDK reads its file as it loads and its variables as a client is made, and takes its address in no other way.
 * So it is shown only `ours` for those two steps. They are synchronous: no other code sees the change.
 */
function withOnlyOurVariables<T>(ours: Record<string, string>, work: () => T): T {
  const theirs = Object.entries(process.env).filter(([name]) => name.startsWith('MODAL_') || name in ours);
  for (const [name] of theirs) delete process.env[name];
  Object.assign(process.env, ours);
  try {
    return work();
  } finally {
    for (const name of Object.keys(ours)) delete process.env[name];
    Object.assign(process.env, Object.fromEntries(theirs));
  }
}

export type Api = ReturnType<typeof openApi>;

/** One workspace's client: loaded on first use, paced, with a deadline and no retries. */
export function openApi({ credentials, settings, baseUrl, paceScale }: Config) {
  const server = baseUrl ?? SERVER;
  const variables: Record<string, string> = { MODAL_SERVER_URL: server, MODAL_CONFIG_PATH: devNull };
  // gRPC follows `http_proxy` even to this computer.
  if (isLoopback(server)) variables.no_grpc_proxy = new URL(server).hostname;
  const loadClient = loadOnce(async () =>
    withOnlyOurVariables(variables, () => {
      const sdk: typeof import('modal') = require('modal');
      return new sdk.ModalClient({
        tokenId: credentials.token_id,
        tokenSecret: credentials.token_secret,
        environment: settings.environment,
        logLevel: 'error',
        grpcMiddleware: [tryOnceWithDeadline],
      });
    }),
  );

  function sender(kind: keyof typeof INTERVAL_MS) {
    const pace = new Pace(INTERVAL_MS[kind] * paceScale);
    return async <T>(call: (client: ModalClient) => Promise<T>): Promise<T> => {
      await pace.turn(kind === 'terminate');
      try {
        return await call(await loadClient());
      } catch (thrown) {
        const error = toProviderError(thrown, Object.values(credentials));
        if (error.retryAfterMs) pace.pause(error.retryAfterMs * paceScale);
        throw error;
      }
    };
  }
  return { load: loadClient, read: sender('read'), create: sender('create'), terminate: sender('terminate') };
}
