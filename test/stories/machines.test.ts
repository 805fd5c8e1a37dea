import { readFileSync } from 'node:fs';
import { FakeLambda } from '../fakes/lambda_labs';
import { Caller, sh } from '../support/agent';
import { GATE, machineOf, outcome, secondsBetween, useWorld } from '../support/story';
import { until } from '../support/until';

const cloud = new FakeLambda();
beforeAll(() => cloud.start());
const { world, rented } = useWorld({ clouds: [cloud] });
afterAll(() => cloud.stop());

const SNAPSHOT = `sandbox_uid status phase detail end_reason experiment_id active_experiment_ids provider instance_type
  region gpu gpu_count gpu_memory gpus_seen cpu memory disk_gb price_usd_per_hour cost_usd time_limit requested_at
  ordered_at updated_at expires_at backstop_at terminated_at reachable workdir experiment_dir dataset_dir`.split(/\s+/);

const fingerprintOf = async ({ keyPath }) => (await sh(`ssh-keygen -lf '${keyPath}.pub'`)).stdout.split(' ')[1];
const uids = (list) => list.map(({ sandbox_uid }) => sandbox_uid);

test.concurrent('bad input names its field and its way out, and rents nothing', async () => {
  const agent = await (await world()).agent();
  const request = (input) =>
    agent.refused('sandbox.request', { public_key: agent.publicKey, instance_type: 'local', ...input });
  const privateKey = readFileSync(agent.keyPath, 'utf8');
  for (const [input, message] of [
    [{ public_key: privateKey }, /public_key.*private key/i],
    [{ public_key: '~/.ssh/id_ed25519.pub' }, /public_key.*path/i],
    [{ public_key: agent.publicKey + agent.publicKey }, /public_key.*(two|one|several|2)/i],
    [{ time_limit: 9 }, /time_limit.*10/],
    [{ time_limit: 'soon' }, /time_limit/],
    [{ timelimit: 60 }, /timelimit.*Did you mean time_limit/],
    [{ gpuCount: 1 }, /Did you mean gpu_count/],
    [{ 'GPU-memory': 1 }, /Did you mean gpu_memory/],
    [{ gpu_mem: 1 }, /Did you mean gpu_memory/],
    [{ ssh_key: 'key' }, /Did you mean public_key/],
    [{ memory: '1GB' }, /memory in MiB/],
    [{ experiment_id: 'x'.repeat(129) }, /experiment_id.*128/],
  ]) {
    const error = await request(input);
    expect(error).toMatchObject({ status: 400, code: 'invalid_input', message: expect.stringMatching(message) });
    expect(JSON.stringify(error)).not.toContain(privateKey.split('\n')[3]);
  }
  const nearest = [{ instance_type: 'local' }];
  expect(await request({ instance_type: 'locl' })).toMatchObject({
    status: 400,
    code: 'unknown_offer',
    details: { nearest },
  });
  expect(await agent.request({ instance_type: null })).toMatchObject({ status: 'needs_selection', options: nearest });
  expect(await agent.call('sandbox_options', { provider: ' LOCAL ', cpu: '1' })).toMatchObject({
    options: [{ provider: 'local', available: true, price_usd_per_hour: 0, gpu: null }],
    total: 1,
    errors: [],
  });
  expect(await agent.call('sandbox.options', { gpu: 'h100' })).toMatchObject({ options: [], total: 0 });
  expect(await agent.call('sandbox.get', { experiment_id: 'new' })).toMatchObject({ status: 'none' });
  expect(await agent.refused('sandbox.get')).toMatchObject({ status: 400 });
  expect(await agent.refused('sandbox.get', { sandbox_uid: 'sbx_none' })).toMatchObject({ status: 404 });
  expect(await agent.refused('sandbox.list', { project_id: 'other' })).toMatchObject({ status: 403 });
  expect(await agent.refused('sandbox.terminate', { all: true })).toMatchObject({ status: 403, code: 'forbidden' });
  expect(await new Caller(agent.url, 'mk_wrong').refused('sandbox.list')).toMatchObject({ status: 401 });
  expect(await agent.call('sandbox.list', { project_id: agent.projectId })).toEqual({ sandboxes: [], next_page: null });
});

