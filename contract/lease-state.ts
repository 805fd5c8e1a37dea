import type { MovableBackstop } from './backstop';
import type { EndReason } from './lease';
import type { Offer } from './offer';
import type { Plan, SearchProgress } from './unattended';

// The workflow bundle loads this file, so it may import only types.

/** What is known of the order at the cloud. It decides when the cloud's "not found" may be believed. */
export interface OrderState {
  /** The machine's name at the cloud. Each order has its own. */
  name: string;
  /** The cloud's id of the machine, once the cloud has given one. */
  id: string | null;
  /**
   * - `unsent` and `refused`: no machine was made.
   * - `unknown`: the reply was lost, so a machine may exist.
   * - `placed`: the cloud accepted the order.
   * - `seen`: the cloud has shown the machine in a list or a read.
   */
  outcome: 'unsent' | 'refused' | 'unknown' | 'placed' | 'seen';
  /** Until this time the cloud's lists may not show the machine yet. */
  lag_until: number;
  /** The order gave no machine to use, and is being withdrawn so that another offer can be tried. */
  missed?: true;
  /** The cloud turned the order down after taking it, so the machine that it shows never ran. */
  unbilled?: boolean;
  /** The cloud refused the order because of its credentials. */
  denied?: boolean;
  /** When the machine's deletion was first asked for. It is set once that deletion meets trouble. */
  deleting_since?: number;
}

/** The time on a machine that admission has granted. */
export interface Term {
  ordered_at: number;
  expires_at: number;
  /** When the cloud would end the machine with the service off. Null where it would not. */
  backstop_at: number | null;
  /** Absent where there is no backstop, and on a machine that was ordered with one that cannot be moved. */
  backstop?: MovableBackstop;
}

export interface Extension {
  /** An extension with the same id adds its time only once. */
  id: string;
  seconds: number;
  /**
   * The expiry from which `seconds` are counted, if not the current one. Time that was admitted past it counts towards
   * them, so a lease that has not heard of its own extension does not get it twice.
   */
  counted_from?: number;
  /** The experiment that is charged for it. Without one, whoever paid last goes on paying. */
  experiment?: string | null;
}

/** What is known of a machine that became ready. */
export interface ReadyMachine {
  workdir: string;
  gpus_seen: number | null;
  /** Since when it has not answered SSH. Null while it does. */
  unreachable_since: number | null;
  /** Set while it answers, but shuts the service out or has lost its runner. Such a machine does not extend itself. */
  is_damaged?: boolean;
  /** Set while it does not answer. */
  silence?: Silence;
}

/** How long a machine has not answered while its cloud did. Time in which neither answered is our own outage. */
export interface Silence {
  counted_ms: number;
  /** When the stretch that is being counted now began. Null during an outage of ours. */
  counting_since: number | null;
  /** Its cloud says that it is stopped. */
  stopped?: boolean;
}

export const silentMs = (silence: Silence | undefined): number =>
  silence ? silence.counted_ms + (Date.now() - (silence.counting_since ?? Date.now())) : 0;

/** The count by which a machine that is ending is kept for its saves. `workflows/lease/hold.ts` has the rules. */
export interface Hold {
  reviewed_at: number;
  /** Time in which the service could not act. It is added to the grace. */
  excused_ms: number;
  /** Counted time since anything last moved. */
  stalled_ms: number;
  progress_mark: string;
  /** Every artifact and object that has been waited for. */
  awaited: string[];
}

export interface Ending {
  reason: EndReason;
  began_at: number;
  /** When an operator, or a task whose budget is spent, asked for the machine to end at once. */
  hurry_at: number | null;
  /** Set by that task: when the deletion must begin, for its budget to hold. */
  delete_by?: number;
  write_off_asked: boolean;
  /** True once it is known that the cloud never made a machine to bill for. */
  free: boolean;
  /** Whether what else is in the workspace is saved too. Only a confirmed release does without. */
  rescue: boolean;
  /** Its cloud gave notice that it takes the machine back, so the machine is still there for a moment. */
  on_notice?: boolean;
  /** Its task gave it up as lost for its silence, so nothing proves yet that its jobs are dead. */
  presumed_lost?: boolean;
  hold?: Hold;
  /** Once the wait for results is over: the sentence for any save that is not finished by then. */
  cut_short_by?: string;
}

