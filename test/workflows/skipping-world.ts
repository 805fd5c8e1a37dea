import { existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { createActivities } from '../../activities';
import { WatchShare } from '../../activities/watch/share';
import { createWatch } from '../../activities/watch/watch';
import { startGateway } from '../../api';
import { openBackend } from '../../cli/service/backend';
import { readSettings } from '../../cli/settings';
import { removeHost } from '../../providers/local/host';
import { Agent, Caller } from '../support/agent';
import { workflowBundle } from '../support/replay';
import { startTimeSkipping } from '../support/time-skipping';
import { until } from '../support/until';

Runtime.install({ logger: new DefaultLogger('ERROR'), shutdownSignals: [] });

export const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];

/**
 * The real gateway, store, activities and machines on a server whose clock can be skipped, with the real durations.
 * Unless machines are `watched`, a test tells a job of its end with `nudge`, and a lease of idleness with `suggestIdle`.
 *
 * The server's clock stops for good if a job's workflow closes after its lease's. So a test that skips time after a lease
 * has ended with a job on it needs `outlastJobs`, with which each lease waits for those workflows.
 */
export async function skippingWorld(
  test,
  {
    cloud = undefined,
    timings = {},
    rules = {},
    price = 0,
    watched = false,
    outlastJobs = false,
    wrap = (_real) => ({}),
  } = {},
) {
  const dir = mkdtempSync(join(tmpdir(), 'merv-skipping-'));
  const variables = { MERV_DATA_DIR: join(dir, 'data'), MERV_PORT: '0', MERV_LOG_LEVEL: 'silent', ...cloud?.env() };
  const settings = readSettings(variables, { localProvider: true });
  Object.assign(settings.timings, { paceScale: 0, ...timings });
  const env = await startTimeSkipping();
  const backend = await openBackend(settings, { connectionOptions: { address: env.address }, namespace: 'default' });
  const gateway = await startGateway(backend);
  const real = createActivities(backend);
  const handle = (id: string) => backend.workflows.client.workflow.getHandle(id);
  const closeWork = async (uid, request) => {
    await real.closeWork(uid, request);
    if (outlastJobs) await until(async () => (await handle(uid).describe()).raw.pendingChildren.length === 0);
  };
  const activities = { ...real, closeWork, ...wrap({ ...real, closeWork }) };
  const worker = await Worker.create({
    connection: env.nativeConnection,
    activities,
    taskQueue: settings.taskQueue,
    workflowBundle,
  });
  const stopping = new AbortController();
  const watching = watched && new WatchShare(backend, createWatch(backend)).run(stopping.signal);
  const running = Promise.all([worker.run(), watching]);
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
      /** Says what the watch would of an idle machine, and waits until the lease has had its own look. */
      async suggestIdle(sandbox_uid: string) {
        const countLooks = async () => {
          const { events } = await handle(sandbox_uid).fetchHistory();
          const looks = events.filter(
            (event) => event.activityTaskScheduledEventAttributes?.activityType.name === 'lookAtWork',
          );
          const answered = events.map((event) => Number(event.activityTaskCompletedEventAttributes?.scheduledEventId));
          return looks.filter(({ eventId }) => answered.includes(Number(eventId))).length;
        };
        const looksBefore = await countLooks();
        await handle(sandbox_uid).signal('seems_idle');
        await until(async () => (await countLooks()) > looksBefore);
      },
      machines: () => machinesIn(settings.dataDir),
    });
  } finally {
    await gateway.stop();
    stopping.abort();
    worker.shutdown();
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
