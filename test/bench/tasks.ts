import assert from 'node:assert';
import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { fakes } from '../fakes';
import { countTokens } from '../support/tokens';
import { until } from '../support/until';
import { freshSsh } from './floor';
import { inTurns, median, report, shown, spread, timed } from './report';
import type { Service } from './service';

/** Makes a trial report when it began and ended, in ms. */
const timing = (work: string) =>
  `began=$(date +%s%3N); ${work}; echo "{\\"began\\": $began, \\"ended\\": $(date +%s%3N)}" >$MERV_OUTPUT_DIR/metrics.json`;

const countTo = (count: number) => [...Array(count).keys()];

async function runTask({ agent }: Service, trials: number, input) {
  let task = await agent.call('task.submit', { provider: 'local', matrix: { N: countTo(trials) }, ...input });
  while (task.finished_at === null) task = await agent.call('task.get', { task_id: task.task_id, wait_seconds: 30 });
  assert.equal(task.state, 'succeeded', JSON.stringify(task.failures));
  return task;
}

async function readMetrics({ agent }: Service, task_id: string, page = undefined) {
  const { trials, next_page } = await agent.call('task.get', { task_id, limit: 1000, page });
  return [
    ...trials.map(({ metrics }) => metrics),
    ...(next_page ? await readMetrics({ agent }, task_id, next_page) : []),
  ];
}

export async function sweeps(service: Service) {
  await service.start();
  const [machine] = await service.rent(1);
  const oneSlot = await runTask(service, 40, { command: timing('sleep 1') });
  const times = await readMetrics(service, oneSlot.task_id);
  const gaps = times.slice(1).map(({ began }, n) => began - times[n].ended);
  const ssh = await inTurns(20, { 'fresh ssh': freshSsh(service, machine) });
  report.note(`a slot's gap between two trials: ${spread(gaps)}`);
  report.atMost("a slot's gap ÷ fresh ssh", median(gaps) / median(ssh['fresh ssh']), 1);

  const xargsMs = await timed(() => promisify(execFile)('sh', ['-c', 'seq 200 | xargs -P4 -I{} sleep 1']));
  const taskMs = await timed(() => runTask(service, 200, { command: 'sleep 1', trials_per_machine: 4 }));
  report.note(
    `200 one-second trials on 4 slots, with renting: ${shown(taskMs / 1000)} s; xargs: ${shown(xargsMs / 1000)} s`,
  );
  report.atMost('200 one-second trials ÷ xargs -P4', taskMs / xargsMs, 1.3);
}

export async function recovery(service: Service) {
  const cloud = await fakes.digitalocean().start();
  service.undo.push(() => cloud.stop());
  await service.start(cloud.env());
  const { agent } = service;
  const { provider, offer } = cloud;
  await agent.operator.call('provider.configure', {
    provider,
    credentials: cloud.credentials(),
    settings: cloud.settings(),
    enabled: true,
  });
  const { task_id } = await agent.call('task.submit', {
    provider,
    instance_type: offer.instance_type,
    command: 'sleep 600',
  });

  const delays = [];
  for (let attempt = 1; attempt <= 3; attempt++) {
    await until(async () => (await agent.call('task.get', { task_id })).trials[0].attempts === attempt, 120_000);
    await sleep(2000);
    const [machine] = cloud.live();
    const callsBefore = cloud.calls.length;
    await cloud.remove(machine);
    const findCall = (isWanted) => cloud.calls.slice(callsBefore).find(isWanted) ?? false;
    const order = await until(() => findCall(({ op }) => op === 'create'), 120_000);
    delays.push(order.at - findCall(({ op, path }) => op === 'read' && path.includes(machine.id)).at);
  }
  report.atMost(
    "seconds from the cloud's word that a machine is gone to the next order",
    Math.max(...delays) / 1000,
    5,
  );
}

export async function manyTrials(service: Service) {
  await service.start();
  const { agent, temporal } = service;
  const input = { command: timing(':'), trials_per_machine: 4 };
  const small = await runTask(service, 100, input);
  const large = await runTask(service, 10_000, input);

  const starts = (await readMetrics(service, large.task_id)).map(({ began }) => began).sort((a, b) => a - b);
  const msPerStart = (from: number) => (starts[from + 200] - starts[from]) / 200;
  const [early, late] = [msPerStart(100), msPerStart(starts.length - 201)];
  report.note(`ms between two starts: ${shown(early)} after the 100th, and ${shown(late)} before the last`);
  // Two stretches of the same run differ by about a tenth.
  report.atMost('the last starts ÷ those after the 100th', late / early, 1.1);

  const read = ({ task_id }) => agent.call('task.get', { task_id });
  const reads = await inTurns(200, { '100 trials': () => read(small), '10,000 trials': () => read(large) });
  report.atMost(
    'task.get with 10,000 trials ÷ with 100',
    median(reads['10,000 trials']) / median(reads['100 trials']),
    2,
  );

  let longest = 0;
  const query = "WorkflowType IN ('taskWorkflow', 'leaseWorkflow')";
  for await (const { historyLength } of temporal.workflow.list({ query })) longest = Math.max(longest, historyLength);
  report.atMost('events in the longest history', longest, 2000);
}

/** Counts what a model would write and read. Each trial takes 4 s, so some waits run out. */
export async function sweepTokens(service: Service) {
  await service.start();
  const { url, key } = service.agent;
  const client = new Client({ name: 'bench', version: '1' });
  const requestInit = { headers: { authorization: `Bearer ${key}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }));
  service.undo.push(() => client.close());

  let [calls, tokens] = [0, 0];
  const call = async (name: string, input) => {
    const [{ text }] = (await client.callTool({ name, arguments: input })).content;
    calls++;
    tokens += countTokens(JSON.stringify({ name, arguments: input })) + countTokens(text);
    return JSON.parse(text);
  };
  const script = `#!/bin/sh\nsleep 4\necho "{\\"loss\\": 0.$(od -An -N2 -tu2 /dev/urandom | tr -d ' ')}" >$MERV_OUTPUT_DIR/metrics.json\n`;
  let task = await call('task_submit', {
    provider: 'local',
    files: { 'train.sh': script },
    command: './train.sh',
    matrix: { LR: [1e-4, 3e-4, 1e-3, 3e-3], WIDTH: [128, 256], SEED: [0, 1, 2] },
    trials_per_machine: 2,
  });
  while (!task.trials)
    task = await call('task_get', { task_id: task.task_id, wait_seconds: 30, sort: 'loss', limit: 24 });
  assert.equal(task.counts.succeeded, 24);
  report.note(`calls: ${calls}`);
  report.atMost('tokens for a sweep of 24 over MCP, from submitting to the sorted table', tokens, 5000);
}
