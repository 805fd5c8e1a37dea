import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sh } from '../../support/agent';
import { GATE, sha256 } from '../../support/story';
import { blockSaves, download } from '../results/artifacts';
import { openGate, submit, world } from './harness';

async function store(agent, name: string, text: string) {
  writeFileSync(join(agent.dir, name), text);
  const claims = { sha256: sha256(text), size_bytes: text.length };
  const { object, run } = await agent.call('storage.submit', { path: name, kind: 'dataset', ...claims });
  expect(await sh(run, { cwd: agent.dir })).toMatchObject({ code: 0 });
  return object;
}

const TRAIN = `#!/bin/sh
echo "$(cat set.txt prepared) $TAG $MERV_TRIAL $MERV_ATTEMPT $MASTER_PORT $PWD" >"$MERV_OUTPUT_DIR/seen"
echo "{\\"loss\\": $((10 - MERV_TRIAL)), \\"eval\\": {\\"lr\\": \\"$LR\\", \\"f1\\": NaN}, \\"key\\": \\"$HF_TOKEN\\"}" >"$MERV_OUTPUT_DIR/metrics.json"
echo stray >"stray-$MERV_TRIAL"
`;

describe('a sweep', () => {
  test.concurrent('one call rents a machine, runs each trial, keeps the results and gives the machine back', async () => {
    const agent = await world.agent();
    await agent.operator.call('secret.set', { name: 'HF_TOKEN', value: 'MARKER-hf-token' });
    const first = await store(agent, 'set', 'first');
    const input = {
      command: './train.sh',
      files: { 'train.sh': TRAIN },
      inputs: [{ name: 'set', path: 'set.txt' }],
      setup: `${GATE}; printf ' once' >>prepared`,
      matrix: { LR: ['1e-4', '007'], TAG: [true, { a: null }] },
      trials_per_machine: 2,
      secrets: ['HF_TOKEN'],
      env: { NOTE: 'MARKER-env' },
      idempotency_key: 'sweep',
    };
    const task = await submit(input, agent);
    expect(task.submitted).toMatchObject({ state: 'queued', counts: { queued: 4 }, next: { tool: 'task.get' } });
    expect((await submit(input, agent)).task_id).toBe(task.task_id);
    await store(agent, 'set', 'second');
    const deletion = await agent.refused('storage.object', { object_id: first.id, action: 'delete' });
    expect(deletion.message).toContain(task.task_id);
    expect(await task.get({ wait_seconds: 0.1 })).not.toHaveProperty('trials');

    openGate(await task.machineWith('train.sh'));
    expect(await (await fetch(task.submitted.wait_url)).text()).toContain(
      `done ${task.task_id} status=finished exit_code=0`,
    );
    const ended = await task.get({ sort: 'loss' });
    expect(ended).toMatchObject({ state: 'succeeded', reason: null, sandbox_uids: [], failures: [], cost_usd: 0 });
    expect(ended.trials.map(({ trial, params, attempts }) => [trial, params, attempts])).toEqual([
      [3, { LR: '007', TAG: { a: null } }, 1],
      [2, { LR: '007', TAG: true }, 1],
      [1, { LR: '1e-4', TAG: { a: null } }, 1],
      [0, { LR: '1e-4', TAG: true }, 1],
    ]);
    const [best] = ended.trials;
    expect(best.metrics).toEqual({ loss: 7, 'eval.lr': '007', 'eval.f1': null, key: expect.stringMatching(/^\*+$/) });
    const seen = (await download(agent, best.artifact_id)).read('seen').toString();
    expect(seen).toMatch(/^first once \{"a":null\} 3 1 2950[01] \/workspace\n$/);
    const { artifacts } = await agent.call('artifact.list', { task_id: task.task_id });
    expect(artifacts.map(({ source }) => source).sort()).toEqual([...Array(4).fill('outputs'), 'rescue']);
    const rescued = await download(agent, ended.rescued_artifact_ids[0]);
    expect(rescued.names).toEqual(expect.arrayContaining(['stray-0', 'stray-3']));
    expect(rescued.names.filter((name) => !name.startsWith('stray-'))).toEqual([]);

    expect(await task.machinesGone()).toHaveLength(1);
    expect((await agent.call('task.list')).tasks).toMatchObject([{ task_id: task.task_id, state: 'succeeded' }]);
    const stranger = await world.agent();
    for (const tool of ['task.get', 'task.cancel', 'task.resume', 'artifact.list']) {
      expect(await stranger.refused(tool, { task_id: task.task_id })).toMatchObject({ code: 'not_found' });
    }
    expect((await world.histories(`WorkflowId = '${task.task_id}'`)) + world.logs()).not.toMatch(/MARKER-(hf|env)/);
  });

  test.concurrent('failed trials are retried, grouped by how they failed, and resumed from their saves', async () => {
    const task = await submit({
      command: `cd $MERV_OUTPUT_DIR; echo "{\\"try\\": $MERV_ATTEMPT}" >>metrics.jsonl; printf '{"try": 9' >>metrics.jsonl; echo >>metrics.jsonl
        echo "bad $CODE" >&2; [ $MERV_ATTEMPT -gt 2 ] || exit $CODE`,
      trials: [{ CODE: 3 }, { CODE: 0 }, { CODE: 3 }, { CODE: 4 }],
      trials_per_machine: 4,
      retries: 1,
    });
    const ended = await task.end();
    expect(ended).toMatchObject({ state: 'failed', reason: 'trials_failed', counts: { succeeded: 1, failed: 3 } });
    expect(ended.trials.map(({ attempts, metrics }) => [attempts, metrics.try])).toEqual([
      [2, 2],
      [1, 1],
      [2, 2],
      [2, 2],
    ]);
    expect(ended.failures).toMatchObject([
      { exit_code: 3, trials: [0, 2], stderr_tail: 'bad 3\n' },
      { exit_code: 4, trials: [3] },
    ]);
    expect(await (await fetch(ended.wait_url)).text()).toContain('exit_code=1');

    await task.agent.call('task.resume', { task_id: task.task_id, trials: [3] });
    const resumed = await task.waitUntil(({ counts, state }) => counts.succeeded === 2 && state === 'failed');
    const lines = (await download(task.agent, resumed.trials[3].artifact_id)).read('metrics.jsonl').toString();
    expect(lines.match(/\d\}/g)).toEqual(['1}', '2}', '3}']);
    expect((await task.get({ state: 'failed' })).trials.map(({ trial }) => trial)).toEqual([0, 2]);
  });

  test.concurrent('failures are told apart by their cause, and a trial that hangs is stopped', async () => {
    const task = await submit({
      command: 'eval "$STEP"',
      matrix: { STEP: ['echo "CUDA out of memory" >&2; exit 1', 'exit 1', 'sleep 600'] },
      trials_per_machine: 3,
      stall_timeout_seconds: 8,
    });
    const { trials, failures, hint } = await task.end();
    const usage = { cpu_seconds: expect.any(Number) };
    const kinds = [
      { exit_code: 1, cause: 'gpu_out_of_memory', usage },
      { exit_code: 1, cause: null, usage },
      { exit_code: 124, cause: 'stalled', usage, detail: expect.stringContaining('stall_timeout_seconds') },
    ];
    expect({ trials, failures }).toMatchObject({ trials: kinds, failures: kinds });
    expect(hint).toContain('Use a smaller batch');
  });

  test.concurrent('a setup that fails twice fails the task, with its log', async () => {
    const task = await submit({ command: 'true', setup: 'echo x >>tries; echo "try $(wc -l <tries)" >&2; exit 7' });
    expect(await task.end()).toMatchObject({
      state: 'failed',
      reason: 'setup_failed',
      trials: [{ state: 'cancelled', attempts: 0 }],
      failures: [{ exit_code: 7, stderr_tail: 'try 2\n' }],
    });
    expect(await task.machinesGone()).toHaveLength(1);
  });

  test.concurrent("a stopped trial's child does not keep the GPU from the next, and exit 0 after SIGTERM is no success", async () => {
    const task = await submit({
      command: `[ $MERV_TRIAL = 0 ] || exec flock -n gpu true
        trap 'echo saved >$MERV_OUTPUT_DIR/last; exit 0' TERM
        setsid flock gpu sh -c 'trap "" TERM; touch holding; sleep 600' &
        ${GATE}`,
      matrix: { N: [0, 1] },
      stop_grace_seconds: 1,
    });
    await task.machineWith('holding');
    const { cursor } = await task.get();
    await task.agent.call('task.cancel', { task_id: task.task_id, trials: [0] });
    expect((await task.get({ after: cursor, wait_seconds: 30 })).cursor).not.toBe(cursor);
    const ended = await task.end();
    expect(ended).toMatchObject({ state: 'cancelled', trials: [{ state: 'cancelled' }, { state: 'succeeded' }] });
    expect((await download(task.agent, ended.trials[0].artifact_id)).names).toEqual(['last']);
  });

  test.concurrent('a trial whose folder cannot be saved whole fails, and is not retried', async () => {
    const agent = await world.agent();
    blockSaves({ world, agent });
    const { trials } = await (await submit({ command: 'echo a >$MERV_OUTPUT_DIR/a', retries: 2 }, agent)).end();
    expect(trials).toMatchObject([
      { state: 'failed', attempts: 1, exit_code: 0, detail: expect.stringContaining('It exited with 0') },
    ]);
  });

  test.concurrent("to terminate all of a project's machines cancels its tasks", async () => {
    const task = await submit({ command: `touch started; ${GATE}`, matrix: { N: [0, 1] } });
    await task.machineWith('started');
    await task.agent.operator.call('sandbox.terminate', { all: true });
    expect(await task.end()).toMatchObject({ state: 'cancelled', reason: 'cancel', counts: { cancelled: 2 } });
    expect(await task.machinesGone()).toHaveLength(1);
  });

  test.concurrent('what cannot work is refused before anything is rented', async () => {
    const agent = await world.agent();
    const hundred = [...Array(101).keys()];
    const refusals = [
      [{ provider: undefined }, 'invalid_input', 'say what to rent'],
      [{ matrix: { A: hundred, B: hundred } }, 'too_large', '10201 trials'],
      [{ matrix: { A: [] } }, 'invalid_input', 'at least one value'],
      [{ matrix: { A: [1] }, trials: [{}] }, 'invalid_input', 'either'],
      [{ matrix: { 'a b': [1] } }, 'invalid_input', 'matrix'],
      [{ env: { MERV_TRIAL: '1' } }, 'invalid_input', 'MERV_TRIAL'],
      [{ gpus_per_trial: 1, trials_per_machine: 2 }, 'invalid_input', 'either'],
      [{ files: { '../a': '' } }, 'invalid_input', 'workspace'],
      [{ inputs: [{ name: 'absent', path: 'a' }] }, 'not_found', 'no such object'],
      [{ secrets: ['ABSENT'] }, 'invalid_input', 'secrets'],
      [{ gpu: 'h100' }, 'unknown_offer', 'No offer'],
    ] as const;
    for (const [input, code, words] of refusals) {
      const refusal = await agent.refused('task.submit', { command: 'true', provider: 'local', ...input });
      expect({ input, ...refusal }).toMatchObject({ input, code, message: expect.stringContaining(words) });
    }
    expect((await agent.call('task.list')).tasks).toEqual([]);
    expect((await agent.call('sandbox.list')).sandboxes).toEqual([]);
  });
});
