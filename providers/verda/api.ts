import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { token } from '../kit/fields';
import { allPages, bearerHeader, type CallOptions, type Explanation, HttpApi, type Reply } from '../kit/http';
import { Pace, sharedRead } from '../kit/pace';
import { beforeOrder, ProviderError } from '../provider';
import type { Config, Credentials } from './config';

const BASE_URL = 'https://api.verda.com/v1';
// Verda allows 500 calls a minute, and 60 for one method and path.
const CALL_INTERVAL_MS = 150;
const ROUTE_INTERVAL_MS = 1100;
const LIST_REST_MS = 2000;
const SCRIPTS_PER_PAGE = 100;
/** A token is renewed after this share of its life, so that none expires on its way to the cloud. */
const USABLE_SHARE_OF_TOKEN_LIFE = 0.9;

/** A key, a script or a volume. */
export const Resource = z.object({
  id: z.string(),
  name: z.string().nullish(),
  key: z.string().optional(),
  status: z.string().nullish(),
  is_permanently_deleted: z.boolean().nullish(),
});
export type Resource = z.infer<typeof Resource>;

const Grant = z.object({ access_token: token('The access token.'), expires_in: z.number().default(600) });
const Refusal = z.object({ code: z.string(), message: z.string().optional() });

export class VerdaApi extends HttpApi {
  readonly listKeys: () => Promise<Resource[]>;
  readonly listScripts: () => Promise<Resource[]>;
  private readonly session: Session;
  private readonly routePaces = new Map<string, Pace>();
  private readonly paceScale: number;

  constructor({ credentials, baseUrl = BASE_URL, paceScale, warn }: Config) {
    const session = new Session(baseUrl, credentials, paceScale);
    super({
      baseUrl,
      authHeaders: async () => bearerHeader(await session.getToken()),
      intervalMs: CALL_INTERVAL_MS * paceScale,
      explain,
      warn,
    });
    this.session = session;
    this.paceScale = paceScale;
    this.listKeys = this.sharedList('/ssh-keys', Resource);
    this.listScripts = sharedRead(LIST_REST_MS * paceScale, () => this.readScripts());
  }

  async verify(): Promise<void> {
    await this.call('GET', '/balance', z.object({}));
  }

  /** Makes a reader of one list, whose callers share their reads. */
  sharedList<T>(path: string, item: z.ZodType<T>): () => Promise<T[]> {
    return sharedRead(LIST_REST_MS * this.paceScale, () => this.call('GET', path, z.array(item), { urgent: true }));
  }

  /** A call that was refused for its token had no effect, so even an order may be sent once more with a new one. */
  override async send(method: string, path: string, options?: CallOptions): Promise<Reply> {
    const pacedOptions = { ...options, pace: this.routePace(method, path) };
    const reply = await super.send(method, path, pacedOptions);
    if (reply.status !== 401) return reply;
    this.session.forgetToken(reply.secrets);
    return super.send(method, path, pacedOptions);
  }

  /** The one list that is known to be paged. Its body is a bare array, and the total comes in a header. */
  private readScripts(): Promise<Resource[]> {
    return allPages(async (page, scriptsSoFar) => {
      const reply = await this.send('GET', '/scripts', { query: { page, pageSize: SCRIPTS_PER_PAGE }, urgent: true });
      const scripts = this.read(reply, z.array(Resource));
      const total = reply.headers.get('x-total-count');
      if (total === null) return [scripts, scripts.length === SCRIPTS_PER_PAGE];
      return [scripts, scripts.length > 0 && scriptsSoFar + scripts.length < Number(total)];
    });
  }

  private routePace(method: string, path: string): Pace {
    // Paths that differ only in an id count as one. `/volumes/trash` is a list, and holds no id.
    const route = `${method} ${path.replace(/^(\/[^/]+)\/(?!trash$).+/, '$1/id')}`;
    const pace = this.routePaces.get(route) ?? new Pace(ROUTE_INTERVAL_MS * this.paceScale);
    this.routePaces.set(route, pace);
    return pace;
  }
}

/** Keeps an account's access token. Callers that need a new one share one login, and a failed login is not kept. */
class Session {
  private readonly api: HttpApi;
  private readonly cache = new LRUCache<'token', string>({
    max: 1,
    fetchMethod: async (_key, _expired, { options }) => {
      const grant = await beforeOrder(() => this.logIn());
      options.ttl = Math.max(1, Math.floor(grant.expires_in * 1000 * USABLE_SHARE_OF_TOKEN_LIFE));
      return grant.access_token;
    },
  });

  constructor(
    baseUrl: string,
    private readonly credentials: Credentials,
    paceScale: number,
  ) {
    this.api = new HttpApi({ baseUrl, authHeaders: () => ({}), intervalMs: ROUTE_INTERVAL_MS * paceScale, explain });
  }

  getToken(): Promise<string> {
    return this.cache.forceFetch('token');
  }

  /** Drops the token if it is among those refused. If another caller has replaced it already, the new one stays. */
  forgetToken(refused: string[]): void {
    const current = this.cache.peek('token');
    if (current !== undefined && refused.includes(current)) this.cache.delete('token');
  }

  private async logIn(): Promise<z.infer<typeof Grant>> {
    const body = { grant_type: 'client_credentials', ...this.credentials };
    const secrets = Object.values(this.credentials);
    try {
      return await this.api.call('POST', '/oauth2/token', Grant, { body, secrets, urgent: true });
    } catch (error) {
      // The credentials are all that can be wrong with this request.
      const wasRefused = error instanceof ProviderError && error.kind === 'invalid';
      throw wasRefused ? new ProviderError('denied', error.message) : error;
    }
  }
}

export const parseRefusal = (reply: Reply) => Refusal.safeParse(reply.json).data;

function explain(reply: Reply): Explanation {
  const { code, message } = parseRefusal(reply) ?? {};
  const isOutOfFunds = code === 'insufficient_funds';
  const isOverQuota = reply.status < 500 && /quota/i.test(message ?? '');
  return isOutOfFunds || isOverQuota ? { kind: 'quota', message } : { message };
}
