import type { Values } from './task';

/** A text in quotes, which is left as it is, or one of the words that Python writes and JSON does not have. */
const TEXT_OR_PYTHON_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"?|-?Infinity|-?NaN/g;

export const isObject = (value: unknown): value is Values =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Reads `metrics.json`, or a line of `metrics.jsonl`. Python's `NaN` and `Infinity` are null. */
export function parseObject(text: string): Values | undefined {
  try {
    const value = JSON.parse(
      text.trim().replace(TEXT_OR_PYTHON_NUMBER, (match) => (match.startsWith('"') ? match : 'null')),
    );
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
