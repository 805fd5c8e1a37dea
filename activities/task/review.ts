import { isOpen } from '../../contract/job';
import { type LeaseState, leaseEnding, readyMachine, silentMs } from '../../contract/lease-state';
import { isSpot } from '../../contract/market';
import { countSlots, isUnfinished, MOST_SLOTS, MOST_SPOT_LOSSES, type TaskSpec } from '../../contract/task';
import type { MachineStage, MachineView, RentalRecord, TaskView } from '../../contract/task-view';
import type { Lease } from '../../store/records/leases';
import { HOUR_MS } from '../../store/spend/ledger';
import { accruedUsd } from '../../store/spend/task-budget';
import type { TaskRow } from '../../store/tasks/tasks';
import { holdsSlot, type PlacedTrial } from '../../store/tasks/trials';
import type { Dependencies } from '../dependencies';
import { findDuePreparation, isPrepared } from './prepare';
import { isProvenDead } from './proof';

const MOST_FAILED_MACHINES_IN_A_ROW = 3;
/** One decision takes no more steps of a kind than this, so that a history does not grow in leaps. */
const STEPS_AT_ONCE = 32;

export const countMachineSlots = ({ slots }: TaskSpec, state: LeaseState): number =>
  countSlots(slots, readyMachine(state)?.gpus_seen ?? state.offer.gpu_count);

/** Reads all that a task's workflow decides from. */
export async function viewTask(deps: Dependencies, id: string): Promise<TaskView> {
  const { store } = deps;
  const { task, placed, blocked } = await store.trials.takeStock(id);
  const leases = await store.leases.ofTask(id);
  const open = leases.filter(({ status }) => status !== 'terminated');
  const machines = await Promise.all(open.map((lease) => viewMachine(deps, task.spec, lease, placed)));

  const claimed = placed.filter(({ claimed_job_id }) => claimed_job_id !== null);
  const lostUids = leases.filter(isProvenDead).map((lease) => lease.id);
  const willRecover = (trial: PlacedTrial): boolean =>
    lostUids.includes(trial.sandbox_uid) && holdsSlot(trial) && trial.recoveries_used < task.spec.maxRecoveries;
  const queuedButBlocked = blocked.filter(({ state }) => state === 'queued');
  // These were settled since the blocks were last lifted. They must keep the machine that was rented for them.
  const soonUnblocked = queuedButBlocked.filter(({ blocked_by }) => lostUids.includes(blocked_by));
  const waiting = task.queued - claimed.length - queuedButBlocked.length + soonUnblocked.length;
  const recovering = placed.filter(willRecover);
  const demand = task.reason === null ? Math.max(0, waiting) + recovering.length : 0;
  // For each trial that is about to return to the queue, the spot machines that it will have lost by then.
  const spotLossesOfReturning = [
    ...recovering.map(({ spot_losses }) => spot_losses + 1),
    ...soonUnblocked.map(({ spot_losses }) => spot_losses),
  ];
  const onDemandOnly = demand > 0 ? await viewOnDemandOnly(deps, task, spotLossesOfReturning) : undefined;
  const readySlots = machines.reduce(
    (sum, { stage, slots, running }) => sum + (stage === 'ready' ? slots - running : 0),
    0,
  );

  const { queued, running, succeeded, failed, cancelled } = task;
  const launched = placed.flatMap(({ job_state, ...trial }) =>
    job_state === null ? [] : { ...trial, state: job_state },
  );
  return {
    isFinished: !isUnfinished(task),
    stopReason: task.reason,
    counts: { queued, running, succeeded, failed, cancelled },
    demand,
    nextTrials: demand > 0 && readySlots > 0 ? await store.trials.listStartable(id, readySlots) : [],
    onDemandOnly,
    claimed: claimed.map(({ number, sandbox_uid }) => ({ trial: number, uid: sandbox_uid })),
    ended: launched
      .filter((trial) => !isOpen(trial))
      .slice(0, STEPS_AT_ONCE)
      .map(({ number, state }) => ({ trial: number, state })),
    toCancel: launched
      .filter((trial) => isOpen(trial) && trial.cancel_asked && !trial.job_cancel_asked)
      .slice(0, STEPS_AT_ONCE)
      .map(({ number }) => number),
    machines,
    maxMachines: task.spec.maxMachines,
    waitForCapacityMs: task.spec.waitForCapacitySeconds * 1000,
    rentals: viewRentals(task, leases),
    money: viewMoney(task, leases),
  };
}

