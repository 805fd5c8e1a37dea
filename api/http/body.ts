import type { Context } from 'hono';
import { invalid, Refusal } from '../../contract/errors';
import { inTime } from '../../contract/in-time';
import { LIMITS } from '../../contract/limits';

const DISCARD_MS = 1000;

type BodyReader = ReadableStreamDefaultReader<Uint8Array>;

/** Reads a call's body as text. Hono's `bodyLimit` would refuse a large one too, but leave the rest of it unread. */
export async function readBody(c: Context): Promise<string> {
  const declaredBytes = Number(c.req.header('content-length'));
  if (declaredBytes <= LIMITS.bodyBytes) return c.req.text();
  const reader = c.req.raw.body?.getReader();
  if (!reader) return '';
  const lengthIsUnknown = Number.isNaN(declaredBytes);
  const text = lengthIsUnknown ? await readWithinLimit(reader) : undefined;
  if (text !== undefined) return text;

  // Many clients read no reply until they have sent all, and a connection with an unread body cannot serve another call.
  await inTime(discardRest(reader), DISCARD_MS).catch(() => c.header('connection', 'close'));
  throw new Refusal('too_large', `A call may have at most ${LIMITS.bodyBytes} bytes. Send files with storage.submit.`);
}

export async function readJson(c: Context): Promise<unknown> {
  const text = await readBody(c);
  try {
    return JSON.parse(text.trim() || '{}');
  } catch {
    // The parser's own message quotes the body, which may hold a secret.
    throw invalid('arguments', 'the body is not JSON. Send one object, such as {}.');
  }
}

/** Gives undefined as soon as the body passes the limit. */
async function readWithinLimit(reader: BodyReader): Promise<string | undefined> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  while (bytes <= LIMITS.bodyBytes) {
    const { done, value } = await reader.read();
    if (done) return new TextDecoder().decode(Buffer.concat(chunks));
    chunks.push(value);
    bytes += value.length;
  }
  return undefined;
}

async function discardRest(reader: BodyReader): Promise<void> {
  let done = false;
  while (!done) ({ done } = await reader.read());
}
