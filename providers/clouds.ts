import type { Logger } from 'pino';
import type { BackstopRules } from '../contract/backstop';
import { errorMessage } from '../contract/errors';
import type { Account } from '../contract/machine';
import type { Offer } from '../contract/offer';
import type { Settings } from '../contract/settings';
import { type Order, type Provider, type ProviderDefinition, ProviderError } from './provider';
import { redact, secretsInBootScript, stringsIn } from './redact';
import { definitions } from './registry';

/**
 * What follows the deployment's prefix in the name of a machine of ours: a lease's id, and the number of any later
 * attempt. A machine with any other name is a stranger's, such as a copy made in the cloud's console.
 */
const OUR_NAME_AFTER_PREFIX = /^[a-z0-9]{16}(-([2-9]|[1-9]\d+))?$/;
const LONGEST_ERROR = 400;

const lettersAndDigits = (name: string): string => name.toLowerCase().replace(/[^a-z0-9]/g, '');

/** Finds a provider by its name or an alias, in any letter case and with any spaces or punctuation. */
export function findDefinition(typed: string): ProviderDefinition | undefined {
  const wanted = lettersAndDigits(typed);
  return definitions.find(({ name, aliases = [] }) => [name, ...aliases].map(lettersAndDigits).includes(wanted));
}

export function getDefinition(name: string): ProviderDefinition {
  const definition = findDefinition(name);
  if (!definition) throw new Error(`This release has no provider named ${name}.`);
  return definition;
}

/** Undefined where nothing can make a machine end itself. */
export function backstopRules(provider: string, graceMs: number): BackstopRules | undefined {
  const { backstop } = getDefinition(provider);
  return backstop && { ...backstop, graceMs };
}

/** Connected accounts, kept so that all of a process's calls to one account share its pacing and its tokens. */
export class Clouds {
  private readonly connected = new Map<string, Provider>();

  constructor(
    private readonly settings: Settings,
    private readonly log: Pick<Logger, 'warn'>,
  ) {}

  /** Whatever the provider's calls throw is a `ProviderError` with no secret in it. */
  connect(account: Account): Provider {
    const provider = this.connected.get(account.id) ?? this.open(account);
    this.connected.set(account.id, provider);
    return provider;
  }

  private open(account: Account): Provider {
    const definition = getDefinition(account.provider);
    const { baseUrls, dataDir, localNetwork, timings } = this.settings;
    const secrets = stringsIn(account.credentials);
    const adapter = definition.connect({
      credentials: account.credentials,
      // The settings are parsed again, so that those stored by an older release get today's defaults.
      settings: definition.settings.parse(account.settings),
      baseUrl: baseUrls[account.provider],
      paceScale: timings.paceScale,
      dataDir,
      sharesHostNetwork: localNetwork === 'host',
      warn: (message) => this.log.warn({ provider: account.provider }, redact(message, secrets)),
    });
    return guardAdapter(adapter, definition, secrets);
  }
}

/** Adds what must hold whatever an adapter does: no error shows a secret, and no list shows a stranger's machine. */
function guardAdapter(adapter: Provider, { title, images }: ProviderDefinition, credentials: string[]): Provider {
  async function guard<T>(call: () => Promise<T>, moreSecrets: string[] = []): Promise<T> {
    try {
      return await call();
    } catch (error) {
      const reason = redact(errorMessage(error), [...credentials, ...moreSecrets]).slice(0, LONGEST_ERROR);
      const message = `${title}: ${reason}`;
      if (error instanceof ProviderError) {
        const { kind, retryAfterMs, isRoutineWait } = error;
        throw new ProviderError(kind, message, retryAfterMs, { isRoutineWait });
      }
      throw new ProviderError('unavailable', message);
    }
  }

  const withImages = (offers: Offer[]): Offer[] =>
    offers.map((offer) => ({ ...offer, images: offer.images ?? images?.(offer) ?? null }));
  const { scheduledStops: stops, spotNotice } = adapter;
  const spotOffers = adapter.spotOffers?.bind(adapter);
  const priceHistory = adapter.spotPriceHistory?.bind(adapter);
  return {
    verify: (warn) => guard(() => adapter.verify(warn)),
    offers: (diskGb) => guard(() => adapter.offers(diskGb)).then(withImages),
    spotOffers: spotOffers && ((diskGb) => guard(() => spotOffers(diskGb)).then(withImages)),
    spotPriceHistory: priceHistory && ((ref, offer, since) => guard(() => priceHistory(ref, offer, since))),
    spotNotice,
    inspect: (ref) => guard(() => adapter.inspect(ref)),
    destroy: (ref) => guard(() => adapter.destroy(ref)),
    scheduledStops: stops && {
      schedule: (ref, at) => guard(() => stops.schedule(ref, at)),
      cancel: (ref, id) => guard(() => stops.cancel(ref, id)),
    },

    create(order) {
      // The adapter asks for the script during the call, so its secrets are collected as it does.
      const scriptSecrets: string[] = [];
      const bootScript: Order['bootScript'] = (user) => {
        const script = order.bootScript(user);
        scriptSecrets.push(...secretsInBootScript(script));
        return script;
      };
      return guard(() => adapter.create({ ...order, bootScript }), scriptSecrets);
    },

    async list(prefix) {
      const refs = await guard(() => adapter.list(prefix));
      return refs.filter(({ name }) => OUR_NAME_AFTER_PREFIX.test(name.slice(prefix.length)));
    },
  };
}
