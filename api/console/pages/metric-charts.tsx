import type { FC } from 'hono/jsx';
import type { Trial } from '../../../contract/task';
import { describeParams } from '../../../contract/trial-columns';
import { type MetricHistory, readMetricHistory } from '../../../operations/tasks/metric-history';
import type { ConsoleContext } from '../context';
import { type Line, LineChart } from '../line-chart';
import { Empty } from '../parts';

const CHARTS_SHOWN = 24;
const LONGEST_PARAMS = 60;

export interface ChartedTrial {
  trial: Trial;
  history: MetricHistory;
}

/** One after another, so that long files do not hold up the gateway's other calls. */
export async function readHistories(c: ConsoleContext, trials: Trial[]): Promise<ChartedTrial[]> {
  const charted: ChartedTrial[] = [];
  for (const trial of trials) {
    const history = trial.artifact_id && (await readMetricHistory(c.var.services, trial.artifact_id));
    if (history && history.series.size > 0) charted.push({ trial, history });
  }
  return charted;
}

/** Names a trial by the params in which it differs from another of those that are drawn. */
function labelTrial({ trial, params }: Trial, charted: ChartedTrial[]): string {
  const differs = ([name, value]: [string, unknown]): boolean =>
    charted.some((other) => JSON.stringify(other.trial.params[name]) !== JSON.stringify(value));
  const telling = describeParams(Object.fromEntries(Object.entries(params).filter(differs)));
  return telling ? `Trial ${trial} (${telling.slice(0, LONGEST_PARAMS)})` : `Trial ${trial}:`;
}

function toLine({ history }: ChartedTrial, label: string, name: string, axis: string | undefined): Line {
  const progress = axis === undefined ? undefined : history.axes.get(axis);
  return {
    label,
    points: (history.series.get(name) ?? []).map(([line, value]) => [progress?.get(line) ?? line, value]),
  };
}

/** A chart for each metric, with a line for each trial, against the finest measure of progress that they all have. */
export const MetricCharts: FC<{ charted: ChartedTrial[] }> = ({ charted }) => {
  const histories = charted.map(({ history }) => history);
  const names = [...new Set(histories.flatMap(({ series }) => [...series.keys()]))];
  const axis = [...(histories[0]?.axes.keys() ?? [])].find((name) => histories.every(({ axes }) => axes.has(name)));
  return (
    <div id="metric-charts" data-live="">
      {names.length === 0 && (
        <Empty>
          Nothing to draw yet. Numbers that a trial appends to <code>$MERV_OUTPUT_DIR/metrics.jsonl</code> appear here
          with each save.
        </Empty>
      )}
      <div class="charts">
        {names.slice(0, CHARTS_SHOWN).map((name) => (
          <LineChart
            title={`${name} by ${axis ?? 'line'}`}
            lines={charted.map((each) => toLine(each, labelTrial(each.trial, charted), name, axis))}
          />
        ))}
      </div>
      {names.length > CHARTS_SHOWN && <Empty>Only the first {CHARTS_SHOWN} metrics are drawn.</Empty>}
      {histories.some(({ isCut }) => isCut) && <Empty>Only the last 4 MiB of a longer file are drawn.</Empty>}
    </div>
  );
};
