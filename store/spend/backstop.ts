import { type BackstopRules, earliest } from '../../contract/backstop';
import type { Plan } from '../../contract/unattended';
import type { Db } from '../db/tables';
import type { Project } from '../records/projects';
import { type Demand, findAffordableEnd, type Overrun } from './limits';

// When a machine should end itself if the service is off.

/** Enough for a restart or a short outage, on a lease that asked for nothing to be kept. */
const USUAL_MARGIN_MS = 3_600_000;

export interface BackstopNeed {
  lease: Omit<Overrun, 'from'>;
  rules: BackstopRules;
  /** What more time on the machine would ask of the limits. */
  demand: Omit<Demand, 'span' | 'isNewMachine'>;
  /** The books count the machine until this time. */
  countedUntil: number;
  /** The lease's expiry, or the end of a hold for its saves. */
  neededUntil: number;
  keepsResults: boolean;
  latestAt: number | null;
}

/** Whether a lease may have results on its machine that the service would save, were it back in time. */
export const keepsResults = (plan: Plan, retains: boolean, hadOutputs = false): boolean =>
  retains || hadOutputs || Boolean(plan.auto_extend_seconds);

/** Machines and clouds count in whole seconds. */
const roundUpToSecond = (at: number): number => Math.ceil(at / 1000) * 1000;

/** The longest that a backstop can be wanted past a lease's last expiry. */
export const longestOverrunMs = ({ rules }: Project, graceMs: number): number =>
  graceMs + rules.max_save_seconds * 1000 + Math.max(graceMs, USUAL_MARGIN_MS, rules.backstop_seconds * 1000);

/** Null if the cloud cannot yet be given a time as late as the grace's end. */
export async function chooseBackstop(tx: Db, project: Project, need: BackstopNeed): Promise<number | null> {
  const { rules, neededUntil } = need;
  const now = Date.now();
  const graceEndsAt = neededUntil + rules.graceMs;
  const furthestAt = now + (rules.furthestAheadSeconds ?? Number.POSITIVE_INFINITY) * 1000;
  if (graceEndsAt > furthestAt) return null;

  const marginMs = need.keepsResults ? project.rules.backstop_seconds * 1000 : USUAL_MARGIN_MS;
  const span = { from: Math.max(need.countedUntil, now), to: Math.min(neededUntil + marginMs, furthestAt) };
  const demand = { ...need.demand, span, isNewMachine: false };
  const affordableUntil = await findAffordableEnd(tx, project, demand, { ...need.lease, from: neededUntil }, now);
  return earliest(roundUpToSecond(Math.max(graceEndsAt, affordableUntil)), need.latestAt);
}
