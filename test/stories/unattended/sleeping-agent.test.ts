import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { tsToMs } from '@temporalio/common/lib/time';
import { Webhook } from 'standardwebhooks';
import { killHost } from '../../../providers/local/host';
import { fakes } from '../../fakes';
import { sh } from '../../support/agent';
import { until } from '../../support/until';
import { startWorld } from '../../support/world';

let world;
let cloud;

beforeAll(async () => {
  cloud = await fakes.digitalocean().start();
  world = await startWorld({ clouds: [cloud], env: { MERV_SWEEP_SECONDS: '2' }, timings: { orphanMs: 0 } });
});
afterAll(() => Promise.all([world.stop(), cloud.stop()]));

const listing = async (agent, artifact_id: string) =>
  (await sh(`curl -fsS '${(await agent.call('artifact.get', { artifact_id })).download_url}' | tar -tz | sort`)).stdout;

test.concurrent('a job outlasts its short lease by auto_extend, and the lease then expires with its results kept', async () => {
  const agent = await world.agent();
  const { sandbox_uid } = await agent.rent({
    time_limit: 30,
    auto_extend: true,
    retain: ['/workspace/results/', 'absent'],
  });
  const job = await agent.run(sandbox_uid, 'sleep 32; mkdir results; touch results/model other');
  expect(job.state).toBe('succeeded');
  const ended = await agent.waitFor(sandbox_uid, 'terminated');
  expect(ended).toMatchObject({ end_reason: 'expired', retain: ['results', 'absent'], retain_error: null });
  expect(ended).toMatchObject({ retain_skipped: 1, hint: expect.stringContaining('were not kept') });
  expect(await listing(agent, ended.retained_artifact_id)).toBe('results/\nresults/model\n');
  expect((await agent.call('artifact.get', { artifact_id: ended.retained_artifact_id })).skipped).toEqual([
    { path: 'absent', reason: 'It does not exist.' },
  ]);
});

test.concurrent('an SSH session, a tunnel and a merv_run launch each keep a machine from being idle', async () => {
  const agent = await world.agent();
  const facts = await agent.rent({ idle_timeout_seconds: 8 });
  const { sandbox_uid } = facts;
  expect(await agent.ssh(facts, 'sleep 10; echo still here')).toMatchObject({ stdout: 'still here\n' });
  expect(await sh(`timeout 11 ${agent.fill(facts.ssh.command, facts.ssh)} -N`)).toMatchObject({ code: 124 });
  expect(await agent.ssh(facts, 'merv_run long -- sleep 10')).toMatchObject({ code: 0 });
  expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'idle' });
  expect((await agent.call('sandbox.runs', { sandbox_uid })).runs).toMatchObject([{ state: 'succeeded' }]);
});

test.concurrent('an idle timeout adds nothing to the history while a job runs, and counts from the last copy', async () => {
  const agent = await world.agent();
  const { sandbox_uid } = await agent.rent();
  const job = await agent.call('sandbox.run', { sandbox_uid, command: 'sleep 12; echo done > report.md' });
  await agent.call('sandbox.update', { sandbox_uid, idle_timeout_seconds: 8 });
  await agent.awaitEnd(job);
  await sleep(2000);
  const submitted = await agent.call('storage.submit', { sandbox_uid, path: 'report.md', kind: 'other' });
  const copy = await agent.awaitEnd(submitted.job);
  expect(copy.state).toBe('succeeded');

  expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'idle' });
  const { events } = await world.temporal.workflow.getHandle(sandbox_uid).fetchHistory();
  const looks = events.filter(
    (event) => event.activityTaskScheduledEventAttributes?.activityType.name === 'lookAtWork',
  );
  const firstLookAt = tsToMs(looks[0].eventTime);
  expect(firstLookAt - Date.parse(copy.finished_at)).toBeGreaterThanOrEqual(8000);
});

test.concurrent('when nothing could be retained, the snapshot says why', async () => {
  const agent = await world.agent();
  const outside = await agent.refused('sandbox.request', {
    public_key: agent.publicKey,
    instance_type: 'local',
    retain: '../etc',
  });
  expect(outside).toMatchObject({
    code: 'invalid_input',
    message: expect.stringMatching(/outside \/workspace.*"etc"/),
  });

  const globbed = await agent.request({ retain: ['results/*.csv', 'a ', 'b'] });
  expect(globbed.hint).toContain('["a "] will be kept only under exactly that name');
  await agent.operator.call('sandbox.terminate', { sandbox_uid: globbed.sandbox_uid });

  const empty = await agent.release((await agent.rent({ retain: 'results' })).sandbox_uid);
  expect(empty).toMatchObject({ retained_artifact_id: null, retain_error: expect.stringContaining('results') });
  const { sandbox_uid } = await agent.rent({ retain: 'results' });
  await killHost(world.machineDir(sandbox_uid));
  expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({
    end_reason: 'machine_lost',
    retain_error: 'The machine was lost first.',
  });
});

