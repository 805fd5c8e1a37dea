import type { MovableBackstop, ScheduledStop } from '../../contract/backstop';
import { errorMessage } from '../../contract/errors';
import type { LeaseState, OrderState } from '../../contract/lease-state';
import { type MachineBackstop, moveMachineBackstop } from '../../machine/runner/backstop';
import { backstopRules } from '../../providers/clouds';
import { ProviderError } from '../../providers/provider';
import { connectToMachine, type Dependencies } from '../dependencies';
import { CloudMachine } from './cloud-machine';

/** What the cloud has scheduled after a try to move a machine's stop. */
export interface StopsResult {
  stops: ScheduledStop[];
  /** The cloud's reply was lost, so it may also hold a stop whose id nobody knows. */
  replyWasLost: boolean;
  problem: string | null;
}

/** Leaves the cloud with one stop at `at`, or with none for null. `result` follows each step, so a failure loses none. */
async function replaceStops(machine: CloudMachine, at: number | null, result: StopsResult): Promise<void> {
  const schedule = async (time: number): Promise<void> => {
    try {
      result.stops.push({ id: await machine.scheduleStop(time), at: time });
    } catch (error) {
      result.replyWasLost = error instanceof ProviderError && error.kind === 'unavailable';
      throw error;
    }
  };
  const cancelOthers = async (): Promise<void> => {
    for (const stop of result.stops.filter((each) => each.at !== at)) {
      await machine.cancelStop(stop.id);
      result.stops = result.stops.filter((each) => each !== stop);
    }
  };

  const isScheduled = result.stops.some((stop) => stop.at === at);
  if (at === null || isScheduled) return cancelOthers();
  try {
    // The new stop comes first, so that the machine is never without one.
    await schedule(at);
  } catch (error) {
    const oldOneMayBeInTheWay = error instanceof ProviderError && error.kind === 'invalid' && result.stops.length > 0;
    if (!oldOneMayBeInTheWay) throw error;
    await cancelOthers();
    await schedule(at);
  }
  await cancelOthers();
}

export function backstopActivities(deps: Dependencies) {
  const { store, log } = deps;

  function reportProblem(uid: string, error: unknown): string {
    const problem = errorMessage(error);
    log.warn({ sandbox_uid: uid, error: problem }, 'cannot move the backstop');
    return problem;
  }

  return {
    /** Where the backstop belongs now, for a machine that is needed until `neededUntil` at least. */
    planBackstop(
      state: LeaseState,
      backstop: MovableBackstop,
      graceMs: number,
      neededUntil: number,
    ): Promise<number | null> {
      const rules = backstopRules(state.offer.provider, graceMs) ?? { by: backstop.by, graceMs };
      return store.admission.planBackstop(state, backstop, rules, neededUntil);
    },

    /** Makes one try. `at` is what the machine read back, and null if it has no backstop. */
    async setMachineBackstop(
      uid: string,
      backstop: MachineBackstop,
      turn: number,
    ): Promise<{ at: number | null } | { problem: string }> {
      try {
        return { at: await moveMachineBackstop(connectToMachine(deps, await store.leases.get(uid)), backstop, turn) };
      } catch (error) {
        return { problem: reportProblem(uid, error) };
      }
    },

    /** Makes one try, and must not be retried: a cloud can only cancel a stop by the id that it gave for it. */
    async setScheduledStop(
      uid: string,
      order: OrderState,
      stops: ScheduledStop[],
      at: number | null,
    ): Promise<StopsResult> {
      const result: StopsResult = { stops, replyWasLost: false, problem: null };
      try {
        await replaceStops(new CloudMachine(deps, await store.leases.get(uid), order), at, result);
      } catch (error) {
        result.problem = reportProblem(uid, error);
      }
      return result;
    },
  };
}
