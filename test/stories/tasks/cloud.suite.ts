import { existsSync } from 'node:fs';
import { withGpus } from '../../fakes/guest';
import { GATE, KILL_SSHD } from '../../support/story';
import { until } from '../../support/until';
import { download } from '../results/artifacts';
import { cloud, findCloudMachine, openGate, readWorkspace, submit, workspaceFile, world } from './harness';

const SMALL = { instance_type: 'cpu_4x_general' };
const FIRST_ATTEMPT_WAITS = `echo x >>started; [ $MERV_ATTEMPT -gt 1 ] || { ${GATE}; }`;

const submitOnCloud = async (input) => submit(input, await world.agent({ cloud }));
const countCalls = (kind: string) => cloud.calls.filter(({ op }) => op === kind).length;

describe('a task on a cloud', () => {
  afterEach(async () => {
    cloud.recover();
    cloud.finishBoots();
    cloud.image = '';
    await until(() => cloud.live().length === 0);
  });

  test('takes the offer that is cheapest for each slot, and gives each trial its own GPUs', async () => {
    const task = await submitOnCloud({
      gpu: 'h100',
      gpus_per_trial: 4,
      max_machines: 5,
      matrix: { N: [0, 1] },
      command: `echo "{\\"gpus\\": \\"$CUDA_VISIBLE_DEVICES\\", \\"port\\": $MASTER_PORT}" >$MERV_OUTPUT_DIR/metrics.json
        touch up-$N; until [ -e up-0 ] && [ -e up-1 ]; do sleep 0.1; done`,
    });
    await task.end();
    expect((await task.get({ sort: 'port' })).trials.map(({ metrics }) => metrics)).toEqual([
      { gpus: '0,1,2,3', port: 29_500 },
      { gpus: '4,5,6,7', port: 29_501 },
    ]);
    expect(await task.machinesGone()).toHaveLength(1);
  });

  test('does not restart a healthy job when neither its machine nor its cloud gives a status', async () => {
    const task = await submitOnCloud({ ...SMALL, command: `${FIRST_ATTEMPT_WAITS}; rm go; ${KILL_SSHD}; ${GATE}` });
    const uid = await task.machineWith('started');
    cloud.fail('read', '500');
    const readsBefore = countCalls('read');
    openGate(uid);
    // A sweep reads too, so a read does not show that the job has shut its gate again.
    await until(() => !existsSync(workspaceFile(uid, 'go')));
    await until(() => countCalls('read') > readsBefore);
    cloud.recover();
    expect(readWorkspace(uid, 'started')).toBe('x\n');
    openGate(uid);
    expect(await task.end()).toMatchObject({ state: 'succeeded', trials: [{ attempts: 1 }] });
  });

  test('waits when there is no capacity for a replacement, and deletes a machine that the cloud only stopped', async () => {
    const task = await submitOnCloud({ ...SMALL, command: FIRST_ATTEMPT_WAITS });
    const uid = await task.machineWith('started');
    cloud.refuseCreates = 'no_capacity';
    const ordersBefore = countCalls('create');
    await cloud.powerOff(findCloudMachine(uid));
    await until(() => countCalls('create') > ordersBefore);
    expect(await task.get()).toMatchObject({ state: 'running', reason: null });
    cloud.recover();
    expect(await task.end()).toMatchObject({ state: 'succeeded', trials: [{ attempts: 2 }] });
  });

  test('leaves no replacement behind when it is cancelled during a recovery', async () => {
    const task = await submitOnCloud({ ...SMALL, command: FIRST_ATTEMPT_WAITS });
    const uid = await task.machineWith('started');
    cloud.holdBoots = true;
    await cloud.remove(findCloudMachine(uid));
    await until(() => cloud.live().length === 1);
    await task.agent.call('task.cancel', { task_id: task.task_id });
    expect(await task.end()).toMatchObject({ state: 'cancelled', reason: 'cancel', sandbox_uids: [] });
    cloud.finishBoots();
    expect(await task.machinesGone()).toHaveLength(2);
  });

  test('leaves no machine if it is cancelled while its first is being rented', async () => {
    const agent = await world.agent({ cloud });
    const { task_id } = await agent.call('task.submit', { ...SMALL, command: 'true' });
    await agent.call('task.cancel', { task_id });
    await until(async () => (await agent.call('task.get', { task_id })).state === 'cancelled');
    await world.temporal.workflow.getHandle(task_id).result();
    const { sandboxes } = await agent.call('sandbox.list');
    expect(sandboxes.filter(({ status }) => status === 'provisioning' || status === 'running')).toEqual([]);
  });

  test('gives up after three machines in a row that never become ready', async () => {
    cloud.image = withGpus(7);
    const task = await submitOnCloud({ gpu: 'h100', command: 'true' });
    const detail = expect.stringContaining('7 of its 8 GPUs');
    expect(await task.end()).toMatchObject({ state: 'failed', reason: 'provision_failed', detail });
    expect(await task.machinesGone()).toHaveLength(3);
  });

  test('gives up when no capacity comes in time', async () => {
    const task = await submitOnCloud({ gpu: 'a100', command: 'true', wait_for_capacity_seconds: 2 });
    expect(await task.end()).toMatchObject({
      state: 'failed',
      reason: 'no_capacity',
      counts: { cancelled: 1 },
      cost_usd: 0,
    });
  });

  test('stops its trials in time to save them within its budget, and goes on with a larger one', async () => {
    // That is a cent a second.
    cloud.sell('dear', 3600);
    const agent = await world.agent({ cloud });
    const command = `cd $MERV_OUTPUT_DIR; [ ! -e last ] || exit 0; trap 'echo saved >last; exit 0' TERM; sleep 600 & wait`;
    const input = { instance_type: 'dear', matrix: { N: [0, 1] }, command, stop_grace_seconds: 5 };
    const tooSmall = await until(() => agent.refused('task.submit', { ...input, budget_usd: 0.1 }));
    expect(tooSmall).toMatchObject({ code: 'spend_limit', details: { limit: 'budget_usd' } });

    const task = await submit({ ...input, budget_usd: 0.55 }, agent);
    const { trials, ...ended } = await task.end();
    expect(ended).toMatchObject({ state: 'failed', reason: 'spend_limit', counts: { cancelled: 2 } });
    expect((await download(agent, trials[0].artifact_id)).names).toEqual(['last']);
    await task.machinesGone();
    expect((await task.get()).cost_usd).toBeLessThanOrEqual(0.55);

    await agent.call('task.resume', { task_id: task.task_id, trials: [0], budget_usd: 5 });
    expect(await task.end()).toMatchObject({ reason: 'spend_limit', budget_usd: 5, counts: { succeeded: 1 } });
  });
});
