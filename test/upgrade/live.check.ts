// The last release is killed in the middle of its work, and this build takes over its data folder.
// Each test owns the machines that it acts on, so that it passes alone and in any order.
import { setTimeout as sleep } from 'node:timers/promises';
import { fakes } from '../fakes';
import { sh } from '../support/agent';
import { GATE, machineOf, outcome, sha256 } from '../support/story';
import { until } from '../support/until';
import { CURRENT_BUILD, startWorld, type World } from '../support/world';
import { buildLastRelease } from './release-build';

const SECRET = 'MARKER-a-secret';
const MASKED = '*'.repeat(SECRET.length);
const SUCCEEDED = ['succeeded', 'finished', 0, 'exit'];
/** Long enough to boot and start a job before the kill, and short enough to wait for after it. */
const SOON_SECONDS = 60;

const bootingCloud = fakes.digitalocean();
const refusingCloud = fakes.lambda_labs();
let world: World;
let agent;
/** What the last release left behind, by the name of its scene. */
let left;

jest.setTimeout(300_000);

beforeAll(async () => {
  const build = buildLastRelease();
  const clouds = await Promise.all([bootingCloud.start(), refusingCloud.start()]);
  // The last release refuses a timing that it does not know.
  world = await startWorld({ build, clouds, timings: { stallMs: undefined } });
  agent = await world.agent();
  await agent.operator.call('secret.set', { name: 'TOKEN', value: SECRET });

  left = await leaveAll({ stored, working, offline, cancelling, idling, booting, refused });
  // These run against the clock, so they come last.
  Object.assign(left, await leaveAll({ timed, extended, selfExtending, expiring }));
  const { sandboxes } = await agent.call('sandbox.list');
  expect(sandboxes.filter(({ status }) => status !== 'running')).toEqual([]);
  expect(await agent.call('sandbox.job', { job_id: left.timed.job.job_id })).toMatchObject({ state: 'running' });

  // One cancel is under way when the worker dies. The other is confirmed to its caller, but no worker has heard it.
  await cancel(left.cancelling.heard);
  await world.kill('worker');
  await cancel(left.cancelling.unheard);
  await world.kill('gateway', 'temporal');

  left.offline.go();
  await left.offline.appears('done');

  world.build = CURRENT_BUILD;
  await world.start('temporal', 'worker', 'gateway');
}, 1_800_000);

afterAll(async () => {
  try {
    if (world?.build !== CURRENT_BUILD) return;
    expect((await world.histories()) + world.logs()).not.toContain(SECRET);
    expect(await sh(`grep -rlF ${SECRET} blobs merv.db*`, { cwd: world.dataDir })).toMatchObject({ stdout: '' });
  } finally {
    await world?.stop();
    await Promise.all([bootingCloud.stop(), refusingCloud.stop()]);
  }
});

async function leaveAll(scenes: Record<string, () => Promise<unknown>>) {
  const entries = Object.entries(scenes).map(async ([name, leave]) => [name, await leave()]);
  return Object.fromEntries(await Promise.all(entries));
}

const rent = async (input = {}) => machineOf(world, agent, await agent.rent(input));
const get = ({ sandbox_uid }, caller = agent) => caller.call('sandbox.get', { sandbox_uid });
const cancel = ({ job_id }) => agent.call('sandbox.job', { job_id, cancel: true });
const sleepPast = (time: string) => sleep(Math.max(0, Date.parse(time) + 2000 - Date.now()));

/** A command that notes each of its starts in the file `NAME.starts`, and then waits for its machine's `go`. */
const gated = (name: string) => `echo started >>${name}.starts; echo ready; ${GATE}`;

function expectOneStart(machine, ...names: string[]) {
  for (const name of names) expect([name, machine.read(`${name}.starts`)]).toEqual([name, 'started\n']);
}

async function download(url: string) {
  const response = await fetch(url);
  expect(response.status).toBe(200);
  return Buffer.from(await response.arrayBuffer());
}

/** The text of one file of an artifact. */
async function readFromArtifact(artifact_id: string, path: string) {
  const { download_url } = await agent.call('artifact.get', { artifact_id });
  return (await sh(`curl -fsS '${download_url}' | tar -xzO --wildcards '*${path}'`)).stdout;
}

async function stored() {
  const machine = await rent();
  const { sandbox_uid } = machine;
  const job = await machine.run('mkdir out; head -c 1M /dev/urandom >out/model; echo made', { outputs: 'out' });
  const artifact = await agent.call('artifact.get', { artifact_id: job.artifact_id });
  await agent.awaitEnd((await agent.call('storage.submit', { sandbox_uid, path: 'out/model', kind: 'model' })).job);
  const { object } = await agent.call('storage.find', { name: 'model' });
  return { ...machine, job, artifact, object };
}

