import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { join } from 'node:path';
import { LIMITS } from '../../contract/limits';
import { quote } from '../../machine/shell';
import { sh } from '../support/agent';
import { freePort } from '../support/ports';
import { GATE, sha256, useWorld } from '../support/story';
import { until } from '../support/until';
import { MAIN } from '../support/world';

// The whole service runs as in an office, behind a proxy. All that it calls is on this computer, so the proxy must see nothing.
const seenByProxy: string[] = [];
const proxy = createServer((incoming, response) => {
  seenByProxy.push(incoming.url);
  response.writeHead(502).end();
}).on('connect', (incoming, socket) => {
  seenByProxy.push(incoming.url);
  socket.destroy();
});
const env = { http_proxy: '' };
beforeAll(async () => {
  const port = await freePort();
  await once(proxy.listen(port, '127.0.0.1'), 'listening');
  env.http_proxy = `http://127.0.0.1:${port}`;
});
afterAll(() => void proxy.close());

const { world, rented } = useWorld({ env });
let shared: ReturnType<typeof rented>;
const sharedMachine = () => {
  shared ??= rented({ experiment_id: 'shared' });
  return shared;
};

describe('a command', () => {
  test('whose lines all end in CRLF runs as with LF, and one with mixed line ends is run as it is and warns', async () => {
    const { run, file } = await sharedMachine();
    const clean = await run('mkdir all-crlf\r\ncat <<END\r\ntext\r\nEND\r\necho last\r');
    expect(clean).toMatchObject({ exit_code: 0, stdout_tail: 'text\nlast\n' });
    expect([existsSync(file('all-crlf')), clean.warnings]).toEqual([true, undefined]);
    expect(await run('cat <<END\ntext\r\nEND\n', { timeout_seconds: 86_400 })).toMatchObject({
      stdout_tail: 'text\r\n',
      warnings: ['mixed_line_ends', 'timeout_outlasts_lease'],
      hint: expect.stringContaining('CRLF'),
    });
  });

  test('gets every variable that bash knows of as it was given, unless that name is refused', async () => {
    const { agent, sandbox_uid, run } = await sharedMachine();
    const known = (await run('list() { true | true; compgen -v; }; list')).stdout_tail.trim().split('\n');
    expect(known).toEqual(expect.arrayContaining(['GROUPS', 'RANDOM', 'PATH']));
    const accepted = {};
    for (const name of known) {
      // A call that names no machine is refused too, but only once its variables have passed.
      const { details } = await agent.refused('sandbox.run', { command: 'true', env: { [name]: '7' } });
      if (details.field === 'sandbox_uid') accepted[name] = '7';
    }
    const printed = await agent.log((await run('/usr/bin/env -0', { env: accepted })).job_id);
    expect(Object.fromEntries(printed.split('\0').map((entry) => entry.split('=')))).toMatchObject(accepted);
    const refused = await agent.refused('sandbox.run', { sandbox_uid, command: 'true', env: { GROUPS: 'a,b' } });
    expect(refused).toMatchObject({ code: 'invalid_input', message: expect.stringContaining('GROUPS') });
    const dropped = { sandbox_uid, command: 'true', env: '{"__proto__": "a"}' };
    expect((await agent.refused('sandbox.run', dropped)).code).toBe('invalid_input');
  });

  test('has the long values of its token-like variables masked, also in its files and in what it starts with merv_run', async () => {
    const { agent, sandbox_uid, run, launched } = await sharedMachine();
    const masked = { HF_TOKEN: 'hf_0123456789abc', apiKey: 'camel-0123456789', db_password2: 'lower-0123456789' };
    const shown = { TOKENIZER: 'bert-base-uncased', MONKEY: 'not-a-secret-at-all', SORT_KEY: 'only-15-letters' };
    const variables = { ...masked, ...shown };
    const print = `printenv ${Object.keys(variables).join(' ')}`;
    const expected = [...Array(3).fill('*'.repeat(16)), ...Object.values(shown), ''].join('\n');
    const job = await run(`${print} | tee variables; merv_run heir -- ${print} >/dev/null`, { env: variables });
    expect(job.stdout_tail).toBe(expected);
    expect(await agent.log((await agent.awaitEnd(await launched('heir'))).job_id)).toBe(expected);
    const read = async (range = {}) =>
      (await agent.call('sandbox.read', { sandbox_uid, path: 'variables', ...range })).text;
    expect([await read(), await read({ offset: 10, limit: 12 })]).toEqual([expected, expected.slice(10, 22)]);
  });
});

