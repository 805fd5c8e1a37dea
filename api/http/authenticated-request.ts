import { randomUUID } from 'node:crypto';
import { Refusal } from '../../contract/errors';
import { inTime } from '../../contract/in-time';
import { parseInput } from '../../contract/input';
import { LIMITS } from '../../contract/limits';
import { asRefusal, callTool, findTool, type Reply, safeRetry } from '../dispatch';
import { authenticate, type Caller } from '../dispatch/auth';
import { takesIdempotencyKey } from '../dispatch/tool';
import type { Services } from '../services';

export interface AuthenticatedRequest {
  /** While the store is down an agent's key can be neither accepted nor refused, and this is that outage. */
  caller: Caller | Refusal;
  arrivedAt: number;
}

/** Hono's environment for the routes that need a key. */
export interface AuthenticatedEnv {
  Variables: { authenticated: AuthenticatedRequest };
}

export async function authenticateRequest(
  services: Services,
  authorization: string | undefined,
): Promise<AuthenticatedRequest> {
  const arrivedAt = Date.now();
  try {
    return { caller: await inTime(authenticate(services, authorization), LIMITS.callMs), arrivedAt };
  } catch (error) {
    const refusal = asRefusal(services, error);
    if (refusal.code !== 'unavailable') throw refusal;
    return { caller: refusal, arrivedAt };
  }
}

export function requireCaller({ caller }: AuthenticatedRequest): Caller {
  if (caller instanceof Refusal) throw caller;
  return caller;
}

/** An outage that struck while the key was checked is answered like one inside the tool: with a safe retry. */
export async function callToolForRequest(
  services: Services,
  { caller, arrivedAt }: AuthenticatedRequest,
  name: string,
  rawInput: unknown,
  callerGone: AbortSignal,
): Promise<Reply> {
  if (!(caller instanceof Refusal)) return callTool(services, caller, name, rawInput, callerGone, arrivedAt);
  const outage = caller;
  const tool = findTool(name);
  if (!tool || !takesIdempotencyKey(tool)) throw outage;
  const { idempotency_key = randomUUID() } = parseInput(tool.input, rawInput ?? {});
  throw new Refusal(outage.code, outage.message, { retry: safeRetry(tool, rawInput, idempotency_key) });
}
