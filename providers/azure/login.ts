import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { kindOfStatus, scrub } from '../kit/http';
import { exchange } from '../kit/sdk/exchange';
import { parseJson, requireField } from '../kit/sdk/replies';
import { beforeOrder, ProviderError } from '../provider';
import type { Config } from './config';

const Grant = z.object({ access_token: z.string().min(1), expires_in: z.coerce.number() });
const SignInError = z.object({ error_description: z.string() });
const SCOPE = 'https://management.azure.com/.default';
const RENEW_EARLY_MS = 300_000;

async function signIn({ credentials, baseUrl }: Config): Promise<z.infer<typeof Grant>> {
  const { tenant_id, client_id, client_secret } = credentials;
  const url = `https://login.microsoftonline.com/${tenant_id}/oauth2/v2.0/token`;
  const body = new URLSearchParams({ grant_type: 'client_credentials', client_id, client_secret, scope: SCOPE });
  const { status, text } = await exchange(url, { method: 'POST', body }, baseUrl);
  if (status === 200) return requireField(Grant.safeParse(parseJson(text)).data, 'access token');

  const reason = SignInError.safeParse(parseJson(text)).data?.error_description.split(/\s+Trace ID:/)[0];
  const ending = reason ? `: ${scrub(reason, [client_secret, encodeURIComponent(client_secret)])}` : '.';
  throw new ProviderError(status === 400 ? 'denied' : kindOfStatus(status), `Sign-in got HTTP ${status}${ending}`);
}

/**
 * A service principal's token, which all calls share. `@azure/identity` is not used, because variables that it always
 * reads can send it to another authority or to a metadata address, and because it reports an outage like a wrong secret.
 */
export function openSession(config: Config) {
  const tokens = new LRUCache<string, string>({
    max: 1,
    ttlResolution: 0,
    // The cache's own clock stands still while a laptop sleeps, and a token expires all the same.
    perf: Date,
    // Callers that are waiting for a sign-in still get its token if `forgetToken` is called meanwhile.
    ignoreFetchAbort: true,
    async fetchMethod(_scope, _stale, { options }) {
      // An outage at sign-in means that the call which needs the token was never sent.
      const grant = await beforeOrder(() => signIn(config));
      options.ttl = Math.max(1, grant.expires_in * 1000 - RENEW_EARLY_MS);
      return grant.access_token;
    },
  });
  return {
    token: (): Promise<string> => tokens.forceFetch(SCOPE),
    forgetToken: (): void => tokens.clear(),
  };
}