test.concurrent('what was stored downloads with the same hash, also by a URL that the last release signed', async () => {
  const { sandbox_uid, job, artifact, object, run } = left.stored;
  const now = await agent.call('artifact.get', { artifact_id: artifact.artifact_id });
  expect(now).toMatchObject({ status: 'available', sha256: artifact.sha256, size_bytes: artifact.size_bytes });
  for (const url of [artifact.download_url, now.download_url])
    expect(sha256(await download(url))).toBe(artifact.sha256);
  expect(await agent.log(job.job_id)).toBe('made\n');

  const found = await agent.call('storage.find', { name: 'model' });
  expect(sha256(await download(found.download_url))).toBe(object.content_sha256);
  await agent.awaitEnd((await agent.call('storage.fetch', { sandbox_uid, name: 'model', path: 'again' })).job);
  expect(await run('cmp again out/model')).toMatchObject({ state: 'succeeded' });
  expect(await agent.release(sandbox_uid)).toMatchObject({ end_reason: 'released' });
});

async function working() {
  const machine = await rent({ experiment_id: 'upgrade' });
  const withSecret = await machine.start(`echo "$TOKEN"; ${gated('secret')}; echo "$TOKEN"`, { secrets: ['TOKEN'] });
  const withOutputs = await machine.start(`${gated('outputs')}; mkdir out; echo trained >out/model`, {
    outputs: 'out',
  });
  await agent.ssh(machine.facts, `merv_run launch -- sh -c '${gated('launch')}; echo last; exit 3'`);
  return { ...machine, withSecret, withOutputs, launch: await machine.launched('launch') };
}

test.concurrent('running jobs end truly and once, with a secret masked and outputs kept, and new jobs run', async () => {
  const machine = left.working;
  const { sandbox_uid, withSecret, withOutputs, launch } = machine;
  expect(await machine.run('echo "new $TOKEN"', { secrets: ['TOKEN'] })).toMatchObject({
    state: 'succeeded',
    stdout_tail: `new ${MASKED}\n`,
  });
  const { runs } = await agent.call('sandbox.runs', { sandbox_uid });
  expect(runs.map(({ state }) => state)).toEqual(['succeeded', 'running', 'running', 'running']);

  machine.go();
  expect(outcome(await agent.awaitEnd(withSecret))).toEqual(SUCCEEDED);
  expect(await agent.log(withSecret.job_id)).toBe(`${MASKED}\nready\n${MASKED}\n`);
  const captured = await agent.awaitEnd(withOutputs);
  expect(outcome(captured)).toEqual(SUCCEEDED);
  expect(await readFromArtifact(captured.artifact_id, 'model')).toBe('trained\n');
  expect(await (await fetch(launch.wait_url)).text()).toContain('done launch status=finished exit_code=3\n');
  expect(await agent.log(launch.job_id)).toBe('ready\nlast\n');
  expectOneStart(machine, 'secret', 'outputs', 'launch');

  // The certificate is the one that the last release issued.
  expect(await agent.ssh(machine.facts, 'merv_run later -- echo after')).toMatchObject({ code: 0 });
  expect(outcome(await agent.awaitEnd(await machine.launched('later')))).toEqual(SUCCEEDED);
  expect(await agent.release(sandbox_uid)).toMatchObject({ end_reason: 'released', experiment_id: 'upgrade' });
});

async function offline() {
  const machine = await rent();
  return { ...machine, job: await machine.start(`${gated('job')}; echo unheard; touch done; exit 6`) };
}

test.concurrent('a job that ended while the service was off has its exit code and its whole log', async () => {
  const { job } = left.offline;
  expect(outcome(await agent.awaitEnd(job))).toEqual(['failed', 'finished', 6, 'exit']);
  expect(await agent.log(job.job_id)).toBe('ready\nunheard\n');
  expectOneStart(left.offline, 'job');
});

async function timed() {
  const machine = await rent();
  return { ...machine, job: await machine.start(gated('job'), { timeout_seconds: SOON_SECONDS }) };
}

test.concurrent('a job is stopped at its timeout, and not before', async () => {
  const ended = await agent.awaitEnd(left.timed.job);
  expect(outcome(ended)).toEqual(['timed_out', 'finished', 124, 'timeout']);
  expect(Date.parse(ended.finished_at) - Date.parse(ended.created_at)).toBeGreaterThan((SOON_SECONDS - 1) * 1000);
  expectOneStart(left.timed, 'job');
});

async function cancelling() {
  const machine = await rent();
  const heard = await machine.start(`trap '' TERM; ${gated('heard')}`);
  return { ...machine, heard, unheard: await machine.start(gated('unheard')) };
}

test.concurrent('a confirmed cancel holds, whether or not a worker had heard of it', async () => {
  for (const job of [left.cancelling.heard, left.cancelling.unheard]) {
    expect(outcome(await agent.awaitEnd(job))).toEqual(['cancelled', 'finished', expect.any(Number), 'cancel']);
  }
  expectOneStart(left.cancelling, 'heard', 'unheard');
});

async function extended() {
  const machine = await rent({ time_limit: SOON_SECONDS });
  const call = { sandbox_uid: machine.sandbox_uid, seconds: 3600, idempotency_key: 'once' };
  return { ...machine, call, reply: await agent.call('sandbox.extend', call) };
}