test.concurrent("racing requests share an experiment's machine, and only `additional` rents another", async () => {
  const agent = await (await world()).agent();
  const experiment_id = 'race: "one" / 模型';
  const replies = await Promise.all(Array.from({ length: 8 }, () => agent.request({ experiment_id })));
  const rentals = replies.filter(({ reused }) => !reused);
  expect(rentals).toMatchObject([{ status: 'provisioning', next: { tool: 'sandbox.get' } }]);
  const [{ sandbox_uid, ...receipt }] = rentals;
  expect(Object.keys(receipt).sort().join(' ')).toBe(
    'detail expires_at hint instance_type market next phase poll_after_seconds price_usd_per_hour provider reused status',
  );
  expect(new Set(uids(replies))).toEqual(new Set([sandbox_uid]));
  expect(await agent.follow(receipt)).toMatchObject({ sandbox_uid });

  const facts = await agent.waitFor(sandbox_uid, 'running');
  expect(Object.keys(facts)).toEqual(expect.arrayContaining(SNAPSHOT));
  expect(facts).toMatchObject({ experiment_id, end_reason: null, reachable: true, time_limit: 3600 });
  expect(secondsBetween(facts.ordered_at, facts.expires_at)).toBe(3600);
  expect(await agent.request({ experiment_id, time_limit: 60, gpu: 'H100', additional: 'false' })).toMatchObject({
    sandbox_uid,
    reused: true,
    expires_at: facts.expires_at,
    hint: expect.stringMatching(/Not applied: gpu, time_limit/),
  });

  const second = await agent.rent({ experiment_id, additional: 'True', instance_type: ' Local ', time_limit: '600' });
  expect(second.time_limit).toBe(600);
  expect(await agent.call('sandbox.get', { experiment_id, wait_seconds: 999 })).toMatchObject({ sandbox_uid });
  const first = await agent.call('sandbox.list', { limit: '1', status: ' Running' });
  const last = await agent.call('sandbox.list', { limit: 1, page: first.next_page });
  expect(uids([...first.sandboxes, ...last.sandboxes])).toEqual([second.sandbox_uid, sandbox_uid]);
  expect(last.next_page).toBeNull();

  const asked = await agent.call('sandbox.release', { experiment_id });
  expect(uids(asked.pending_release)).toEqual([sandbox_uid, second.sandbox_uid]);
  expect((await agent.follow(asked)).sandboxes).toHaveLength(2);
  await Promise.all([sandbox_uid, second.sandbox_uid].map((uid) => agent.waitFor(uid, 'terminated')));
  expect(await agent.call('sandbox.get', { experiment_id })).toMatchObject({ sandbox_uid: second.sandbox_uid });
  expect(await agent.call('sandbox.release', { experiment_id })).toMatchObject({ released: true });
});

