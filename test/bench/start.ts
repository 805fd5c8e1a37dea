import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { freePort } from '../support/ports';
import { until } from '../support/until';
import { startFloorWorker } from './floor';
import { median, report, spread, timed } from './report';
import type { Service } from './service';

const CLOUD_SDK = /node_modules\/(@aws-sdk|@azure|@google-cloud|google-auth-library|modal)\//;

export async function warmStart(service: Service) {
  const [probe, loaded] = [join(service.dir, 'probe.js'), join(service.dir, 'loaded')];
  const list = `require('fs').writeFileSync(${JSON.stringify(loaded)}, Object.keys(require.cache).join('\\n'))`;
  writeFileSync(probe, `if (require('worker_threads').isMainThread) process.on('exit', () => ${list});`);

  const startBare = async () => {
    const [port, ui] = [await freePort(), await freePort()];
    const args = ['server', 'start-dev', '--port', `${port}`, '--ui-port', `${ui}`];
    const server = spawn('temporal', [...args, '--db-filename', join(service.dir, 'bare.db')], { stdio: 'ignore' });
    let stopWorker: () => unknown;
    const ms = await timed(async () => {
      stopWorker = await startFloorWorker(`127.0.0.1:${port}`);
    });
    await stopWorker();
    server.kill();
    await once(server, 'exit');
    return ms;
  };
  const [bare, ours] = [[], []];
  for (let round = 0; round < 6; round++) {
    await service.stop();
    bare.push(await startBare());
    ours.push(await service.start({ NODE_OPTIONS: `--require ${probe}` }));
  }
  // The first round made the databases.
  report.note(`a bare server and worker: ${spread(bare.slice(1))}`);
  report.note(`dev: ${spread(ours.slice(1))}`);
  report.atMost('dev until /readyz ÷ a bare server and worker', median(ours.slice(1)) / median(bare.slice(1)), 3);
  const files = readFileSync(loaded, 'utf8').split('\n');
  report.atMost(
    `files of cloud SDKs among the ${files.length} loaded`,
    files.filter((file) => CLOUD_SDK.test(file)).length,
    0,
  );
}

/** The worst restart: every lease has an almost full history to replay, and all are called at once. */
export async function restart(service: Service) {
  await service.start();
  const uids = (await service.rent(40)).map(({ sandbox_uid }) => sandbox_uid);
  const historyOf = async (uid: string) => (await service.temporal.workflow.getHandle(uid).fetchHistory()).events;
  const fillHistory = async (sandbox_uid: string) => {
    for (let i = 0; i < 50; i++) await service.agent.call('sandbox.extend', { sandbox_uid, seconds: 1 });
  };
  const limit = pLimit(8);
  await Promise.all(uids.map((uid) => limit(fillHistory, uid)));
  report.note(`${uids.length} leases of ${(await historyOf(uids[0])).length} events`);

  await service.stop();
  await service.start();
  const extend = (sandbox_uid: string) => async () =>
    (await service.agent.post('sandbox.extend', { sandbox_uid, seconds: 1, idempotency_key: sandbox_uid })).status ===
    200;
  const times = await Promise.all(uids.map((uid) => timed(() => until(extend(uid), 600_000))));
  report.note(`until sandbox.extend succeeds: first ${Math.round(Math.min(...times))} ms, ${spread(times)}`);
  const events = (await Promise.all(uids.map(historyOf))).flat();
  const START_TO_CLOSE = 1;
  const lost = events.filter((event) => event.workflowTaskTimedOutEventAttributes?.timeoutType === START_TO_CLOSE);
  report.atMost('workflow tasks that ran out of time', lost.length, 0);
}
