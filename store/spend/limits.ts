import { Refusal } from '../../contract/errors';
import { iso } from '../../contract/time';
import type { Db, Tables } from '../db/tables';
import type { Project } from '../records/projects';
import { Books, NOT_TERMINATED, type Totals } from './books';
import {
  ALWAYS,
  costIn,
  dayContaining,
  HOUR_MS,
  lastPayer,
  monthContaining,
  type Period,
  periodsTouchedBy,
  roundUsd,
} from './ledger';
import type { TaskBudget } from './task-budget';

/** More time on a machine: a new lease, or an extension. */
export interface Demand {
  provider: string;
  experiment: string | null;
  usdPerHour: number | null;
  span: Period;
  isNewMachine: boolean;
  /** A machine that is ending is held for a save. Only budgets refuse that: a pause is there to stop new work. */
  isHold?: boolean;
  /** For a machine of a task that has one. */
  taskBudget?: TaskBudget;
}

/** A limit, with what counts against it now. */
export interface Standing extends Totals {
  limit: string;
  provider: string | null;
  experiment_id?: string;
  size: number;
  resets_at: string | null;
}

/** The project's and its clouds' limits for today and this month, and those of `experiment`. `books` must cover the month. */
export function listStandings(
  { rules }: Project,
  clouds: Tables['project_providers'][],
  books: Books,
  experiment?: Tables['experiments'],
): Standing[] {
  const result: Standing[] = [];
  const addLimit = (limit: string, size: number | null, period: Period, provider?: string): void => {
    if (size === null) return;
    result.push({
      limit,
      provider: provider ?? null,
      size,
      resets_at: iso(period.to),
      ...books.totals(period, provider),
    });
  };
  const today = dayContaining(books.now);
  addLimit('daily_limit_usd', rules.daily_limit_usd, today);
  addLimit('monthly_limit_usd', rules.monthly_limit_usd, monthContaining(books.now));
  for (const cloud of clouds) {
    if (cloud.enabled) addLimit('daily_limit_usd', cloud.daily_limit_usd, today, cloud.provider);
  }
  if (experiment && rules.experiment_limit_usd !== null) {
    result.push({
      limit: 'experiment_limit_usd',
      provider: null,
      experiment_id: experiment.id,
      size: rules.experiment_limit_usd,
      resets_at: null,
      ...books.experimentTotals(experiment),
    });
  }
  return result;
}

/** Refuses unless the demand fits within every limit. Call it inside `withProjectLock`, before writing what it admits. */
export async function checkSpend(tx: Db, project: Project, demand: Demand, now: number): Promise<void> {
  const firstMonth = monthContaining(Math.min(now, demand.span.from));
  const books = await Books.read(tx, project.id, firstMonth.from, now);
  if (!demand.isHold) checkRules(project, demand, books);
  for (const budget of await findBudgets(tx, project, demand, books)) checkBudget(budget, demand, books);
}

/** A machine that may run on past the time for which it is needed, while the service is off. */
export interface Overrun {
  sandbox_uid: string;
  task_id: string | null;
  from: number;
}

type OtherMachine = Pick<Tables['leases'], 'provider' | 'experiment_id' | 'payers' | 'task_id' | 'price_usd_per_hour'>;

/**
 * How much of the demand's span fits within every budget, as the time at which the first of them would be used up. With
 * the service off the other machines run on too, so each gets a share of what is left, in proportion to its price.
 */
export async function findAffordableEnd(
  tx: Db,
  project: Project,
  demand: Demand,
  overrun: Overrun,
  now: number,
): Promise<number> {
  const { span, usdPerHour } = demand;
  if (!usdPerHour) return span.to;
  const books = await Books.read(tx, project.id, monthContaining(now).from, now);
  const others = await tx
    .selectFrom('leases')
    .select(['provider', 'experiment_id', 'payers', 'task_id', 'price_usd_per_hour'])
    .where('status', 'in', NOT_TERMINATED)
    .where('project_id', '=', project.id)
    .where('id', '!=', overrun.sandbox_uid)
    .execute();
  const drawsOn = ({ limit, provider }: Budget, other: OtherMachine): boolean => {
    if (limit === 'experiment_limit_usd') return lastPayer(other) === demand.experiment;
    if (limit === 'budget_usd') return other.task_id === overrun.task_id;
    return provider === undefined || other.provider === provider;
  };

  const sharedFrom = Math.max(span.from, overrun.from);
  let end = span.to;
  for (const budget of await findBudgets(tx, project, demand, books)) {
    const { size, totals, period } = budget;
    const neededUsd = costIn(period, { from: span.from, to: sharedFrom }, usdPerHour);
    const leftUsd = Math.max(0, roundUsd(size - totals.accrued - totals.committed - neededUsd));
    const sharers = others.filter((other) => drawsOn(budget, other));
    const jointUsdPerHour = sharers.reduce((sum, other) => sum + (other.price_usd_per_hour ?? 0), usdPerHour);
    const usedUpAt = Math.max(period.from, sharedFrom) + (leftUsd / jointUsdPerHour) * HOUR_MS;
    if (usedUpAt < period.to) end = Math.min(end, usedUpAt);
  }
  return end;
}

/** An amount that may be spent in one period, with what counts against it so far. */
interface Budget {
  limit: string;
  size: number;
  /** Whose limit it is, as a refusal words it. */
  whose: string;
  period: Period;
  totals: Totals;
  /** Set for a limit on one cloud. */
  provider?: string;
  /** What a refusal advises, if it is not the usual. */
  wayOut?: string;
}

