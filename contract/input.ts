import { z } from 'zod';
import { invalid, Refusal } from './errors';
import { childSchema, coerce, LONGEST_NAME_ECHOED, requireSafeShape, type Schema } from './loose-input';
import { nearestName, nearName } from './nearest-name';

export { nearestName };

const schemaCache = new WeakMap<z.ZodType, Schema>();

const ADVICE_BY_EXPECTED_TYPE: Record<string, string> = {
  number: 'give a plain number, with no unit. Times are in seconds, memory in MiB.',
  int: 'give a whole number.',
  string: 'give one text.',
  boolean: 'give true or false.',
  record: 'give an object, such as {"NAME": "value"}.',
};

/** What a caller may send, as JSON Schema. */
export function inputSchema(type: z.ZodType): Schema {
  const schema = schemaCache.get(type) ?? z.toJSONSchema(type, { io: 'input', unrepresentable: 'any' });
  schemaCache.set(type, schema);
  return schema;
}

/**
 * Reads input as models type it. No refusal repeats a value, since it may be a secret. If the input is part of a larger
 * one, `parentPath` says where, so that a refusal names the whole field.
 */
export function parseInput<T>(type: z.ZodType<T>, raw: unknown, parentPath: string[] = []): T {
  requireSafeShape(raw, parentPath);
  const schema = inputSchema(type);
  const parsed = type.safeParse(coerce(schema, raw), { error: describeIssue });
  if (parsed.success) return parsed.data;
  const { issues } = parsed.error;
  // A mistyped name also makes the real field look missing, and is the more useful of the two to report.
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? (issues[0] as z.core.$ZodIssue);
  throw toRefusal(schema, issue, parentPath);
}

export function requireWithin(field: string, text: string, maxBytes: number, wayOut: string): void {
  if (Buffer.byteLength(text) <= maxBytes) return;
  throw new Refusal('too_large', `${field}: it may have at most ${maxBytes} bytes. ${wayOut}`, { field });
}

/** Undefined leaves zod's own message. */
function describeIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return 'it is required.';
  return issue.code === 'invalid_type' ? ADVICE_BY_EXPECTED_TYPE[issue.expected] : undefined;
}

function toRefusal(schema: Schema, issue: z.core.$ZodIssue, parentPath: string[]): Refusal {
  const path = [...parentPath, ...issue.path.map((part) => String(part).slice(0, LONGEST_NAME_ECHOED))];
  if (issue.code === 'unrecognized_keys') {
    const objectSchema = issue.path.reduce<Schema>(childSchema, schema);
    return unknownField(path, issue.keys[0] ?? '', Object.keys(objectSchema.properties ?? {}));
  }
  const field = path.join('.') || 'arguments';
  if (issue.code === 'too_big' && issue.origin === 'array') {
    return new Refusal('too_large', `${field}: give at most ${issue.maximum}.`, { field });
  }
  const problemWithKey = issue.code === 'invalid_key' ? issue.issues[0]?.message : undefined;
  return invalid(field, problemWithKey ?? issue.message);
}

function unknownField(path: string[], typed: string, known: string[]): Refusal {
  const name = typed.slice(0, LONGEST_NAME_ECHOED);
  const field = [...path, name].join('.');
  if (known.length === 0) return invalid(field, 'there is no such field, and none is needed.');
  const nearest = nearName(name, known) ?? null;
  const guess = nearest ? ` Did you mean ${nearest}?` : '';
  const message = `${field}: there is no such field.${guess} The fields are ${known.join(', ')}.`;
  return new Refusal('invalid_input', message, { field, nearest });
}
