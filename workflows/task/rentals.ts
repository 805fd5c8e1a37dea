import type { TaskReason } from '../../contract/task';
import type { TaskView } from '../../contract/task-view';
import { type Circumstances, type Decision, isLiveMachine, type RentRefusal } from './steps';

/** After a miss, a task with no machine looks again soon. One that is getting on with others can take its time. */
const POLLS_WITH_NO_MACHINE = 3;
const POLLS_WITH_MACHINES = 30;

const NOTHING: Decision = { steps: [] };

const stop = (reason: TaskReason, detail: string | null): Decision => ({ steps: [{ do: 'stop', reason, detail }] });

/** The reason with which a refusal ends a task that has no machine. Undefined for one that may pass by itself. */
function finalReason({ code, details }: RentRefusal): TaskReason | undefined {
  if (code === 'execution_not_allowed') return code;
  const othersHoldTheMachines = details.limit === 'max_sandboxes';
  return (code === 'spend_limit' || code === 'lease_limit') && !othersHoldTheMachines ? 'spend_limit' : undefined;
}

/** What to do for `trials` that no machine has room for: rent one, wait, or give the task up. */
export function decideRental(
  view: TaskView,
  { trials, onDemand }: { trials: number; onDemand?: boolean },
  { now, timings, rentRefusal }: Circumstances,
): Decision {
  const { machines, rentals } = view;
  const live = machines.filter(isLiveMachine);
  // While any machine works, the trials get their turn on it, so nothing below gives the task up.
  const isMachineless = live.length === 0;
  if (rentals.outOfMoney) return isMachineless ? stop('spend_limit', rentals.outOfMoney) : NOTHING;
  if (rentals.neverReady) return isMachineless ? stop('provision_failed', rentals.neverReady) : NOTHING;

  const placesLeft = view.maxMachines - machines.filter(({ isGone }) => !isGone).length;
  if (placesLeft <= 0) return NOTHING;

  // A machine that has ended since a refusal has freed its money and its place.
  const refusal = rentRefusal && rentRefusal.openMachines <= machines.length ? rentRefusal : undefined;
  const reason = refusal && finalReason(refusal);
  if (refusal && reason && machines.length === 0) return stop(reason, refusal.message);

  const waitUntil = (isMachineless ? rentals.machinelessSince : now) + view.waitForCapacityMs;
  const miss = refusal ? { at: refusal.at, detail: refusal.message } : rentals.miss;
  const missedWithNoMachine = miss !== undefined && isMachineless && miss.at >= rentals.machinelessSince;
  if (miss && missedWithNoMachine && now >= waitUntil) {
    return stop(refusal?.code === 'spend_limit' ? 'spend_limit' : 'no_capacity', miss.detail);
  }
  if (miss && (missedWithNoMachine || !isMachineless)) {
    const lookAgainAt = miss.at + timings.pollMs * (isMachineless ? POLLS_WITH_NO_MACHINE : POLLS_WITH_MACHINES);
    if (now < lookAgainAt) return { steps: [], wakeAt: isMachineless ? Math.min(lookAgainAt, waitUntil) : lookAgainAt };
  }

  const slotsEach = live[0]?.slots ?? 1;
  const machinesWanted = Math.min(placesLeft, Math.ceil(trials / slotsEach));
  return { steps: [{ do: 'rent', number: rentals.count + 1, trials, machinesWanted, waitUntil, onDemand }] };
}