async function viewOnDemandOnly(
  { store }: Dependencies,
  task: TaskRow,
  spotLossesOfReturning: number[],
): Promise<TaskView['onDemandOnly']> {
  if (task.spec.filters.market !== 'any') return undefined;
  const queued = await store.trials.listStartableOnDemand(task.id);
  const soonQueued = spotLossesOfReturning.filter((losses) => losses >= MOST_SPOT_LOSSES);
  return { demand: queued.length + soonQueued.length, nextTrials: queued.slice(0, MOST_SLOTS) };
}

function findStage(spec: TaskSpec, lease: Lease): MachineStage {
  const { state } = lease;
  if (state.status === 'provisioning') return state.term === null ? 'waiting' : 'booting';
  if (state.status === 'running') return isPrepared(spec, lease) ? 'ready' : 'preparing';
  return state.machine !== null && lease.results === null ? 'saving' : 'deleting';
}

async function viewMachine(
  deps: Dependencies,
  spec: TaskSpec,
  lease: Lease,
  placed: PlacedTrial[],
): Promise<MachineView> {
  const { state } = lease;
  const stage = findStage(spec, lease);
  const own = placed.filter(({ sandbox_uid }) => sandbox_uid === lease.id);
  const running = own.filter(holdsSlot).length;
  const view: MachineView = {
    uid: lease.id,
    stage,
    slots: countMachineSlots(spec, state),
    running,
    finishing: own.length - running,
  };
  if (stage === 'preparing') view.nextPreparation = await findDuePreparation(deps, spec, lease);
  if (isSpot(state.offer)) view.isSpot = true;
  if (isProvenDead(lease)) view.isGone = true;
  if (leaseEnding(state)?.hurry_at) view.isHurried = true;

  const silence = state.status === 'running' ? state.machine.silence : undefined;
  if (silence) {
    const leftMs = deps.settings.timings.silenceMs - silentMs(silence);
    const giveUpAt = silence.counting_since === null ? null : Date.now() + leftMs;
    view.silence = { giveUpAt, cloudSaysStopped: silence.stopped === true };
  }
  return view;
}

function viewRentals({ spec, round_began_at }: TaskRow, leases: Lease[]): RentalRecord {
  const record: RentalRecord = { count: leases.length, machinelessSince: round_began_at };
  let failedInARow = 0;
  for (const lease of leases) {
    const { detail } = lease.state;
    const ending = leaseEnding(lease.state);
    const hasRun = readyMachine(lease.state) !== null;
    const wasReady = hasRun && isPrepared(spec, lease);
    if (wasReady) failedInARow = 0;
    if (!ending || ending.began_at < round_began_at) continue;

    const { reason, began_at } = ending;
    if (hasRun) record.machinelessSince = Math.max(record.machinelessSince, began_at);
    if (reason === 'spend_limit') record.outOfMoney = detail ?? 'A spend limit ended one of its machines.';
    else if (reason === 'no_capacity')
      record.miss = began_at > (record.miss?.at ?? 0) ? { at: began_at, detail } : record.miss;
    else if (!wasReady && reason !== 'released' && reason !== 'operator') {
      failedInARow++;
      record.neverReady = `${failedInARow} machines in a row never became ready. The last: ${detail ?? reason}`;
    }
  }
  if (failedInARow < MOST_FAILED_MACHINES_IN_A_ROW) record.neverReady = undefined;
  return record;
}

/** Undefined without a budget, and while nothing bills. */
function viewMoney({ budget_usd, reserve_ms }: TaskRow, leases: Lease[]): TaskView['money'] {
  const billing = leases.filter(({ status, ordered_at }) => status !== 'terminated' && ordered_at !== null);
  const usdPerHour = billing.reduce((sum, lease) => sum + (lease.price_usd_per_hour ?? 0), 0);
  if (budget_usd === null || usdPerHour === 0) return undefined;
  const now = Date.now();
  const leftUsd = budget_usd - leases.reduce((sum, lease) => sum + accruedUsd(lease, now), 0);
  const spentAt = Math.floor(now + (leftUsd / usdPerHour) * HOUR_MS);
  // A machine that has ended needs no reserve. To count one for it would stop the others too soon.
  const liveUsdPerHour = billing.reduce(
    (sum, lease) => sum + (leaseEnding(lease.state) ? 0 : (lease.price_usd_per_hour ?? 0)),
    0,
  );
  return { stopAt: Math.floor(spentAt - reserve_ms * (liveUsdPerHour > 0 ? liveUsdPerHour / usdPerHour : 1)), spentAt };
}
