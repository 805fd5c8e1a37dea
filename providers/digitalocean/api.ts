import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import {
  allPages,
  bearerHeader,
  type CallOptions,
  type Explanation,
  HttpApi,
  parseShape,
  type Reply,
} from '../kit/http';
import { ProviderError } from '../provider';
import type { Config } from './config';

const BASE_URL = 'https://api.digitalocean.com/v2';
// DigitalOcean allows 5,000 calls an hour and 250 a minute. These make at most 4,840 and 120.
const CALL_INTERVAL_MS = 750;
const BURST_CALLS = 40;
const PAGE_SIZE = 200;
/** A new key is reported to be unknown for some seconds. */
const LONGEST_KEY_DELAY_MS = 60_000;
const MOST_KEYS_AWAITED = 1000;

export const Key = z.object({ id: z.number(), name: z.string(), public_key: z.string() });
export type Key = z.infer<typeof Key>;
export const KeyReply = z.object({ ssh_key: Key });

const Account = z.object({ account: z.object({ status: z.string(), status_message: z.string().nullish() }) });
const Page = z.looseObject({
  links: z.object({ pages: z.object({ next: z.string().nullish() }).nullish() }).nullish(),
});
const Refusal = z.object({ id: z.string(), message: z.string() });

export class DigitalOceanApi extends HttpApi {
  /** For each key that an order was refused for, the time until which that is put down to its being new. */
  private readonly keyDeadlines = new LRUCache<number, number>({ max: MOST_KEYS_AWAITED });
  private readonly longestKeyDelayMs: number;

  constructor({ credentials, baseUrl = BASE_URL, paceScale, warn }: Config) {
    super({
      baseUrl,
      authHeaders: () => bearerHeader(credentials.api_key),
      intervalMs: CALL_INTERVAL_MS * paceScale,
      burst: BURST_CALLS,
      explain,
      warn,
      isAbsence: (reply) => reply.status === 404 && parseRefusal(reply)?.id === 'not_found',
    });
    this.longestKeyDelayMs = LONGEST_KEY_DELAY_MS * paceScale;
  }

  async verify(): Promise<void> {
    const { account } = await this.call('GET', '/account', Account);
    if (account.status === 'locked') {
      throw new ProviderError('denied', `The account is locked. ${account.status_message ?? ''}`.trim());
    }
  }

  async findKey(publicKey: string): Promise<Key | undefined> {
    const found = await this.find(`/account/keys/${md5Fingerprint(publicKey)}`, KeyReply);
    return found?.ssh_key;
  }

  /** Call this when an order is refused for an unknown key. The time counts from the first such call for that key. */
  mayStillLearnKey({ id }: Key): boolean {
    const now = Date.now();
    const deadline = this.keyDeadlines.get(id) ?? now + this.longestKeyDelayMs;
    this.keyDeadlines.set(id, deadline);
    return now < deadline;
  }

  /**
   * Reads every page of a list whose items are under `field`. Pages are asked for by number, because following the
   * `next` link would send the token to whatever address it names.
   */
  listAll<T>(path: string, field: string, item: z.ZodType<T>, options: CallOptions = {}): Promise<T[]> {
    return allPages(async (page) => {
      const query = { ...options.query, page, per_page: PAGE_SIZE };
      const body = await this.call('GET', path, Page, { ...options, query, urgent: true });
      return [parseShape(body[field], z.array(item)), Boolean(body.links?.pages?.next)];
    });
  }
}

const parseRefusal = (reply: Reply) => Refusal.safeParse(reply.json).data;

/** Every refused order is a 422 with the same code, so only its words tell the reasons apart. */
function explain(reply: Reply): Explanation {
  const message = parseRefusal(reply)?.message;
  if (reply.status !== 422 || !message) return { message };
  if (/(size|region) is (not |un)available|out of capacity/i.test(message)) return { kind: 'no_capacity', message };
  if (/exceed your .*limit/i.test(message)) return { kind: 'quota', message };
  return { kind: 'invalid', message };
}

/** The form in which DigitalOcean looks a key up: `3b:16:bf:…`. */
function md5Fingerprint(publicKey: string): string {
  const [_algorithm, base64 = ''] = publicKey.trim().split(/\s+/);
  const digest = createHash('md5').update(base64, 'base64').digest();
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, '0')).join(':');
}
