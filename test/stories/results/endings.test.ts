import { pauseAfterSave } from '../../../activities/save/periodic';
import { killHost } from '../../../providers/local/host';
import { GATE, secondsBetween, useWorld } from '../../support/story';
import { until } from '../../support/until';
import { blockSaves, download } from './artifacts';

const { rented } = useWorld({ env: { MERV_SWEEP_SECONDS: '5' }, timings: { stallMs: 20_000, saveEveryMs: 1000 } });

const get = ({ agent, sandbox_uid }) => agent.call('sandbox.get', { sandbox_uid });

async function release({ agent, sandbox_uid }, more = {}) {
  await agent.call('sandbox.release', { sandbox_uid });
  await agent.call('sandbox.release', { sandbox_uid, confirm_retained: true, ...more });
}

test.concurrent('a lease that expires with no retain gives its job time for a checkpoint, and is rescued', async () => {
  const { agent, sandbox_uid, start } = await rented({ time_limit: 35 });
  const job = await start(`mkdir -p src/.git src/node_modules src/env .cache
    touch src/.git/a src/node_modules/a src/env/pyvenv.cfg src/.env.local .cache/a data/set src/.config
    ln -s ../data src/data; ln -s .env.local src/settings
    trap 'sleep 12; echo last >checkpoint; exit' TERM; echo ready; ${GATE}`);
  const ended = await agent.waitFor(sandbox_uid, 'terminated');
  expect(ended).toMatchObject({ end_reason: 'expired', detail: null, saved_bytes: 5, saving: null });
  expect(await agent.awaitEnd(job)).toMatchObject({ state: 'cancelled', reason: 'lease_ended' });
  const rescue = await download(agent, ended.rescued_artifact_id);
  expect(rescue).toMatchObject({ status: 'available', names: ['checkpoint', 'src/.config'] });
  expect(Math.round(secondsBetween(ended.terminated_at, rescue.expires_at) / 86_400)).toBe(7);
});

test.concurrent('a confirmed release rescues only if asked, and only what is not in storage and fits', async () => {
  const [plain, empty, asked] = await Promise.all([
    rented(),
    rented(),
    rented({ retain: 'kept' }, { rules: { rescue_mib: 1 } }),
  ]);
  await plain.run('touch file');
  await asked.run('mkdir kept out; echo 1 >kept/a; echo 2 >out/b; echo 3 >small; head -c 2M /dev/zero >large', {
    outputs: 'out',
  });
  await Promise.all([release(plain), release(empty, { rescue: true }), release(asked, { rescue: true })]);
  const end = ({ agent, sandbox_uid }) => agent.waitFor(sandbox_uid, 'terminated');
  expect(await end(plain)).toMatchObject({ rescued_artifact_id: null });
  expect(await end(empty)).toMatchObject({ rescued_artifact_id: null, detail: null });
  const ended = await end(asked);
  expect(ended.detail).toMatch(/Not all was rescued.*"large"/);
  expect(await download(asked.agent, ended.rescued_artifact_id)).toMatchObject({ status: 'partial', names: ['small'] });
  expect(await download(asked.agent, ended.retained_artifact_id)).toMatchObject({ names: ['kept/a'] });
});

test.concurrent('a machine that dies leaves the last save of its outputs and of its retain paths', async () => {
  const box = await rented();
  const { agent, sandbox_uid } = box;
  expect(await agent.call('sandbox.update', { sandbox_uid, retain: './notes/' })).toMatchObject({
    retain: ['notes'],
    retained_artifact_id: null,
  });
  const write = 'mkdir out notes; echo a >notes/a; for n in $(seq 10 35); do echo $n >out/checkpoint-$n; done';
  const { job_id } = await box.start(`${write}; echo ready; ${GATE}`, { outputs: 'out' });
  const unsaved = await box.start(`echo ready; ${GATE}`, { outputs: 'out', save_every_seconds: 0 });
  const saved = (artifact_id: string) => agent.call('artifact.get', { artifact_id });
  await until(async () => (await saved((await agent.call('sandbox.job', { job_id })).artifact_id)).file_count === 26);
  const whileRunning = await until(async () => download(agent, (await get(box)).retained_artifact_id));
  expect(whileRunning).toMatchObject({ status: 'uploading', saved_at: expect.any(String), names: ['notes/a'] });

  await killHost(box.dir);
  const ended = await agent.waitFor(sandbox_uid, 'terminated');
  const job = await agent.call('sandbox.job', { job_id });
  expect([job.status, job.saved_bytes, ended.saved_bytes]).toEqual(['unknown', 26 * 3, 26 * 3 + 2]);
  const outputs = await download(agent, job.artifact_id);
  expect(outputs).toMatchObject({ status: 'partial', error: expect.stringContaining('was lost') });
  expect([outputs.names.length, String(outputs.read('checkpoint-35'))]).toEqual([26, '35\n']);
  expect(await download(agent, ended.retained_artifact_id)).toMatchObject({ status: 'partial', names: ['notes/a'] });
  expect(await agent.call('sandbox.job', { job_id: unsaved.job_id })).toMatchObject({ artifact_id: null });
});

