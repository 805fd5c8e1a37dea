import { newId } from '../../contract/ids';
import { unsentOrder } from '../../contract/lease-state';
import type { Offer } from '../../contract/offer';
import type { Plan, Search } from '../../contract/unattended';
import type { LeaseDraft } from '../../store/spend/admission';
import type { ProjectContext } from '../context';
import { DEFAULT_TIME_LIMIT_SECONDS, type RentRequest } from './rent-request';

/** The most that `auto_extend` commits at a time. */
const LONGEST_AUTO_EXTENSION_SECONDS = 1800;

export const autoExtendStep = (timeLimit: number): number => Math.min(timeLimit, LONGEST_AUTO_EXTENSION_SECONDS);

export const waitsForCapacity = (request: RentRequest, offer: Offer): boolean =>
  !offer.available && !!request.wait_for_capacity_seconds;

/** The first state of a new lease. Admission sets its times. */
export function draftLease(
  { project, keys }: ProjectContext,
  request: RentRequest,
  offer: Offer,
  search: Search,
  task?: Plan['task'],
): LeaseDraft {
  const { experiment_id, time_limit = DEFAULT_TIME_LIMIT_SECONDS } = request;
  const sandbox_uid = newId('sbx');
  const plan: Plan = {
    search: fallbackSearch(request, offer, search),
    auto_extend_seconds: request.auto_extend ? autoExtendStep(time_limit) : undefined,
    idle_timeout_seconds: request.idle_timeout_seconds || undefined,
    image: request.image,
    registry_secret: request.registry_secret,
    save_every_seconds: request.save_every_seconds,
    task: task && { id: task.id, machinesWanted: task.machinesWanted },
  };
  return {
    sandbox_uid,
    project_id: project.id,
    experiments: experiment_id === undefined ? [] : [experiment_id],
    offer,
    order: unsentOrder(keys.machineName(sandbox_uid)),
    time_limit,
    plan,
    search: waitsForCapacity(request, offer) ? { orders: 0, missed: [], tried: [] } : undefined,
  };
}

/** Where the lease's workflow may look for another machine if this offer is sold out. */
function fallbackSearch(request: RentRequest, offer: Offer, search: Search): Search | undefined {
  if (search.select) return search;
  if (!request.wait_for_capacity_seconds) return undefined;
  // The request named one offer, so only its other regions are tried.
  return { ...search, filters: { ...search.filters, provider: offer.provider } };
}
