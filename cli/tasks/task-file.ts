import { readFileSync } from 'node:fs';
import { parseDocument, visit } from 'yaml';
import { errorMessage } from '../../contract/errors';

// Reads `task.submit`'s fields from YAML, of which JSON is a part. YAML's own types are not used, since they would turn
// `1e-4` into 0.0001, `007` into 7 and, for some readers, `no` into false. Every value stays the text that was typed, and
// the service makes numbers of those fields that are numbers.

/** A value that was written with no quotes. */
class Bare {
  constructor(readonly text: string) {}
}

type Fields = Record<string, unknown>;

const JSON_LITERAL = /^(-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?|true|false|null)$/;
const MEANS_NOTHING = /^(|~|null)$/i;

const isMap = (value: unknown): value is Fields =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Bare);

/** Changes each item of a list or each value of a map. Anything else is passed on, for the service to judge. */
function mapParts(value: unknown, change: (part: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map(change);
  if (isMap(value)) return Object.fromEntries(Object.entries(value).map(([name, part]) => [name, change(part)]));
  return value instanceof Bare ? value.text : value;
}

const toTexts = (value: unknown): unknown => mapParts(value, toTexts);

/** `[64, 1e-4, no]` becomes `[64,1e-4,"no"]`. */
function toJsonText(value: unknown): string {
  if (value instanceof Bare) return JSON_LITERAL.test(value.text) ? value.text : JSON.stringify(value.text);
  if (Array.isArray(value)) return `[${value.map(toJsonText).join(',')}]`;
  if (!isMap(value)) return JSON.stringify(value);
  const entries = Object.entries(value).map(([name, part]) => `${JSON.stringify(name)}:${toJsonText(part)}`);
  return `{${entries.join(',')}}`;
}

/** A list or a map reaches its trial as JSON. */
const toParam = (value: unknown): unknown =>
  Array.isArray(value) || isMap(value) ? toJsonText(value) : toTexts(value);

function toField(name: string, value: unknown): unknown {
  if (name === 'matrix') return mapParts(value, (axis) => (Array.isArray(axis) ? axis : [axis]).map(toParam));
  if (name === 'trials') return mapParts(Array.isArray(value) ? value : [value], (trial) => mapParts(trial, toParam));
  return toTexts(value);
}

export function parseTaskFile(text: string): Fields {
  const document = parseDocument(text.replaceAll('\r\n', '\n'), { schema: 'failsafe', merge: true });
  const [problem] = [...document.errors, ...document.warnings];
  // The rest of the parser's message quotes the file, which may hold a token.
  if (problem) throw new Error(problem.message.replace(/:?\n.*/s, ''));
  visit(document, {
    Scalar(role, node) {
      if (role !== 'key' && node.type === 'PLAIN') node.value = new Bare(node.source ?? '');
    },
  });
  const fields: unknown = document.toJS();
  if (!isMap(fields)) throw new Error('it must hold fields, such as "command: python train.py"');
  const isLeftOut = (value: unknown): boolean => value instanceof Bare && MEANS_NOTHING.test(value.text);
  const given = Object.entries(fields).filter(([, value]) => !isLeftOut(value));
  return Object.fromEntries(given.map(([name, value]) => [name, toField(name, value)]));
}

/** `-` is standard input. */
export function readTaskFile(file: string): Fields {
  try {
    return parseTaskFile(readFileSync(file === '-' ? process.stdin.fd : file, 'utf8'));
  } catch (error) {
    throw new Error(`Cannot read ${file}: ${errorMessage(error)}.`);
  }
}