test.concurrent('a store that refuses at a release is waited for, and the snapshot says so', async () => {
  const box = await rented({ retain: 'results', save_every_seconds: 0 });
  await box.run('mkdir results; echo trained >results/model');
  const unblock = blockSaves(box);
  await release(box);
  const waiting = await until(async () => {
    const facts = await get(box);
    return /Waiting for the store/.test(facts.detail) && facts;
  });
  expect(waiting).toMatchObject({ status: 'cleanup_pending', saving: { done_bytes: 0, total_bytes: 8 } });
  unblock();
  const ended = await box.agent.waitFor(box.sandbox_uid, 'terminated');
  expect(ended).toMatchObject({ detail: null, retain_error: null });
  expect(String((await download(box.agent, ended.retained_artifact_id)).read('results/model'))).toBe('trained\n');
});

test.concurrent('a store that never takes a save ends it, with the cause and the true outcome', async () => {
  const box = await rented();
  const { agent, sandbox_uid } = box;
  const unblock = blockSaves(box);
  const job = await agent.call('sandbox.run', { sandbox_uid, command: 'mkdir out; echo a >out/a', outputs: 'out' });
  const read = () => agent.call('sandbox.job', { job_id: job.job_id });
  await until(async () => /Waiting for the store/.test((await read()).detail));
  await release(box);
  const ended = await agent.waitFor(sandbox_uid, 'terminated');
  const cause = expect.stringMatching(/no progress.*Waiting for the store/);
  expect([ended.detail, await read()]).toMatchObject([cause, { state: 'succeeded', detail: cause }]);
  expect(ended.saving).toBeNull();
  unblock();
  const { artifact_id } = await read();
  await until(async () => (await agent.call('artifact.get', { artifact_id })).status === 'failed');
});

test.concurrent("a job's own stop grace holds for a cancel, but not against an operator", async () => {
  const box = await rented();
  const { agent, sandbox_uid } = box;
  const slowToStop = (file: string) => `trap 'sleep 13; touch ${file}; exit' TERM; echo ready; ${GATE}`;
  expect(await agent.refused('sandbox.run', { sandbox_uid, command: 'true', stop_grace_seconds: 541 })).toMatchObject({
    code: 'invalid_input',
  });
  const { job_id } = await box.start(slowToStop('cancelled'), { stop_grace_seconds: 60 });
  await box.start(slowToStop('terminated'), { stop_grace_seconds: 60 });
  await agent.awaitEnd(await agent.call('sandbox.job', { job_id, cancel: true }));
  await agent.operator.call('sandbox.terminate', { sandbox_uid });
  const { rescued_artifact_id } = await agent.waitFor(sandbox_uid, 'terminated');
  expect((await download(agent, rescued_artifact_id)).names).toEqual(['cancelled']);
});

test.concurrent('sandbox.update turns safeguards on and off on a live machine', async () => {
  const box = await rented({ time_limit: 30, retain: 'a', save_every_seconds: 60 });
  const { agent, sandbox_uid } = box;
  const update = (changes) => agent.call('sandbox.update', { sandbox_uid, ...changes });
  const refused = async (changes) => (await agent.refused('sandbox.update', { sandbox_uid, ...changes })).code;
  const updated = await update({ auto_extend: true, clear: ['retain', 'save_every_seconds'] });
  expect([updated.auto_extend, updated.retain, updated.save_every_seconds]).toEqual([true, undefined, undefined]);
  for (const bad of [{ save_every_seconds: 4 }, { retain: '../etc' }, { retain: 'a', clear: 'retain' }])
    expect(await refused(bad)).toBe('invalid_input');

  const job = await box.start(`echo ready; ${GATE}`);
  await until(async () => (await get(box)).time_limit > 30);
  await agent.call('sandbox.extend', { sandbox_uid, seconds: 600 });
  await update({ auto_extend: false, idle_timeout_seconds: 2 });
  box.go();
  expect(await agent.awaitEnd(job)).toMatchObject({ state: 'succeeded' });
  expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'idle' });
  expect(await refused({ auto_extend: true })).toBe('not_running');
});

test.concurrent('on a shared machine, the experiment whose job runs is asked for more time, and pays for it', async () => {
  const price = { settings: { price_usd_per_hour: 3600 } };
  const box = await rented({ experiment_id: 'first', time_limit: 30, auto_extend: true }, price);
  const { agent, sandbox_uid } = box;
  await agent.call('sandbox.attach', { sandbox_uid, experiment_id: 'second' });
  await agent.call('experiment.transition', { experiment_id: 'first', transition: 'complete' });
  await box.start(`echo ready; ${GATE}`, { experiment_id: 'second' });
  await until(async () => (await get(box)).cost_usd > 33);
  const ended = await agent.release(sandbox_uid);
  const cost = async (experiment_id: string) => (await agent.call('experiment.get', { experiment_id })).cost_usd;
  expect(ended.end_reason).toBe('released');
  expect([await cost('first'), await cost('second')]).toEqual([30, expect.closeTo(ended.cost_usd - 30, 4)]);
});

test('saves at the default pace average at most 10 GiB an hour, and a pace that was asked for lifts that', () => {
  const GiB = 2 ** 30;
  expect(pauseAfterSave(undefined, GiB / 2, 300_000)).toBe(300_000);
  expect(pauseAfterSave(undefined, 20 * GiB, 300_000)).toBe(7_200_000);
  expect(pauseAfterSave(5, 20 * GiB, 300_000)).toBe(5000);
});
