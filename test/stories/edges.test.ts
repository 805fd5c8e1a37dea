import { setTimeout as sleep } from 'node:timers/promises';
import { readSettings } from '../../cli/settings';
import { Store } from '../../store';
import { GATE, useWorld } from '../support/story';
import { until } from '../support/until';
import { decoded } from '../support/world';

const { rented, world } = useWorld();

test.concurrent('an operator can find a lease and its job in Temporal, and read what they are doing', async () => {
  const { agent, sandbox_uid, start } = await rented({ experiment_id: 'readable' });
  const { job_id } = await start(`echo ready; ${GATE}`);
  const { workflow } = (await world()).temporal;
  const query = `MervProject = "${agent.projectId}" AND MervExperiment = "readable" AND MervProvider = "local"`;
  await until(async () => expect((await workflow.count(`${query} AND MervStatus = "running"`)).count).toBe(2));

  const lease = workflow.getHandle(sandbox_uid);
  expect(await (await lease.describe()).staticSummary()).toBe('Lease of local at local');
  expect(JSON.stringify(await lease.query('__temporal_workflow_metadata'))).toMatch(/\*\*running\*\*.*Expires 2/);
  const steps = (await lease.fetchHistory()).events.filter(
    (event) => event.activityTaskScheduledEventAttributes || event.timerStartedEventAttributes,
  );
  expect(steps.length).toBeGreaterThan(4);
  for (const { userMetadata } of steps) expect(decoded(userMetadata.summary.data)).toMatch(/^"[A-Z]\w+\W/);
  expect(await (await workflow.getHandle(job_id).describe()).staticSummary()).toContain(job_id);
});

test.concurrent('an extension that races the expiry either holds or is refused', async () => {
  const race = async (earlyMs: number) => {
    // The lease's time counts from its order, so this must leave room for a slow boot on a busy computer.
    const { agent, sandbox_uid, facts } = await rented({ time_limit: 40 });
    await sleep(Date.parse(facts.expires_at) - earlyMs - Date.now());
    const { body } = await agent.post('sandbox.extend', { sandbox_uid, seconds: 600 });
    await sleep(Date.parse(facts.expires_at) + 2000 - Date.now());
    const { status, end_reason } = await agent.call('sandbox.get', { sandbox_uid });
    return body.error ? `${body.error.code}, ${end_reason}` : `confirmed, ${status}`;
  };
  for (const result of await Promise.all([300, 60, 20, 0, -40].map(race)))
    expect(['confirmed, running', 'not_running, expired']).toContain(result);
});

test.concurrent('twin calls that race a release get a job that is on record, or are told that the machine has ended', async () => {
  const { agent, sandbox_uid } = await rented();
  const { workflow } = (await world()).temporal;
  const twins = async (n: number) => {
    await sleep(n * 10);
    const call = () => agent.post('sandbox.run', { sandbox_uid, command: 'true', idempotency_key: `key ${n}` });
    return (await Promise.all([call(), call(), call()])).map(({ body }) => body.job_id ?? body.error.code);
  };
  const [, ...replies] = await Promise.all([
    sleep(30).then(() => workflow.getHandle(sandbox_uid).signal('release')),
    ...Array.from({ length: 12 }, (_, n) => twins(n)),
  ]);
  await agent.waitFor(sandbox_uid, 'terminated');
  const listed = (await agent.call('sandbox.runs', { sandbox_uid })).runs.map(({ job_id }) => job_id);
  expect(new Set([...replies.flat(), 'not_running'])).toEqual(new Set([...listed, 'not_running']));
});

test.concurrent('however a chatty job ends, its log after the release ends at the last line that it wrote', async () => {
  const { agent, sandbox_uid, start } = await rented();
  const chatty = (end: string) => `trap 'echo last; exit 1' TERM; echo ready >&2; seq 20000; echo ready; ${end}`;
  const stays = 'sleep 600 & wait';
  const jobs = [
    await agent.run(sandbox_uid, chatty('echo last; exit 3')),
    await agent.run(sandbox_uid, chatty(stays), { timeout_seconds: 3 }),
    await agent.call('sandbox.job', { job_id: (await start(chatty(stays))).job_id, cancel: true }),
    await start(chatty(stays)),
  ];
  await agent.release(sandbox_uid);
  for (const { job_id } of jobs) expect(await agent.log(job_id)).toMatch(/^1\n.*\n20000\nready\nlast\n$/s);
});

test.concurrent("paths take the machine's two variables, and a job whose outputs were not kept says so", async () => {
  const { agent, sandbox_uid, run } = await rented();
  const kept = await run('mkdir ../out; pwd', { cwd: '$RP_DATASET_DIR', outputs: '$MERV_EXPERIMENT_DIR/out' });
  expect(kept).toMatchObject({ detail: null, hint: 'artifact.get has its outputs.' });
  expect(await agent.log(kept.job_id)).toBe('/workspace/data\n');
  expect(await run('touch file', { outputs: ['file'] })).toMatchObject({
    state: 'succeeded',
    hint: expect.stringContaining('Its outputs were not kept: "/workspace/file" is not a folder'),
  });

  const refusal = async (input) => (await agent.refused('sandbox.run', { sandbox_uid, ...input })).message;
  expect(await refusal({ command: 'true', outputs: '~/out' })).toContain('~ is not expanded');
  expect(await refusal({ command: 'true', env: { UID: '5' } })).toContain('bash does not let');
  expect(await refusal({ command: 'true', timeout_seconds: '30m' })).toContain('with no unit');
  expect(await refusal({ cmd: 'true' })).toContain('Did you mean command?');
  expect(await refusal({ command: [' '] })).toBe('command: it is required.');
  expect(await refusal({ command: 'true', env: ['A=1'] })).toContain('give an object');
  expect((await agent.refused('sandbox.job', { id: 'job' })).details.nearest).toBe('job_id');
  const saved = await agent.call('sandbox.run', { sandbox_uid, command: 'mkdir a\r\ncd a\n' });
  expect(saved.hint).toContain('CRLF');
});

test.concurrent('reading a machine adds nothing to its history, and sees a signal that was sent just before', async () => {
  const { agent, sandbox_uid } = await rented();
  const lease = (await world()).temporal.workflow.getHandle(sandbox_uid);
  await until(async () => {
    const before = (await lease.describe()).historyLength;
    for (let i = 0; i < 5; i++) expect((await agent.call('sandbox.get', { sandbox_uid })).status).toBe('running');
    expect((await lease.describe()).historyLength).toBe(before);
  });
  await lease.signal('release');
  expect(await agent.call('sandbox.get', { sandbox_uid })).toMatchObject({ end_reason: 'released' });
});

test.concurrent('sandbox.terminate ends a machine whose workflow no worker can run', async () => {
  const { agent, sandbox_uid } = await rented();
  const broken = await (await world()).temporal.workflow.start('noSuchWorkflow', {
    workflowId: sandbox_uid,
    taskQueue: 'merv',
    workflowIdConflictPolicy: 'TERMINATE_EXISTING',
    workflowTaskTimeout: '1s',
  });
  await until(async () => (await broken.describe()).raw.pendingWorkflowTask?.attempt > 2);
  expect(await agent.call('sandbox.get', { sandbox_uid })).toMatchObject({ status: 'running', stale: true });
  await agent.operator.call('sandbox.terminate', { sandbox_uid });
  expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'operator' });
});

// Not concurrent: Jest would refuse the store's late `require` of SQLite.
test('a repeated extension is confirmed if it held, also when the lease ended before hearing of a later one', async () => {
  const { agent, sandbox_uid } = await rented({ time_limit: 600 });
  const [first, second] = ['first', 'second'].map((key) => ({ sandbox_uid, seconds: 60, idempotency_key: key }));
  const extended = await agent.call('sandbox.extend', first);

  // The second is admitted, as by a worker that dies before it can tell the workflow.
  const store = await Store.open(readSettings((await world()).env));
  const call = store.calls.describe(agent.projectId, 'sandbox.extend', 'second', { sandbox_uid, seconds: 60 });
  await store.calls.claim(call, { id: 'ext_second', sandbox_uid });
  await store.admission.extend(await store.leases.get(sandbox_uid), { id: 'ext_second', seconds: 60 }, 0);
  await store.close();

  expect(await agent.release(sandbox_uid)).toMatchObject({ time_limit: 660 });
  expect(await agent.call('sandbox.extend', first)).toEqual(extended);
  expect(await agent.refused('sandbox.extend', second)).toMatchObject({ code: 'not_running' });
});
