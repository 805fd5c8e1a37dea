import { constants } from 'node:os';
import type { Ora } from 'ora';

// Results go to standard output. Progress and notes go to standard error.

const CONTROL_CHARACTERS = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;
/** The spinner, the space after it, and one column to keep the line from wrapping. */
const SPINNER_COLUMNS = 3;

/** Makes text that others chose into one line which cannot steer a terminal. */
export function toSafeLine(text: string): string {
  return text.replace(/\s*[\r\n\t]\s*/g, ' ').replace(CONTROL_CHARACTERS, '\uFFFD');
}

/** The same for text that keeps its lines and tabs. */
export const toSafeText = (text: string): string =>
  text.replace(/\r\n?/g, '\n').replace(CONTROL_CHARACTERS, (char) => ('\n\t'.includes(char) ? char : '\uFFFD'));

export const print = (line: string): void => console.log(toSafeLine(line));

/** Escapes every control character, where `JSON.stringify` escapes only the lowest. */
export function printJson(value: unknown): void {
  const escapeControl = (char: string): string =>
    char === '\n' ? char : `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
  console.log(JSON.stringify(value, null, 2).replace(CONTROL_CHARACTERS, escapeControl));
}

let spinner: Ora | undefined;
let lastPrintedStep: string | undefined;

/** Prints a line for the person, which a script that reads the result does not get. */
export function note(line: string): void {
  spinner?.clear();
  console.error(toSafeLine(line));
}

/** Shows a spinner on a terminal. Elsewhere each new step is one `line`, and its changing `detail` is left out. */
export function showProgress(step: string, detail = '', line = `${step}...`): void {
  if (!process.stderr.isTTY || !process.stderr.columns) {
    if (step !== lastPrintedStep) note(line);
    lastPrintedStep = step;
    return;
  }
  // Loaded here, so that a command with no spinner starts sooner.
  const { default: ora }: typeof import('ora') = require('ora');
  spinner ??= ora({ discardStdin: false, isEnabled: true }).start();
  spinner.text = toSafeLine(`${step}  ${detail}`).slice(0, process.stderr.columns - SPINNER_COLUMNS);
}

export function stopProgress(): void {
  spinner?.stop();
  spinner = undefined;
  lastPrintedStep = undefined;
}

/** The exit code that a shell reports for a program which this signal ended. */
export const signalExitCode = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

let interruptMessage: string[] | undefined;

/** Sets what Ctrl-C prints from now on. It ends only this command, so the user must learn what goes on without it. */
export function setInterruptMessage(...lines: string[]): void {
  if (!interruptMessage) process.on('SIGINT', () => exitInterrupted('SIGINT'));
  interruptMessage = lines;
}

export function exitInterrupted(signal: NodeJS.Signals): never {
  stopProgress();
  if (interruptMessage) {
    // The terminal has echoed ^C on the current line.
    note('');
    for (const line of interruptMessage) note(line);
  }
  process.exit(signalExitCode(signal));
}
