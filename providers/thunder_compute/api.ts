import { z } from 'zod';
import { bearerHeader, type Explanation, HttpApi, type Reply } from '../kit/http';
import type { Config } from './config';

const BASE_URL = 'https://api.thundercompute.com:8443';
// Thunder publishes no rate limit, so this one is our own choice.
const CALL_INTERVAL_MS = 100;

const Stock = z.object({ specs: z.record(z.string(), z.unknown()) });
const Refusal = z.object({ error: z.string().optional(), message: z.string().optional() });

export class ThunderApi extends HttpApi {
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
    await this.call('GET', '/v1/auth/validate', z.unknown());
  }

  async listTypesInStock(): Promise<string[]> {
    const { specs } = await this.call('GET', '/v2/status', Stock);
    return Object.keys(specs).filter((type) => specs[type] === 'available');
  }
}

function explain(reply: Reply): Explanation {
  const refusal = Refusal.safeParse(reply.json).data;
  return { message: refusal?.message ?? refusal?.error };
}
