import { Refusal } from '../../contract/errors';
import { leaseEnding, lostItsMachine } from '../../contract/lease-state';
import { isSpot, offerKey } from '../../contract/market';
import type { TaskSpec } from '../../contract/task';
import type { Lease } from '../../store/records/leases';
import type { TaskRow } from '../../store/tasks/tasks';
import { type GiveBackRequest, giveBackUpdate } from '../../workflows/messages';
import type { ProjectContext, ServiceContext } from '../context';
import { recordNewerState, unlessAlreadyEnded } from '../leases/current-state';
import { rentMachine, requireAllowedExperiment } from '../leases/rent';
import { DEFAULT_TIME_LIMIT_SECONDS, type RentRequest, toSearch } from '../leases/rent-request';
import { chooseOffers } from '../providers/choose-offers';

/** A task's lease ends by itself once it has been idle for this long, so a task that is stuck cannot keep a machine. */
const IDLE_TIMEOUT_SECONDS = 600;
/** The project's limits may allow a shorter first term than the usual one. A lease then extends itself as they permit. */
const FIRST_TERMS_SECONDS = [DEFAULT_TIME_LIMIT_SECONDS, 1200, 600, 120, 30];
const AVOID_MS = 1_800_000;
const DEFAULT_STOP_GRACE_SECONDS = 120;

export interface MachineOrder {
  /** Counts the task's machines from 1. A repeat with the same number gives the same machine. */
  number: number;
  /** The trials that no other machine has room for. */
  trials: number;
  machinesWanted: number;
  /** Until when its lease may wait for capacity. */
  waitUntil: number;
  /** It is for trials that keep losing spot machines. */
  onDemand?: boolean;
}

/** The time that a budget keeps in hand on each machine, before any save has shown how long one takes. */
export const baseReserveMs = ({ settings }: ServiceContext, spec: TaskSpec): number =>
  (spec.stopGraceSeconds ?? DEFAULT_STOP_GRACE_SECONDS) * 1000 + settings.timings.hurryMs;

function toRentRequest(spec: TaskSpec, experiment_id: string | null): RentRequest {
  return {
    ...spec.filters,
    instance_type: spec.instanceType,
    max_price_usd_per_hour: spec.maxPriceUsdPerHour,
    image: spec.image,
    registry_secret: spec.registrySecret,
    experiment_id: experiment_id ?? undefined,
    select: 'cheapest',
    additional: true,
    auto_extend: true,
    idle_timeout_seconds: IDLE_TIMEOUT_SECONDS,
  };
}

/** Whether a shorter lease might be admitted. Admission itself shortens one to fit the task's own budget. */
function isAboutLength(error: unknown): boolean {
  if (!(error instanceof Refusal)) return false;
  return error.code === 'lease_limit' || String(error.details.limit).endsWith('_limit_usd');
}

/** A cloud that has just taken one of the task's spot machines back is likely to take the next of that kind too. */
async function listReclaimedOffers({ store }: ServiceContext, task: TaskRow): Promise<string[]> {
  const wasJustReclaimed = ({ state }: Lease): boolean => {
    const ending = leaseEnding(state);
    return isSpot(state.offer) && ending !== null && lostItsMachine(ending) && Date.now() - ending.began_at < AVOID_MS;
  };
  const reclaimed = (await store.leases.ofTask(task.id)).filter(wasJustReclaimed);
  return [...new Set(reclaimed.map(({ state }) => offerKey(state.offer)))];
}

/** Rents one more machine for a task, as `sandbox.request` would. */
export async function rentTaskMachine(context: ProjectContext, task: TaskRow, order: MachineOrder): Promise<void> {
  const { number, trials, machinesWanted, waitUntil } = order;
  const request = {
    ...toRentRequest(task.spec, task.experiment_id),
    market: order.onDemand ? undefined : task.spec.filters.market,
    wait_for_capacity_seconds: Math.max(0, Math.ceil((waitUntil - Date.now()) / 1000)),
  };
  const avoid = await listReclaimedOffers(context, task);
  const renter = { id: task.id, number, machinesWanted, avoid, fill: { slots: task.spec.slots, trials } };
  let refusal: unknown;
  for (const time_limit of FIRST_TERMS_SECONDS) {
    try {
      await rentMachine(context, { ...request, time_limit }, renter);
      return;
    } catch (error) {
      if (!isAboutLength(error)) throw error;
      refusal = error;
    }
  }
  throw refusal;
}

/** Refuses a task for which no machine could be rented now, for any reason but a lack of capacity. It rents nothing. */
export async function requireRentable(
  context: ProjectContext,
  task: Pick<TaskRow, 'id' | 'spec' | 'experiment_id' | 'budget_usd' | 'reserve_ms'>,
): Promise<void> {
  const { store, project } = context;
  const { experiment_id, spec } = task;
  await requireAllowedExperiment(context, experiment_id ?? undefined);
  const chosen = await chooseOffers(context, toSearch(toRentRequest(spec, experiment_id)));
  const offers = chosen.outcome === 'chosen' ? chosen.choices.map(({ offer }) => offer) : [];
  const seconds = Math.min(...FIRST_TERMS_SECONDS);
  let firstRefusal: Refusal | undefined;
  for (const offer of offers) {
    try {
      return await store.admission.checkForTask(project, task, offer, seconds);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      firstRefusal ??= error;
    }
  }
  throw firstRefusal;
}

export async function giveMachineBack(context: ServiceContext, uid: string, request: GiveBackRequest): Promise<void> {
  const state = await unlessAlreadyEnded(context.workflows.update(uid, giveBackUpdate, request));
  if (state) await recordNewerState(context, await context.store.leases.get(uid), state);
}
