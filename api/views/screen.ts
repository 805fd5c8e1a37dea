import type { IBufferLine, Terminal } from '@xterm/headless';
import pLimit from 'p-limit';

// Turns a log into what a terminal would have left on its screen and in its scrollback. A job can print anything, so the
// emulator is given only the codes that progress bars use, and only so much work.

/** A longer line is shown whole, but only its last row can be redrawn. */
const COLUMNS = 512;
/** How far up a bar can reach. */
const ROWS = 50;
/** What costs time is the rows that are started or erased. A log that has more loses its beginning. */
const MOST_ROWS_TOUCHED = 150_000;
/** The emulator lets other work run only between two writes. */
const CHARACTERS_PER_WRITE = 8192;

// biome-ignore-start lint/suspicious/noControlCharactersInRegex: these are a terminal's codes
/** A control sequence, a title or link, or any other escape. Each may be cut off by the end of the text. */
const ESCAPE = /\x1b(?:\[[0-?]*[ -/]*[@-~]?|\][^\x07\x1b\n]*\x07?|[ -/]*[0-~]?)/g;
/** All but backspace, tab, line feed, carriage return and escape. */
const UNUSED_CONTROL = /[\x00-\x07\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f]/g;
/** Moves the cursor, or erases in its line or below it. Clearing the whole screen would hide output, so it is not here. */
const REDRAWING_ESCAPE = /^\x1b\[(?:\d{0,4}[ABDEF]|\d{0,2}[CG]|[012]?K|0?J)$/;
const ANY_REDRAWING = /[\r\x08\x1b]/;
const ROW_WORK = /\n|\x1b\[\d?[JK]/g;
// biome-ignore-end lint/suspicious/noControlCharactersInRegex: these are a terminal's codes

export interface Screen {
  text: string;
  /** The beginning was left out, because drawing it would have taken too long. */
  isCut: boolean;
}

/** Emulators take turns, so that many readers at once neither fill the memory nor hold up other calls. */
const takeTurn = pLimit(2);

export async function renderScreen(log: string): Promise<Screen> {
  const text = log
    .replace(ESCAPE, (code) => (REDRAWING_ESCAPE.test(code) ? code : ''))
    .replace(UNUSED_CONTROL, '')
    .replaceAll('\r\n', '\n');
  if (!ANY_REDRAWING.test(text)) return { text, isCut: false };
  return takeTurn(async () => {
    const start = findAffordableStart(text);
    return { text: await emulate(text.slice(start)), isCut: start > 0 };
  });
}

function findAffordableStart(text: string): number {
  const countRows = (code: string): number => (code.endsWith('J') ? ROWS : 1);
  let excess = -MOST_ROWS_TOUCHED;
  for (const [code] of text.matchAll(ROW_WORK)) excess += countRows(code);
  if (excess <= 0) return 0;
  for (const { 0: code, index } of text.matchAll(ROW_WORK)) {
    excess -= countRows(code);
    if (excess <= 0) return index + code.length;
  }
  return text.length;
}

async function emulate(text: string): Promise<string> {
  // Loaded late, since most logs redraw nothing.
  const xterm = await import('@xterm/headless');
  const terminal = new xterm.Terminal({
    cols: COLUMNS,
    rows: ROWS,
    scrollback: 1,
    convertEol: true,
    allowProposedApi: true,
    logLevel: 'off',
  });
  const screen = terminal.buffer.active;
  const lines: string[] = [];
  const keepRow = (row: IBufferLine | undefined): void => {
    const begun = row?.isWrapped ? (lines.pop() ?? '') : '';
    lines.push(begun + (row?.translateToString(true) ?? ''));
  };
  try {
    // A row takes 6 KB in the emulator, so each is taken out as text as soon as it leaves the screen.
    terminal.onScroll(() => keepRow(screen.getLine(0)));
    await write(terminal, text);
    const lastRow = findLastUsedRow(terminal);
    for (let row = 0; row <= lastRow; row++) keepRow(screen.getLine(screen.baseY + row));
  } finally {
    terminal.dispose();
  }
  // Bars erase themselves with spaces.
  return lines.map((line) => line.trimEnd()).join('\n');
}

async function write(terminal: Terminal, text: string): Promise<void> {
  for (let start = 0; start < text.length; start += CHARACTERS_PER_WRITE) {
    await new Promise<void>((resolve) => terminal.write(text.slice(start, start + CHARACTERS_PER_WRITE), resolve));
  }
}

/** The cursor's row, or the last one below it that shows something. */
function findLastUsedRow({ buffer: { active: screen } }: Terminal): number {
  let row = ROWS - 1;
  const isBlank = (): boolean =>
    !screen
      .getLine(screen.baseY + row)
      ?.translateToString(true)
      .trim();
  while (row > screen.cursorY && isBlank()) row--;
  return row;
}
