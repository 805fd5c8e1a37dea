import { z } from 'zod';
import { invalid, Refusal } from '../../contract/errors';
import type { FormValues } from './context';

// A form that edits settings carries the values that it showed. So a tab that was left open changes only what was
// edited in it, and does not undo what someone else has changed since.

/** The name of the hidden field that holds those values, as JSON. */
export const SHOWN_FIELD = 'shown';

const Shown = z.record(z.string(), z.string());

/** A setting as its field holds it. A browser sends a checked box as `on`, and leaves an unchecked one out. */
export function toFieldText(value: unknown): string {
  if (typeof value === 'boolean') return value ? 'on' : '';
  return Array.isArray(value) ? value.join(', ') : String(value ?? '');
}

export const toFormValues = (settings: Record<string, unknown>): FormValues =>
  Object.fromEntries(Object.entries(settings).map(([name, value]) => [name, toFieldText(value)]));

const normalize = (text = ''): string => text.replaceAll('\r\n', '\n').trim();

export function readShown(form: FormValues): FormValues {
  try {
    return Shown.parse(JSON.parse(form[SHOWN_FIELD] ?? ''));
  } catch {
    throw new Refusal('invalid_input', 'This page is out of date. Reload it, and try again.');
  }
}

/**
 * Gives only the fields that were edited, with an empty text for one that was emptied or unchecked. `current` is what
 * the form would show now. Refuses if an edited field has also been changed elsewhere.
 */
export function readEdits(form: FormValues, current: FormValues): FormValues {
  const shown = readShown(form);
  const edits: FormValues = {};
  for (const name of Object.keys({ ...shown, ...form })) {
    const typed = normalize(form[name]);
    if (name === SHOWN_FIELD || typed === normalize(shown[name])) continue;
    const stored = normalize(current[name]);
    const wasChangedElsewhere = stored !== normalize(shown[name]);
    if (wasChangedElsewhere && stored !== typed) {
      const change = stored ? `changed to "${stored}"` : 'cleared';
      throw invalid(name, `it was ${change} after this page was loaded, so nothing was saved. Reload, and edit again.`);
    }
    edits[name] = form[name] ?? '';
  }
  return edits;
}

/** Undefined for a box that was not touched. */
export const readCheck = (edit: string | undefined): boolean | undefined =>
  edit === undefined ? undefined : edit !== '';

/** Which of `names` were emptied. A tool keeps what a call leaves out, so these have to be cleared by name. */
export const listEmptied = (edits: FormValues, names: readonly string[]): string[] =>
  names.filter((name) => edits[name]?.trim() === '');
