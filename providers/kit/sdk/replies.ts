import { ProviderError, type ProviderErrorKind } from '../../provider';
import { allPages } from '../http';

/** A refusal with the cloud's own code, for the callers to which some refusals are answers. */
export class CloudRefusal extends ProviderError {
  constructor(
    readonly code: string,
    kind: ProviderErrorKind,
    message: string,
    retryAfterMs?: number,
  ) {
    super(kind, message, retryAfterMs);
  }
}

/** Gives null if the cloud refuses the call with one of `codes`, such as "not found" or "exists already". */
export async function nullIfRefused<T>(codes: string[], call: Promise<T>): Promise<T | null> {
  try {
    return await call;
  } catch (error) {
    if (error instanceof CloudRefusal && codes.includes(error.code)) return null;
    throw error;
  }
}

/** An SDK reads a reply of the wrong shape as one with no fields, which must not pass for an empty list. */
export function requireField<T>(value: T | null | undefined, what: string): T {
  if (value !== null && value !== undefined) return value;
  throw new ProviderError('unavailable', `The cloud's reply has no ${what}.`);
}

/** Undefined if the text is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Reads to its end a list whose pages name the next by a token. */
export function allPagesByToken<T>(
  readPage: (token?: string) => Promise<{ items: T[]; next: string | null | undefined }>,
): Promise<T[]> {
  let token: string | undefined;
  return allPages(async () => {
    const { items, next } = await readPage(token);
    token = next || undefined;
    return [items, token !== undefined];
  });
}
