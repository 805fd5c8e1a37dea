import { z } from 'zod';
import type { SpendReport } from '../../operations/projects/spend';
import type { Totals } from '../../store/spend/books';
import { roundUsd } from '../../store/spend/ledger';

const Usd = z.object({ accrued_usd: z.number(), committed_usd: z.number() });
type Usd = z.infer<typeof Usd>;

export const SpendReply = z.object({
  today: Usd,
  month: Usd,
  all_time: Usd,
  usd_per_hour: z.number(),
  spot: z
    .object({ cost_usd: z.number(), on_demand_cost_usd: z.number() })
    .optional()
    .describe('If spot machines ran in these days: their cost, and that of the same time on demand.'),
  by_day: z.array(Usd.extend({ day: z.string() })).describe('Days with no spend are left out.'),
  by_provider: z.array(Usd.extend({ provider: z.string() })),
  by_experiment: z
    .array(Usd.extend({ experiment_id: z.string(), left_usd: z.number().nullable() }))
    .describe('For all time: the costliest, and those that have a machine.'),
  limits: z.array(
    Usd.extend({
      limit: z.string(),
      provider: z.string().nullable(),
      size: z.number(),
      left_usd: z.number(),
      resets_at: z.string().nullable(),
    }),
  ),
});

export function toSpendReply(report: SpendReport): z.infer<typeof SpendReply> {
  const { experimentLimit, spot } = report;
  return {
    today: toUsd(report.today),
    month: toUsd(report.month),
    all_time: toUsd(report.allTime),
    usd_per_hour: roundUsd(report.usdPerHour),
    spot: spot.paid > 0 ? { cost_usd: roundUsd(spot.paid), on_demand_cost_usd: roundUsd(spot.onDemand) } : undefined,
    by_day: report.byDay.map(({ day, ...totals }) => ({ day, ...toUsd(totals) })).filter(hasSpend),
    by_provider: report.byProvider.map(({ provider, ...totals }) => ({ provider, ...toUsd(totals) })).filter(hasSpend),
    by_experiment: report.byExperiment.map(({ id, ...totals }) => ({
      experiment_id: id,
      ...toUsd(totals),
      left_usd: experimentLimit === null ? null : amountLeft(experimentLimit, totals),
    })),
    limits: report.limits.map(({ accrued, committed, ...limit }) => ({
      ...limit,
      ...toUsd({ accrued, committed }),
      left_usd: amountLeft(limit.size, { accrued, committed }),
    })),
  };
}

function toUsd({ accrued, committed }: Totals): Usd {
  return { accrued_usd: roundUsd(accrued), committed_usd: roundUsd(committed) };
}

function hasSpend({ accrued_usd, committed_usd }: Usd): boolean {
  return accrued_usd + committed_usd > 0;
}

function amountLeft(limit: number, { accrued, committed }: Totals): number {
  return roundUsd(Math.max(0, limit - accrued - committed));
}