test.concurrent('a repeated request, run or extend does nothing more, also after release', async () => {
  const service = await world();
  const agent = await service.agent({ rules: { max_lifetime_seconds: 7200 } });
  const idempotency_key = 'one key for all three';
  const request = { public_key: agent.publicKey, instance_type: 'local', idempotency_key };
  expect(await agent.refused('sandbox.request', { ...request, instance_type: 'x' })).toMatchObject({ status: 400 });
  const thrice = (tool, input) => Promise.all([1, 2, 3].map(() => agent.call(tool, input)));
  const [sandbox_uid, ...twins] = new Set(uids(await thrice('sandbox.request', request)));
  expect(twins).toEqual([]);
  const { facts, read } = machineOf(service, agent, await agent.waitFor(sandbox_uid as string, 'running'));

  const run = { sandbox_uid, command: 'echo run >>runs', idempotency_key };
  const jobs = await thrice('sandbox.run', run);
  const { job_id } = await agent.awaitEnd(jobs[0]);
  expect(jobs).toMatchObject([{ job_id }, { job_id }, { job_id }]);
  expect(read('runs')).toBe('run\n');

  const extend = { sandbox_uid, idempotency_key };
  const tooLong = await agent.refused('sandbox.extend', { ...extend, seconds: 3601 });
  expect(tooLong).toMatchObject({ status: 409, code: 'lease_limit' });
  expect(secondsBetween(facts.ordered_at, tooLong.details.latest_expires_at)).toBe(7200);
  const [extended, ...repeats] = await thrice('sandbox.extend', extend);
  expect(repeats).toEqual([extended, extended]);
  expect([extended.time_limit, secondsBetween(facts.expires_at, extended.expires_at)]).toEqual([5400, 1800]);
  expect(await agent.call('sandbox.get', { sandbox_uid })).toMatchObject(extended);

  await agent.release(sandbox_uid as string);
  for (const [tool, input, other, now] of [
    ['sandbox.request', { ...request, wait_seconds: 1 }, { time_limit: 60 }, { sandbox_uid, status: 'terminated' }],
    ['sandbox.run', { ...run, wait_seconds: 1 }, { command: 'true' }, { job_id, state: 'succeeded' }],
    ['sandbox.extend', extend, { seconds: 5 }, extended],
  ]) {
    expect(await agent.call(tool, input)).toMatchObject(now);
    expect(await agent.refused(tool, { ...input, ...other })).toMatchObject({ code: 'idempotency_conflict' });
  }
  for (const [tool, input] of Object.entries({
    'sandbox.run': { command: 'true' },
    'sandbox.extend': {},
    'sandbox.attach': { experiment_id: 'late' },
    'sandbox.pull_outputs': {},
  })) {
    expect(await agent.refused(tool, { sandbox_uid, ...input })).toMatchObject({ status: 409, code: 'not_running' });
  }
  expect((await agent.call('sandbox.list')).sandboxes).toHaveLength(1);
});

test.concurrent('a certificate is for the right key and for one machine, and the bare key does not log in', async () => {
  const service = await world();
  const [agent, colleague] = [await service.agent(), await service.agent()];
  const [type, blob] = agent.publicKey.split(' ');
  const public_key = `  ${type} ${blob.slice(0, 30)}\r\n${blob.slice(30)} it's "me" $(id)\r\n`;
  const [facts, other] = await Promise.all([agent.rent({ public_key, experiment_id: 'a' }), agent.rent()]);
  const { sandbox_uid, ssh } = facts;
  const [own, theirs] = await Promise.all([agent, colleague].map(fingerprintOf));
  expect(ssh).toMatchObject({ key_fingerprint: own, known_hosts: expect.stringContaining(ssh.host_public_key) });
  expect(Date.parse(ssh.certificate_expires_at)).toBeLessThanOrEqual(Date.now() + 3_600_000);
  const login = await agent.ssh(facts, 'pwd; echo $MERV_EXPERIMENT_DIR $RP_DATASET_DIR; command -v merv_run');
  expect(login.stdout).toMatch(/^\/workspace\n\/workspace \/workspace\/data\n.*merv_run\n$/);
  expect(await agent.call('sandbox.terminal', { sandbox_uid })).toMatchObject({ available: false, job_id: null });

  const denied = { code: 255, stderr: expect.stringContaining('Permission denied') };
  expect(await agent.ssh({ ssh: { ...other.ssh, certificate: ssh.certificate } }, 'true')).toMatchObject(denied);
  expect(await agent.ssh({ ssh: { ...ssh, certificate: agent.publicKey } }, 'true')).toMatchObject(denied);

  const attach = { sandbox_uid, experiment_id: 'b' };
  expect(await agent.refused('sandbox.get', attach)).toMatchObject({ status: 404 });
  const attached = await agent.call('sandbox.attach', { ...attach, public_key: colleague.publicKey });
  expect(attached).toMatchObject({ experiment_id: 'a', active_experiment_ids: ['a', 'b'] });
  expect(await colleague.ssh(attached, 'true')).toMatchObject({ code: 0 });
  for (const [input, key_fingerprint] of [
    [{ experiment_id: 'b' }, theirs],
    [{ experiment_id: 'a' }, own],
    [{ sandbox_uid, public_key: colleague.publicKey }, theirs],
    [{ sandbox_uid }, own],
    [{ experiment_id: 'b', public_key }, own],
    [{ experiment_id: 'b' }, own],
  ]) {
    const fresh = (await agent.call('sandbox.get', input)).ssh;
    expect(fresh).toMatchObject({ key_fingerprint });
    expect(fresh.certificate).not.toBe(ssh.certificate);
  }
  expect(await colleague.refused('sandbox.get', { sandbox_uid })).toMatchObject({ status: 404 });

  const ended = await agent.operator.call('sandbox.terminate', { all: true });
  expect(ended.sandboxes).toMatchObject([{ end_reason: 'operator' }, { end_reason: 'operator' }]);
  await agent.waitFor(sandbox_uid, 'terminated');
  expect((await agent.ssh(facts, 'true')).code).toBe(255);
});

