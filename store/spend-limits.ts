import { Refusal } from '../contract/errors';
import { iso } from '../contract/time';
import { ALWAYS, costIn, dayOf, monthOf, type Period, roundUsd, touched } from './ledger';
import type { Project } from './projects';
import { Books, type Totals } from './spend';
import type { Db, Tables } from './tables';

/** More time on a machine: a new lease, or an extension. */
export interface Demand {
  provider: string;
  experiment: string | null;
  usdPerHour: number | null;
  span: Period;
  isNewMachine: boolean;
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
export function standings(
  { rules }: Project,
  clouds: Tables['project_providers'][],
  books: Books,
  experiment?: Tables['experiments'],
): Standing[] {
  const of = (limit: string, size: number | null, period: Period, provider?: string): Standing[] =>
    size === null
      ? []
      : [{ limit, provider: provider ?? null, size, resets_at: iso(period.to), ...books.totals(period, provider) }];
  const size = rules.experiment_limit_usd;
  return [
    ...of('daily_limit_usd', rules.daily_limit_usd, dayOf(books.now)),
    ...of('monthly_limit_usd', rules.monthly_limit_usd, monthOf(books.now)),
    ...clouds.flatMap((cloud) =>
      cloud.enabled ? of('daily_limit_usd', cloud.daily_limit_usd, dayOf(books.now), cloud.provider) : [],
    ),
    ...(experiment && size !== null
      ? [
          {
            limit: 'experiment_limit_usd',
            provider: null,
            experiment_id: experiment.id,
            size,
            resets_at: null,
            ...books.experimentTotals(experiment),
          },
        ]
      : []),
  ];
}

const usd = (amount: number): string => `$${amount.toFixed(amount > 0 && amount < 0.1 ? 4 : 2)}`;

/** Refuses unless the demand fits within every limit. Call it inside `inProject`, before writing what it admits. */
export async function checkSpend(tx: Db, { id, rules }: Project, demand: Demand, now: number): Promise<void> {
  const { provider, experiment, usdPerHour: price, span } = demand;
  const books = await Books.read(tx, id, monthOf(Math.min(now, span.from)).from, now);
  const today = books.totals(dayOf(now));

  const refuse = (limit: string, size: number | null, message: string, more: object = {}): Refusal =>
    new Refusal('spend_limit', message, {
      limit,
      size,
      accrued_usd: roundUsd(today.accrued),
      committed_usd: roundUsd(today.committed),
      requested_usd: price === null ? null : roundUsd(costIn(ALWAYS, span, price)),
      resets_at: null,
      ...more,
    });
  const priced = (limit: string, size: number): number => {
    if (price !== null) return price;
    throw refuse(
      limit,
      size,
      `This offer has no known price, so it cannot be rented under ${limit}. Choose one with a price.`,
    );
  };
  const check = (limit: string, size: number, whose: string, period: Period, totals: Totals, more = {}): void => {
    const requested = costIn(period, span, priced(limit, size));
    if (roundUsd(totals.accrued + totals.committed + requested) <= size) return;
    const resetsAt = period === ALWAYS ? null : iso(period.to);
    throw refuse(
      limit,
      size,
      `This needs ${usd(requested)}, but ${whose} ${limit} is ${usd(size)}, with ${usd(totals.accrued)} spent and ` +
        `${usd(totals.committed)} committed${resetsAt ? ` in the period that ends at ${resetsAt}` : ''}. Ask for less ` +
        'time or a cheaper offer, release a machine, or have the operator raise the limit.',
      {
        accrued_usd: roundUsd(totals.accrued),
        committed_usd: roundUsd(totals.committed),
        requested_usd: roundUsd(requested),
        resets_at: resetsAt,
        ...more,
      },
    );
  };

  if (rules.paused)
    throw refuse('paused', null, 'The project is paused. The operator can resume it with project.update.');
  if (demand.isNewMachine && rules.max_sandboxes !== null && books.open.length >= rules.max_sandboxes) {
    const wayOut = rules.max_sandboxes > 0 ? 'Release one first.' : 'The operator can raise it with project.update.';
    const message = `The project has ${books.open.length} machines, and max_sandboxes is ${rules.max_sandboxes}. ${wayOut}`;
    throw refuse('max_sandboxes', rules.max_sandboxes, message);
  }
  const ceiling = rules.max_price_usd_per_hour;
  if (ceiling !== null && priced('max_price_usd_per_hour', ceiling) > ceiling) {
    const message = `This machine costs more than the project's max_price_usd_per_hour of ${usd(ceiling)}. Choose a cheaper offer.`;
    throw refuse('max_price_usd_per_hour', ceiling, message);
  }

  const cloud = await tx
    .selectFrom('project_providers')
    .select('daily_limit_usd')
    .where((where) => where.and({ project_id: id, provider }))
    .executeTakeFirst();
  const cloudLimit = cloud?.daily_limit_usd ?? null;
  for (const day of touched(span, dayOf)) {
    if (rules.daily_limit_usd !== null)
      check('daily_limit_usd', rules.daily_limit_usd, "the project's", day, books.totals(day));
    if (cloudLimit !== null)
      check('daily_limit_usd', cloudLimit, `${provider}'s`, day, books.totals(day, provider), { provider });
  }
  if (rules.monthly_limit_usd !== null) {
    for (const month of touched(span, monthOf)) {
      check('monthly_limit_usd', rules.monthly_limit_usd, "the project's", month, books.totals(month));
    }
  }
  if (rules.experiment_limit_usd !== null && experiment !== null) {
    const row = await tx
      .selectFrom('experiments')
      .select(['id', 'closed_usd'])
      .where((where) => where.and({ project_id: id, id: experiment }))
      .executeTakeFirst();
    const totals = books.experimentTotals(row ?? { id: experiment, closed_usd: 0 });
    check('experiment_limit_usd', rules.experiment_limit_usd, "each experiment's", ALWAYS, totals);
  }
}
