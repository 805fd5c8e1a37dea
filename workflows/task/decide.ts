import type { MachineStage, MachineView, TaskView } from '../../contract/task-view';
import type { GiveBack } from '../messages';
import { decideRental } from './rentals';
import { type Circumstances, type Decision, isLiveMachine, type Step } from './steps';

// All of a task's decisions: which trial goes where, when a machine is rented, and when one is given back.

/** Trials go to the machines that can start them soonest. */
const SOONEST_FIRST: MachineStage[] = ['ready', 'preparing', 'booting', 'waiting'];

/** A stalled save takes the whole hurry, so that begins earlier by this share of it, to leave time to ask for the deletion. */
const HURRY_SLACK = 1 / 3;

export function decide(view: TaskView, circumstances: Circumstances): Decision {
  const steps: Step[] = [
    ...view.claimed.map(({ trial, uid }): Step => ({ do: 'start', trial, uid })),
    ...view.toCancel.map((trial): Step => ({ do: 'cancel', trial })),
    ...view.ended.map(({ trial, state }): Step => ({ do: 'settle', trial, state })),
  ];
  const money = watchMoney(view, circumstances);
  const work: Decision = money.steps.length > 0 ? { steps: [] } : useMachines(view, circumstances);
  steps.push(...money.steps, ...work.steps);

  const trialsAreOver = view.counts.queued + view.counts.running === 0;
  const machinesAreBack = view.machines.every(({ stage }) => stage === 'deleting');
  if (trialsAreOver && machinesAreBack) steps.push({ do: 'finish' });
  return { steps, wakeAt: earliest(money.wakeAt, work.wakeAt) };
}

function earliest(...times: (number | null | undefined)[]): number | undefined {
  const known = times.filter((time) => typeof time === 'number');
  return known.length > 0 ? Math.min(...known) : undefined;
}

const giveBack = ({ uid }: MachineView, why: GiveBack): Step => ({ do: 'give_back', uid, why });

/** Stops the trials while the budget still covers their saves, and cuts the saves short before it is passed. */
function watchMoney({ money, machines, stopReason }: TaskView, { now, timings }: Circumstances): Decision {
  if (!money || now < money.stopAt) return { steps: [], wakeAt: money?.stopAt };
  const live = machines.filter(isLiveMachine);
  const steps = live.map((machine) => giveBack(machine, 'budget_low'));
  if (stopReason === null && live.length > 0) {
    const detail = 'Its budget_usd is spent. Give task.resume a larger one, and its trials go on from their saves.';
    steps.unshift({ do: 'stop', reason: 'spend_limit', detail });
  }
  const deleteBy = money.spentAt - Math.ceil(timings.hurryMs * HURRY_SLACK);
  const hurryAt = deleteBy - timings.hurryMs;
  if (now < hurryAt) return { steps, wakeAt: hurryAt };
  // A machine that an operator has ended is hurried already, and is deleted within `hurryMs` of that.
  const unhurried = machines.filter(({ stage, isHurried }) => stage === 'saving' && !isHurried);
  const hurries = unhurried.map(({ uid }): Step => ({ do: 'give_back', uid, why: 'budget_spent', deleteBy }));
  return { steps: [...steps, ...hurries] };
}

/** Why a machine that does not answer should be given up now, if it should. */
function judgeSilence({ silence }: MachineView, { stopReason }: TaskView, now: number): GiveBack | undefined {
  if (!silence) return undefined;
  if (silence.cloudSaysStopped) return 'stopped';
  if (silence.giveUpAt !== null && now >= silence.giveUpAt) return 'silent';
  // A cancel cannot reach its jobs, and must not wait for as long as a healthy task would.
  return stopReason === 'cancel' || stopReason === 'setup_failed' ? 'unneeded' : undefined;
}

/** Of two machines at the same stage, the one that answers comes first. */
function soonestFirst(a: MachineView, b: MachineView): number {
  const byStage = SOONEST_FIRST.indexOf(a.stage) - SOONEST_FIRST.indexOf(b.stage);
  return byStage || Number(a.silence !== undefined) - Number(b.silence !== undefined);
}

/** Fills the slots of the live machines, gives back those that get nothing, and rents for the trials that are left. */
function useMachines(view: TaskView, circumstances: Circumstances): Decision {
  const steps: Step[] = [];
  const nextTrials = [...view.nextTrials];
  const live = view.machines.filter(isLiveMachine).sort(soonestFirst);
  const nextOnDemand = [...(view.onDemandOnly?.nextTrials ?? [])];
  let unplacedOnDemand = view.onDemandOnly?.demand ?? 0;
  let unplaced = Math.max(0, view.demand - unplacedOnDemand);
  // A trial that is about to be settled may be queued again, and must then find the machine that was rented for it.
  const demandMayRise = view.stopReason === null && view.ended.some(({ state }) => state !== 'succeeded');

  for (const machine of live) {
    const { uid, stage, slots, running, finishing, silence, nextPreparation } = machine;
    const whyGivenUp = judgeSilence(machine, view, circumstances.now);
    const free = whyGivenUp ? 0 : slots - running;
    // Trials that keep losing spot machines come first on one that is not.
    const onDemandShare = machine.isSpot ? 0 : Math.min(unplacedOnDemand, free);
    const usualShare = Math.min(unplaced, free - onDemandShare);
    const share = onDemandShare + usualShare;
    unplacedOnDemand -= onDemandShare;
    unplaced -= usualShare;
    const isUnneeded = share + running + finishing === 0 && !demandMayRise;
    if (whyGivenUp || isUnneeded) {
      steps.push(giveBack(machine, whyGivenUp ?? 'unneeded'));
    } else if (nextPreparation && !silence) {
      steps.push({ do: 'prepare', uid, what: nextPreparation });
    } else if (stage === 'ready' && !silence) {
      // Where saves are slower than trials, the folders that wait for theirs must not fill the disk.
      const room = Math.max(0, Math.min(share, 2 * slots - running - finishing));
      const first = nextOnDemand.splice(0, Math.min(room, onDemandShare));
      const others = nextTrials.splice(0, Math.min(room - first.length, usualShare));
      for (const trial of [...first, ...others]) steps.push({ do: 'start', trial, uid });
    }
  }

  const wanted = unplacedOnDemand > 0 ? { trials: unplacedOnDemand, onDemand: true } : { trials: unplaced };
  const rental: Decision =
    wanted.trials > 0 && view.stopReason === null ? decideRental(view, wanted, circumstances) : { steps: [] };
  const silenceEnds = live.map(({ silence }) => silence?.giveUpAt);
  return { steps: [...steps, ...rental.steps], wakeAt: earliest(rental.wakeAt, ...silenceEnds) };
}