/** What a lease has in every state. */
export interface LeaseBasics {
  sandbox_uid: string;
  project_id: string;
  /** Rises with each change, so that of two copies of the state the newer one is known. */
  revision: number;
  requested_at: number;
  updated_at: number;
  /** A sentence for people about the current phase. */
  detail: string | null;
  /** The attached experiments, oldest first. */
  experiments: string[];
  /** The lease's length in seconds, extensions included. */
  time_limit: number;
  plan: Plan;
  offer: Offer;
  order: OrderState;
  /** Present once the lease has had to look further than its first offer. */
  search?: SearchProgress;
  /** The time that an earlier order's machine billed for, before it was given up for another offer. */
  withdrawn?: { from: number; to: number };
}

/** No order is out, so the lease costs nothing and its time is not counting. */
export interface WaitingLease extends LeaseBasics {
  status: 'provisioning';
  phase: 'waiting_for_capacity';
  term: null;
}

export interface StartingLease extends LeaseBasics {
  status: 'provisioning';
  phase: 'ordering' | 'looking_for_the_order' | 'booting' | 'setting_up' | 'withdrawing_the_order' | 'deletion_stuck';
  term: Term;
}

export interface RunningLease extends LeaseBasics {
  status: 'running';
  phase: 'ready' | 'unreachable';
  term: Term;
  machine: ReadyMachine;
  /** The jobs that the standing release checklist showed as running. Null if no checklist stands. */
  checklist: string[] | null;
  /** The expiry that `auto_extend` last tried to move and could not, because a limit refused it. */
  auto_extend_refused_for?: number;
}

export interface EndingLease extends LeaseBasics {
  status: 'cleanup_pending';
  phase: 'stopping_jobs' | 'deleting' | 'deletion_stuck';
  /** Null if the lease ended while no order was out. */
  term: Term | null;
  /** Null if the lease ended before its machine was ready. */
  machine: ReadyMachine | null;
  ending: Ending;
}

export interface TerminatedLease extends Omit<EndingLease, 'status' | 'phase'> {
  status: 'terminated';
  phase: 'terminated' | 'written_off';
  terminated_at: number;
}

export type LiveLease = WaitingLease | StartingLease | RunningLease;

/**
 * All that a lease's workflow knows, with times in epoch milliseconds. It is the workflow's input, its answer to a
 * read and the stored row, so a lease can be resumed from any of them. It holds no secret. `docs/leases.md` draws it.
 */
export type LeaseState = LiveLease | EndingLease | TerminatedLease;

export const isLiveLease = (state: LeaseState): state is LiveLease =>
  state.status === 'provisioning' || state.status === 'running';

/** Null unless the lease's machine became ready. */
export const readyMachine = (state: LeaseState): ReadyMachine | null =>
  state.status === 'provisioning' ? null : state.machine;

/** Null while the lease is live. */
export const leaseEnding = (state: LeaseState): Ending | null => (isLiveLease(state) ? null : state.ending);

export const unsentOrder = (name: string): OrderState => ({ name, id: null, outcome: 'unsent', lag_until: 0 });

export const wasAcceptedByCloud = ({ outcome }: OrderState): boolean => outcome === 'placed' || outcome === 'seen';

export const madeNoMachine = ({ outcome }: OrderState): boolean => outcome === 'unsent' || outcome === 'refused';

/** Whether the lease ended because its machine was taken from it, with or without notice. */
export const lostItsMachine = ({ reason }: Ending): boolean => reason === 'machine_lost' || reason === 'preempted';

/** Whether the machine was past reading when the ending began. */
export const foundMachineGone = (ending: Ending): boolean => lostItsMachine(ending) && !ending.on_notice;

/** The state in which every teardown begins. Jobs are stopped first, if there is a machine on which they could run. */
export function beginEnding(
  state: LiveLease,
  reason: EndReason,
  detail: string | null = null,
  more: Partial<Ending> = {},
): EndingLease {
  const usual = { reason, began_at: Date.now(), hurry_at: null, write_off_asked: false, free: false, rescue: true };
  const ending = { ...usual, ...more };
  if (state.status === 'provisioning') {
    return { ...state, status: 'cleanup_pending', phase: 'deleting', detail, machine: null, ending };
  }
  const { checklist: _void, ...running } = state;
  const phase = foundMachineGone(ending) ? 'deleting' : 'stopping_jobs';
  return { ...running, status: 'cleanup_pending', phase, detail, ending };
}

/** The same state with a later expiry. */
export function withExpiry<State extends LeaseState>(state: State, expires_at: number): State {
  if (state.term === null) return state;
  const time_limit = Math.round((expires_at - state.term.ordered_at) / 1000);
  return { ...state, time_limit, term: { ...state.term, expires_at } };
}
