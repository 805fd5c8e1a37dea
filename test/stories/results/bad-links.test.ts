import { setTimeout as sleep } from 'node:timers/promises';
import { Link } from '../../chaos/link';
import { fakes } from '../../fakes';
import { timerDueAt } from '../../fakes/guest';
import { freePort } from '../../support/ports';
import { GATE } from '../../support/story';
import { until } from '../../support/until';
import { startWorld } from '../../support/world';
import { download } from './artifacts';

const GRACE_MS = 8000;
const STALL_MS = 25_000;
const SILENCE_MS = 5000;

let world;
/** The second cloud goes down together with its machines, as it would in an outage of our own network. */
let cloud;
let cutOffCloud;
let backstoppedCloud;

beforeAll(async () => {
  [cloud, cutOffCloud] = await Promise.all([fakes.digitalocean().start(), fakes.lambda_labs().start()]);
  backstoppedCloud = await fakes.aws().start();
  const clouds = [cloud, cutOffCloud, backstoppedCloud];
  for (const each of clouds) linkMachines(each, await freePort());
  const timings = { graceMs: GRACE_MS, stallMs: STALL_MS, silenceMs: SILENCE_MS };
  world = await startWorld({ clouds, timings, env: { MERV_SWEEP_SECONDS: '5' } });
});
afterAll(async () => {
  for (const { link } of [...cloud.machines, ...cutOffCloud.machines, ...backstoppedCloud.machines]) link.close();
  await Promise.all([world.stop(), cloud.stop(), cutOffCloud.stop(), backstoppedCloud.stop()]);
});

/** Puts a link before each machine's sshd. Its `delayMs` holds up every packet, which makes a transfer slow. */
function linkMachines(fake, sshdPort: number) {
  const add = fake.add.bind(fake);
  fake.add = (fields) => {
    const machine = add({ ...fields, boot: { ...fields.boot, port: sshdPort } });
    machine.link = new Link(machine.host, machine.port, sshdPort, () => {
      if (machine.delayMs) machine.link.stall(machine.delayMs);
    });
    return machine;
  };
}

async function rent(at, input, rules = {}) {
  const agent = await world.agent({ cloud: at, rules });
  const facts = await agent.rent({ instance_type: at.offer.instance_type, ...input });
  const { sandbox_uid } = facts;
  const machine = at.machines.find(({ name }) => name.includes(sandbox_uid.slice('sbx_'.length)));
  return {
    agent,
    facts,
    sandbox_uid,
    machine,
    get: () => agent.call('sandbox.get', { sandbox_uid }),
    ended: () => agent.waitFor(sandbox_uid, 'terminated'),
    async start(command: string, more = {}) {
      const { job_id } = await agent.call('sandbox.run', { sandbox_uid, command, ...more });
      return agent.call('sandbox.job', { job_id, after: 'at-queued', wait_seconds: 30 });
    },
  };
}

/** A lease that expires with more to retain than its slow link can carry within the grace. */
async function expiringOnSlowLink(at = cloud) {
  const box = await rent(at, { time_limit: 30, retain: 'results', save_every_seconds: 0 });
  await box.agent.run(box.sandbox_uid, 'mkdir results; echo 0.9 >results/metrics.json; truncate -s 100M results/model');
  box.machine.delayMs = 200;
  return box;
}

test.concurrent('a save that is making progress holds its machine past the grace, also against the sweep', async () => {
  const box = await expiringOnSlowLink(backstoppedCloud);
  await sleep(Date.parse(box.facts.expires_at) + 2 * GRACE_MS - Date.now());
  expect(await box.get()).toMatchObject({
    status: 'cleanup_pending',
    expires_at: box.facts.expires_at,
    saving: { done_bytes: expect.any(Number), total_bytes: 100 * 2 ** 20 + 4 },
  });
  await until(async () => {
    const movedTo = Date.parse((await box.get()).backstop_at);
    expect(movedTo).toBeGreaterThan(Date.parse(box.facts.backstop_at) + GRACE_MS);
    expect(timerDueAt(box.machine)).toBeGreaterThanOrEqual(movedTo);
  });
  box.machine.delayMs = 0;
  const { retained_artifact_id, retain_error } = await box.ended();
  expect(retain_error).toBeNull();
  expect(await box.agent.call('artifact.get', { artifact_id: retained_artifact_id })).toMatchObject({ file_count: 2 });
});

