import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MiB } from '../../contract/limits';
import { Caller } from '../support/agent';
import { startPostgres } from '../support/backends';
import { freePort } from '../support/ports';
import { GATE, machineOf } from '../support/story';
import { until } from '../support/until';
import { MAIN, startWorld } from '../support/world';
import { metrics, readyz, surfaces } from './support';

let postgres;
let world;
let agent;
let sandbox_uid;

beforeAll(async () => {
  postgres = await startPostgres();
  world = await startWorld({ env: { MERV_DATABASE_URL: postgres.url } });
  agent = await world.agent();
  ({ sandbox_uid } = await agent.rent());
});
beforeEach(() => until(async () => (await readyz(world.url)).ok));
afterAll(async () => {
  await world?.stop();
  await postgres?.stop();
});

/** Asks for a job on each surface during an outage. Gives the calls that are said to be safe to repeat. */
function askDuringOutage(file: string) {
  return Promise.all(
    Object.entries(surfaces).map(async ([surface, send]) => {
      const input = { sandbox_uid, command: `echo ${surface} >>${file}` };
      const { error } = await send(world.url, agent.key, 'sandbox.run', input);
      const tool = surface === 'MCP' ? 'sandbox_run' : 'sandbox.run';
      const retry = { tool, arguments: { ...input, idempotency_key: expect.any(String) } };
      expect(error).toMatchObject({ code: 'unavailable', details: { retry } });
      return error.details.retry;
    }),
  );
}

async function expectEachRunsOnce(retries, file: string) {
  await until(async () => (await readyz(world.url)).ok);
  for (const retry of [...retries, ...retries]) {
    const job = await until(() => agent.call(retry.tool, retry.arguments));
    expect((await agent.awaitEnd(job)).state).toBe('succeeded');
  }
  expect(await agent.log((await agent.run(sandbox_uid, `sort ${file}`)).job_id)).toBe('HTTP\nMCP\n');
}

test('with the database down, calls are unavailable, and their retries run once when it is back', async () => {
  await postgres.kill();
  await until(async () => !(await readyz(world.url)).store);
  expect(await readyz(world.url)).toMatchObject({
    status: 503,
    temporal: true,
    problems: ['The database does not answer.'],
  });
  const retries = await askDuringOutage('database');
  const figures = await metrics(world);
  expect(figures.merv_store_up).toBe(0);
  expect(figures).not.toHaveProperty('merv_usd_per_hour');

  await postgres.restart();
  await expectEachRunsOnce(retries, 'database');
  expect(await metrics(world)).toMatchObject({ merv_store_up: 1, merv_usd_per_hour: 0 });
});

test('with Temporal down, reads go on, calls are unavailable, and their retries run once when it is back', async () => {
  await world.kill('temporal');
  const [retries, ready, facts] = await Promise.all([
    askDuringOutage('temporal'),
    readyz(world.url),
    agent.call('sandbox.get', { sandbox_uid }),
  ]);
  expect(ready).toMatchObject({ status: 503, store: true, problems: ['Temporal does not answer.'] });
  expect(facts).toMatchObject({ status: 'running', stale: true });

  await world.start('temporal');
  await expectEachRunsOnce(retries, 'temporal');
});

test('with the disk full, writes are unavailable, and work again once there is room', async () => {
  const [dir, port] = [mkdtempSync(join(world.dir, 'disk')), await freePort()];
  const url = `http://127.0.0.1:${port}`;
  const onSmallDisk = [
    '--map-root-user',
    '--mount',
    'sh',
    '-c',
    'mount -t tmpfs -o size=8m disk "$0" && exec "$@"',
    dir,
  ];
  const env = { ...world.env, MERV_DATABASE_URL: '', MERV_DATA_DIR: dir, MERV_PORT: String(port) };
  const gateway = spawn('unshare', [...onSmallDisk, process.execPath, MAIN, 'gateway'], { env, stdio: 'ignore' });
  const exited = once(gateway, 'exit');
  try {
    await until(async () => (await readyz(url)).ok);
    const { api_key } = await new Caller(url, world.adminKey).call('project.create', { name: 'small' });
    const caller = new Caller(url, api_key);
    const filler = `/proc/${gateway.pid}/root${dir}/filler`;
    expect(() => writeFileSync(filler, Buffer.alloc(8 * MiB))).toThrow('ENOSPC');

    const refusal = await caller.refused('sandbox.request', { public_key: agent.publicKey, experiment_id: 'e' });
    expect(refusal).toMatchObject({ status: 503, code: 'unavailable' });
    expect(await readyz(url)).toMatchObject({
      status: 503,
      store: false,
      problems: ["The data folder's disk is full."],
    });
    expect((await caller.call('sandbox.list')).sandboxes).toEqual([]);

    rmSync(filler);
    expect((await caller.follow({ next: refusal.details.retry })).status).toBe('needs_selection');
    expect((await readyz(url)).status).toBe(200);
  } finally {
    gateway.kill('SIGKILL');
    await exited;
  }
});

