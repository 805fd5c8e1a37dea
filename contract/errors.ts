/** Every code with which a call can be refused, and the HTTP status that goes with it. */
export const HTTP_STATUS = {
  invalid_input: 400,
  unknown_offer: 400,
  unauthenticated: 401,
  forbidden: 403,
  not_found: 404,
  not_running: 409,
  idempotency_conflict: 409,
  execution_not_allowed: 409,
  lease_limit: 409,
  spend_limit: 409,
  too_large: 413,
  rate_limited: 429,
  unavailable: 503,
} as const;

export type ErrorCode = keyof typeof HTTP_STATUS;

export interface ErrorBody {
  code: ErrorCode;
  message: string;
  details: Record<string, unknown>;
}

/** An answer of "no" that a caller may read: a code for programs, and a message with the cause and the way out. */
export class Refusal extends Error {
  override readonly name = 'Refusal';

  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly details: Record<string, unknown> = {},
  ) {
    super(message);
  }

  toJSON(): ErrorBody {
    return { code: this.code, message: this.message, details: this.details };
  }
}

/** Refuses a call because of one field of its input. */
export const invalid = (field: string, problem: string): Refusal =>
  new Refusal('invalid_input', `${field}: ${problem}`, { field });

export const errorMessage = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** Refuses a call of which nothing was done, and which may succeed after that many seconds. */
export const rateLimited = (message: string, retry_after_seconds: number): Refusal =>
  new Refusal('rate_limited', message, { retry_after_seconds });

/** How long a refusal asks its caller to wait before the next try. Undefined if it does not say. */
export function retryAfterSeconds({ details }: Refusal): number | undefined {
  return typeof details.retry_after_seconds === 'number' ? details.retry_after_seconds : undefined;
}