test.concurrent('a confirmed extension holds, and counts once', async () => {
  const { facts, call, reply, sandbox_uid } = left.extended;
  const held = { expires_at: reply.expires_at, time_limit: SOON_SECONDS + 3600 };
  expect(await agent.call('sandbox.extend', call)).toMatchObject(held);
  await sleepPast(facts.expires_at);
  expect(await get(left.extended)).toMatchObject({ status: 'running', ...held });
  const again = await agent.call('sandbox.extend', { sandbox_uid, seconds: 60 });
  expect(again.time_limit).toBe(held.time_limit + 60);
});

async function selfExtending() {
  const machine = await rent({ time_limit: SOON_SECONDS, auto_extend: true });
  return { ...machine, job: await machine.start(gated('job')) };
}

test.concurrent('a lease with auto_extend outlasts its expiry while its job runs, and then expires', async () => {
  const machine = left.selfExtending;
  await sleepPast(machine.facts.expires_at);
  await until(async () => Date.parse((await get(machine)).expires_at) > Date.now());
  expect(await get(machine)).toMatchObject({ status: 'running' });
  expectOneStart(machine, 'job');
  machine.go();
  expect(outcome(await agent.awaitEnd(machine.job))).toEqual(SUCCEEDED);
  expect(await agent.waitFor(machine.sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'expired' });
});

async function expiring() {
  const machine = await rent({ time_limit: SOON_SECONDS, retain: ['results'] });
  return { ...machine, job: await machine.start(`mkdir results; echo kept >results/model; ${gated('job')}`) };
}

test.concurrent('a lease expires when it was due to, stops its job and keeps its retain paths', async () => {
  const { sandbox_uid, facts, job } = left.expiring;
  const ended = await agent.waitFor(sandbox_uid, 'terminated');
  expect(ended).toMatchObject({ end_reason: 'expired', expires_at: facts.expires_at, retain_error: null });
  expect(Date.parse(ended.terminated_at)).toBeGreaterThanOrEqual(Date.parse(facts.expires_at));
  expect(await readFromArtifact(ended.retained_artifact_id, 'results/model')).toBe('kept\n');
  expect(outcome(await agent.awaitEnd(job))).toEqual(['cancelled', 'lost', null, 'lease_ended']);
  expect(world.machineDir(sandbox_uid)).toBeUndefined();
});

async function idling() {
  const machine = await rent({ idle_timeout_seconds: 20 });
  return { ...machine, job: await machine.start(gated('job')) };
}

test.concurrent('a lease with an idle timeout stays while its job runs, and then ends as idle', async () => {
  const machine = left.idling;
  await sleep(25_000);
  expect(await get(machine)).toMatchObject({ status: 'running' });
  expectOneStart(machine, 'job');
  machine.go();
  expect(outcome(await agent.awaitEnd(machine.job))).toEqual(SUCCEEDED);
  expect(await agent.waitFor(machine.sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'idle' });
});

async function booting() {
  const renter = await world.agent({ cloud: bootingCloud });
  bootingCloud.holdBoots = true;
  const { sandbox_uid } = await renter.request({ instance_type: bootingCloud.offer.instance_type });
  await until(async () => (await get({ sandbox_uid }, renter)).phase === 'booting');
  return { renter, sandbox_uid };
}

test.concurrent('a machine that was booting comes up and runs a job, and no second one is ordered', async () => {
  const { renter, sandbox_uid } = left.booting;
  expect(await get(left.booting, renter)).toMatchObject({ status: 'provisioning' });
  bootingCloud.finishBoots();
  await renter.waitFor(sandbox_uid, 'running');
  expect(outcome(await renter.run(sandbox_uid, 'true'))).toEqual(SUCCEEDED);
  expect(await renter.release(sandbox_uid)).toMatchObject({ end_reason: 'released' });
  expect(bootingCloud.machines).toHaveLength(1);
  expect(bootingCloud.holdings()).toEqual([]);
});

async function refused() {
  const renter = await world.agent({ cloud: refusingCloud });
  const { sandbox_uid } = await renter.rent({ instance_type: refusingCloud.offer.instance_type });
  refusingCloud.fail('delete', '500');
  await renter.follow(await renter.call('sandbox.release', { sandbox_uid }));
  await until(async () => (await get({ sandbox_uid }, renter)).phase === 'deletion_stuck');
  return { renter, sandbox_uid, cost_usd: (await get({ sandbox_uid }, renter)).cost_usd };
}

test.concurrent('a deletion that was being refused is still tried and costed, until the cloud takes it', async () => {
  const { renter, sandbox_uid, cost_usd } = left.refused;
  const deletes = () => refusingCloud.calls.filter(({ op }) => op === 'delete').length;
  const deletesSoFar = deletes();
  await until(() => deletes() >= deletesSoFar + 2);
  const pending = await get(left.refused, renter);
  expect(pending).toMatchObject({ status: 'cleanup_pending', end_reason: 'released' });
  expect(pending.cost_usd).toBeGreaterThan(cost_usd);

  refusingCloud.recover();
  expect(await renter.waitFor(sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'released', written_off: false });
  expect(refusingCloud.holdings()).toEqual([]);
});