test.concurrent('a secret reaches its job and nothing else, and is masked byte for byte however the log is paged', async () => {
  const [agent, stranger] = [await world.agent(), await world.agent()];
  const secret = 'MARKER-hf_tökén';
  const stars = '*'.repeat(Buffer.byteLength(secret));
  await agent.operator.call('secret.set', { name: ' HF_TOKEN ', value: ` ${secret}\r\n` });
  for (const value of ['', [''], [' \n']])
    expect(await agent.operator.refused('secret.set', { name: 'EMPTY', value })).toMatchObject({
      code: 'invalid_input',
    });
  expect((await agent.call('secret.list')).secrets).toEqual([{ name: 'HF_TOKEN', updated_at: expect.any(String) }]);
  expect((await stranger.call('secret.list')).secrets).toEqual([]);
  const facts = await agent.rent();
  const { sandbox_uid } = facts;
  const unknown = await agent.refused('sandbox.run', { sandbox_uid, command: 'true', secrets: 'hf_token' });
  expect(unknown).toMatchObject({ code: 'invalid_input', message: expect.stringContaining('HF_TOKEN') });

  // The secret is written in two parts, with time for the first to be shipped, and again across a segment's end.
  const command = `printf 'a %s' "\${HF_TOKEN:0:9}"; until [ -e go ]; do sleep 0.1; done; printf '%s b\\n' "\${HF_TOKEN:9}"
    { head -c $((8 * 1048576 - 5)) /dev/zero; echo "$HF_TOKEN"; } >&2`;
  const started = await agent.call('sandbox.run', { sandbox_uid, command, secrets: ['HF_TOKEN'] });
  const { job_id } = started;
  await until(async () => (await agent.log(job_id)) !== '');
  expect(await agent.log(job_id)).toBe('a ');
  await agent.operator.call('secret.delete', { name: 'HF_TOKEN' });
  const shown = await agent.ssh(facts, 'cat /proc/[0-9]*/cmdline; grep -rh hf_ ~/.merv; touch go');
  expect(shown.stdout).not.toContain('hf_tökén');
  await agent.awaitEnd(started);

  let paged = '';
  for (let offset = 0; offset < stars.length + 5; offset += 3)
    paged += (await agent.call('sandbox.job', { job_id, offset, limit: 3 })).output.text;
  expect(paged).toBe(`a ${stars} b\n`);
  expect((await agent.call('sandbox.job', { job_id, stream: 'stderr', tail: stars.length + 2 })).output.text).toBe(
    `\0${stars}\n`,
  );
  await agent.release(sandbox_uid);
  expect((await world.histories()) + world.logs()).not.toContain('MARKER');
  expect(await sh(`grep -rl MARKER-hf '${world.dataDir}'`)).toMatchObject({ stdout: '' });

  const { entries } = await agent.operator.call('audit.list');
  expect(entries).toContainEqual(expect.objectContaining({ caller: 'admin', tool: 'secret.set', subject: 'HF_TOKEN' }));
  expect(entries).toContainEqual(
    expect.objectContaining({ caller: expect.stringMatching(/^key_/), tool: 'sandbox.run', job_id, outcome: 'ok' }),
  );
  expect(entries.map(({ tool }) => tool)).not.toContain('sandbox.job');
});

test.concurrent('a merv_run launch is masked for the secrets that it can inherit, and for no others', async () => {
  const agent = await world.agent();
  const set = (name: string, value: string) => agent.operator.call('secret.set', { name, value });
  await Promise.all([set('KEPT', "MARKER's\nkey\n"), set('CHANGED', 'MARKER-old'), set('UNUSED', 'plain')]);
  const facts = await agent.rent();
  const { sandbox_uid } = facts;
  const launched = async (label: string) => {
    const find = async () =>
      (await agent.call('sandbox.runs', { sandbox_uid })).runs.find((run) => run.label === label);
    const { command, job_id } = await agent.awaitEnd(await until(async () => (await find()) ?? false));
    return [command, await agent.log(job_id)];
  };

  const later = 'until [ -e go ]; do sleep 0.1; done; merv_run second -- printenv CHANGED; sleep 600';
  await agent.call('sandbox.run', { sandbox_uid, command: later, secrets: ['CHANGED'] });
  await agent.run(sandbox_uid, 'echo "$KEPT" > kept', { secrets: ['KEPT'] });
  await set('CHANGED', 'MARKER-new');
  await agent.ssh(facts, 'merv_run first -- echo plain "$(cat kept)" && touch go');
  expect(await launched('first')).toEqual([`echo plain '${'*'.repeat(15)}'`, `plain ${'*'.repeat(13)}`]);
  expect(await launched('second')).toEqual(['printenv CHANGED', '**********\n']);
  await agent.release(sandbox_uid);
});

