import type { HttpClient } from '@azure/core-rest-pipeline';
import { z } from 'zod';
import { allPages, kindOfStatus, scrub } from '../kit/http';
import { Pace } from '../kit/pace';
import { loadOnce } from '../kit/sdk/cache';
import { exchange, type HttpReply, retryAfterMs } from '../kit/sdk/exchange';
import { CloudRefusal, parseJson } from '../kit/sdk/replies';
import { ProviderError, type ProviderErrorKind } from '../provider';
import type { Config } from './config';
import { openSession } from './login';

const RESOURCE_MANAGER = 'https://management.azure.com';
const Failure = z.object({ error: z.object({ code: z.string(), message: z.string().default('') }) });

/** No other 404 says that a thing is gone: a subscription that cannot be seen gives one too. */
export const NO_SUCH_GROUP = ['ResourceGroupNotFound'];
export const NO_SUCH_MACHINE = [...NO_SUCH_GROUP, 'ResourceNotFound', 'NotFound'];
export const NO_CAPACITY = /SkuNotAvailable|AllocationFailed|Overconstrained\w*AllocationRequest|SpotPriceGreaterThan/;

const ERROR_KINDS: [RegExp, ProviderErrorKind][] = [
  [NO_CAPACITY, 'no_capacity'],
  [/^(\w*Quota\w*|\w+LimitReached):|^OperationNotAllowed:.*(quota|LowPriorityCores)/is, 'quota'],
  [/^(SubscriptionNotFound|MissingSubscriptionRegistration|\w*DisabledSubscription):/, 'denied'],
  [/^(AnotherOperationInProgress|RetryableError|ReferencedResourceNotProvisioned):/, 'retry_later'],
];

/** Azure refills a subscription's buckets with 25 reads, 10 writes and 10 deletes a second. We use half. */
const INTERVAL_MS = { read: 80, write: 200, delete: 200 };

function kindOfCall(method: string): keyof typeof INTERVAL_MS {
  if (method === 'GET') return 'read';
  return method === 'DELETE' ? 'delete' : 'write';
}

function readRefusal({ status, headers, text }: HttpReply, secrets: string[]): CloudRefusal {
  const error = Failure.safeParse(parseJson(text)).data?.error;
  const reason = error ? `${error.code}: ${error.message}` : `HTTP ${status}.`;
  const isThrottled = status === 429;
  // After a server's error the order may have been taken, whatever its words.
  const canTrustWords = status < 500 && !isThrottled;
  const kindByWords = canTrustWords ? ERROR_KINDS.find(([pattern]) => pattern.test(reason))?.[1] : undefined;
  const waitMs = isThrottled ? retryAfterMs(headers) : undefined;
  return new CloudRefusal(error?.code ?? '', kindByWords ?? kindOfStatus(status), scrub(reason, secrets), waitMs);
}

/** Every request of the SDKs passes here, polls and later pages too, and so gets a token, a pace and a deadline. */
function openHttpClient(config: Config): HttpClient {
  const { credentials, baseUrl, paceScale } = config;
  const session = openSession(config);
  const paces = {
    read: new Pace(INTERVAL_MS.read * paceScale),
    write: new Pace(INTERVAL_MS.write * paceScale),
    delete: new Pace(INTERVAL_MS.delete * paceScale),
  };
  return {
    async sendRequest(request) {
      const { url, method, body, abortSignal } = request;
      if (abortSignal?.aborted) throw new ProviderError('unavailable', 'Azure is slow to answer.');
      // The SDKs follow the links in a reply, and the token must not follow them to another host.
      const isResourceManager = new URL(url).origin === RESOURCE_MANAGER;
      if (!isResourceManager) throw new ProviderError('unavailable', "Azure's reply links to another host.");
      const pace = paces[kindOfCall(method)];
      const token = await session.token();
      await pace.turn(method === 'DELETE');
      const headers = { ...request.headers.toJSON(), authorization: `Bearer ${token}` };
      const reply = await exchange(url, { method, headers, body: body as string | undefined }, baseUrl);
      if (reply.status < 300) {
        const { createHttpHeaders } = await import('@azure/core-rest-pipeline');
        const replyHeaders = createHttpHeaders(Object.fromEntries(reply.headers));
        return { request, status: reply.status, bodyAsText: reply.text, headers: replyHeaders };
      }

      if (reply.status === 401) session.forgetToken();
      const refusal = readRefusal(reply, [token, credentials.client_secret]);
      if (refusal.retryAfterMs) pace.pause(refusal.retryAfterMs * paceScale);
      throw refusal;
    },
  };
}

export type Api = ReturnType<typeof openApi>;

/** One subscription's clients, each loaded on first use. */
export function openApi(config: Config) {
  const { credentials } = config;
  const httpClient = openHttpClient(config);
  // The SDKs would keep a token that Azure has begun to refuse, so they get a blank one that `httpClient` replaces.
  const blankCredential = { getToken: async () => ({ token: '-', expiresOnTimestamp: Number.MAX_SAFE_INTEGER }) };
  const clientArguments = [
    blankCredential,
    credentials.subscription_id,
    { httpClient, retryOptions: { maxRetries: 0 } },
  ] as const;

  function sender<Client>(load: () => Promise<Client>) {
    const client = loadOnce(load);
    return async <T>(call: (client: Client) => Promise<T>): Promise<T> => {
      try {
        return await call(await client());
      } catch (error) {
        if (error instanceof ProviderError) throw error;
        // What is left is an operation that failed after it was accepted, or a reply that the SDK cannot read.
        const message = scrub((error as Error).message);
        throw new ProviderError(/Quota|LimitReached/.test(message) ? 'quota' : 'unavailable', message);
      }
    };
  }

  return {
    compute: sender(async () => new (await import('@azure/arm-compute')).ComputeManagementClient(...clientArguments)),
    network: sender(async () => new (await import('@azure/arm-network')).NetworkManagementClient(...clientArguments)),
    resources: sender(
      async () => new (await import('@azure/arm-resources')).ResourceManagementClient(...clientArguments),
    ),
    /** For the few calls that none of these SDKs has. `path` starts after the subscription. */
    async post(path: string, body: object): Promise<unknown> {
      const { createHttpHeaders, createPipelineRequest } = await import('@azure/core-rest-pipeline');
      const request = createPipelineRequest({
        url: `${RESOURCE_MANAGER}/subscriptions/${credentials.subscription_id}${path}`,
        method: 'POST',
        headers: createHttpHeaders({ 'content-type': 'application/json' }),
        body: JSON.stringify(body),
      });
      return parseJson((await httpClient.sendRequest(request)).bodyAsText ?? '');
    },
  };
}

/** Reads one of the SDKs' lists to its end. */
export function readAll<T>(list: { byPage(): AsyncIterator<T[]> }): Promise<T[]> {
  const pages = list.byPage();
  return allPages(async () => {
    const page = await pages.next();
    return page.done ? [[], false] : [page.value, true];
  });
}
