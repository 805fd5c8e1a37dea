import { z } from 'zod';
import type { ImageSupport } from './image';
import { type Filters, Offer } from './offer';
import type { Slots } from './task';

/** Which offers a lease may move on to when its order finds no capacity. */
export interface Search {
  filters: Filters;
  instance_type?: string;
  max_price_usd_per_hour?: number;
  /** Only offers that run images in one of these ways will do. */
  images?: ImageSupport[];
  /** Whether any refusal leads to the next offer, and not only a lack of capacity. */
  select: boolean;
  /** Until this time, the search starts over when no offer is left. */
  until: number;
  /** For a task's machine: offers are ranked by their price for each slot that so many trials can fill. */
  fill?: { slots: Slots; trials: number };
  /** For a task's machine: the offers, each by its `offerKey`, that are taken only if no other is in stock. */
  avoid?: string[];
}

/** What a lease does by itself. Each part is off unless it is set. */
export interface Plan {
  search?: Search;
  /** How many seconds the lease adds to itself at a time while a job runs. */
  auto_extend_seconds?: number;
  idle_timeout_seconds?: number;
  /** What its jobs run in unless they name another. A machine that is itself a container is made from it. */
  image?: string;
  registry_secret?: string;
  /** The pace at which `retain` is saved while the machine runs. 0 is never. */
  save_every_seconds?: number;
  /** The task that rented it, and how many machines that task then still wanted, among which its budget is shared. */
  task?: { id: string; machinesWanted: number };
}

/** One offer that a search tried, as the snapshot's `attempts` shows it. */
export const Attempt = Offer.pick({
  provider: true,
  instance_type: true,
  region: true,
  price_usd_per_hour: true,
  market: true,
}).extend({
  outcome: z.enum(['no_capacity', 'refused', 'spend_limit', 'lease_limit', 'ordered']),
  detail: z.string().nullable(),
  at: z.string(),
});
export type Attempt = z.infer<typeof Attempt>;

/** How far a search has come. */
export interface SearchProgress {
  /** How many orders were made. The next order's name carries the next number. */
  orders: number;
  /** The latest attempts that gave no machine. */
  missed: Attempt[];
  /** The offers of this round, each by its `offerKey`. A `marketKey` rules out the rest of that market's offers. */
  tried: string[];
  /** How many machines were given up as unfit for work. Each of them was billed. */
  unfit?: number;
}

/** What became of a lease's `retain` paths. */
export interface Retained {
  artifact_id: string | null;
  error: string | null;
  /** How many paths the artifact lacks. */
  skipped?: number;
}

export type WebhookType =
  | 'job.finished'
  | 'task.finished'
  | 'job.stalled'
  | 'sandbox.expiring'
  | 'sandbox.terminated'
  | 'sandbox.cleanup_stuck'
  | 'spend.near_limit'
  | 'orphan.removed'
  | 'service.disk_low';

/** An event passes through a workflow's history, so `data` holds no command, output or secret. */
export interface WebhookEvent {
  id: string;
  project_id: string;
  type: WebhookType;
  timestamp: string;
  data: object;
}