test.concurrent.each([
  ['max_save_seconds', { max_save_seconds: 5 }],
  ['daily_limit_usd', { daily_limit_usd: 0 }],
])('a hold ends at %s, and the files that were finished are kept', async (limit, rules) => {
  const box = await expiringOnSlowLink();
  await until(async () => (await box.get()).saving?.done_bytes > 0, 90_000);
  await box.agent.operator.call('project.update', rules);
  const ended = await box.ended();
  expect(ended.retain_error).toMatch(new RegExp(`${limit}.*results/model`));
  const artifact = await download(box.agent, ended.retained_artifact_id);
  expect(artifact).toMatchObject({ status: 'partial', names: ['results/metrics.json'] });
});

test.concurrent('a copy that starts over for ever is given up, and no longer extends its lease', async () => {
  const box = await rent(cloud, { time_limit: 30, auto_extend: true }, { rescue_mib: 0 });
  const { agent, sandbox_uid, machine } = box;
  await agent.run(sandbox_uid, 'truncate -s 60M model');
  await agent.awaitEnd((await agent.call('storage.submit', { sandbox_uid, path: 'model', kind: 'model' })).job);
  machine.delayMs = 100;
  const { job } = await agent.call('storage.fetch', { sandbox_uid, name: 'model', path: 'again' });
  const cutter = setInterval(() => machine.link.cut(), 2500);
  const failed = await agent.awaitEnd(job).finally(() => clearInterval(cutter));
  expect(failed).toMatchObject({ state: 'failed', detail: expect.stringContaining('no progress') });
  expect(await box.ended()).toMatchObject({ end_reason: 'expired' });
});

test.concurrent('a machine that is silent while its cloud answers is not extended for long', async () => {
  const box = await rent(cloud, { time_limit: 30, auto_extend: true });
  const job = await box.start(GATE);
  box.machine.link.cut(600_000);
  expect(await box.ended()).toMatchObject({ end_reason: 'expired' });
  expect(await box.agent.awaitEnd(job)).toMatchObject({ status: 'unknown' });
});

test.concurrent('an outage of our own network stops no extension, and skips neither retain nor the rescue', async () => {
  const [busy, ending] = await Promise.all([
    rent(cutOffCloud, { time_limit: 25, auto_extend: true }),
    rent(cutOffCloud, { time_limit: 25, retain: 'results' }),
  ]);
  const job = await busy.start(GATE);
  await ending.agent.run(ending.sandbox_uid, 'mkdir results out; touch results/model other');
  const stopped = await ending.start(`trap 'touch out/checkpoint; exit' TERM; ${GATE}`, { outputs: 'out' });

  const backAt = Date.parse(ending.facts.expires_at) + STALL_MS + GRACE_MS;
  cutOffCloud.fail('all', 'reset');
  for (const { machine } of [busy, ending]) machine.link.cut(backAt - Date.now());
  await sleep(backAt - 1000 - Date.now());
  expect(await ending.get()).toMatchObject({ phase: 'stopping_jobs', detail: expect.stringContaining('Neither') });
  await sleep(backAt - Date.now());
  cutOffCloud.recover();

  const ended = await ending.ended();
  expect(ended).toMatchObject({ retain_error: null, detail: null });
  expect((await download(ending.agent, ended.retained_artifact_id)).names).toEqual(['results/model']);
  expect((await download(ending.agent, ended.rescued_artifact_id)).names).toEqual(['other']);
  const { artifact_id } = await ending.agent.awaitEnd(stopped);
  expect(await download(ending.agent, artifact_id)).toMatchObject({ status: 'available', names: ['checkpoint'] });
  await busy.agent.run(busy.sandbox_uid, 'touch go');
  expect(await busy.agent.awaitEnd(job)).toMatchObject({ state: 'succeeded' });
});