test('a repeat that spells out a default is the same call, and one that changes a value is not', async () => {
  const { agent, sandbox_uid } = await sharedMachine();
  const calls = [
    [
      'sandbox.run',
      'job_id',
      { sandbox_uid, command: 'true' },
      { cwd: 'other' },
      { cwd: '/workspace/', name: 'true', secrets: [], env: {}, timeout_seconds: 0, save_every_seconds: 300 },
    ],
    ['sandbox.extend', 'expires_at', { sandbox_uid }, { seconds: 60 }, { seconds: 1800 }],
    [
      'sandbox.request',
      'sandbox_uid',
      { public_key: agent.publicKey, experiment_id: 'shared' },
      { idle_timeout_seconds: 60 },
      {
        time_limit: 3600,
        additional: false,
        retain: [],
        idle_timeout_seconds: 0,
        save_every_seconds: 300,
        wait_for_capacity_seconds: 0,
        cpu: 0,
      },
    ],
  ];
  for (const [tool, field, input, changed, defaults] of calls) {
    const first = await agent.call(tool, { ...input, idempotency_key: 'k' });
    expect((await agent.call(tool, { ...input, ...defaults, idempotency_key: 'k' }))[field]).toBe(first[field]);
    const conflict = await agent.refused(tool, { ...input, ...changed, idempotency_key: 'k' });
    expect(conflict.code).toBe('idempotency_conflict');
  }
});

test('an input of exactly its limit is accepted, and one byte more is refused', async () => {
  const { agent, sandbox_uid } = await sharedMachine();
  const fill = (bytes: number) => '#'.repeat(bytes);
  const transition = { experiment_id: 'shared', transition: 'retry_running' };
  const job = { sandbox_uid, command: 'true', wait_seconds: 30 };
  const edges = [
    ['experiment.transition', (more) => ({ ...transition, evidence: '"'.repeat(LIMITS.evidenceBytes + more) })],
    ['experiment.transition', (more) => ({ ...transition, evidence: { a: fill(LIMITS.evidenceBytes - 8 + more) } })],
    ['sandbox.run', (more) => ({ ...job, command: fill(LIMITS.commandBytes + more) })],
    ['sandbox.run', (more) => ({ ...job, env: { A: fill(LIMITS.envBytes - 3 + more), B: 'b' } })],
    ['sandbox.run', (more) => ({ ...job, name: '🚀'.repeat(LIMITS.nameLength + more) })],
    ['secret.set', (more) => ({ name: 'EDGE', value: `${fill(LIMITS.secretBytes + more)}\n` })],
  ];
  for (const [tool, input] of edges) {
    expect((await agent.operator.call(tool, input(0))).exit_code ?? 0).toBe(0);
    expect((await agent.operator.refused(tool, input(1))).code).toMatch(/too_large|invalid_input/);
  }
});

