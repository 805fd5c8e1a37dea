import { z } from 'zod';
import { kindOfStatus, scrub } from '../kit/http';
import { exchange, type HttpReply, retryAfterMs } from '../kit/sdk/exchange';
import { CloudRefusal, parseJson } from '../kit/sdk/replies';
import type { ProviderErrorKind } from '../provider';

const ApiError = z.object({
  error: z.object({ message: z.string(), errors: z.array(z.object({ reason: z.string() })).catch([]) }),
});
const TokenError = z.object({ error: z.string(), error_description: z.string().catch('') });

/** The first three come as HTTP 403, which alone would mean bad credentials. */
const ERROR_KINDS = new Map<string, ProviderErrorKind>([
  ['rateLimitExceeded', 'retry_later'],
  ['userRateLimitExceeded', 'retry_later'],
  ['quotaExceeded', 'quota'],
  ['resourceNotReady', 'retry_later'],
]);

function readRefusal({ status, headers, text }: HttpReply, secrets: string[]): CloudRefusal {
  const body = parseJson(text);
  const apiError = ApiError.safeParse(body).data?.error;
  const tokenError = TokenError.safeParse(body).data;
  const code = apiError?.errors[0]?.reason ?? '';
  // The token service refuses a bad key with HTTP 400.
  const isKeyRefused = tokenError !== undefined && status === 400;
  const kind = ERROR_KINDS.get(code) ?? (isKeyRefused ? 'denied' : kindOfStatus(status));
  const reason = tokenError ? `${tokenError.error} ${tokenError.error_description}` : apiError?.message;
  const message = reason ? `HTTP ${status}: ${scrub(reason, secrets)}` : `HTTP ${status}.`;
  return new CloudRefusal(code, kind, message, kind === 'retry_later' ? retryAfterMs(headers) : undefined);
}

/**
 * The `fetch` under every call to Google, the token's too. The SDK ignores its own timeout option, has the token's
 * address built in, and puts whole bodies in its errors.
 */
export const transportTo =
  (baseUrl: string | undefined): typeof fetch =>
  async (url, { method, headers, body } = {}) => {
    const reply = await exchange(String(url), { method, headers, body }, baseUrl);
    if (reply.status < 300) return new Response(reply.text || null, { headers: reply.headers });
    const token = new Headers(headers).get('authorization')?.replace(/^Bearer /, '') ?? '';
    throw readRefusal(reply, [token]);
  };
