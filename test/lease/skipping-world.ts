import { existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { createActivities } from '../../activities';
import { startGateway } from '../../api';
import { openBackend } from '../../cli/service/backend';
import { readSettings } from '../../cli/settings';
import { removeHost } from '../../providers/local/host';
import { watchQueueOf } from '../../workflows/messages';
import { Agent, Caller } from '../support/agent';
import { workflowBundle } from '../support/replay';
import { startTimeSkipping } from '../support/time-skipping';

Runtime.install({ logger: new DefaultLogger('ERROR'), shutdownSignals: [] });

export const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];

/**
 * The real gateway, store, activities and machines on a server whose clock can be skipped, with the real durations.
 * A running activity stops that clock, so the watch returns at once, and a test tells a job of its end with `nudge`.
 */
export async function skippingWorld(
  test,
  { cloud = undefined, timings = {}, rules = {}, price = 0, wrap = (_real) => ({}) } = {},
) {
  const dir = mkdtempSync(join(tmpdir(), 'merv-skipping-'));
  const variables = { MERV_DATA_DIR: join(dir, 'data'), MERV_PORT: '0', MERV_LOG_LEVEL: 'silent', ...cloud?.env() };
  const settings = readSettings(variables, { localProvider: true });
  Object.assign(settings.timings, { paceScale: 0, ...timings });
  const env = await startTimeSkipping();
  const backend = await openBackend(settings, { connectionOptions: { address: env.address }, namespace: 'default' });
  const gateway = await startGateway(backend);
  const real = createActivities(backend);
  const activities = { ...real, watchMachine: async () => ({ gone: false }), ...wrap(real) };
  const common = { connection: env.nativeConnection, activities };
  const workers = await Promise.all([
    Worker.create({ ...common, taskQueue: settings.taskQueue, workflowBundle }),
    Worker.create({ ...common, taskQueue: watchQueueOf(settings.taskQueue) }),
  ]);
  const running = Promise.all(workers.map((worker) => worker.run()));
  try {
    const { project_id, api_key } = await new Caller(gateway.url, settings.adminKey).call('project.create', {
      name: 'test',
    });
    const agent = new Agent({ url: gateway.url, dir, adminKey: settings.adminKey }, api_key, project_id);
    await agent.operator.call('project.update', rules);
    const provider = cloud
      ? {
          provider: cloud.provider,
          credentials: cloud.credentials(),
          settings: cloud.settings(),
          clear: 'daily_limit_usd',
        }
      : { provider: 'local', settings: { price_usd_per_hour: price } };
    await agent.operator.call('provider.configure', { ...provider, enabled: true });
    const handle = (id: string) => backend.workflows.client.workflow.getHandle(id);
    await test({
      agent,
      handle,
      store: backend.store,
      workflows: backend.workflows,
      skip: (ms: number) => env.sleep(ms),
      get: (sandbox_uid: string) => agent.call('sandbox.get', { sandbox_uid }),
      async nudge({ job_id }) {
        await handle(job_id)
          .signal('receipt')
          .catch(() => {});
        return agent.call('sandbox.job', { job_id });
      },
      machines: () => machinesIn(settings.dataDir),
    });
  } finally {
    await gateway.stop();
    for (const worker of workers) worker.shutdown();
    await running;
    await backend.close();
    await env.teardown();
    await Promise.all(machinesIn(settings.dataDir).map(removeHost));
    rmSync(dir, { recursive: true, force: true });
  }
}

function machinesIn(dataDir: string) {
  const folder = join(dataDir, 'machines');
  return existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];
}
