import { fetchOutside } from '../../../contract/proxy';
import { ProviderError } from '../../provider';
import { CALL_TIMEOUT_MS } from './deadline';

export interface HttpReply {
  status: number;
  headers: Headers;
  text: string;
}

const NEVER_CONNECTED = ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN'];
const LONGEST_RETRY_AFTER_SECONDS = 300;

/** Sends one request and reads the whole reply, within a deadline. `baseUrl`, if set, replaces the origin. */
export async function exchange(
  address: string | URL,
  request: Pick<RequestInit, 'method' | 'headers' | 'body'>,
  baseUrl: string | undefined,
): Promise<HttpReply> {
  const realUrl = new URL(address);
  const url = baseUrl ? new URL(baseUrl.replace(/\/+$/, '') + realUrl.pathname + realUrl.search) : realUrl;
  try {
    const response = await fetchOutside(url, {
      ...request,
      redirect: 'error',
      signal: AbortSignal.timeout(CALL_TIMEOUT_MS),
    });
    return { status: response.status, headers: response.headers, text: await response.text() };
  } catch (error) {
    const { cause, name } = error as Error & { cause?: { code?: string } };
    throw noAnswerError(url.host, cause?.code ?? name);
  }
}

/** A connection that was never made carried no order, so only then is it safe to send the call again. */
export function noAnswerError(host: string, code: string): ProviderError {
  const kind = NEVER_CONNECTED.includes(code) ? 'retry_later' : 'unavailable';
  return new ProviderError(kind, `No answer from ${host} (${code}).`);
}

/** How long a reply asks us to wait: a second, if it does not say. */
export function retryAfterMs(headers: Headers): number {
  const seconds = Number(headers.get('retry-after')) || 1;
  return Math.min(seconds, LONGEST_RETRY_AFTER_SECONDS) * 1000;
}
