import { type ImageRequest, type ImageSupport, unlessNone } from '../../contract/image';
import { WORKSPACE } from '../../contract/lease';
import type { Filters, Offer } from '../../contract/offer';
import { DEFAULT_SAVE_SECONDS } from '../../contract/saving';
import type { Search } from '../../contract/unattended';
import { workspacePath } from '../../machine/files/paths';
import { normalizePublicKey } from '../../machine/ssh/public-key';
import { matchesFilters, sameName } from '../../providers/catalog';
import { withCanonicalProvider } from '../providers/names';

export const DEFAULT_TIME_LIMIT_SECONDS = 3600;

export interface RentRequest extends Filters, ImageRequest {
  /** Without one, the machine has no SSH login until a later call gives a key. */
  public_key?: string;
  experiment_id?: string;
  instance_type?: string;
  /** In seconds, boot included. */
  time_limit?: number;
  /** Rent although the experiment has a live machine. */
  additional: boolean;
  select?: 'cheapest';
  max_price_usd_per_hour?: number;
  wait_for_capacity_seconds?: number;
  auto_extend: boolean;
  idle_timeout_seconds?: number;
  retain?: string[];
  save_every_seconds?: number;
}

const FILTER_NAMES: (keyof Filters)[] = [
  'provider',
  'region',
  'gpu',
  'gpu_count',
  'gpu_memory',
  'cpu',
  'memory',
  'disk_gb',
  'market',
];

/** These shape a new lease, and do nothing to one that is reused. */
const NEW_LEASE_FIELDS: (keyof RentRequest)[] = [
  'time_limit',
  'select',
  'max_price_usd_per_hour',
  'auto_extend',
  'idle_timeout_seconds',
  'retain',
  'image',
  'registry_secret',
  'save_every_seconds',
];

/** Gives each value its one spelling, so that two requests that mean the same have the same fingerprint. */
export function normalizeRentRequest(request: RentRequest): RentRequest {
  return withCanonicalProvider({
    ...request,
    image: unlessNone(request.image),
    retain: normalizeRetain(request.retain),
    public_key: request.public_key === undefined ? undefined : normalizePublicKey(request.public_key),
  });
}

/** Undefined if there is no path. */
export function normalizeRetain(paths: string[] = []): string[] | undefined {
  const normalized = new Set(paths.map((path) => workspacePath(WORKSPACE, path, 'retain')));
  return normalized.size > 0 ? [...normalized] : undefined;
}

/** For these, 0 asks for nothing. */
const ZERO_BY_DEFAULT = [
  'gpu_count',
  'gpu_memory',
  'cpu',
  'memory',
  'disk_gb',
  'wait_for_capacity_seconds',
  'idle_timeout_seconds',
] as const;

/** Leaves out each optional field that only spells out its default, for the request's fingerprint. */
export function withoutDefaults(request: RentRequest): RentRequest {
  const meaning = { ...request };
  for (const name of ZERO_BY_DEFAULT) if (meaning[name] === 0) meaning[name] = undefined;
  if (meaning.save_every_seconds === DEFAULT_SAVE_SECONDS) meaning.save_every_seconds = undefined;
  if (meaning.market === 'on_demand') meaning.market = undefined;
  return meaning;
}

/** A machine can be made only from a public image. */
function waysToRunImage({ image, registry_secret }: ImageRequest): ImageSupport[] | undefined {
  if (image === undefined) return undefined;
  return registry_secret === undefined ? ['per_job', 'per_machine'] : ['per_job'];
}

/** The filters alone, of a request that has other fields too. */
export function pickFilters(request: Filters): Filters {
  const givenFilters = FILTER_NAMES.filter((name) => request[name] !== undefined);
  return Object.fromEntries(givenFilters.map((name) => [name, request[name]]));
}

export function toSearch(request: RentRequest): Search {
  return {
    filters: pickFilters(request),
    instance_type: request.instance_type,
    max_price_usd_per_hour: request.max_price_usd_per_hour,
    images: waysToRunImage(request),
    select: request.select !== undefined,
    until: Date.now() + (request.wait_for_capacity_seconds ?? 0) * 1000,
  };
}

/** The names of the fields that have no effect when the request is answered with an existing machine. */
export function fieldsIgnoredByReuse(request: RentRequest, reused: Offer): string[] {
  const { instance_type } = request;
  const wantsOtherType = instance_type !== undefined && !sameName(reused.instance_type, instance_type);
  const unmetFilters = FILTER_NAMES.filter((name) => !matchesFilters(reused, { [name]: request[name] }));
  const newLeaseFields = NEW_LEASE_FIELDS.filter((name) => request[name]);
  return [...(wantsOtherType ? ['instance_type'] : []), ...unmetFilters, ...newLeaseFields];
}
