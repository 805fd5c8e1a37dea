import { z } from 'zod';
import { bearerHeader, type Explanation, HttpApi, type Reply } from '../kit/http';
import type { Config } from './config';

const BASE_URL = 'https://api.runpod.io/v2';
// RunPod publishes no limits. Its document's example is 60 calls a minute, 3,000 an hour and 50,000 a day.
const CALL_INTERVAL_MS = 1000;

/** RunPod's own data centres. Its other cloud is strangers' hosts, which may have no public address. */
export const CLOUD = 'SECURE';

/** A refusal has no code, and one for capacity has the same status as one for a broken rule. */
const WORDS_FOR_NO_CAPACITY = /^There are no longer any instances available/i;

const Problem = z.object({ detail: z.string(), errors: z.array(z.string()).catch([]) });

export function openApi({ credentials, baseUrl = BASE_URL, paceScale, warn }: Config): HttpApi {
  return new HttpApi({
    baseUrl,
    authHeaders: () => bearerHeader(credentials.api_key),
    intervalMs: CALL_INTERVAL_MS * paceScale,
    explain,
    warn,
  });
}

function explain({ status, json }: Reply): Explanation | undefined {
  const problem = Problem.safeParse(json).data;
  if (status < 400 || !problem) return undefined;
  const isSoldOut = status === 400 && WORDS_FOR_NO_CAPACITY.test(problem.detail);
  return { kind: isSoldOut ? 'no_capacity' : undefined, message: [problem.detail, ...problem.errors].join(' ') };
}
