import type { FC } from 'hono/jsx';

/** A `y` of null leaves a gap in the line. */
export type Point = [x: number, y: number | null];

export interface Line {
  label: string;
  /** In the order of `x`. */
  points: Point[];
}

interface LineChartProps {
  title: string;
  lines: Line[];
  formatX?(x: number): string;
  formatY?(y: number): string;
  /** Values that the vertical axis must take in, such as 0 and 100 for a percentage. */
  including?: number[];
}

/** The colours that `console.css` has. Further lines use them again. */
export const LINE_COLOURS = 8;
const TICK_STEPS = 4;
/** The lines are drawn in a square of this size, which is stretched to the chart's. */
const CANVAS = 1000;

const compact = new Intl.NumberFormat('en-US', { notation: 'compact', maximumSignificantDigits: 5 });

export function formatNumber(value: number): string {
  const isExtreme = value !== 0 && (Math.abs(value) < 1e-3 || Math.abs(value) >= 1e15);
  return isExtreme ? Number(value.toPrecision(3)).toExponential() : compact.format(value);
}

/** Round values that span from `least` to `most`, in steps of 1, 2, 2.5 or 5 times a power of ten. */
export function chooseTicks(least: number, most: number): number[] {
  // Divided first, because the difference of two huge numbers can be too large for a number.
  const range = most / TICK_STEPS - least / TICK_STEPS;
  const size = Math.max(Math.abs(least), Math.abs(most));
  const isFlat = range <= size * 1e-9 || range < 1e-300;
  const leastStep = isFlat ? (size > 1e-290 ? size : 1) / TICK_STEPS : range;
  const powerOfTen = 10 ** Math.floor(Math.log10(leastStep));
  const step = powerOfTen * ([1, 2, 2.5, 5].find((factor) => factor * powerOfTen >= leastStep) ?? 10);
  const first = Math.floor(least / step);
  const last = Math.max(first + 1, Math.ceil(most / step));
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

/** Gives where a value lies between the two ends, from 0 to 1. */
const scaleBetween = (from: number, to: number) => (value: number) =>
  to === from ? 0.5 : (value / 2 - from / 2) / (to / 2 - from / 2);

const percent = (share: number): string => `${(100 * share).toFixed(2)}%`;
const lowest = (values: number[]): number => values.reduce((a, b) => Math.min(a, b));
const highest = (values: number[]): number => values.reduce((a, b) => Math.max(a, b));

function toPath(points: Point[], across: (x: number) => number, up: (y: number) => number): string {
  const steps = points.map(([x, y], index) => {
    if (y === null) return '';
    const place = `${(CANVAS * across(x)).toFixed(1)} ${(CANVAS * (1 - up(y))).toFixed(1)}`;
    const startsStretch = (points[index - 1]?.[1] ?? null) === null;
    // A stroke of no length shows a point that has no neighbour.
    return startsStretch ? `M${place}h0` : `L${place}`;
  });
  return steps.join('');
}

const lastValue = ({ points }: Line): number | null => points.findLast(([, y]) => y !== null)?.[1] ?? null;

/** Draws nothing if no line has a value. Put several in a `<div class="charts">` to lay them out in a grid. */
export const LineChart: FC<LineChartProps> = (props) => {
  const { title, lines, formatX = formatNumber, formatY = formatNumber, including = [] } = props;
  const points = lines.flatMap((line) => line.points);
  const values = points.flatMap(([, y]) => y ?? []);
  if (values.length === 0) return null;
  const xs = points.map(([x]) => x);
  const [left, right] = [lowest(xs), highest(xs)];
  const ticks = chooseTicks(lowest([...values, ...including]), highest([...values, ...including]));
  const across = scaleBetween(left, right);
  const up = scaleBetween(ticks[0] ?? 0, ticks.at(-1) ?? 1);
  return (
    <figure class="chart lines">
      <h3>{title}</h3>
      <svg role="img" aria-label={`${title}, from ${formatY(lowest(values))} to ${formatY(highest(values))}`}>
        {ticks.map((tick) => (
          <>
            <line class="grid" x1="0" x2="100%" y1={percent(1 - up(tick))} y2={percent(1 - up(tick))} />
            <text x="-8" y={percent(1 - up(tick))} dy="4" text-anchor="end">
              {formatY(tick)}
            </text>
          </>
        ))}
        <text x="0" y="100%" dy="18">
          {formatX(left)}
        </text>
        <text x="100%" y="100%" dy="18" text-anchor="end">
          {formatX(right)}
        </text>
        <svg viewBox={`0 0 ${CANVAS} ${CANVAS}`} preserveAspectRatio="none" aria-hidden="true">
          {lines.map((line, index) => (
            <path class={`ink-${index % LINE_COLOURS}`} d={toPath(line.points, across, up)}>
              <title>{line.label}</title>
            </path>
          ))}
        </svg>
      </svg>
      <figcaption>
        {lines.map((line, index) => {
          const last = lastValue(line);
          return (
            last !== null && (
              <span class={`ink-${index % LINE_COLOURS}`}>
                {line.label} <b>{formatY(last)}</b>
              </span>
            )
          );
        })}
      </figcaption>
    </figure>
  );
};