test.concurrent('a machine that is rented without a key runs jobs, and has a login once a call gives one', async () => {
  const agent = await (await world()).agent();
  const { sandbox_uid, ssh } = await agent.rent({ public_key: null, experiment_id: 'e' });
  expect(ssh).toBeNull();
  expect(await agent.run(sandbox_uid, 'touch report.md')).toMatchObject({ state: 'succeeded' });
  expect(await agent.refused('sandbox.pull_outputs', { sandbox_uid })).toMatchObject({
    details: { field: 'public_key' },
  });
  await agent.call('sandbox.get', { experiment_id: 'e', public_key: agent.publicKey });
  const facts = await agent.call('sandbox.get', { experiment_id: 'e' });
  expect((await agent.ssh(facts, 'echo in')).stdout).toBe('in\n');
});

test.concurrent('a release takes two steps, and a new job or experiment voids its checklist', async () => {
  const { world, agent, sandbox_uid, start, run } = await rented({ experiment_id: 'a' });
  const { artifact_id } = await run('mkdir out; printf 12345 >model; echo >out/a', { outputs: 'out' });
  const confirm = (more = {}) => agent.call('sandbox.release', { sandbox_uid, confirm_retained: true, ...more });
  const again = { status: 'confirmation_required', released: false };
  expect(await confirm()).toMatchObject({
    ...again,
    pending_release: [{ sandbox_uid, status: 'running' }],
    checklist: [
      {
        sandbox_uid,
        running_jobs: [],
        artifacts: [{ artifact_id }],
        other_experiments: [],
        workspace: expect.arrayContaining([{ path: 'model', size_bytes: 5 }]),
      },
    ],
  });
  expect(await confirm({ confirm_retained: 'false' })).toMatchObject(again);

  const job = await start(`trap 'echo last words; exit 0' TERM; echo ready; ${GATE}`, { outputs: 'out' });
  expect(await confirm()).toMatchObject({ ...again, checklist: [{ running_jobs: [{ job_id: job.job_id }] }] });
  await agent.call('sandbox.attach', { sandbox_uid, experiment_id: 'b' });
  // A checklist for a detachment promises no destruction, and confirms none.
  const { hint } = await confirm({ experiment_id: 'a', confirm_retained: false });
  expect([hint.includes('only be detached'), hint.includes('destroys')]).toEqual([true, false]);
  expect(await confirm()).toMatchObject({ ...again, checklist: [{ other_experiments: ['b'] }] });

  const detached = { status: 'detached', released: false, detached: [sandbox_uid] };
  expect(await confirm({ experiment_id: 'a' })).toMatchObject(detached);
  expect(await confirm({ experiment_id: 'a' })).toMatchObject(detached);
  expect(await agent.call('sandbox.get', { sandbox_uid })).toMatchObject({ status: 'running', experiment_id: 'b' });

  expect(await confirm()).toMatchObject(again);
  expect(await run('true')).toMatchObject({ experiment_id: 'b' });
  expect(await confirm()).toMatchObject({ sandboxes: [{ sandbox_uid, end_reason: 'released' }] });
  expect((await agent.call('sandbox.release', { sandbox_uid })).status).toMatch(/^(cleanup_pending|terminated)$/);
  expect((await agent.waitFor(sandbox_uid, 'terminated')).ssh).toBeUndefined();
  expect(await agent.call('sandbox.release', { sandbox_uid })).toMatchObject({ status: 'terminated', released: true });
  expect(world.machineDir(sandbox_uid)).toBeUndefined();

  const stopped = await agent.awaitEnd(job);
  expect(outcome(stopped)).toEqual(['cancelled', 'lost', null, 'lease_ended']);
  expect(await agent.log(job.job_id)).toBe('ready\nlast words\n');
  expect(await agent.call('artifact.get', { artifact_id: stopped.artifact_id })).toMatchObject({ status: 'available' });
});

