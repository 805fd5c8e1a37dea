import type { Term } from './lease-state';

// The workflow bundle loads this file, so it may import only types.

/** How a cloud's machines can be made to end themselves while the service is off. */
export interface BackstopMethod {
  /**
   * - `timer`: a systemd timer powers the machine off. Only for a cloud that then stops billing for it.
   * - `deadline_file`: the machine is a container whose main process ends it at the time in `DEADLINE_FILE`.
   * - `scheduled_stop`: the cloud is asked to stop it, through the adapter's `scheduledStops`.
   */
  by: 'timer' | 'deadline_file' | 'scheduled_stop';
  /** Set where an order also carries a time, fixed from then on, at which the cloud ends the machine: its longest life. */
  longestLifeSeconds?: number;
  /** Set where the backstop cannot be put further ahead than this. */
  furthestAheadSeconds?: number;
  /** Set where the machine is only stopped: the parts of it that bill on, such as "disk". */
  leavesBilling?: string;
}

/** How a cloud's machines are backstopped, with the grace that each must be left. */
export interface BackstopRules extends BackstopMethod {
  graceMs: number;
}

/** As in `machine/scripts/backstop`. Its last line is the time, in epoch seconds. */
export const DEADLINE_FILE = '/var/lib/merv/deadline';

export interface ScheduledStop {
  id: string;
  at: number;
}

/** What a lease knows of a backstop that it can move. */
export interface MovableBackstop {
  by: BackstopMethod['by'];
  /** The machine may end at this time whatever is done, so nothing can be moved past it. */
  latest_at: number | null;
  /** The backstop may have been put at this time, but nothing has confirmed that. */
  unconfirmed_at?: number;
  /** The stops that the cloud has scheduled, and not cancelled. There is more than one only if a move was cut short. */
  stops?: ScheduledStop[];
  /** True from the lease's first job with `outputs` on. */
  had_outputs?: boolean;
}

/** The earliest of the times that are set, or infinity if none is. */
export const earliest = (...times: (number | null | undefined)[]): number =>
  Math.min(...times.map((time) => time ?? Number.POSITIVE_INFINITY));

/** Until this time, nothing that was ever set can end the machine. */
export const safeUntil = ({ backstop_at, backstop }: Term): number =>
  earliest(backstop_at, backstop?.unconfirmed_at, backstop?.latest_at);

/** The time that the backstop cannot be moved past. One that has come has ended the machine, so it stays where it is. */
export function latestBackstop({ backstop_at, backstop }: Term): number {
  const hasCome = earliest(backstop_at) <= Date.now();
  return earliest(backstop && !hasCome ? backstop.latest_at : backstop_at);
}
