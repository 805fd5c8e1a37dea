import { z } from 'zod';
import { bearerHeader, type Explanation, HttpApi, type Reply } from '../kit/http';
import { Pace, sharedRead } from '../kit/pace';
import type { ProviderErrorKind } from '../provider';
import type { Config } from './config';

const BASE_URL = 'https://cloud.lambda.ai/api/v1';
// Lambda allows one call a second, and one launch in 12 seconds.
const CALL_INTERVAL_MS = 1050;
const LAUNCH_INTERVAL_MS = 12_500;
export const LIST_REST_MS = 2000;

/** Every successful reply has its payload under `data`. */
export const envelope = <T extends z.ZodType>(payload: T) => z.object({ data: payload });

const Key = z.object({ id: z.string(), name: z.string(), public_key: z.string() });
const Refusal = z.object({ error: z.object({ code: z.string(), message: z.string().optional() }) });

const KIND_BY_CODE: Record<string, ProviderErrorKind> = {
  'instance-operations/launch/insufficient-capacity': 'no_capacity',
  'global/quota-exceeded': 'quota',
  'global/rate-limited': 'retry_later',
};

export class LambdaApi extends HttpApi {
  /** Orders queue here before their first call, so that one that must come back later spends no calls on its key. */
  readonly orderPace: Pace;
  /** Spaces the launches themselves, since the calls before one take more or less time. */
  readonly launchPace: Pace;
  readonly listKeys: () => Promise<z.infer<typeof Key>[]>;

  constructor({ credentials, baseUrl = BASE_URL, paceScale, warn }: Config) {
    super({
      baseUrl,
      authHeaders: () => bearerHeader(credentials.api_key),
      intervalMs: CALL_INTERVAL_MS * paceScale,
      explain,
      warn,
      isAbsence,
    });
    this.orderPace = new Pace(LAUNCH_INTERVAL_MS * paceScale);
    this.launchPace = new Pace(LAUNCH_INTERVAL_MS * paceScale);
    this.listKeys = sharedRead(LIST_REST_MS * paceScale, async () => {
      const keys = await this.call('GET', '/ssh-keys', envelope(z.array(Key)), { urgent: true });
      return keys.data;
    });
  }

  async verify(): Promise<void> {
    await this.listKeys();
  }
}

const parseRefusal = (reply: Reply) => Refusal.safeParse(reply.json).data?.error;

function explain(reply: Reply): Explanation | undefined {
  const refusal = parseRefusal(reply);
  if (!refusal) return undefined;
  const isUpstreamFailure = refusal.code.startsWith('provider/');
  return { kind: isUpstreamFailure ? 'unavailable' : KIND_BY_CODE[refusal.code], message: refusal.message };
}

/** Lambda's other 404, `global/not-found`, says that the path is unknown, and nothing about the machine. */
function isAbsence(reply: Reply): boolean {
  return reply.status === 404 && parseRefusal(reply)?.code === 'global/object-does-not-exist';
}