test.concurrent('a lease that nobody extends expires, and stops its job', async () => {
  const service = await world();
  const agent = await service.agent();
  // Booting counts against the lease, so a slow computer needs a longer one.
  for (let time_limit = 10; ; time_limit *= 2) {
    const { sandbox_uid } = await agent.request({ time_limit, wait_seconds: 30 });
    const started = await agent.post('sandbox.run', { sandbox_uid, command: GATE, timeout_seconds: 600 });
    const ended = await agent.waitFor(sandbox_uid, 'terminated');
    expect(ended).toMatchObject({ end_reason: 'expired', time_limit });
    expect(secondsBetween(ended.expires_at, ended.terminated_at)).toBeGreaterThanOrEqual(0);
    expect(service.machineDir(sandbox_uid)).toBeUndefined();
    if (started.body.error?.code === 'not_running') continue;
    expect(started.body.hint).toContain('outlasts the lease');
    expect(outcome(await agent.awaitEnd(started.body))).toEqual(['cancelled', 'lost', null, 'lease_ended']);
    return;
  }
});

test.concurrent("extend and release work as signals from Temporal's own CLI", async () => {
  const { world, agent, sandbox_uid } = await rented();
  const signal = async (rest: string) => {
    const line = `temporal workflow signal --address ${world.temporalAddress} -w ${sandbox_uid} --name ${rest}`;
    expect(await sh(line, { env: world.env })).toMatchObject({ code: 0 });
  };
  const shows = (facts) =>
    until(async () => expect(await agent.call('sandbox.get', { sandbox_uid })).toMatchObject(facts));
  await signal(`extend --input '"soon"'`);
  await shows({ time_limit: 3600, detail: expect.stringContaining('whole number of seconds') });
  await signal(`extend --input '{"seconds": 600}'`);
  await signal('extend');
  await shows({ time_limit: 6000, detail: null });
  await signal('release');
  expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'released' });
});

test.concurrent('an experiment runs only while the approval gate allows, and can always retain and release', async () => {
  const service = await world();
  const agent = await service.agent({ rules: { require_approval: true }, settings: { price_usd_per_hour: 3.6 } });
  const experiment_id = '😀'.repeat(128);
  const request = { public_key: agent.publicKey, instance_type: 'local' };
  const barred = { status: 409, code: 'execution_not_allowed' };
  const transition = (caller, transition) => caller.call('experiment.transition', { experiment_id, transition });
  expect(await agent.refused('experiment.get', { experiment_id })).toMatchObject({ status: 404 });
  expect(await agent.refused('sandbox.request', request)).toMatchObject(barred);
  expect(await agent.refused('sandbox.request', { ...request, experiment_id })).toMatchObject(barred);
  const planned = { status: 'planned', allows_execution: false, sandbox_uids: [], cost_usd: 0 };
  expect(await agent.call('experiment.get', { experiment_id })).toMatchObject(planned);
  for (const [input, status] of [
    [{ transition: 'approve' }, 403],
    [{ transition: 'retry_running', evidence: 'a way around' }, 409],
  ]) {
    expect(await agent.refused('experiment.transition', { experiment_id, ...input })).toMatchObject({ status });
  }

  expect(await transition(agent.operator, ' Approve')).toMatchObject({ status: 'running', allows_execution: true });
  const { sandbox_uid } = await agent.rent({ experiment_id });
  await agent.run(sandbox_uid, 'echo done >report.md');
  expect(await agent.refused('sandbox.attach', { sandbox_uid, experiment_id: 'other' })).toMatchObject(barred);
  expect(await transition(agent, 'complete')).toMatchObject({ status: 'complete', sandbox_uids: [sandbox_uid] });
  for (const [tool, input] of Object.entries({
    'sandbox.request': { ...request, experiment_id },
    'sandbox.run': { sandbox_uid, command: 'true' },
    'sandbox.extend': { sandbox_uid },
    'sandbox.attach': { sandbox_uid, experiment_id },
  })) {
    expect(await agent.refused(tool, input)).toMatchObject(barred);
  }
  expect(await agent.call('sandbox.pull_outputs', { experiment_id })).toMatchObject({ paths: ['report.md'] });
  const { job } = await agent.call('storage.submit', { sandbox_uid, path: 'report.md', kind: 'other' });
  expect(await agent.awaitEnd(job)).toMatchObject({ state: 'succeeded' });
  const { cost_usd } = await agent.release(sandbox_uid);

  const reopened = await transition(agent.operator, 'approve');
  expect(reopened.events.map(({ status }) => status)).toEqual(['planned', 'running', 'complete', 'running']);
  expect(cost_usd).toBeGreaterThan(0);
  expect(reopened.cost_usd).toBeCloseTo(cost_usd, 4);
});

