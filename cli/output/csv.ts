import { DECIMAL_NUMBER } from '../../contract/decimal';
import { toSafeText } from './terminal';

/** A spreadsheet runs a cell that starts with one of these, in their wide forms too. */
const FORMULA_START = /^\s*[=+\-@＝＋－＠]/;

/** A text is always quoted, and one that could run as a formula gets the apostrophe by which spreadsheets mark text. */
function toCell(value: unknown): string {
  if (value === undefined || value === null) return '';
  if (typeof value === 'number' || typeof value === 'boolean') return String(value);
  const text = toSafeText(typeof value === 'string' ? value : JSON.stringify(value));
  const couldRun = FORMULA_START.test(text) && !DECIMAL_NUMBER.test(text);
  return `"${couldRun ? "'" : ''}${text.replaceAll('"', '""')}"`;
}

export const toCsv = (rows: unknown[][]): string => rows.map((row) => `${row.map(toCell).join(',')}\n`).join('');
