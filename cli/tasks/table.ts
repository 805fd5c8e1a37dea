import { nearestName } from '../../contract/nearest-name';
import type { Trial } from '../../contract/task';
import { formatValue, listValueColumns, readValue, type ValueColumn } from '../../contract/trial-columns';
import { findSortColumn, sortTrials } from '../../contract/trial-order';
import { toCsv } from '../output/csv';
import { type Column, formatTable } from '../output/table';

/** If no trial has that name, they stay in their order and `problem` says so. */
export function sortOrExplain(trials: Trial[], sort: string | undefined): { trials: Trial[]; problem?: string } {
  const sorted = sort === undefined ? trials : sortTrials(trials, sort);
  if (sorted) return { trials: sorted };
  const titles = listValueColumns(trials).map(({ title }) => title);
  const typed = sort?.trim().replace(/^-/, '') ?? '';
  const guess = titles.length > 0 ? ` Did you mean ${nearestName(typed, titles)}?` : '';
  return { trials, problem: `--sort: no trial has a metric or a param called "${typed}".${guess}` };
}

/** On a narrow terminal, params and metrics go from the right, but never the one that the table is sorted by. */
export function formatTrials(trials: Trial[], sort: string | undefined): string {
  const values = listValueColumns(trials);
  const sortedBy = sort === undefined ? undefined : findSortColumn(values, sort);
  const toColumn = (column: ValueColumn): Column<Trial> => ({
    title: column.title,
    cell: (trial) => formatValue(trial, column),
    right: column.part === 'metrics',
    narrow: column === sortedBy ? undefined : 'drop',
  });
  const columns: Column<Trial>[] = [
    { title: 'TRIAL', cell: ({ trial }) => trial, right: true },
    { title: 'STATE', cell: ({ state }) => state },
  ];
  if (trials.some(({ state }) => state === 'failed'))
    columns.push({ title: 'EXIT', cell: ({ exit_code }) => exit_code, right: true });
  if (trials.some(({ attempts }) => attempts > 1))
    columns.push({ title: 'ATTEMPTS', cell: ({ attempts }) => attempts, right: true });
  return formatTable(trials, [...columns, ...values.map(toColumn)]);
}

const FIRST_CSV_COLUMNS = ['trial', 'state', 'attempts', 'exit_code', 'cause'] as const;
const LAST_CSV_COLUMNS = ['job_id', 'artifact_id'] as const;

/** Nothing is rounded. */
export function trialsToCsv(trials: Trial[]): string {
  const values = listValueColumns(trials);
  const rows = trials.map((trial) => [
    ...FIRST_CSV_COLUMNS.map((name) => trial[name]),
    ...values.map((column) => readValue(trial, column)),
    ...LAST_CSV_COLUMNS.map((name) => trial[name]),
  ]);
  return toCsv([[...FIRST_CSV_COLUMNS, ...values.map(({ title }) => title), ...LAST_CSV_COLUMNS], ...rows]);
}
