import { paramText, type Trial, type Values } from './task';

/** A param or a metric, as a column of a table of trials. */
export interface ValueColumn {
  part: 'params' | 'metrics';
  name: string;
  /** The name, with its part before it where another column has that name too. */
  title: string;
}

const OWN_COLUMNS = ['trial', 'state', 'attempts', 'exit_code', 'cause', 'detail', 'job_id', 'artifact_id'];
const SIGNIFICANT_DIGITS = 6;

/** Every param and then every metric that any of the trials has, each in the order in which it first appears. */
export function listValueColumns(trials: Pick<Trial, 'params' | 'metrics'>[]): ValueColumn[] {
  const columns = (['params', 'metrics'] as const).flatMap((part) => {
    const names = new Set(trials.flatMap((trial) => Object.keys(trial[part] ?? {})));
    return [...names].map((name) => ({ part, name }));
  });
  const seen = new Set(OWN_COLUMNS);
  const shared = new Set<string>();
  for (const { name } of columns) (seen.has(name) ? shared : seen).add(name);
  return columns.map(({ part, name }) => ({ part, name, title: shared.has(name) ? `${part}.${name}` : name }));
}

/** Undefined if the trial has no such value. */
export function readValue(trial: Pick<Trial, 'params' | 'metrics'>, { part, name }: ValueColumn): unknown {
  const values = trial[part] ?? {};
  return Object.hasOwn(values, name) ? values[name] : undefined;
}

/** For a person to read. A param is shown as its trial got it, and a metric's fraction is rounded. */
export function formatValue(trial: Pick<Trial, 'params' | 'metrics'>, column: ValueColumn): string | undefined {
  const value = readValue(trial, column);
  if (value === undefined) return undefined;
  const isLongFraction = column.part === 'metrics' && typeof value === 'number' && !Number.isInteger(value);
  return isLongFraction ? String(Number(value.toPrecision(SIGNIFICANT_DIGITS))) : paramText(value);
}

/** Such as `LR=1e-4 SEED=0`. */
export const describeParams = (params: Values): string =>
  Object.entries(params)
    .map(([name, value]) => `${name}=${paramText(value)}`)
    .join(' ');
