import { invalid, Refusal } from '../../contract/errors';
import { LIMITS } from '../../contract/limits';
import { paramText, type Values } from '../../contract/task';

export interface TrialsRequest {
  matrix?: Record<string, unknown[]>;
  trials?: Values[];
}

function requireFewEnough(field: string, count: number): void {
  if (count <= LIMITS.trialsPerTask) return;
  const message = `${field}: that makes ${count} trials, and a task has at most ${LIMITS.trialsPerTask}. Split it up.`;
  throw new Refusal('too_large', message, { field });
}

/** One for each combination, with the last name changing fastest. */
function expandMatrix(matrix: Record<string, unknown[]>): Values[] {
  const axes = Object.entries(matrix);
  const empty = axes.find(([, values]) => values.length === 0);
  if (empty) throw invalid(`matrix.${empty[0]}`, 'give at least one value.');
  const count = axes.reduce((product, [, values]) => product * values.length, 1);
  requireFewEnough('matrix', count);
  // Each value is in the same part of all combinations, so the size is known before any is made.
  const bytesOf = ([name, values]: [string, unknown[]]): number =>
    values.reduce<number>((sum, value) => sum + variableBytes(name, value), 0) * (count / values.length);
  requireSmallEnough(
    'matrix',
    axes.reduce((sum, axis) => sum + bytesOf(axis), 0),
  );

  let combinations: Values[] = [{}];
  for (const [name, values] of axes) {
    combinations = combinations.flatMap((params) => values.map((value) => ({ ...params, [name]: value })));
  }
  return combinations;
}

function requireSmallEnough(field: string, bytes: number): void {
  if (bytes <= LIMITS.paramsBytesPerTask) return;
  const message = `${field}: the params of all trials may have at most 16 MiB. Put large values in files.`;
  throw new Refusal('too_large', message, { field });
}

export const variableBytes = (name: string, value: unknown): number => Buffer.byteLength(name + paramText(value));

/** The params of each trial, in order. A task with neither a matrix nor trials has one trial, with none. */
export function listParams({ matrix, trials }: TrialsRequest): Values[] {
  if (matrix && trials) throw invalid('trials', 'give either it or matrix.');
  if (!trials) return expandMatrix(matrix ?? {});
  if (trials.length === 0) throw invalid('trials', 'give at least one, or leave it out for a single trial.');
  requireFewEnough('trials', trials.length);
  return trials;
}