async function receiver(answer: (attempt: number) => number | null) {
  const calls = [];
  const server = createServer(async (request, response) => {
    const call = { headers: request.headers, body: await text(request) };
    const status = answer(calls.filter(({ headers }) => headers['webhook-id'] === call.headers['webhook-id']).length);
    calls.push({ ...call, status });
    if (status) response.writeHead(status).end();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return {
    calls,
    url: `http://127.0.0.1:${server.address().port}/MARKER-hook`,
    stop: () => server.close().closeAllConnections(),
  };
}

test.concurrent("a task's end is announced", async () => {
  const hook = await receiver(() => 204);
  const agent = await world.agent({ rules: { webhook_url: hook.url } });
  const { task_id } = await agent.call('task.submit', { provider: 'local', command: 'exit 3' });
  const findEvent = () => hook.calls.map(({ body }) => JSON.parse(body)).find(({ type }) => type === 'task.finished');
  const { data } = await until(() => findEvent() ?? false).finally(hook.stop);
  expect(data).toMatchObject({ task_id, state: 'failed', reason: 'trials_failed', counts: { failed: 1 } });
});

test.concurrent('every event is signed as Standard Webhooks, retried until it is taken, and taken once', async () => {
  const hook = await receiver((attempt) => (attempt === 0 ? 500 : 204));
  const agent = await world.agent({ cloud });
  const { webhook_secret } = await agent.operator.call('project.update', {
    webhook_url: ` ${hook.url} `,
    experiment_limit_usd: cloud.offer.price_usd_per_hour / 90,
  });
  expect(await agent.operator.call('project.update')).not.toHaveProperty('webhook_secret');
  const { sandbox_uid } = await agent.rent({
    instance_type: cloud.offer.instance_type,
    time_limit: 35,
    experiment_id: 'hooked',
  });
  const { job_id } = await agent.run(sandbox_uid, 'exit 3');
  cloud.ignoreDeletes = true;
  const taken = () =>
    hook.calls
      .filter(({ status }) => status === 204)
      .map(({ body, headers }) => new Webhook(webhook_secret).verify(body, headers));
  await until(() => taken().some(({ type }) => type === 'sandbox.cleanup_stuck'));
  const orphan = cloud.machines[0].name.replace(/.{4}$/, 'zzzz');
  cloud.addStranger(orphan);
  // The cloud takes each deletion and keeps the machine, so it is not yet removed.
  await until(
    () =>
      world
        .logs()
        .split('\n')
        .filter((line) => line.includes(orphan) && line.includes('deleting')).length > 2,
  );
  expect(hook.calls.filter(({ body }) => body.includes('orphan.removed'))).toEqual([]);
  // It goes between two sweeps, as it does for one whose worker has died.
  cloud.machines.find(({ name }) => name === orphan).state = 'deleted';
  cloud.recover();
  await until(() => new Set(taken().map(({ type }) => type)).size === 6);
  await sleep(2000);
  hook.stop();
  expect(taken().sort((a, b) => a.type.localeCompare(b.type))).toMatchObject([
    { type: 'job.finished', data: { job_id, sandbox_uid, state: 'failed', exit_code: 3 } },
    { type: 'orphan.removed', data: { machine: orphan } },
    { type: 'sandbox.cleanup_stuck', data: { sandbox_uid } },
    { type: 'sandbox.expiring', data: { sandbox_uid, status: 'running' } },
    { type: 'sandbox.terminated', data: { sandbox_uid, end_reason: 'expired' } },
    { type: 'spend.near_limit', data: { limit: 'experiment_limit_usd', experiment_id: 'hooked' } },
  ]);
  const written = (await world.histories()) + world.logs();
  expect([written.includes('MARKER'), written.includes(webhook_secret)]).toEqual([false, false]);
});

test.concurrent('a receiver that never answers delays no lease', async () => {
  const hook = await receiver(() => null);
  const agent = await world.agent({ rules: { webhook_url: hook.url } });
  const { sandbox_uid } = await agent.rent();
  await agent.run(sandbox_uid, 'true');
  await until(() => hook.calls.length > 0);
  expect(await agent.release(sandbox_uid)).toMatchObject({ status: 'terminated' });
  expect(await world.temporal.workflow.getHandle(sandbox_uid).result()).toMatchObject({
    ending: { reason: 'released' },
  });
  expect(await agent.operator.call('project.update', { clear: 'webhook_url' })).toMatchObject({ webhook_url: null });
  hook.stop();
});