test('an upload line works until it has succeeded, after wrong bytes and a killed gateway too, and with a proxy set', async () => {
  const service = await world();
  const agent = await service.agent();
  const office = { cwd: agent.dir, env: { PATH: process.env.PATH, ...env } };
  const claims = { path: 'model', kind: 'model', sha256: sha256('right'), size_bytes: 5 };
  const { object, run } = await agent.call('storage.submit', claims);

  const broken = request(/http:[^']+/.exec(run)[0], { method: 'PUT', headers: { 'content-length': 5 } });
  broken.on('error', () => {}).write('ri');
  await until(() => existsSync(join(service.dataDir, 'blobs/files', object.id)));
  await service.kill('gateway');
  await service.start('gateway');
  writeFileSync(join(agent.dir, 'model'), 'wrong');
  expect(await sh(run, office)).toMatchObject({ code: 22, stdout: expect.stringContaining('sha256') });
  writeFileSync(join(agent.dir, 'model'), 'right');
  expect(await sh(run, office)).toMatchObject({ code: 0 });
  expect(await sh(run, office)).toMatchObject({ code: 22, stdout: expect.stringContaining('used already') });

  const download = await agent.call('storage.fetch', { name: 'model', path: 'copy' });
  expect(download.object).toMatchObject({ status: 'available', error: null });
  expect(await sh(download.run, office)).toMatchObject({ code: 0 });
  expect([readFileSync(join(agent.dir, 'copy'), 'utf8'), seenByProxy]).toEqual(['right', []]);
});

test('an experiment with two live machines is refused a change, and told of the other when it reads', async () => {
  const experiment_id = 'pair';
  const { agent, sandbox_uid } = await rented({ experiment_id });
  const keyed = [
    ['sandbox.run', { experiment_id, command: 'true', idempotency_key: 'k' }],
    ['sandbox.extend', { experiment_id, idempotency_key: 'k' }],
  ];
  for (const [tool, input] of keyed) await agent.call(tool, input);
  const second = (await agent.request({ experiment_id, additional: true })).sandbox_uid;

  const changes = { run: { command: 'true' }, extend: {}, update: { auto_extend: true }, pull_outputs: {} };
  for (const [name, input] of Object.entries(changes)) {
    expect(await agent.refused(`sandbox.${name}`, { experiment_id, ...input })).toMatchObject({
      code: 'invalid_input',
      details: { sandbox_uids: [sandbox_uid, second] },
    });
  }
  for (const [tool, input] of keyed) expect(await agent.call(tool, input)).toMatchObject({ sandbox_uid });
  for (const tool of ['sandbox.get', 'sandbox.runs', 'sandbox.terminal']) {
    expect((await agent.call(tool, { experiment_id })).other_sandbox_uids).toEqual([second]);
    expect((await agent.call(tool, { experiment_id, sandbox_uid })).other_sandbox_uids).toBeUndefined();
  }
  expect(await agent.request({ experiment_id })).toMatchObject({ reused: true, other_sandbox_uids: [second] });

  await agent.operator.call('sandbox.terminate', { sandbox_uid: second });
  expect(await agent.call('sandbox.extend', { experiment_id })).toMatchObject({ sandbox_uid });
});

test('a release checklist lists what is not in storage, waits for a running job, and leads to the rescue', async () => {
  const { agent, sandbox_uid, run, start, go } = await rented();
  const write =
    'mkdir -p out mixed/kept data/out; echo 1 | tee out/a mixed/kept/a data/out/a edited; printf 1234 | tee model >twin';
  await run(`${write}; printf 4321 >twin; printf 123 >mixed/new`, { outputs: 'out' });
  for (const outputs of ['mixed/kept', 'data/out']) await run('true', { outputs });
  for (const path of ['model', 'edited']) {
    await agent.awaitEnd((await agent.call('storage.submit', { sandbox_uid, path, kind: 'model' })).job);
  }
  await run('echo 2 >edited');

  const confirmation = { sandbox_uid, confirm_retained: true, rescue: true };
  const first = await agent.call('sandbox.release', confirmation);
  expect(first.hint).toContain('counts only after a checklist, and this is the first');
  expect(first.next).toEqual({ tool: 'sandbox.release', arguments: confirmation });
  expect(first.checklist[0].workspace).toEqual([
    { path: 'twin', size_bytes: 4 },
    { path: 'mixed', size_bytes: 3 },
    { path: 'edited', size_bytes: 2 },
  ]);

  const job = await start(`echo ready; ${GATE}; echo 22 >>out/a`);
  const busy = await agent.follow(first);
  expect(busy).toMatchObject({ released: false, next: { tool: 'sandbox.job', arguments: { job_id: job.job_id } } });
  expect(busy.hint).toMatch(/a job has started since.*sandbox\.release \{.*"confirm_retained":true/);
  go();
  expect(await agent.follow(busy)).toMatchObject({ state: 'succeeded' });
  const last = await agent.call('sandbox.release', { sandbox_uid, rescue: true });
  expect(last.checklist[0].workspace).toContainEqual({ path: 'out', size_bytes: 5 });

  await agent.follow(last);
  const ended = await agent.waitFor(sandbox_uid, 'terminated');
  expect(ended.hint).toContain(`rescued as ${ended.rescued_artifact_id}`);
  expect(await agent.follow(ended)).toMatchObject({ artifact_id: ended.rescued_artifact_id, status: 'available' });
});

describe('in the last third of a short lease', () => {
  const time_limit = 36;
  const warned = (sandbox_uid: string, cause = '') => ({
    expires_in_seconds: expect.any(Number),
    hint: expect.stringMatching(`expires in .*${cause}.*sandbox.extend {"sandbox_uid":"${sandbox_uid}"}`),
  });

  test.concurrent('held waits wake, every reply warns, and the call in the hint ends that', async () => {
    const { agent, sandbox_uid, start } = await rented({ time_limit });
    const { job_id, wait_url, expires_in_seconds } = await start(`touch report.md; echo ready; ${GATE}`);
    expect(expires_in_seconds).toBeUndefined();
    const sleeper = sh(`curl -sSN --noproxy '*' ${wait_url}`);
    const connection = { ...process.env, ...env, MERV_URL: agent.url, MERV_API_KEY: agent.key };
    const follower = sh(`node ${quote(MAIN)} logs --follow ${job_id}`, { env: connection });
    const held = await Promise.all([
      agent.call('sandbox.job', { job_id, wait_seconds: 30 }),
      agent.call('sandbox.runs', { sandbox_uid, wait_seconds: 30 }),
      agent.call('sandbox.run', { sandbox_uid, command: GATE, wait_seconds: 30 }),
    ]);
    const tools = ['get', 'terminal', 'update', 'pull_outputs', 'release'];
    const replies = await Promise.all([
      ...tools.map((name) => agent.call(`sandbox.${name}`, { sandbox_uid })),
      agent.call('sandbox.list'),
    ]);
    for (const reply of [...held, ...replies]) expect(reply).toMatchObject(warned(sandbox_uid));
    expect(held[0].expires_in_seconds).toBeGreaterThan(time_limit / 6);

    const [, tool, input] = /call (\S+) (\{.*?\})/.exec(held[0].hint);
    expect((await agent.call(tool, JSON.parse(input))).expires_in_seconds).toBeUndefined();
    expect((await agent.call('sandbox.job', { job_id, cancel: true })).expires_in_seconds).toBeUndefined();
    expect((await follower).stderr.match(/the lease expires in \d+ s/g)).toHaveLength(1);
    expect((await sleeper).stdout).toMatch(
      /^# waiting for \w+ expires_in_seconds=\d+ .*sandbox\.extend.*\n(#.*\n)*MERV_RUNS_WAIT done/m,
    );
  });

  test.concurrent('auto_extend warns while no job runs', async () => {
    const { agent, sandbox_uid } = await rented({ time_limit, auto_extend: true });
    const facts = await until(async () => {
      const reply = await agent.call('sandbox.get', { sandbox_uid });
      return reply.expires_in_seconds !== undefined && reply;
    }, 40_000);
    expect(facts).toMatchObject(warned(sandbox_uid, 'only while a job runs'));
    expect((await agent.call('sandbox.run', { sandbox_uid, command: GATE })).expires_in_seconds).toBeUndefined();
  });

  test.concurrent('auto_extend warns a waiting caller once a limit has refused it', async () => {
    const rules = { max_lifetime_seconds: time_limit };
    const { agent, sandbox_uid, start } = await rented({ time_limit, auto_extend: true }, { rules });
    const { job_id } = await start(`echo ready; ${GATE}`);
    const woken = await agent.call('sandbox.job', { job_id, wait_seconds: 30 });
    expect(woken).toMatchObject({ state: 'running', ...warned(sandbox_uid, 'A limit refused') });
  });
});
