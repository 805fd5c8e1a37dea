import type { Db, Tables } from '../db/tables';
import { ALWAYS, costIn, HOUR_MS } from './ledger';
import { costSoFar } from './prices';

// A task's budget is one more spend limit. Beside the time that it grants, it keeps the task's `reserve_ms` in hand on
// every machine, so that the trials of a lease that cannot be extended are still stopped and saved within it.

const SHORTEST_LEASE_MS = 10_000;
/** A budget is spread over fewer machines rather than give each less time than this, in which to boot and get going. */
const USEFUL_LEASE_MS = 600_000;

export type BudgetedTask = Pick<Tables['tasks'], 'id' | 'budget_usd' | 'reserve_ms'>;

type Charge = Parameters<typeof costSoFar>[0] & Pick<Tables['leases'], 'committed_until'>;

export interface TaskBudget {
  size: number;
  reserveMs: number;
  accrued: number;
  /** With the reserves. */
  committed: number;
}

/** What a lease has cost so far. A price that is not known counts as nothing. */
export const accruedUsd = (charge: Charge, now: number): number => costSoFar(charge, now) ?? 0;

function committedUsd({ status, price_usd_per_hour, committed_until }: Charge, reserveMs: number, now: number): number {
  if (status === 'terminated' || committed_until === null) return 0;
  const endsAt = status === 'cleanup_pending' ? Math.min(committed_until, now) : committed_until;
  return costIn(ALWAYS, { from: now, to: endsAt + reserveMs }, price_usd_per_hour ?? 0);
}

/** Undefined if the lease is no task's, or the task has no budget. */
export async function readTaskBudget(tx: Db, taskId: string | null | undefined): Promise<TaskBudget | undefined> {
  if (!taskId) return undefined;
  const task = tx.selectFrom('tasks').select(['id', 'budget_usd', 'reserve_ms']).where('id', '=', taskId);
  return countTaskBudget(tx, await task.executeTakeFirstOrThrow());
}

/** The task need not be stored yet. */
export async function countTaskBudget(tx: Db, task: BudgetedTask): Promise<TaskBudget | undefined> {
  if (task.budget_usd === null) return undefined;
  const charges = await tx
    .selectFrom('leases')
    .select(['status', 'price_usd_per_hour', 'ordered_at', 'committed_until', 'cost_usd'])
    .select(['prices', 'on_demand_usd_per_hour', 'spot_savings_usd'])
    .where('task_id', '=', task.id)
    .execute();
  const now = Date.now();
  const sum = (usd: (charge: Charge) => number): number => charges.reduce((total, each) => total + usd(each), 0);
  return {
    size: task.budget_usd,
    reserveMs: task.reserve_ms,
    accrued: sum((charge) => accruedUsd(charge, now)),
    committed: sum((charge) => committedUsd(charge, task.reserve_ms, now)),
  };
}

export interface NewOrder {
  usdPerHour: number | null;
  wantedMs: number;
  /** How many machines the task still wants, this one included. */
  machinesWanted: number;
}

/**
 * Shortens a new lease to its share of what is left, and gives the budget with that lease's reserve committed. If not
 * even the shortest lease fits, it gives that one, for the check of the limits to refuse.
 */
export function fitToBudget(
  budget: TaskBudget | undefined,
  { usdPerHour, wantedMs, machinesWanted }: NewOrder,
): { termMs: number; taskBudget?: TaskBudget } {
  if (!budget || !usdPerHour) return { termMs: wantedMs, taskBudget: budget };
  const { size, accrued, committed, reserveMs } = budget;
  const leftMs = ((size - accrued - committed) / usdPerHour) * HOUR_MS;
  const sharers = Math.max(1, Math.min(machinesWanted, Math.floor(leftMs / (USEFUL_LEASE_MS + reserveMs))));
  const shareMs = Math.floor((leftMs / sharers - reserveMs) / 1000) * 1000;
  return {
    termMs: Math.min(wantedMs, Math.max(SHORTEST_LEASE_MS, shareMs)),
    taskBudget: { ...budget, committed: committed + (reserveMs / HOUR_MS) * usdPerHour },
  };
}
