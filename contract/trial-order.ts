import { DECIMAL_NUMBER } from './decimal';
import type { Values } from './task';
import { listValueColumns, readValue, type ValueColumn } from './trial-columns';

interface Sortable {
  params: Values;
  metrics: Values | null;
}

/** A param such as "1e-4" is a text, so that it reaches its trial as it was typed. It still sorts as a number. */
function toKey(value: unknown): number | string | undefined {
  if (value === undefined || value === null) return undefined;
  if (typeof value === 'number') return value;
  if (typeof value !== 'string') return JSON.stringify(value);
  return DECIMAL_NUMBER.test(value.trim()) ? Number(value) : value;
}

/** Numbers come before texts. */
function compare(a: number | string, b: number | string): number {
  if (typeof a !== typeof b) return typeof a === 'number' ? -1 : 1;
  return Number(a > b) - Number(a < b);
}

/** The column that a `sort` means. A metric wins over a param, and an exact match over one in another letter case. */
export function findSortColumn(columns: ValueColumn[], sort: string): ValueColumn | undefined {
  const typed = sort.trim().replace(/^[-+]/, '').trim();
  const known = (['metrics', 'params'] as const).flatMap((part) => columns.filter((column) => column.part === part));
  const exact = known.find(({ name, title }) => [name, title].includes(typed));
  return exact ?? known.find(({ name }) => name.toLowerCase() === typed.toLowerCase());
}

/**
 * Sorts by a metric or a param, descending after a `-`, with missing values last and ties in the order given. Undefined
 * if no trial has that name.
 */
export function sortTrials<T extends Sortable>(trials: T[], sort: string): T[] | undefined {
  const direction = sort.trim().startsWith('-') ? -1 : 1;
  const column = findSortColumn(listValueColumns(trials), sort);
  if (!column) return undefined;
  const keyed = trials.map((trial) => ({ trial, key: toKey(readValue(trial, column)) }));
  keyed.sort(({ key: a }, { key: b }) => {
    if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
    return direction * compare(a, b);
  });
  return keyed.map(({ trial }) => trial);
}
