import type { EC2 } from '@aws-sdk/client-ec2';
import type { Pricing } from '@aws-sdk/client-pricing';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { findProxy } from '../../contract/proxy';
import { kindOfStatus, scrub } from '../kit/http';
import { Pace } from '../kit/pace';
import { loadOnce, oncePerKey } from '../kit/sdk/cache';
import { CALL_TIMEOUT_MS } from '../kit/sdk/deadline';
import { noAnswerError } from '../kit/sdk/exchange';
import { CloudRefusal } from '../kit/sdk/replies';
import type { ProviderError, ProviderErrorKind } from '../provider';
import type { Config } from './config';

type Call<Client, T> = (client: Client, options: { abortSignal: AbortSignal }) => Promise<T>;

/** What AWS's error codes mean. Any other code is judged by its HTTP status. */
const ERROR_KINDS: [RegExp, ProviderErrorKind][] = [
  [/^(RequestLimitExceeded|Throttling(Exception)?)$/, 'retry_later'],
  // These come as HTTP 500, and yet are definite.
  [/^(Insufficient\w*Capacity|Unsupported|SpotMaxPriceTooLow)$/, 'no_capacity'],
  [/LimitExceeded$|^(InsufficientFreeAddressesInSubnet|MaxSpotInstanceCountExceeded)$/, 'quota'],
  [/^(AuthFailure|InvalidClientTokenId|SignatureDoesNotMatch|RequestExpired|UnauthorizedOperation)$/, 'denied'],
  [/^(Blocked|OptInRequired|PendingVerification)$/, 'denied'],
  [/^(AccessDenied|UnrecognizedClient|InvalidSignature|ExpiredToken)(Exception)?$/, 'denied'],
  // An earlier try with this token did rent a machine.
  [/^IdempotentParameterMismatch$/, 'unavailable'],
];

/** EC2 refills each region's buckets with 20 reads, 5 changes and 2 launches a second. */
const INTERVAL_MS = { read: 100, change: 250, launch: 500 };
const PRICING_INTERVAL_MS = 200;
/** AWS does not say how long to wait when it throttles. */
const THROTTLED_WAIT_MS = 1000;

function agentsFor(url: string) {
  // The SDK keeps idle connections for ever. A call on one that AWS has just closed would have an unknown outcome.
  const options = { keepAlive: false };
  const proxy = findProxy(url);
  const agent = proxy ? new HttpsProxyAgent(proxy, options) : options;
  return { httpAgent: agent, httpsAgent: agent };
}

export type Api = ReturnType<typeof openApi>;

/** One account's EC2 and price list clients: loaded on first use, paced, with a deadline and no retries. */
export function openApi({ credentials, baseUrl, paceScale }: Config) {
  // The SDK would warn, in the middle of our JSON log, that its later releases need a newer Node. Ours is pinned.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  // Whatever is left out here, the SDK would take from its own variables and files, or ask a metadata address for.
  const clientOptions = (service: string, region: string) => ({
    region,
    endpoint: baseUrl,
    credentials: {
      accessKeyId: credentials.access_key_id,
      secretAccessKey: credentials.secret_access_key,
      sessionToken: credentials.session_token,
    },
    maxAttempts: 1,
    retryMode: 'standard',
    defaultsMode: 'standard' as const,
    ignoreConfiguredEndpointUrls: true,
    useFipsEndpoint: false,
    useDualstackEndpoint: false,
    authSchemePreference: ['sigv4'],
    requestHandler: agentsFor(baseUrl ?? `https://${service}.${region}.amazonaws.com`),
  });
  const ec2LoaderIn = oncePerKey((region) =>
    loadOnce(async () => {
      const sdk = await import('@aws-sdk/client-ec2');
      return new sdk.EC2(clientOptions('ec2', region));
    }),
  );
  const pricingClient = loadOnce(async () => {
    const sdk = await import('@aws-sdk/client-pricing');
    return new sdk.Pricing(clientOptions('api.pricing', 'us-east-1'));
  });
  const pacesIn = oncePerKey(() => ({
    read: new Pace(INTERVAL_MS.read * paceScale),
    change: new Pace(INTERVAL_MS.change * paceScale),
    launch: new Pace(INTERVAL_MS.launch * paceScale),
  }));
  const pricingPace = new Pace(PRICING_INTERVAL_MS * paceScale);

  function toProviderError(error: unknown, pace: Pace): ProviderError {
    const { name, message, code, $metadata, $fault } = error as Error & {
      code?: string;
      $fault?: string;
      $metadata?: { httpStatusCode?: number };
    };
    const status = $metadata?.httpStatusCode;
    if (!status) return noAnswerError('AWS', code ?? name);
    const kind = ERROR_KINDS.find(([pattern]) => pattern.test(name))?.[1] ?? kindOfStatus(status);
    const waitMs = kind === 'retry_later' ? THROTTLED_WAIT_MS : undefined;
    if (waitMs) pace.pause(waitMs * paceScale);
    // Only an error that AWS itself wrote has a `$fault`. The SDK's own messages can quote a whole body.
    const reason = $fault ? `${name}: ${scrub(message, Object.values(credentials))}` : `HTTP ${status}.`;
    return new CloudRefusal(name, kind, reason, waitMs);
  }

  async function send<Client, T>(client: Client, pace: Pace, urgent: boolean, call: Call<Client, T>): Promise<T> {
    await pace.turn(urgent);
    try {
      return await call(client, { abortSignal: AbortSignal.timeout(CALL_TIMEOUT_MS) });
    } catch (error) {
      throw toProviderError(error, pace);
    }
  }

  // Reads and changes count as urgent because a teardown is made of them.
  const sender =
    (kind: keyof typeof INTERVAL_MS) =>
    async <T>(region: string, call: Call<EC2, T>): Promise<T> => {
      const loadEc2 = ec2LoaderIn(region);
      return send(await loadEc2(), pacesIn(region)[kind], kind !== 'launch', call);
    };

  return {
    read: sender('read'),
    change: sender('change'),
    launch: sender('launch'),
    prices: async <T>(call: Call<Pricing, T>): Promise<T> => send(await pricingClient(), pricingPace, true, call),
  };
}

/** Turns `{name: values}` into the filters of an EC2 query. */
export const toFilters = (wanted: Record<string, string | string[]>) =>
  Object.entries(wanted).map(([Name, values]) => ({ Name, Values: [values].flat() }));
