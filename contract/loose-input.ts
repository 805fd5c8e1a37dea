import type { z } from 'zod';
import { DECIMAL_NUMBER } from './decimal';
import { invalid, Refusal } from './errors';
import { LIMITS } from './limits';

/** Models type loosely. These functions turn what they send into what a schema asks for, where the meaning is plain. */

export type Schema = z.core.JSONSchema.JSONSchema;

/** A refusal repeats at most this much of a field's name, which the caller chose. */
export const LONGEST_NAME_ECHOED = 64;

const NUL_OR_HALF_CHARACTER = /[\0\p{Surrogate}]/u;

/** Refuses what no database, shell or stack could carry. */
export function requireSafeShape(value: unknown, path: string[]): void {
  if (path.length > LIMITS.jsonDepth) {
    throw new Refusal('too_large', `The arguments may nest at most ${LIMITS.jsonDepth} deep.`);
  }
  if (typeof value === 'string' && NUL_OR_HALF_CHARACTER.test(value)) {
    const field = path[0]?.slice(0, LONGEST_NAME_ECHOED) ?? 'arguments';
    throw invalid(field, 'it holds a NUL or half a character. Send plain text.');
  }
  if (value && typeof value === 'object') {
    for (const [name, part] of Object.entries(value)) requireSafeShape(part, [...path, name]);
  }
}

/** The schema of an object's field, or with a number as `key`, of a list's items. */
export function childSchema(schema: Schema, key: PropertyKey): Schema {
  const { properties = {}, additionalProperties, items } = schema;
  const field = Object.hasOwn(properties, key) ? properties[String(key)] : additionalProperties;
  const child = typeof key === 'number' ? items : field;
  return typeof child === 'object' && !Array.isArray(child) ? child : {};
}

/** A value that cannot be made to fit is given back as it is, for the schema to refuse. */
export function coerce(schema: Schema, value: unknown): unknown {
  if (schema.enum) return coerceChoice(schema.enum, value);
  switch (schema.type) {
    case 'integer':
    case 'number':
      return typeof value === 'string' && DECIMAL_NUMBER.test(value.trim()) ? Number(value) : value;
    case 'boolean':
      return coerceBoolean(value);
    case 'string':
      return coerceString(value);
    case 'array':
      return coerceList(childSchema(schema, 0), value);
    case 'object':
      return coerceObject(schema, value);
    default:
      return value;
  }
}

function coerceChoice(options: unknown[], value: unknown): unknown {
  if (typeof value !== 'string' || isBlank(value)) return value;
  const simplify = (text: string): string =>
    text
      .trim()
      .toLowerCase()
      .replace(/[\s-]+/g, '_');
  return options.find((option) => simplify(String(option)) === simplify(value)) ?? value;
}

function coerceBoolean(value: unknown): unknown {
  if (typeof value !== 'string' && typeof value !== 'number') return value;
  const word = String(value).trim().toLowerCase();
  if (['true', 'yes', '1'].includes(word)) return true;
  if (['false', 'no', '0'].includes(word)) return false;
  return value;
}

function coerceString(value: unknown): unknown {
  if (Array.isArray(value) && value.length === 1) return coerceString(value[0]);
  return typeof value === 'number' || typeof value === 'boolean' ? String(value) : value;
}

/** One value is a list of one. In a list of texts, a text stays a text even if it is an object's JSON. */
function coerceList(itemSchema: Schema, value: unknown): unknown[] {
  const parsed = parseIfJson(value);
  const onlyItem = itemSchema.type === 'string' ? value : parsed;
  const items = Array.isArray(parsed) ? parsed : [onlyItem];
  return items.filter((item) => item !== null || takesAnyValue(itemSchema)).map((item) => coerce(itemSchema, item));
}

function coerceObject(schema: Schema, value: unknown): unknown {
  const object = parseIfJson(value);
  if (!object || typeof object !== 'object' || Array.isArray(object)) return object;
  // A blank field is one that was left out, but a blank entry of a map, such as `env`, is a value.
  const hasNamedFields = !!schema.properties;
  // zod would drop this entry of a map without a word.
  if (!hasNamedFields && Object.hasOwn(object, '__proto__')) throw invalid('__proto__', 'that name cannot be used.');
  const keepsNulls = !hasNamedFields && takesAnyValue(childSchema(schema, ''));
  const isAbsent = (part: unknown): boolean => (part === null && !keepsNulls) || (hasNamedFields && isBlank(part));
  const entries = Object.entries(object)
    .filter(([, part]) => !isAbsent(part))
    .map(([name, part]) => [name, coerce(childSchema(schema, name), part)]);
  // Coercion can uncover an absent value too, as in `[""]` for a text.
  return Object.fromEntries(entries.filter(([, part]) => !isAbsent(part)));
}

/** Where any JSON will do, as in a trial's params, null is a value like any other. */
const takesAnyValue = (schema: Schema): boolean => Object.keys(schema).length === 0;

function isBlank(value: unknown): boolean {
  return typeof value === 'string' && value.trim() === '';
}

/** Some clients send a list or an object as its JSON text. */
function parseIfJson(value: unknown): unknown {
  if (typeof value !== 'string' || !/^\s*[[{]/.test(value)) return value;
  let parsed: unknown;
  try {
    parsed = JSON.parse(value.trim());
  } catch {
    return value;
  }
  requireSafeShape(parsed, []);
  return parsed;
}
