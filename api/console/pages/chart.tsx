import type { FC } from 'hono/jsx';
import { DAY_MS } from '../../../contract/limits';
import { dayContaining } from '../../../store/spend/ledger';
import { formatDay, usd } from '../format';

export interface Spent {
  accrued_usd: number;
  committed_usd: number;
}

export const total = ({ accrued_usd, committed_usd }: Spent): number => accrued_usd + committed_usd;

const TICK_STEPS = 5;
const DAY_LABELS = 5;
/** A bar's width, as a share of its day's. */
const BAR_WIDTH = 0.7;
/** Under this many dollars, the axis shows cents. */
const SMALL_AXIS_USD = 3;

const percent = (share: number): string => `${(100 * share).toFixed(2)}%`;

/** Drawn in SVG attributes, since the content security policy allows no inline style. */
export const Meter: FC<{ spent: Spent; of: number }> = ({ spent, of }) => {
  const share = (amount: number): string => percent(of > 0 ? Math.min(1, amount / of) : 0);
  return (
    <svg class="meter" aria-hidden="true">
      <rect class="committed" height="100%" width={share(total(spent))} />
      <rect class="accrued" height="100%" width={share(spent.accrued_usd)} />
    </svg>
  );
};

/** Amounts from 0 to just past `most`, in about five steps of 1, 2 or 5 times a power of ten. */
function chooseTicks(most: number): number[] {
  const powerOfTen = 10 ** Math.floor(Math.log10(most / (TICK_STEPS - 1)));
  const factor = [1, 2, 5].find((each) => each * powerOfTen * TICK_STEPS > most) ?? 10;
  const step = factor * powerOfTen;
  const stepsPastMost = Math.floor(most / step) + 1;
  return Array.from({ length: stepsPastMost + 1 }, (_, index) => index * step);
}

interface ChartProps {
  byDay: (Spent & { day: string })[];
  days: number;
  limit: number | null;
}

/** Positions are percentages, so that it fills any width while its text keeps its size. */
export const DayChart: FC<ChartProps> = ({ byDay, days, limit }) => {
  const spent = new Map(byDay.map((entry) => [Date.parse(entry.day), entry]));
  const today = dayContaining(Date.now()).from;
  const first = today - (days - 1) * DAY_MS;
  // Committed spend can lie in the days ahead.
  const last = Math.max(today, ...spent.keys());
  const dayCount = (last - first) / DAY_MS + 1;
  const ticks = chooseTicks(Math.max(1, limit ?? 0, ...byDay.map(total)));
  const top = ticks.at(-1) ?? 1;
  const y = (amount: number): string => percent(1 - amount / top);
  const x = (time: number, shareOfDay: number): string => percent(((time - first) / DAY_MS + shareOfDay) / dayCount);
  const allDays = Array.from({ length: dayCount }, (_, index) => first + index * DAY_MS);
  const daysPerLabel = Math.ceil(dayCount / DAY_LABELS);
  // Counted from today, so that today always has a label.
  const labelled = allDays.filter((time) => ((time - today) / DAY_MS) % daysPerLabel === 0);
  return (
    <figure class="chart">
      <svg role="img" aria-label="Spend by day. The figures follow in a table.">
        {ticks.map((tick) => (
          <>
            <line class="grid" x1="0" x2="100%" y1={y(tick)} y2={y(tick)} />
            <text x="-8" y={y(tick)} dy="4" text-anchor="end">
              {top < SMALL_AXIS_USD ? usd(tick) : usd(tick).replace('.00', '')}
            </text>
          </>
        ))}
        {[...spent].map(([time, entry]) => {
          const bar = (amount: number) => ({
            x: x(time, (1 - BAR_WIDTH) / 2),
            width: percent(BAR_WIDTH / dayCount),
            y: y(amount),
            height: percent(amount / top),
          });
          return (
            <g>
              <title>{`${formatDay(time)}: ${usd(entry.accrued_usd)} spent, ${usd(entry.committed_usd)} committed`}</title>
              <rect class="committed" {...bar(total(entry))} />
              <rect class="accrued" {...bar(entry.accrued_usd)} />
            </g>
          );
        })}
        {limit !== null && <line class="limit" x1="0" x2="100%" y1={y(limit)} y2={y(limit)} />}
        {labelled.map((time) => (
          <text x={x(time, 0.5)} y="100%" dy="20" text-anchor="middle">
            {time === today ? 'Today' : formatDay(time)}
          </text>
        ))}
      </svg>
      <figcaption>
        <span class="accrued">Spent</span>
        <span class="committed">Committed</span>
        {limit !== null && <span class="limit">Daily limit, {usd(limit)}</span>}
      </figcaption>
    </figure>
  );
};
