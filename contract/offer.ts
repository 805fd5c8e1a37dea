import { z } from 'zod';
import { ImageSupport } from './image';

/** A spot machine costs less, and its cloud may take it back at any time. */
export const Market = z.enum(['on_demand', 'spot']);
export type Market = z.infer<typeof Market>;

export const MarketFilter = z.enum([...Market.options, 'any']);
export type MarketFilter = z.infer<typeof MarketFilter>;

/** One kind of machine that a cloud rents out in one region. */
export const Offer = z.object({
  provider: z.string(),
  instance_type: z.string(),
  region: z.string().nullable(),
  gpu: z.string().nullable().describe('The model, spelled alike for every cloud.'),
  gpu_count: z.number().nullable(),
  gpu_memory: z.number().nullable().describe('MiB for each GPU.'),
  cpu: z.number().nullable(),
  memory: z.number().nullable().describe('MiB.'),
  disk_gb: z.number().nullable(),
  price_usd_per_hour: z.number().nullable().describe('For the whole machine, with its disk.'),
  available: z.boolean(),
  images: ImageSupport.nullable()
    .optional()
    .describe('per_job: any image. per_machine: the one given to sandbox.request.'),
  preemptible: z.boolean().optional().describe('True if the cloud may take the machine back at any time.'),
  // The catalog sets this, so an adapter need not.
  market: Market.optional(),
  on_demand_price_usd_per_hour: z.number().optional().describe('For spot: the same machine on demand.'),
  highest_price_usd_per_hour: z.number().optional().describe('For a price that moves: the most that it can reach.'),
});
export type Offer = z.infer<typeof Offer>;

/** What a caller asks of an offer. */
export interface Filters {
  provider?: string;
  region?: string;
  gpu?: string;
  gpu_count?: number;
  gpu_memory?: number;
  cpu?: number;
  memory?: number;
  disk_gb?: number;
  /** Without it, the clouds are asked only for what they sell on demand. */
  market?: MarketFilter;
}