test.concurrent('a key sees only the tools that it may call, and the admin key names its project', async () => {
  const service = await world();
  const agent = await service.agent();
  const get = (path, key = '') => fetch(service.url + path, { headers: { authorization: `Bearer ${key}` } });
  const names = async (key) => (await (await get('/v1/tools', key)).json()).tools.map(({ name }) => name);
  expect(await names(agent.key)).toContain('sandbox.run');
  expect(await names(agent.key)).not.toContain('sandbox.terminate');
  expect(await names(service.adminKey)).toEqual(expect.arrayContaining(['sandbox.run', 'sandbox.terminate']));
  const visits = [['/healthz'], ['/readyz'], ['/v1/tools'], ['/metrics', agent.key], ['/metrics', service.adminKey]];
  const responses = await Promise.all(visits.map(([path, key]) => get(path, key)));
  expect(responses.map(({ status }) => status)).toEqual([200, 200, 401, 403, 200]);
  expect(await service.admin.refused('sandbox.list')).toMatchObject({ details: { field: 'project_id' } });
  const { next } = await agent.operator.call('artifact.upload', { path: 'a' });
  expect(await service.admin.follow({ next })).toMatchObject({ status: 'uploading' });
  expect(await agent.refused('sandbox.rnu')).toMatchObject({ status: 404, details: { nearest: 'sandbox.run' } });
  const huge = { experiment_id: 'e', command: 'x'.repeat(300_000) };
  expect(await agent.refused('sandbox.run', huge)).toMatchObject({ status: 413, code: 'too_large' });
});

test.concurrent('offers are filtered, a sold-out one costs nothing, and a booting machine needs one step', async () => {
  const agent = await (await world()).agent({ cloud, daily_limit_usd: 1000 });
  const options = async (filters) => (await agent.call('sandbox.options', filters)).options;
  const types = async (filters) => [...new Set((await options(filters)).map(({ instance_type }) => instance_type))];
  expect(await types({})).toEqual(['cpu_4x_general', 'gpu_1x_a10', 'gpu_8x_h100_sxm5', 'gpu_1x_a100_sxm4']);
  expect(await types({ gpu: ' a10', provider: 'Lambda', region: 'US-West-1 ' })).toEqual(['gpu_1x_a10']);
  expect(await types({ gpu_count: '2', gpu_memory: 30_000 })).toEqual(['gpu_8x_h100_sxm5']);
  const soldOut = await agent.request({ instance_type: 'gpu_1x_a100_sxm4' });
  expect(await agent.waitFor(soldOut.sandbox_uid, 'terminated')).toMatchObject({
    end_reason: 'no_capacity',
    cost_usd: 0,
  });

  cloud.holdBoots = true;
  const { sandbox_uid } = await agent.request({ instance_type: 'GPU_1x_A10' });
  await until(() => cloud.live().length === 1);
  expect(await agent.refused('sandbox.run', { sandbox_uid, command: 'true' })).toMatchObject({ code: 'not_running' });
  expect(await agent.call('sandbox.extend', { sandbox_uid })).toMatchObject({ time_limit: 5400 });
  expect(await agent.call('sandbox.release', { sandbox_uid })).toMatchObject({ status: 'confirmation_required' });
  expect(await agent.call('sandbox.release', { sandbox_uid, confirm_retained: true })).toMatchObject({
    status: 'cleanup_pending',
    sandboxes: [{ end_reason: 'released' }],
  });
  cloud.finishBoots();
  await agent.waitFor(sandbox_uid, 'terminated');
  expect(cloud.holdings()).toEqual([]);
});
