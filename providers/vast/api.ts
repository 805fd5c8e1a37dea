import { z } from 'zod';
import { bearerHeader, type Explanation, HttpApi, kindOfStatus, type Reply } from '../kit/http';
import { Pace } from '../kit/pace';
import type { Config } from './config';

const BASE_URL = 'https://console.vast.ai/api';
const CALL_INTERVAL_MS = 200;
/** Vast.ai sets a least gap for each path. */
const GAPS_MS = { search: 6000, create: 4500, delete: 3000, get: 2000, list: 1000 };

/** Any field of a refusal can be missing, and one can come with HTTP 200. */
const Verdict = z.object({
  success: z.boolean().catch(true),
  error: z.string().catch(''),
  msg: z.string().catch(''),
});

const CODES_FOR_ABSENCE = ['not_found', 'no_such_instance'];
/** With HTTP 404, this code is only in the message. */
const SLOT_IS_TAKEN = /no_such_ask/;
/** The code for an empty balance is not published. */
const WORDS_FOR_NO_CREDIT = /credit|balance|funds/i;

export class VastApi extends HttpApi {
  readonly paces: Record<keyof typeof GAPS_MS, Pace>;
  readonly baseUrl: string;

  constructor({ credentials, baseUrl = BASE_URL, paceScale, warn }: Config) {
    super({
      baseUrl,
      authHeaders: () => bearerHeader(credentials.api_key),
      intervalMs: CALL_INTERVAL_MS * paceScale,
      explain,
      warn,
      isAbsence: ({ json }) => CODES_FOR_ABSENCE.includes(Verdict.safeParse(json).data?.error ?? ''),
    });
    const paces = Object.entries(GAPS_MS).map(([call, gapMs]) => [call, new Pace(gapMs * paceScale)]);
    this.paces = Object.fromEntries(paces);
    this.baseUrl = baseUrl.replace(/\/+$/, '');
  }
}

function explain({ status, json }: Reply): Explanation | undefined {
  const verdict = Verdict.safeParse(json).data;
  if (!verdict || (status < 300 && verdict.success)) return undefined;

  const message = [verdict.error, verdict.msg].filter(Boolean).join(': ');
  const kind = status < 300 ? 'invalid' : kindOfStatus(status);
  if (kind !== 'invalid') return { kind, message };
  if (status === 410 || SLOT_IS_TAKEN.test(message)) return { kind: 'no_capacity', message };
  return { kind: WORDS_FOR_NO_CREDIT.test(message) ? 'quota' : kind, message };
}
