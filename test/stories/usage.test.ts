import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { launchBrowser, shows, signIn } from '../api/console/browser';
import { Person } from '../cli/person';
import { FakeLambda } from '../fakes/lambda_labs';
import { GATE, KILL_SSHD, machineOf, outcome } from '../support/story';
import { until } from '../support/until';
import { startWorld, type World } from '../support/world';

const cloud = new FakeLambda();
let world: World;

beforeAll(async () => {
  world = await startWorld({ clouds: [await cloud.start()], timings: { sampleMs: 1000, quietMs: 3000 } });
});
afterAll(async () => {
  await world?.stop();
  await cloud.stop();
});

async function rented(configuration = {}) {
  const agent = await world.agent(configuration);
  const connection = { url: world.url, api_key: agent.key, admin_key: world.adminKey, project_id: agent.projectId };
  return { ...machineOf(world, agent, await agent.rent()), person: new Person(world.dir, connection) };
}

/** The watch gets its PATH when it connects, so its connection is cut. */
const ADD_GPUS = `mkdir ~/bin; echo 'PATH=~/bin:$PATH' >~/.bashrc
printf '#!/bin/sh\\ncat /workspace/gpus\\n' >~/bin/nvidia-smi; chmod +x ~/bin/nvidia-smi
printf '0, GPU-a, 0, 4, 81559\\n1, GPU-b, 90, 61440, 81559\\n' >gpus; ${KILL_SSHD}`;

test.concurrent("a machine's and a job's usage show in the tools, the command line and the console, also after release", async () => {
  const { agent, person, sandbox_uid, run, start, go } = await rented();
  await run(ADD_GPUS);
  const gpus = [
    { percent: 0, memory_used: 4 },
    { percent: 90, memory_used: 61440 },
  ];
  await until(async () => expect((await agent.call('sandbox.get', { sandbox_uid })).usage).toMatchObject({ gpus }));
  const hold = `held=$(head -c 50000000 /dev/zero | tr '\\0' x); echo ready; ${GATE}`;
  const { job_id } = await start(hold, { name: '<i>train</i>', env: { CUDA_VISIBLE_DEVICES: '1' } });
  await until(async () => {
    const { samples } = await agent.call('sandbox.usage', { job_id });
    return samples.length >= 3 && (await agent.call('sandbox.job', { job_id })).usage?.gpu_percent;
  });
  const [ls, top] = await Promise.all([person.ok('ls'), person.ok('top')]);
  expect(ls).toContain('45% (1 idle)');
  expect(top).toMatch(new RegExp(`${sandbox_uid} +45% \\(1 idle\\) +60 GB +\\d+%[\\s\\S]*${job_id} .* <i>train</i>`));
  const following = person.start(['top'], { columns: 100 });
  await following.sees(job_id);
  go();
  await following.sees('No job is running.');
  following.child.stdin.write('\u0003');
  await following.done;

  const twoSteps = await start('CUDA_VISIBLE_DEVICES=0 sleep 600 & echo $! >first; echo ready; wait; sleep 600');
  const meanUse = async () => (await agent.call('sandbox.job', { job_id: twoSteps.job_id })).usage?.gpu_percent;
  await until(async () => typeof (await meanUse()) === 'number');
  await run('kill $(cat first)');
  await until(async () => (await meanUse()) > 20);
  await agent.awaitEnd(await agent.call('sandbox.job', { job_id: twoSteps.job_id, cancel: true }));

  await agent.release(sandbox_uid);
  const { usage, cause, quiet_seconds } = await agent.call('sandbox.job', { job_id });
  expect([usage.gpu_percent, usage.peak_gpu_memory, cause, quiet_seconds]).toEqual([90, 61440, null, null]);
  expect([usage.peak_memory >= 47, usage.cpu_seconds > 0]).toEqual([true, true]);
  expect((await agent.call('sandbox.usage', { sandbox_uid, points: '1' })).samples).toMatchObject([{ gpus }]);
  // The digits of a time or an id can hold that number too, so it counts only as a value of its own.
  expect(await world.histories(`WorkflowId = '${sandbox_uid}'`)).not.toMatch(/cpu_percent|[:,=[] ?61440\b/);

  const browser = await launchBrowser();
  try {
    const { page, complaints } = await signIn(browser, world, `machines/${sandbox_uid}?job=${job_id}`);
    await shows(page, '#usage', 'Usage during <i>train</i>');
    await shows(page, '#usage figure', 'GPU 1 90%');
    expect([await page.locator('#usage figure').count(), complaints]).toEqual([5, []]);
  } finally {
    await browser.close();
  }
});

test.concurrent('a job that hangs is reported once as stalled, and one that only writes its outputs is not', async () => {
  const events = [];
  const hook = createServer(async (request, response) => {
    events.push(await json(request));
    response.end();
  }).listen(0, '127.0.0.1');
  await once(hook, 'listening');
  const webhook_url = `http://127.0.0.1:${(hook.address() as AddressInfo).port}`;
  const { agent, start, run, file } = await rented({ rules: { webhook_url } });
  const hung = await start('mkdir out; echo ready; sleep 600');
  // It changes from outside, so that the job itself uses no CPU.
  const changes = setInterval(() => writeFileSync(file('out/checkpoint'), ''), 100);
  try {
    const saving = await start('echo ready; sleep 600', { outputs: 'out' });
    const stopped = await run('sleep 600', { stall_timeout_seconds: 4 });
    expect([...outcome(stopped), stopped.cause]).toEqual(['timed_out', 'finished', 124, 'timeout', 'stalled']);

    const stalls = ({ job_id }) => events.filter(({ type, data }) => type === 'job.stalled' && data.job_id === job_id);
    await until(() => stalls(hung).length > 0);
    const report = await agent.call('sandbox.job', { job_id: hung.job_id });
    expect([report.state, report.quiet_seconds >= 3]).toEqual(['running', true]);
    expect(report.hint).toContain('seems stalled');
    expect([stalls(hung).length, stalls(saving).length]).toEqual([1, 0]);
  } finally {
    clearInterval(changes);
    hook.close().closeAllConnections();
  }
});

test.concurrent('a failure has a cause only with evidence, and its hint names the next larger offer', async () => {
  const agent = await world.agent({ cloud });
  const { sandbox_uid, gpu_memory } = await agent.rent({ instance_type: cloud.offer.instance_type });
  const run = (command: string) => agent.run(sandbox_uid, command);
  expect(await run('kill -KILL $$')).toMatchObject({ exit_code: 137, cause: null });
  expect(await run('echo data >/dev/full')).toMatchObject({ state: 'failed', cause: 'disk_full' });
  const failed = await run('echo "torch.OutOfMemoryError: CUDA out of memory." >&2; exit 1');
  const { options } = await agent.call('sandbox.options', { gpu_memory: gpu_memory + 1 });
  expect(failed.cause).toBe('gpu_out_of_memory');
  expect(failed.hint).toContain(`The next larger offer is ${options[0].instance_type} `);
});
