import { z } from 'zod';
import { bearerHeader, type Explanation, HttpApi, kindOfStatus, type Reply } from '../kit/http';
import { sharedRead } from '../kit/pace';
import { Rate } from '../kit/price';
import { Rows } from '../kit/rows';
import type { Config } from './config';

const BASE_URL = 'https://dashboard.tensordock.com/api/v2';
// TensorDock allows 100 calls a minute.
const CALL_INTERVAL_MS = 650;
const STOCK_REST_MS = 1000;

const Gpu = z.object({
  /** The model's id, such as `geforcertx4090-pcie-24gb`. */
  v0Name: z.string(),
  max_count: z.number(),
  price_per_hr: Rate,
  resources: z.object({ max_vcpus: z.number(), max_ram_gb: z.number(), max_storage_gb: z.number() }),
  pricing: z.object({ per_vcpu_hr: Rate, per_gb_ram_hr: Rate, per_gb_storage_hr: Rate }).nullish(),
  network_features: z
    .object({ dedicated_ip_available: z.boolean().nullish(), port_forwarding_available: z.boolean().nullish() })
    .nullish(),
});
const Location = z.object({ id: z.string(), gpus: Rows });
const Locations = z.object({ data: z.object({ locations: Rows }) });

/** One GPU model at one location. */
const Stock = z.object({ location: z.string(), gpu: Gpu }).transform(({ location, gpu }) => ({ ...gpu, location }));
export type Stock = z.infer<typeof Stock>;

/** A refusal for capacity has no code, and the stock can go on showing the GPUs afterwards. */
const WORDS_FOR_NO_CAPACITY = /No available (nodes found|public IPs)/i;

/** The fields by which a body, or what it has under `data`, can say that a call failed. */
const Verdict = z.object({ error: z.unknown().optional(), status: z.number().catch(0), data: z.unknown().optional() });

export class TensorDockApi extends HttpApi {
  readonly listStock: () => Promise<Stock[]>;

  constructor({ credentials, baseUrl = BASE_URL, paceScale, warn }: Config) {
    super({
      baseUrl,
      authHeaders: () => bearerHeader(credentials.api_key),
      intervalMs: CALL_INTERVAL_MS * paceScale,
      explain,
      warn,
      isAbsence: (reply) => parseRefusal(reply)?.status === 404,
    });
    this.listStock = sharedRead(STOCK_REST_MS * paceScale, async () => {
      const { data } = await this.call('GET', '/locations', Locations, { urgent: true });
      const locations = this.rows.parse(data.locations, Location);
      const rows = locations.flatMap(({ id, gpus }) => gpus.map((gpu) => ({ gpu, location: id })));
      return this.rows.parse(rows, Stock);
    });
  }
}

function explain(reply: Reply): Explanation | undefined {
  const refusal = parseRefusal(reply);
  if (!refusal) return undefined;
  const { status, message } = refusal;
  const isSoldOut = WORDS_FOR_NO_CAPACITY.test(message ?? '');
  return { kind: isSoldOut ? 'no_capacity' : kindOfStatus(status), message };
}

/** A refusal can come with HTTP 200. Its real status is then in the body, at the top or under `data`. */
function parseRefusal(reply: Reply): { status: number; message?: string } | undefined {
  const outer = Verdict.safeParse(reply.json).data;
  const inner = Verdict.safeParse(outer?.data).data;
  const failure = [outer, inner].find((verdict) => verdict && (verdict.error || verdict.status >= 400));
  const message = typeof failure?.error === 'string' ? failure.error : undefined;

  if (reply.status >= 300) return { status: reply.status, message };
  return failure && { status: Math.max(failure.status, 400), message };
}
