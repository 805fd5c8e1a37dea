import { Hono } from 'hono';
import type { FC } from 'hono/jsx';
import { listSpendByProject, type ProjectSpend } from '../../../operations/projects/spend';
import { call, type Env, findChosenProject, type Project, type ReplyOf } from '../context';
import { cloudTitle, formatDay, formatRate, usd } from '../format';
import { renderPage } from '../layout';
import { Badge, Card, Empty, ProjectPicker, Stats, Table } from '../parts';
import { DayChart, Meter, type Spent, total } from './chart';

const RANGES_IN_DAYS = [7, 30, 90];
const DEFAULT_RANGE = 30;
const HALF_CENT = 0.005;

interface Share extends Spent {
  label: string;
  /** What a full bar stands for. By default, the largest share. */
  size?: number;
  left?: number | null;
}

const isOver = (spent: Spent, limit: number | null | undefined): boolean => total(spent) > (limit ?? Infinity);

/** A new lease must fit beside what is spent and what is committed, so the figure counts both. */
function toHeadline(label: string, spent: Spent, limit: number | null) {
  const parts = `${usd(spent.accrued_usd)} spent and ${usd(spent.committed_usd)} committed`;
  const figure = { label, value: usd(total(spent)) };
  if (limit === null) return { ...figure, note: `${parts}, with no project limit` };
  if (isOver(spent, limit)) return { ...figure, tone: 'bad' as const, note: `${parts}, over its ${usd(limit)} limit` };
  return { ...figure, note: `${parts}, of a ${usd(limit)} limit` };
}

/** The money that the report names no experiment for, as a row that makes the others add up to the total. */
function listRemainder({ all_time, by_experiment }: ReplyOf<'spend.report'>): Share[] {
  const rest = { ...all_time };
  for (const { accrued_usd, committed_usd } of by_experiment) {
    rest.accrued_usd = Math.max(0, rest.accrued_usd - accrued_usd);
    rest.committed_usd = Math.max(0, rest.committed_usd - committed_usd);
  }
  return total(rest) >= HALF_CENT ? [{ ...rest, label: 'No experiment, or one not listed' }] : [];
}

const AllProjects: FC<{ projects: Project[]; spends: ProjectSpend[] }> = ({ projects, spends }) => {
  const rows = spends.map(({ projectId, today, month }) => ({
    name: <a href={`spend?project=${projectId}`}>{projects.find((each) => each.project_id === projectId)?.label}</a>,
    today: today.accrued + today.committed,
    month: month.accrued + month.committed,
  }));
  const sum = (period: 'today' | 'month'): number => rows.reduce((usd, row) => usd + row[period], 0);
  return (
    <Card id="all-projects" title="All projects" note="Spent and committed" live>
      <Table
        rows={[...rows, { name: <b>Total</b>, today: sum('today'), month: sum('month') }]}
        columns={[
          { title: 'Project', cell: ({ name }) => name },
          { title: 'Today', kind: 'number', cell: ({ today }) => usd(today) },
          { title: 'This month', kind: 'number', cell: ({ month }) => usd(month) },
        ]}
      />
    </Card>
  );
};

const Shares: FC<{ shares: Share[]; empty: string }> = ({ shares, empty }) => {
  if (shares.length === 0) return <Empty>{empty}</Empty>;
  const largest = Math.max(...shares.map(total));
  return (
    <ul class="shares">
      {shares.map(({ label, size, left, ...spent }) => (
        <li class={isOver(spent, size) ? 'bad' : undefined}>
          <span>
            {label} {isOver(spent, size) && <Badge tone="bad">Over its limit</Badge>}
          </span>
          <b>{size === undefined ? usd(total(spent)) : `${usd(total(spent))} of ${usd(size)}`}</b>
          <Meter spent={spent} of={size ?? largest} />
          <span class="note">
            {usd(spent.accrued_usd)} spent, {usd(spent.committed_usd)} committed
          </span>
          {typeof left === 'number' && <span class="note">{usd(left)} left</span>}
        </li>
      ))}
    </ul>
  );
};

