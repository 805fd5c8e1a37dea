import { join } from 'node:path';
import type { MervClient } from '../../api/client';
import { LIMITS } from '../../contract/limits';
import { fetchWithoutProxy } from '../../contract/proxy';
import { connect } from '../client/connection';
import { ensurePublicKey, sshFolder } from '../client/login';
import type { JsonFlag } from '../flags';
import { explainError } from '../output/explain';
import { shortList } from '../output/format';
import { print, printJson } from '../output/terminal';
import { EXTERNAL_PROGRAMS, requireProgram } from '../programs/external';

/** Gives what it found, or throws an error that says what is wrong and what to do. */
type Check = () => string | Promise<string>;

interface CheckResult {
  name: string;
  ok: boolean;
  message: string;
}

const NAME_WIDTH = 10;
const READY_TIMEOUT_MS = 15_000;

const STORE_REMEDY = 'Check the data folder, or MERV_DATABASE_URL and MERV_BLOB_URL.';
/** For the other parts that `/readyz` reports on. Only the first that fails is named, since no worker is seen without Temporal. */
const REMEDIES = {
  temporal: 'Temporal does not answer. Check TEMPORAL_ADDRESS.',
  worker: 'No worker is running, so no lease can end. Start `merv-sandboxes worker`.',
};

async function checkService({ options: { url } }: MervClient): Promise<string> {
  const ready = (await fetchWithoutProxy(`${url}/readyz`, { signal: AbortSignal.timeout(READY_TIMEOUT_MS) })
    .then((response) => response.json())
    .catch(() => null)) as (Record<string, boolean> & { problems?: string[]; warnings?: string[] }) | null;
  if (!ready)
    throw new Error(`No gateway answered at ${url}. Start one with \`merv-sandboxes dev\`, or check MERV_URL.`);
  if (ready.store === false) throw new Error(`${ready.problems?.[0]} ${STORE_REMEDY}`);
  if (ready.ok) return [`${url}, with its store, Temporal and a worker`, ...(ready.warnings ?? [])].join('. ');
  const [, remedy] = Object.entries(REMEDIES).find(([part]) => ready[part] === false) ?? [];
  throw new Error(remedy ?? `${url} is not ready. Try again shortly.`);
}

async function checkMachines(client: MervClient): Promise<string> {
  const { sandboxes: running } = await client.call('sandbox.list', { status: 'running', limit: LIMITS.listLength });
  const { sandboxes: ending } = await client.call('sandbox.list', {
    status: 'cleanup_pending',
    limit: LIMITS.listLength,
  });
  const stuck = ending.filter(({ phase }) => phase === 'deletion_stuck');
  const silent = running.filter(({ reachable }) => reachable === false);
  const ids = (found: typeof running): string => shortList(found.map(({ sandbox_uid }) => sandbox_uid));
  if (stuck.length > 0)
    throw new Error(`The deletion of ${ids(stuck)} is not confirmed, so it may bill. Look in its cloud's own console.`);
  if (silent.length > 0) throw new Error(`${ids(silent)} does not answer SSH, and bills. Wait, or release it.`);
  return `${running.length} running, ${ending.length} being deleted`;
}

async function checkClouds(client: MervClient): Promise<string> {
  const { total, errors, hint } = await client.call('sandbox.options', { limit: 1 });
  if (errors.length > 0) throw new Error(errors.map(({ provider, message }) => `${provider}: ${message}`).join(' '));
  if (total === 0) throw new Error(`Nothing is for rent. ${hint}`);
  return `${total} ${total === 1 ? 'offer' : 'offers'}`;
}

async function checkSshKey(): Promise<string> {
  await ensurePublicKey();
  return join(sshFolder(), 'key');
}

async function checkApiKey(client: MervClient): Promise<string> {
  await client.call('sandbox.list', { limit: 1 });
  return 'accepted';
}

async function runCheck(name: string, check: Check): Promise<CheckResult> {
  try {
    return { name, ok: true, message: await check() };
  } catch (error) {
    return { name, ok: false, message: explainError(error) };
  }
}

export async function doctor({ json }: JsonFlag): Promise<void> {
  const checks: CheckResult[] = [];
  async function report(name: string, check: Check): Promise<boolean> {
    const result = await runCheck(name, check);
    checks.push(result);
    if (!json) print(`${result.ok ? 'ok  ' : 'FAIL'}  ${name.padEnd(NAME_WIDTH)}  ${result.message}`);
    return result.ok;
  }

  const programs = Object.keys(EXTERNAL_PROGRAMS) as (keyof typeof EXTERNAL_PROGRAMS)[];
  for (const name of programs) await report(name, () => requireProgram(name));
  await report('SSH key', checkSshKey);
  // Each check connects for itself, so that a bad address or a missing file is reported like any other fault.
  const isServiceReady = await report('service', () => checkService(connect()));
  const isKeyAccepted = isServiceReady && (await report('API key', () => checkApiKey(connect())));
  if (isKeyAccepted) {
    await report('clouds', () => checkClouds(connect()));
    await report('machines', () => checkMachines(connect()));
  }

  const ok = checks.every((check) => check.ok);
  if (json) printJson({ ok, checks });
  if (!ok) process.exitCode = 1;
}
