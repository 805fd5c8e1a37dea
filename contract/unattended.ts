import { z } from 'zod';
import { type Filters, Offer } from './offer';

/** Which offers a lease may move on to when its order finds no capacity. */
export interface Search {
  filters: Filters;
  instance_type?: string;
  max_price_usd_per_hour?: number;
  /** Whether any refusal leads to the next offer, and not only a lack of capacity. */
  select: boolean;
  /** Until then, it starts over when no offer is left. */
  until: number;
}

/** What a lease does by itself. Each part is off unless it is set. */
export interface Plan {
  search?: Search;
  /** How much it adds at a time while a job runs. */
  auto_extend_seconds?: number;
  idle_timeout_seconds?: number;
}

export const Attempt = Offer.pick({
  provider: true,
  instance_type: true,
  region: true,
  price_usd_per_hour: true,
}).extend({
  outcome: z.enum(['no_capacity', 'refused', 'spend_limit', 'lease_limit', 'ordered']),
  detail: z.string().nullable(),
  at: z.string(),
});
export type Attempt = z.infer<typeof Attempt>;

/** How far a search has come. */
export interface Tries {
  /** Orders made, which numbers the next one's name. */
  orders: number;
  /** The latest that came to nothing. */
  missed: Attempt[];
  /** The offers of this round, each as `provider type region`. A bare `provider` rules out the rest of its offers. */
  tried: string[];
}

export interface Retained {
  artifact_id: string | null;
  error: string | null;
  /** How many paths the artifact lacks. */
  skipped?: number;
}

export type WebhookType =
  | 'job.finished'
  | 'sandbox.expiring'
  | 'sandbox.terminated'
  | 'sandbox.cleanup_stuck'
  | 'spend.near_limit'
  | 'orphan.removed';

/** It passes through a history, so `data` holds no command, output or secret. */
export interface WebhookEvent {
  id: string;
  project_id: string;
  type: WebhookType;
  timestamp: string;
  data: object;
}