const costliestFirst = (shares: Share[]): Share[] => shares.sort((a, b) => total(b) - total(a));

export const spendRoutes = new Hono<Env>().get('/spend', async (c) => {
  const { project, projects } = await findChosenProject(c);
  const { project_id, daily_limit_usd, monthly_limit_usd, experiment_limit_usd } = project;
  const days = RANGES_IN_DAYS.find((range) => String(range) === c.req.query('days')) ?? DEFAULT_RANGE;
  const report = await call(c, 'spend.report', { project_id, days });
  const spends = await listSpendByProject(
    c.var.services,
    projects.map((each) => each.project_id),
  );
  const committed = report.by_day.reduce((sum, entry) => sum + entry.committed_usd, 0);
  const ranges = (
    <nav class="segments" aria-label="Period">
      {RANGES_IN_DAYS.map((range) => (
        <a href={`spend?project=${project_id}&days=${range}`} aria-current={range === days ? 'true' : undefined}>
          {range} days
        </a>
      ))}
    </nav>
  );
  return renderPage(
    c,
    {
      title: 'Spend',
      section: 'spend',
      project,
      polls: true,
      lead: 'A machine costs from its order until its deletion is confirmed. Days are UTC.',
      aside: <ProjectPicker to="spend" project={project} projects={projects} />,
    },
    <>
      <Stats
        items={[
          toHeadline('Today', report.today, daily_limit_usd),
          toHeadline('This month', report.month, monthly_limit_usd),
          { label: 'Billing now', value: formatRate(report.usd_per_hour), note: 'in this project' },
          { label: 'Committed', value: usd(committed), note: 'if every lease runs to its end' },
        ]}
      />
      <div id="spot" data-live="">
        {report.spot && (
          <p class="note">
            Spot machines cost {usd(report.spot.cost_usd)} in the last {days} days. On demand, the same time would have
            cost {usd(report.spot.on_demand_cost_usd)}.
          </p>
        )}
      </div>
      <Card id="by-day" title="By day" aside={ranges}>
        <div id="day-chart" data-live="">
          <DayChart byDay={report.by_day} days={days} limit={daily_limit_usd} />
        </div>
        <details class="more">
          <summary>Show as a table</summary>
          <div id="day-table" data-live="">
            {' '}
            <Table
              rows={report.by_day.toReversed()}
              empty="Nothing was spent in this period."
              columns={[
                { title: 'Day', cell: (entry) => formatDay(Date.parse(entry.day)) },
                { title: 'Spent', kind: 'number', cell: (entry) => usd(entry.accrued_usd) },
                { title: 'Committed', kind: 'number', cell: (entry) => usd(entry.committed_usd) },
              ]}
            />
          </div>
        </details>
      </Card>
      <div id="shares" class="thirds" data-live="">
        <Card
          id="limits"
          title="Limits"
          note="What new leases must fit in"
          aside={<a href={`projects/${project_id}`}>Edit</a>}
        >
          <Shares
            empty="No limit is set."
            shares={report.limits.map(({ limit, provider, left_usd, ...spent }) => ({
              ...spent,
              label: `${provider ? cloudTitle(provider) : 'Project'}, ${limit === 'daily_limit_usd' ? 'today' : 'this month'}`,
              left: left_usd,
            }))}
          />
        </Card>
        <Card id="by-provider" title="By provider" note={`The last ${days} days`}>
          <Shares
            empty="Nothing was spent in this period."
            shares={costliestFirst(
              report.by_provider.map((entry) => ({ ...entry, label: cloudTitle(entry.provider) })),
            )}
          />
        </Card>
        <Card id="by-experiment" title="By experiment" note={`${usd(total(report.all_time))} in all, for all time`}>
          <Shares
            empty="No experiment has cost anything."
            shares={[
              ...costliestFirst(
                report.by_experiment.map((entry) => ({
                  ...entry,
                  label: entry.experiment_id,
                  size: experiment_limit_usd ?? undefined,
                  left: entry.left_usd,
                })),
              ),
              ...listRemainder(report),
            ]}
          />
        </Card>
      </div>
      <AllProjects projects={projects} spends={spends} />
    </>,
  );
});