/** The limits that do not depend on what has been spent. */
function checkRules({ rules }: Project, demand: Demand, books: Books): void {
  const refuse = (limit: string, size: number | null, message: string): Refusal =>
    new Refusal('spend_limit', message, refusalDetails(limit, size, demand, books));

  if (rules.paused)
    throw refuse('paused', null, 'The project is paused. The operator can resume it with project.update.');

  const machines = books.open.length;
  const maxMachines = rules.max_sandboxes;
  if (demand.isNewMachine && maxMachines !== null && machines >= maxMachines) {
    const wayOut = maxMachines > 0 ? 'Release one first.' : 'The operator can raise it with project.update.';
    const message = `The project has ${machines} machines, and max_sandboxes is ${maxMachines}. ${wayOut}`;
    throw refuse('max_sandboxes', maxMachines, message);
  }

  const maxPrice = rules.max_price_usd_per_hour;
  if (maxPrice !== null && requirePrice('max_price_usd_per_hour', maxPrice, demand, books) > maxPrice) {
    const message = `This machine costs more than the project's max_price_usd_per_hour of ${formatUsd(maxPrice)}. Choose a cheaper offer.`;
    throw refuse('max_price_usd_per_hour', maxPrice, message);
  }
}

/** Every budget that the demand draws on. One that runs past midnight draws on those of both days. */
async function findBudgets(
  tx: Db,
  { id: project_id, rules }: Project,
  demand: Demand,
  books: Books,
): Promise<Budget[]> {
  const { provider, experiment, span } = demand;
  const cloud = await tx
    .selectFrom('project_providers')
    .select('daily_limit_usd')
    .where((where) => where.and({ project_id, provider }))
    .executeTakeFirst();

  const budgets: Budget[] = [];
  const addBudget = (limit: string, size: number | null, period: Period, provider?: string): void => {
    if (size === null) return;
    const whose = provider ? `${provider}'s` : "the project's";
    budgets.push({ limit, size, whose, period, provider, totals: books.totals(period, provider) });
  };
  for (const day of periodsTouchedBy(span, dayContaining)) {
    addBudget('daily_limit_usd', rules.daily_limit_usd, day);
    addBudget('daily_limit_usd', cloud?.daily_limit_usd ?? null, day, provider);
  }
  for (const month of periodsTouchedBy(span, monthContaining)) {
    addBudget('monthly_limit_usd', rules.monthly_limit_usd, month);
  }

  if (rules.experiment_limit_usd !== null && experiment !== null) {
    const row = await tx
      .selectFrom('experiments')
      .select(['id', 'closed_usd'])
      .where((where) => where.and({ project_id, id: experiment }))
      .executeTakeFirst();
    budgets.push({
      limit: 'experiment_limit_usd',
      size: rules.experiment_limit_usd,
      whose: "each experiment's",
      period: ALWAYS,
      totals: books.experimentTotals(row ?? { id: experiment, closed_usd: 0 }),
    });
  }
  if (demand.taskBudget) {
    const { size, accrued, committed } = demand.taskBudget;
    const wayOut = 'What is committed includes the time to stop and save its trials. Give it a larger one.';
    budgets.push({
      limit: 'budget_usd',
      size,
      whose: "the task's",
      period: ALWAYS,
      totals: { accrued, committed },
      wayOut,
    });
  }
  return budgets;
}

function checkBudget(budget: Budget, demand: Demand, books: Books): void {
  const { limit, size, whose, period, totals, provider, wayOut } = budget;
  const requested = costIn(period, demand.span, requirePrice(limit, size, demand, books));
  if (roundUsd(totals.accrued + totals.committed + requested) <= size) return;

  const resetsAt = period === ALWAYS ? null : iso(period.to);
  const when = resetsAt ? ` in the period that ends at ${resetsAt}` : '';
  const message =
    `This needs ${formatUsd(requested)}, but ${whose} ${limit} is ${formatUsd(size)}, ` +
    `with ${formatUsd(totals.accrued)} spent and ${formatUsd(totals.committed)} committed${when}. ` +
    (wayOut ?? 'Ask for less time or a cheaper offer, release a machine, or have the operator raise the limit.');
  throw new Refusal('spend_limit', message, {
    limit,
    size,
    accrued_usd: roundUsd(totals.accrued),
    committed_usd: roundUsd(totals.committed),
    requested_usd: roundUsd(requested),
    resets_at: resetsAt,
    ...(provider && { provider }),
  });
}

/** A limit in dollars cannot be kept with an offer whose price is not known, so such an offer is refused under one. */
function requirePrice(limit: string, size: number, demand: Demand, books: Books): number {
  if (demand.usdPerHour !== null) return demand.usdPerHour;
  const message = `This offer has no known price, so it cannot be rented under ${limit}. Choose one with a price.`;
  throw new Refusal('spend_limit', message, refusalDetails(limit, size, demand, books));
}

/** For a refusal that is not about one period's budget. It gives today's totals, and the cost of the whole demand. */
function refusalDetails(limit: string, size: number | null, demand: Demand, books: Books): Record<string, unknown> {
  const today = books.totals(dayContaining(books.now));
  return {
    limit,
    size,
    accrued_usd: roundUsd(today.accrued),
    committed_usd: roundUsd(today.committed),
    requested_usd: demand.usdPerHour === null ? null : roundUsd(costIn(ALWAYS, demand.span, demand.usdPerHour)),
    resets_at: null,
  };
}

/** An amount below ten cents gets four decimals, or it might show as $0.00. */
function formatUsd(amount: number): string {
  const isTiny = amount > 0 && amount < 0.1;
  return `$${amount.toFixed(isTiny ? 4 : 2)}`;
}
