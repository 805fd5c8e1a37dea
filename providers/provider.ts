import type { z } from 'zod';
import type { BackstopMethod } from '../contract/backstop';
import type { ImageSupport } from '../contract/image';
import type { Endpoint, MachineRef, NoticeSource } from '../contract/machine';
import type { PriceStep } from '../contract/market';
import type { Offer } from '../contract/offer';

/** A request for one machine. Every try of an order carries the same values. */
export interface Order {
  ref: MachineRef;
  /** As `offers` or `spotOffers` gave it, so `disk_gb` is the size to make. `isSpot` tells which it was. */
  offer: Offer;
  /**
   * A `#!/bin/sh` script for the machine's first boot, as root. It lets the service log in as `user` and installs a
   * one-time host key. It also sets a backstop that the machine keeps itself. The same bytes on every retry.
   */
  bootScript(user: string): string;
  /** The time of the backstop that the boot script sets, for a machine that may never get as far as running it. */
  backstopAt?: number;
  /** The image that the caller wants the machine made from. Only for an offer whose `images` is `per_machine`. */
  image?: string;
  /** When the order was admitted, in epoch milliseconds. */
  orderedAt: number;
  /** When the cloud itself should end the machine. Set only where the `backstop` has a `longestLifeSeconds`. */
  lifeEndsAt: number | null;
}

/** Where SSH answers. If the provider knows the machine's host key, no other key is accepted. */
export type Address = Endpoint & { hostKey?: string };

/** What the cloud says about one machine. `preempted` is set only if the cloud says that it took the machine back. */
export type Inspection = MachineState & { preempted?: boolean };

/** `id` is set only if the cloud showed the machine in this very answer. */
type MachineState =
  /** `stuck` says why a machine that has never been up is not worth waiting for. It is no reason to end one that was. */
  | { state: 'starting'; id: string; stuck?: string }
  | { state: 'up'; id: string; ssh: Address }
  /** Exists and may come back: powered off, migrating, or in a state that we do not know. With `mayResume`, the cloud does not say that it is off. */
  | { state: 'stopped'; id: string; mayResume?: boolean }
  /** Will never serve again (failed, preempted, being deleted), but is not confirmed gone. With `noCapacity` or `refused` it never ran. */
  | { state: 'ended'; id: string; noCapacity?: boolean; refused?: boolean; detail?: string }
  /** The cloud shows no machine, but still holds a part made for it: a key, script, disk or address. */
  | { state: 'remnants' }
  /** The cloud shows nothing of it, or (with `id`) shows it as deleted with no part left. */
  | { state: 'gone'; id?: string };

/** One account at one cloud. Calls return at once: waiting, retrying and SSH live elsewhere. */
export interface Provider {
  /** Resolves only if the credentials work. `warn` is told of a fault that leaves the rest of the account usable. */
  verify(warn?: (problem: string) => void): Promise<void>;
  /** One offer for each type and region, priced with a disk of `diskGb` where the cloud lets us choose. */
  offers(diskGb?: number): Promise<Offer[]>;
  /**
   * The same for spot machines, where the cloud has any. An offer whose price can move during a rental must have a
   * `highest_price_usd_per_hour`, or else no price at all.
   */
  spotOffers?(diskGb?: number): Promise<Offer[]>;
  /** What a spot machine has cost since a time, oldest first. Without this, a moving price is read from `spotOffers`. */
  spotPriceHistory?(ref: MachineRef, offer: Offer, since: number): Promise<PriceStep[]>;
  /** Present where a spot machine can read that it is about to be taken back. */
  spotNotice?: NoticeSource;
  /** Gives the cloud's id, or null if it has none yet. After an `unavailable` error the machine may exist. */
  create(order: Order): Promise<string | null>;
  /** An outage, or a list that is cut short, throws: neither is `gone`. */
  inspect(ref: MachineRef): Promise<Inspection>;
  /** Asks for the deletion of the machine and all its parts. Called again and again until `inspect` says `gone`. */
  destroy(ref: MachineRef): Promise<void>;
  /** Every machine, or part left of one, whose name starts with `prefix`: one entry a name. */
  list(prefix: string): Promise<MachineRef[]>;
  /** Present where the definition's `backstop` is by `scheduled_stop`. */
  scheduledStops?: ScheduledStops;
}

/** Has the cloud stop billing for a machine at a later time, whatever the machine does. */
export interface ScheduledStops {
  /** Gives the stop's id. After an `unavailable` error the stop may exist. `invalid` may mean that another is in its way. */
  schedule(ref: MachineRef, at: number): Promise<string>;
  /** Resolves only if that stop will not happen. Safe to repeat. */
  cancel(ref: MachineRef, id: string): Promise<void>;
}

