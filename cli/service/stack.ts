import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { msToTs } from '@temporalio/common/lib/time';
import type { Backend } from '../../api/services';
import type { Settings } from '../../contract/settings';
import { definitions } from '../../providers/registry';
import { lockFile } from '../../store/db/sqlite';
import { unconfigured } from '../../store/records/accounts';
import type { Connection } from '../client/connection';
import { ensurePrograms } from '../programs';
import { startTemporal } from './temporal-server';

export interface Stack {
  backend: Backend;
  connection: Required<Connection>;
  /** Rejects if Temporal or the worker breaks down. */
  failed: Promise<unknown>;
  stop(): Promise<void>;
}

/** Temporal keeps closed histories for a day unless told otherwise. We keep them as long as logs and artifacts. */
const RETENTION_DAYS = 60;
const RETRY_MS = 25;

const lockDataDir = (dataDir: string) => lockFile(join(dataDir, 'dev.lock'));

export function isDevRunning(dataDir: string): boolean {
  const lock = lockDataDir(dataDir);
  lock?.release();
  return lock === null;
}

/** Starts Temporal, a worker and the gateway on this computer. If one fails to start, the others are stopped. */
export async function startStack(given: Settings, ports?: { grpc: number; ui: number }): Promise<Stack> {
  await ensurePrograms();
  const lock = lockDataDir(given.dataDir);
  if (!lock)
    throw new Error(
      `Another merv-sandboxes dev is using ${given.dataDir}. Stop it, or set MERV_DATA_DIR to another folder.`,
    );
  // These run last to first, and only once.
  const stopSteps: (() => unknown)[] = [() => lock.release()];
  const stop = async (): Promise<void> => {
    for (const step of stopSteps.splice(0).reverse()) await step();
  };
  try {
    const temporal = await startTemporal(given.dataDir, ports);
    stopSteps.push(temporal.stop);
    // These take a while to load, so they load while Temporal starts.
    const [{ openBackend }, { startGateway }, { installRuntime, startWorker }] = await Promise.all([
      import('./backend'),
      import('../../api'),
      import('../../worker'),
    ]);
    const settings = { ...given, temporalUi: given.temporalUi ?? temporal.ui };
    const target = { connectionOptions: { address: temporal.address }, namespace: 'default' };
    const backend = await openBackend(settings, target);
    stopSteps.push(backend.close);
    const gateway = await startGateway(backend);
    stopSteps.push(gateway.stop);
    const project = await ensureFirstProject(backend);

    await temporal.ready;
    await Promise.race([temporal.failed, setHistoryRetention(backend)]);
    installRuntime(backend.log);
    const worker = await Promise.race([temporal.failed, startWorker(backend, target)]);
    // The worker stops after the gateway, whose last calls need it.
    stopSteps.splice(stopSteps.indexOf(gateway.stop), 0, worker.stop);
    const failed = Promise.race([temporal.failed, worker.done]);
    await Promise.race([failed, retryUntil(() => backend.workflows.hasWorker())]);

    const connection = {
      url: gateway.url,
      ...project,
      admin_key: settings.adminKey,
      temporal_address: temporal.address,
      temporal_ui: temporal.ui,
    };
    return { backend, connection, failed, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function retryUntil(succeeds: () => Promise<unknown>): Promise<void> {
  while (!(await succeeds().catch(() => false))) await sleep(RETRY_MS);
}

const setHistoryRetention = ({ workflows }: Backend): Promise<void> =>
  retryUntil(() =>
    workflows.client.workflowService.updateNamespace({
      namespace: 'default',
      config: { workflowExecutionRetentionTtl: msToTs(`${RETENTION_DAYS} days`) },
    }),
  );

/** Each key of the project `default` is derived from the master key, so every start can give the same one again. */
function deriveFirstKey({ store }: Pick<Backend, 'store'>, timesRevoked: number): string {
  const suffix = timesRevoked === 0 ? [] : [timesRevoked];
  return `mk_${store.sealer.sign('first project key', ...suffix)}`;
}

/** Makes the project `default` on the first start, and a new key for it on a start after its key was revoked. */
export async function ensureFirstProject({
  store,
}: Pick<Backend, 'store'>): Promise<{ api_key: string; project_id: string }> {
  let project_id: string | undefined;
  for (let timesRevoked = 0; ; timesRevoked++) {
    const api_key = deriveFirstKey({ store }, timesRevoked);
    const known = await store.projects.findKey(api_key);
    project_id = known?.project_id ?? project_id ?? (await createFirstProject({ store }));
    if (!known) await store.projects.createKey(project_id, 'first', api_key);
    if (!known?.revoked_at) return { api_key, project_id };
  }
}

async function createFirstProject({ store }: Pick<Backend, 'store'>): Promise<string> {
  const { id: project_id } = await store.projects.create('default');
  for (const definition of definitions.filter(({ runsOnServiceHost }) => runsOnServiceHost)) {
    const account = store.accounts.identify(definition.name, {}, definition.settings.parse({}));
    await store.accounts.save(account);
    const row = unconfigured(project_id, definition.name, definition);
    await store.accounts.configure(row, { account_id: account.id, enabled: 1 });
  }
  return project_id;
}
