import type { FC } from 'hono/jsx';
import { type Task, TaskState, type Trial } from '../../../contract/task';
import { formatValue, listValueColumns, type ValueColumn } from '../../../contract/trial-columns';
import { findSortColumn } from '../../../contract/trial-order';
import { humanize, UNKNOWN } from '../format';
import { Card, type Column, Table, WithNote } from '../parts';
import { StateBadge, trialPath } from './task-parts';

/** What the address says of how a task's trials are shown. */
export interface TrialsView {
  sort?: string;
  state?: TaskState;
  page?: string;
  compare?: string;
}

/** The task's page with some of the view changed. Any change but that of the page starts again at the first. */
function linkTo({ task_id }: Task, view: TrialsView, change: TrialsView): string {
  const given = Object.entries({ ...view, page: undefined, ...change }).filter(([, value]) => value);
  return `tasks/${task_id}?${new URLSearchParams(given as [string, string][])}#trials`;
}

interface TrialTableProps {
  task: Task;
  trials: Trial[];
  view: TrialsView;
  nextPage: number | null;
}

const Controls: FC<Omit<TrialTableProps, 'trials'> & { sorts: { title: string; href: string }[] }> = (props) => {
  const { task, view, nextPage, sorts } = props;
  const states = TaskState.options.filter((state) => task.counts[state] > 0 || state === view.state);
  return (
    <div id="trial-controls" class="buttons" data-live="">
      <nav class="segments" aria-label="State">
        {[undefined, ...states].map((state) => (
          <a href={linkTo(task, view, { state })} aria-current={state === view.state ? 'true' : undefined}>
            {state ? humanize(state) : 'All'}
          </a>
        ))}
      </nav>
      {sorts.length > 0 && (
        <details class="menu narrow-only">
          <summary>Sort by</summary>
          <nav aria-label="Sort by">
            {sorts.map(({ title, href }) => (
              <a href={href}>{title}</a>
            ))}
          </nav>
        </details>
      )}
      {view.page && <a href={linkTo(task, view, {})}>First trials</a>}
      {nextPage !== null && <a href={linkTo(task, view, { page: String(nextPage) })}>More trials</a>}
    </div>
  );
};

function describeOutcome({ state, exit_code, cause, attempts }: Trial): string {
  const code = state === 'failed' && exit_code !== null && `Exit code ${exit_code}`;
  return [code, cause && humanize(cause), attempts > 1 && `${attempts} attempts`].filter(Boolean).join(', ');
}

/** A title sorts by its column, and pressed again it turns the order round. A phone, which shows no titles, has a menu. */
export const TrialTable: FC<TrialTableProps> = ({ task, trials, view, nextPage }) => {
  const values = listValueColumns(trials);
  const sortedBy = view.sort === undefined ? undefined : findSortColumn(values, view.sort);
  const direction = view.sort?.startsWith('-') ? 'descending' : 'ascending';
  const sortLink = (column: ValueColumn): string => {
    const turnsRound = column === sortedBy && direction === 'ascending';
    return linkTo(task, view, { sort: `${turnsRound ? '-' : '+'}${column.title}` });
  };
  const columns: Column<Trial>[] = [
    {
      title: 'Trial',
      sort: { href: linkTo(task, view, { sort: undefined }), order: view.sort ? undefined : 'ascending' },
      cell: ({ trial }) => (
        <a class="strong" href={trialPath(task.task_id, trial)}>
          Trial {trial}
        </a>
      ),
    },
    {
      title: 'State',
      cell: (trial) => (
        <WithNote note={describeOutcome(trial)}>
          <StateBadge state={trial.state} />
        </WithNote>
      ),
    },
    ...values.map(
      (column): Column<Trial> => ({
        title: column.title,
        kind: column.part === 'metrics' ? 'number' : undefined,
        sort: { href: sortLink(column), order: column === sortedBy ? direction : undefined },
        cell: (trial) => formatValue(trial, column) ?? UNKNOWN,
      }),
    ),
  ];
  const sorts = values.map((column) => ({ title: column.title, href: sortLink(column) }));
  // The part that is refreshed lies inside the part that scrolls, so that a wide table stays where it was scrolled to.
  return (
    <Card id="trials" title="Trials" aside={<Controls task={task} view={view} nextPage={nextPage} sorts={sorts} />}>
      <div class="scrolls">
        <div id="trial-rows" data-live="">
          <Table rows={trials} columns={columns} empty="No trial is in that state." />
        </div>
      </div>
    </Card>
  );
};