export interface ProviderConfig<Credentials, Settings> {
  credentials: Credentials;
  settings: Settings;
  /** From `MERV_<PROVIDER>_BASE_URL`: replaces the address of every call. */
  baseUrl?: string;
  /** Multiplies the pauses that keep to a cloud's rate limits. Below 1 only against a fake. */
  paceScale: number;
  dataDir: string;
  /** From `MERV_LOCAL_NETWORK=host`: machines on the service's own computer get no network of their own. */
  sharesHostNetwork?: boolean;
  /** Writes to the service's log, about something odd that the adapter has worked around. */
  warn?(message: string): void;
}

/**
 * All that the service knows about a provider. Code outside the provider's folder asks these fields and never the
 * name, so a provider that behaves in a new way needs a new field here.
 */
export interface ProviderDefinition<Credentials = unknown, Settings = unknown> {
  /** The name in tools, in stored rows and in `MERV_<NAME>_BASE_URL`. It is also the name of the provider's folder. */
  name: string;
  /** The name that people read, in the console and at the start of an error. */
  title: string;
  /** Other names that a caller may type. Letter case, spaces and punctuation never matter. */
  aliases?: string[];
  /** A line that the console shows under the title, for an operator who is about to enable the provider. */
  notice?: string;

  // How it is configured.

  /** Strict objects with described fields: the console's forms and `provider.list` are made from them. */
  credentials: z.ZodType<Credentials>;
  settings: z.ZodType<Settings>;
  /**
   * Set where the credentials come from the service's environment and not from a project: the variable that holds each
   * field. Setting them turns the provider on for every project.
   */
  credentialVariables?: Record<string, string>;
  /**
   * True where the machines run on the service's own computer. Such a provider is off unless `MERV_LOCAL_PROVIDER` is
   * on, and `dev` enables it in the project that it makes.
   */
  runsOnServiceHost?: boolean;
  /** True where a project starts with no daily limit for this provider, because its machines cost nothing. */
  noDefaultDailyLimit?: boolean;
  /** True where `select` passes over its offers unless the request names the provider or the instance type. */
  selectedOnlyByName?: boolean;

  // How its machines behave.

  /** False where the cloud takes no user data, so that the host key can only be pinned at first contact. */
  runsBootScript: boolean;
  /** True where sending the same order again cannot rent a second machine. */
  idempotentCreate: boolean;
  /** False where a machine shows as soon as it is made, so that not seeing it is proof at once. */
  listsLag: boolean;
  /** True where a machine is up within a second or so, so that callers are told to ask again soon. */
  bootsAtOnce?: boolean;
  /**
   * True for machines that outlive their leases. The provider makes `~/.merv/<name>` and gives the host key, the
   * bootstrap changes nothing of the system, and a refused order leaves nothing.
   */
  borrowed?: boolean;
  /** How an offer's machine runs container images, where that is known. An adapter may instead set each offer's `images`. */
  images?(offer: Offer): ImageSupport | null;
  /** Set where a machine can be made to end itself while the service is off. Never for one that is not the cloud's own. */
  backstop?: BackstopMethod;

  /** Makes no call and loads no SDK. */
  connect(config: ProviderConfig<Credentials, Settings>): Provider;
}

/**
 * Every kind but `unavailable` is a definite refusal: that call made no machine.
 * `retry_later` is a rate limit, or an outage met before the order itself was sent.
 * `preparing` is no fault: the cloud is still making something that the order needs, such as an image.
 */
export type ProviderErrorKind =
  'no_capacity' | 'quota' | 'denied' | 'invalid' | 'retry_later' | 'preparing' | 'unavailable';

export class ProviderError extends Error {
  override readonly name = 'ProviderError';
  /** True where a `retry_later` is a normal part of using a healthy cloud, such as a wait for our own pace. */
  readonly isRoutineWait: boolean;

  constructor(
    readonly kind: ProviderErrorKind,
    message: string,
    readonly retryAfterMs?: number,
    { isRoutineWait = false } = {},
  ) {
    super(message);
    this.isRoutineWait = isRoutineWait;
  }
}

/** Runs the steps that come before a create's order. An outage there has rented nothing, so it is safe to retry. */
export async function beforeOrder<T>(steps: () => Promise<T>): Promise<T> {
  try {
    return await steps();
  } catch (error) {
    if (error instanceof ProviderError && error.kind === 'unavailable') {
      throw new ProviderError('retry_later', error.message, error.retryAfterMs);
    }
    throw error;
  }
}
