import Table from 'cli-table3';
import stringWidth from 'string-width';
import { toSafeLine } from './terminal';

export interface Column<Row> {
  title: string;
  cell(row: Row): string | number | null | undefined;
  /** Aligned to the right, as numbers are. */
  right?: boolean;
  /** On a narrow terminal, `cut` columns are shortened, and then `drop` ones go, from the right. */
  narrow?: 'cut' | 'drop';
}

const GAP = 2;
const SHORTEST_CUT = 12;
/** cli-table3's names for the parts of a border, all of which we leave blank. */
const BORDERS = ['top', 'bottom', 'left', 'right', 'mid'].flatMap((side) => [
  side,
  ...['mid', 'left', 'right'].map((joint) => `${side}-${joint}`),
]);

interface SizedColumn extends Pick<Column<unknown>, 'right' | 'narrow'> {
  /** The title, and then one for each row. */
  cells: string[];
  fullWidth: number;
  width: number;
}

/** The column at the least width that it can be shown in. */
function measure<Row>({ title, cell, right, narrow }: Column<Row>, rows: Row[]): SizedColumn {
  const cells = [title, ...rows.map((row) => toSafeLine(String(cell(row) ?? '-')))];
  const fullWidth = Math.max(...cells.map((text) => stringWidth(text)));
  const width = narrow === 'cut' ? Math.min(fullWidth, SHORTEST_CUT) : fullWidth;
  return { cells, right, narrow, fullWidth, width };
}

/** Leaves out columns until the rest fit in `room`, and then gives what is spare to those that were cut. */
function fitToWidth(columns: SizedColumn[], room: number): SizedColumn[] {
  const shown = [...columns];
  const spare = (): number => room - shown.reduce((sum, { width }) => sum + width, 0) - GAP * (shown.length - 1);
  while (spare() < 0) {
    const leastNeeded =
      shown.findLast(({ narrow }) => narrow === 'drop') ?? shown.findLast(({ narrow }) => narrow === 'cut');
    if (!leastNeeded) break;
    shown.splice(shown.indexOf(leastNeeded), 1);
  }
  for (const column of shown) column.width = Math.min(column.fullWidth, column.width + Math.max(0, spare()));
  return shown;
}

/** A pipe gets every column in full, unless `COLUMNS` is set. */
function availableWidth(): number {
  if (process.stdout.isTTY && process.stdout.columns) return process.stdout.columns;
  return Number(process.env.COLUMNS) || Infinity;
}

export function printTable<Row>(rows: Row[], columns: Column<NoInfer<Row>>[]): void {
  console.log(formatTable(rows, columns));
}

export function formatTable<Row>(rows: Row[], columns: Column<NoInfer<Row>>[]): string {
  const measured = columns.map((column) => measure(column, rows));
  const shown = fitToWidth(measured, availableWidth());
  const options: Table.TableConstructorOptions = {
    chars: { ...Object.fromEntries(BORDERS.map((part) => [part, ''])), middle: ' '.repeat(GAP) },
    style: { 'padding-left': 0, 'padding-right': 0, head: [], border: [] },
    colWidths: shown.map(({ width }) => width),
    colAligns: shown.map(({ right }) => (right ? 'right' : 'left')),
  };
  // The library's time grows with the square of a table's cells. The widths are fixed, so each line can be its own table.
  const lines = Array.from({ length: rows.length + 1 }, (_, line) => {
    const table = new Table(options);
    table.push(shown.map(({ cells }) => cells[line]));
    return table.toString().trimEnd();
  });
  return lines.join('\n');
}
