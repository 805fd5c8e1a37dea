import { z } from 'zod';
import { allPages, type Explanation, HttpApi, parseShape, type Reply } from '../kit/http';
import { ProviderError } from '../provider';
import type { Config } from './config';

const BASE_URL = 'https://infrahub-api.nexgencloud.com/v1';
// Hyperstack allows 500 calls a minute from one address. Half is left for other accounts and processes.
const CALL_INTERVAL_MS = 240;
const PAGE_SIZE = 100;

const Environment = z.object({ name: z.string(), region: z.string() });
const Page = z.looseObject({ page_size: z.number().nullish() });
const Refusal = z.object({ status: z.literal(false), message: z.string() });

export class HyperstackApi extends HttpApi {
  private readonly environmentName: string;

  constructor({ credentials, settings, baseUrl = BASE_URL, paceScale, warn }: Config) {
    super({
      baseUrl,
      authHeaders: () => ({ api_key: credentials.api_key }),
      intervalMs: CALL_INTERVAL_MS * paceScale,
      explain,
      warn,
    });
    this.environmentName = settings.environment_name;
  }

  async verify(): Promise<void> {
    await this.getRegion();
  }

  /** The region of the environment that the settings name. Throws if the account has no such environment. */
  async getRegion(): Promise<string> {
    const environments = await this.listAll('/core/environments', 'environments', Environment);
    const environment = environments.find(({ name }) => name === this.environmentName);
    if (environment) return environment.region;

    const names = environments.map(({ name }) => name).join(', ');
    const advice = names ? `Set environment_name to one of: ${names}.` : "Make one in Hyperstack's console.";
    throw new ProviderError('invalid', `The account has no environment "${this.environmentName}". ${advice}`);
  }

  /** Reads every page of a list whose items are under `field`. A page that is not full is the last. */
  listAll<T>(path: string, field: string, item: z.ZodType<T>): Promise<T[]> {
    return allPages(async (page) => {
      const body = await this.call('GET', path, Page, { query: { page, pageSize: PAGE_SIZE }, urgent: true });
      const items = parseShape(body[field], z.array(item));
      const isFull = items.length >= (body.page_size || PAGE_SIZE);
      return [items, isFull];
    });
  }
}

function explain(reply: Reply): Explanation | undefined {
  const refusal = Refusal.safeParse(reply.json).data;
  if (!refusal) return undefined;
  const { message } = refusal;
  // A refusal with a success status contradicts itself, so the call's outcome is unknown.
  if (reply.status < 300) return { kind: 'unavailable', message };
  if (reply.status !== 400) return { message };
  if (/^Not Enough Stock/i.test(message)) return { kind: 'no_capacity', message };
  if (/Insufficient (balance|credit)|quota/i.test(message)) return { kind: 'quota', message };
  return { kind: 'invalid', message };
}
