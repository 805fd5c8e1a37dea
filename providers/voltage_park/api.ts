import { z } from 'zod';
import { allPages, bearerHeader, type Explanation, HttpApi, type Reply } from '../kit/http';
import type { Config } from './config';

const BASE_URL = 'https://cloud-api.voltagepark.com/api/v1';
// Voltage Park publishes no rate limit, so this one is our own choice.
const CALL_INTERVAL_MS = 250;
const PAGE_SIZE = 100;

const page = <T>(item: z.ZodType<T>) => z.object({ results: z.array(item), has_next: z.boolean() });

/** A text, or a list of validation errors. Of those only `msg` is read, since their `input` echoes the request. */
const Message = z.union([
  z.string(),
  z.array(z.object({ msg: z.string() })).transform((errors) => errors.map(({ msg }) => msg).join('; ')),
]);
/** The shape of a refusal is not published. These are the fields in which APIs usually put their message. */
const Refusal = z.object({ detail: Message, message: Message, error: Message }).partial();

export class VoltageParkApi extends HttpApi {
  constructor({ credentials, baseUrl = BASE_URL, paceScale, warn }: Config) {
    super({
      baseUrl,
      authHeaders: () => bearerHeader(credentials.api_key),
      intervalMs: CALL_INTERVAL_MS * paceScale,
      explain,
      warn,
    });
  }

  async verify(): Promise<void> {
    await this.call('GET', '/virtual-machines/', page(z.unknown()), { query: { limit: 1 } });
  }

  /** Reads every page of a list. */
  listAll<T>(path: string, item: z.ZodType<T>): Promise<T[]> {
    return allPages(async (_page, offset) => {
      const body = await this.call('GET', path, page(item), { query: { limit: PAGE_SIZE, offset }, urgent: true });
      return [body.results, body.has_next];
    });
  }
}

function explain(reply: Reply): Explanation {
  if (reply.json === undefined) {
    const looksLikeHtml = reply.text.includes('<');
    return looksLikeHtml ? {} : { message: reply.text };
  }
  const refusal = Refusal.safeParse(reply.json).data;
  return { message: refusal?.detail ?? refusal?.message ?? refusal?.error };
}
