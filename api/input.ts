import { closest } from 'fastest-levenshtein';
import { z } from 'zod';
import { invalid, Refusal } from '../contract/errors';
import { LIMITS } from '../contract/limits';

type Schema = z.core.JSONSchema.JSONSchema;

const schemas = new WeakMap<z.ZodType, Schema>();

const WANTED: Record<string, string> = {
  number: 'give a plain number, with no unit. Times are in seconds, memory in MiB.',
  int: 'give a whole number.',
  string: 'give one text.',
  boolean: 'give true or false.',
  record: 'give an object, such as {"NAME": "value"}.',
};

/** What a caller may send, as JSON Schema. */
export function inputSchema(type: z.ZodType): Schema {
  const schema = schemas.get(type) ?? z.toJSONSchema(type, { io: 'input', unrepresentable: 'any' });
  schemas.set(type, schema);
  return schema;
}

/** Reads input as models type it. No refusal repeats a value, which may be a secret. `at` names a nested input. */
export function parseInput<T>(type: z.ZodType<T>, raw: unknown, at: string[] = []): T {
  checkShape(raw, at);
  const schema = inputSchema(type);
  const error: z.core.$ZodErrorMap = (issue) => {
    if (issue.input === undefined) return 'it is required.';
    return issue.code === 'invalid_type' ? WANTED[issue.expected] : undefined;
  };
  const parsed = type.safeParse(tidy(schema, raw), { error });
  if (parsed.success) return parsed.data;

  const { issues } = parsed.error;
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? (issues[0] as z.core.$ZodIssue);
  const path = [...at, ...issue.path.map((part) => String(part).slice(0, 64))];
  if (issue.code === 'unrecognized_keys') {
    const known = Object.keys(issue.path.reduce<Schema>(partOf, schema).properties ?? {});
    const name = (issue.keys[0] ?? '').slice(0, 64);
    const field = [...path, name].join('.');
    if (known.length === 0) throw invalid(field, 'there is no such field, and none is needed.');
    const nearest = nearestName(name, known);
    const message = `${field}: there is no such field. Did you mean ${nearest}? The fields are ${known.join(', ')}.`;
    throw new Refusal('invalid_input', message, { field, nearest });
  }
  const field = path.join('.') || 'arguments';
  if (issue.code === 'too_big' && issue.origin === 'array') {
    throw new Refusal('too_large', `${field}: give at most ${issue.maximum}.`, { field });
  }
  throw invalid(field, issue.code === 'invalid_key' ? (issue.issues[0]?.message ?? issue.message) : issue.message);
}

/** A name that holds what was typed, or that it is short for, beats one that is merely few letters away. */
export function nearestName(typed: string, known: string[]): string {
  const bare = (name: string): string => name.toLowerCase().replace(/[^a-z0-9]/g, '');
  const wanted = bare(typed.slice(0, 64));
  const shortFor = new RegExp(`^${[...wanted].join('.*')}`);
  const relations: ((name: string) => boolean)[] = [
    (name) => (wanted.length > 2 ? name.includes(wanted) : name.endsWith(wanted)),
    (name) => wanted.length > 2 && (wanted.includes(name) || (wanted.length < 6 && shortFor.test(name))),
  ];
  const related =
    relations.map((holds) => known.filter((name) => holds(bare(name)))).find(({ length }) => length) ?? known;
  const lower = related.map((name) => name.toLowerCase());
  return related[lower.indexOf(closest(typed.slice(0, 64).toLowerCase(), lower))] as string;
}

export function requireWithin(field: string, text: string, maxBytes: number, wayOut: string): void {
  if (Buffer.byteLength(text) <= maxBytes) return;
  throw new Refusal('too_large', `${field}: it may have at most ${maxBytes} bytes. ${wayOut}`, { field });
}

/** Refuses what no database, shell or stack could carry. */
function checkShape(value: unknown, path: string[]): void {
  if (path.length > LIMITS.jsonDepth) {
    throw new Refusal('too_large', `The arguments may nest at most ${LIMITS.jsonDepth} deep.`);
  }
  if (typeof value === 'string' && /[\0\p{Surrogate}]/u.test(value)) {
    throw invalid(path[0]?.slice(0, 64) ?? 'arguments', 'it holds a NUL or half a character. Send plain text.');
  }
  if (value && typeof value === 'object')
    for (const [name, part] of Object.entries(value)) checkShape(part, [...path, name]);
}

function partOf(schema: Schema, key: PropertyKey): Schema {
  const named = schema.properties && Object.hasOwn(schema.properties, key) ? schema.properties[String(key)] : undefined;
  const part = typeof key === 'number' ? schema.items : (named ?? schema.additionalProperties);
  return typeof part === 'object' && !Array.isArray(part) ? part : {};
}

const choice = (text: string): string =>
  text
    .trim()
    .toLowerCase()
    .replace(/[\s-]+/g, '_');

/** Some clients send a list or an object as its JSON text. */
function unwrapped(value: unknown): unknown {
  if (typeof value !== 'string' || !/^\s*[[{]/.test(value)) return value;
  let parsed: unknown;
  try {
    parsed = JSON.parse(value.trim());
  } catch {
    return value;
  }
  checkShape(parsed, []);
  return parsed;
}

function tidy(schema: Schema, value: unknown): unknown {
  const text = typeof value === 'string' ? value.trim() : undefined;
  if (schema.enum) return schema.enum.find((option) => text && choice(String(option)) === choice(text)) ?? value;
  switch (schema.type) {
    case 'integer':
    case 'number':
      return text && /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text) ? Number(text) : value;
    case 'boolean': {
      const word = (text ?? (typeof value === 'number' ? String(value) : '')).toLowerCase();
      return ['true', 'yes', '1'].includes(word) || (['false', 'no', '0'].includes(word) ? false : value);
    }
    case 'string':
      if (Array.isArray(value) && value.length === 1) return tidy(schema, value[0]);
      return typeof value === 'number' || typeof value === 'boolean' ? String(value) : value;
    case 'array': {
      const list = unwrapped(value);
      return (Array.isArray(list) ? list : [schema.items && partOf(schema, 0).type === 'string' ? value : list])
        .filter((item) => item !== null)
        .map((item) => tidy(partOf(schema, 0), item));
    }
    case 'object': {
      const object = unwrapped(value);
      if (!object || typeof object !== 'object' || Array.isArray(object)) return object;
      // A blank field is one that was left out. A blank entry of a map, such as `env`, is a value.
      const isAbsent = (part: unknown): boolean =>
        part === null || (!!schema.properties && typeof part === 'string' && !part.trim());
      const entries = Object.entries(object).flatMap(([name, part]) => {
        const tidied = isAbsent(part) ? null : tidy(partOf(schema, name), part);
        return isAbsent(tidied) ? [] : [[name, tidied]];
      });
      return Object.fromEntries(entries);
    }
    default:
      return value;
  }
}
