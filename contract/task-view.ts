import type { TaskReason, TrialCounts } from './task';

// What a task's workflow decides from. It enters the workflow's history, so it holds only ids, counts and times.

/**
 * - `waiting`: no order is out. `booting`: it is ordered, and not yet running.
 * - `preparing`: it is getting the task's inputs, files and setup. `ready`: it takes trials.
 * - `saving`: its lease has ended, and its results are being taken off it. `deleting`: they have been.
 */
export type MachineStage = 'waiting' | 'booting' | 'preparing' | 'ready' | 'saving' | 'deleting';

export interface MachineView {
  uid: string;
  stage: MachineStage;
  slots: number;
  /** The attempts that hold a slot. */
  running: number;
  /** The attempts whose processes are dead, and whose trials are not settled yet. */
  finishing: number;
  /** Set while a preparing machine is not waiting for a job: the step that it is at. */
  nextPreparation?: string;
  /** Set while it does not answer. */
  silence?: {
    /** When it is given up if it stays silent. Null while the outage is our own. */
    giveUpAt: number | null;
    cloudSaysStopped: boolean;
  };
  /** The cloud has said that it is gone, so it takes no place among `max_machines`. */
  isGone?: true;
  isSpot?: true;
  /** Its last saves have been told to hurry. */
  isHurried?: true;
}

/** What the task's latest machines came to. */
export interface RentalRecord {
  /** How many machines the task has ever asked for. */
  count: number;
  /** Since when the task has had no machine, if it has none. */
  machinelessSince: number;
  /** The last search that found no capacity. */
  miss?: { at: number; detail: string | null };
  /** Set once too many machines in a row never became ready: what went wrong with the last. */
  neverReady?: string;
  /** Set once a spend limit has ended one of the machines: its refusal. */
  outOfMoney?: string;
}

export interface TaskView {
  isFinished: boolean;
  /** Set once the task is winding down. */
  stopReason: TaskReason | null;
  counts: TrialCounts;
  /** How many trials want a slot. Those on a machine that the cloud has just lost count already. */
  demand: number;
  /** The first of the trials that may start now, on any machine. */
  nextTrials: number[];
  /** The part of `demand` that no spot machine may take, and those of its trials that may start now. */
  onDemandOnly?: { demand: number; nextTrials: number[] };
  /** Trials that were given a slot, and whose attempt may not have been launched. */
  claimed: { trial: number; uid: string }[];
  /** Trials whose attempt has ended, with the state of its job. */
  ended: { trial: number; state: string }[];
  /** Trials whose attempt should be stopped, and has not been asked to. */
  toCancel: number[];
  /** Every machine that is not terminated, or whose results are not recorded yet. */
  machines: MachineView[];
  maxMachines: number;
  waitForCapacityMs: number;
  rentals: RentalRecord;
  /** With a budget: when trials must be stopped to be saved within it, and when it is all spent. */
  money?: { stopAt: number; spentAt: number };
}