describe('with the blob folder out of order', () => {
  const SAVES = 'mkdir -p out; echo weights > out/model; echo trained';
  const blobs = () => join(world.dataDir, 'blobs');
  const takeAway = () => renameSync(blobs(), `${blobs()}.away`);
  function putBack() {
    rmSync(blobs(), { recursive: true, force: true });
    renameSync(`${blobs()}.away`, blobs());
  }
  const statusOf = async ({ artifact_id }) => (await agent.call('artifact.get', { artifact_id })).status;

  test('while it takes no writes, /readyz says so, a job ends without its log, and outputs wait for it', async () => {
    takeAway();
    // As when its disk is not mounted. Taking its write permission away would not stop root.
    symlinkSync(join(world.dir, 'unmounted/blobs'), blobs());
    expect(await readyz(world.url)).toMatchObject({
      status: 503,
      store: false,
      problems: [expect.stringContaining('could not write logs and files')],
    });
    const saving = await agent.call('sandbox.run', { sandbox_uid, command: 'mkdir own; touch own/a', outputs: 'own' });
    expect(await agent.run(sandbox_uid, 'echo lost; exit 3')).toMatchObject({
      state: 'failed',
      exit_code: 3,
      detail: expect.stringMatching(/Not all of its logs could be stored. The store could not/),
    });
    expect(await agent.call('sandbox.job', { job_id: saving.job_id })).toMatchObject({ state: 'running' });

    putBack();
    expect(await statusOf(await agent.awaitEnd(saving))).toBe('available');
  });

  test('while it is gone, what it held is not available, and the same files can be saved anew', async () => {
    const first = await agent.run(sandbox_uid, SAVES, { outputs: 'out' });
    const { object, job } = await agent.call('storage.submit', { sandbox_uid, path: 'out/model', kind: 'model' });
    await agent.awaitEnd(job);
    takeAway();
    expect(await agent.call('artifact.get', { artifact_id: first.artifact_id })).toMatchObject({
      status: 'failed',
      error: expect.stringContaining('gone from the store'),
      download_url: null,
    });
    expect((await agent.call('storage.find')).objects).toMatchObject([{ id: object.id, status: 'failed' }]);
    expect((await readyz(world.url)).warnings).toEqual([expect.stringContaining('lacks files')]);
    expect(await statusOf(await agent.run(sandbox_uid, 'true', { outputs: 'out' }))).toBe('available');

    putBack();
    expect(await statusOf(first)).toBe('available');
    expect((await readyz(world.url)).warnings).toEqual([]);
  });
});

test('a worker exits 0 on SIGTERM, and the next one reports the job that ended meanwhile', async () => {
  const { start, go } = machineOf(world, agent, { sandbox_uid });
  const job = await start(`echo ready; ${GATE}; exit 3`);
  const { worker } = world.processes;
  const exited = once(worker, 'exit');
  worker.kill('SIGTERM');
  expect(await exited).toEqual([0, null]);
  go();
  await world.start('worker');
  expect(await agent.awaitEnd(job)).toMatchObject({ state: 'failed', exit_code: 3 });
  expect(await agent.log(job.job_id)).toBe('ready\n');
});

test('SIGTERM answers every open wait, and the gateway exits 0', async () => {
  const { job_id, wait_url } = await agent.call('sandbox.run', { sandbox_uid, command: 'sleep 3000' });
  const waits = Object.values(surfaces).map((send) =>
    send(world.url, agent.key, 'sandbox.job', { job_id, wait_seconds: 30 }),
  );
  const watcher = fetch(wait_url).then((response) => response.text());
  await until(async () => (await metrics(world)).merv_held_calls === 3);

  const { gateway } = world.processes;
  const exited = once(gateway, 'exit');
  gateway.kill('SIGTERM');
  for (const reply of await Promise.all(waits))
    expect(reply).toMatchObject({ status: 'running', next: { arguments: { job_id } } });
  expect(await watcher).toContain(`\nMERV_RUNS_WAIT still_running ${job_id}\n`);
  expect(await exited).toEqual([0, null]);
  await world.start('gateway');
});
