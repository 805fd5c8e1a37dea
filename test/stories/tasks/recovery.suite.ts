import { removeHost } from '../../../providers/local/host';
import { GATE } from '../../support/story';
import { download } from '../results/artifacts';
import { findMachineDir, openGate, submit, world } from './harness';

/** Makes a machine vanish, as when its cloud takes it away. */
const lose = (uid: string) => removeHost(findMachineDir(uid));

const hasSaved = (step: number) => (task) => task.trials[0].metrics?.step === step && task.trials[0].detail === null;

describe('a trial that loses its machine', () => {
  test.concurrent('goes on from its checkpoint, with the times of its files and folders', async () => {
    const agent = await world.agent();
    const experiment_id = 'recovering';
    const task = await submit(
      {
        experiment_id,
        command: `cd $MERV_OUTPUT_DIR
          if [ $MERV_ATTEMPT = 2 ]; then ls -dt checkpoint-* >order; stat -c %Y checkpoint-9/weights >time; cat latest/weights >read; exit; fi
          mkdir checkpoint-9 checkpoint-10; echo nine >checkpoint-9/weights; echo ten >checkpoint-10/weights
          ln -s "$PWD/checkpoint-10" latest; echo '{"step": 10}' >metrics.json
          touch -d @1000000000 checkpoint-9/weights checkpoint-9; touch -d @1000000100 checkpoint-10
          while :; do echo line >>train.log; sleep 0.2; done`,
      },
      agent,
    );
    const { sandbox_uids, trials } = await task.waitUntil(hasSaved(10));
    await lose(sandbox_uids[0]);
    const ended = await task.end();
    expect(ended).toMatchObject({ state: 'succeeded', trials: [{ attempts: 2, exit_code: 0 }] });
    const { read } = await download(agent, ended.trials[0].artifact_id);
    expect(['order', 'time', 'read'].map((name) => read(name).toString())).toEqual([
      'checkpoint-10\ncheckpoint-9\n',
      '1000000000\n',
      'ten\n',
    ]);
    expect(await agent.call('sandbox.job', { job_id: trials[0].job_id })).toMatchObject({ reason: 'machine_lost' });
    const { status, events } = await agent.call('experiment.get', { experiment_id });
    expect([status, events.map(({ type }) => type)]).toEqual(['running', expect.arrayContaining(['retry_running'])]);
    expect(await task.machinesGone()).toHaveLength(2);
  });

  test.concurrent('is tried once from the checkpoint before, if the newest is half written', async () => {
    const task = await submit({
      command: `cd $MERV_OUTPUT_DIR
        if [ $MERV_ATTEMPT = 2 ]; then cat "$(ls checkpoint-* | tail -1)" | grep whole; exit; fi
        echo whole >checkpoint-1; echo '{"step": 1}' >metrics.json; ${GATE}
        echo half >checkpoint-2; echo '{"step": 2}' >metrics.json; sleep 600`,
    });
    const { sandbox_uids } = await task.waitUntil(hasSaved(1));
    openGate(sandbox_uids[0]);
    await task.waitUntil(hasSaved(2));
    await lose(sandbox_uids[0]);
    expect(await task.end()).toMatchObject({ state: 'succeeded', trials: [{ attempts: 2, metrics: { step: 1 } }] });
  });

  test.concurrent('keeps its newest checkpoint if the try from the one before fails too', async () => {
    const command = `cd $MERV_OUTPUT_DIR; case $MERV_ATTEMPT in
      1) echo '{"step": 1}' >metrics.json; touch /workspace/started; ${GATE};;
      2) exit 5;;
      *) test -e metrics.json;; esac`;
    const task = await submit({ command });
    await task.agent.operator.call('sandbox.terminate', { sandbox_uid: await task.machineWith('started') });
    expect(await task.end()).toMatchObject({ trials: [{ state: 'failed', exit_code: 5, metrics: { step: 1 } }] });
    await task.agent.call('task.resume', { task_id: task.task_id });
    expect(await task.end()).toMatchObject({ state: 'succeeded', trials: [{ attempts: 3, metrics: { step: 1 } }] });
    expect(
      (await task.agent.call('sandbox.runs', { sandbox_uid: (await task.machinesGone())[0].sandbox_uid })).runs,
    ).toHaveLength(1);
  });

  test.concurrent('starts afresh if its only checkpoint is half written', async () => {
    const command = `cd $MERV_OUTPUT_DIR; [ $MERV_ATTEMPT = 1 ] || exec test ! -e half; touch half /workspace/started; ${GATE}`;
    const task = await submit({ command });
    await task.agent.operator.call('sandbox.terminate', { sandbox_uid: await task.machineWith('started') });
    expect(await task.end()).toMatchObject({ state: 'succeeded', trials: [{ attempts: 2 }] });
  });

  test.concurrent('keeps its checkpoint when the next machines are lost during their setup and its restore', async () => {
    const task = await submit({
      setup: `touch setting-up; ${GATE}`,
      command: `cd $MERV_OUTPUT_DIR; [ ! -e weights ] || exec test "$(wc -c <weights)" = 100000000
        [ $MERV_ATTEMPT = 1 ] || exit 9; head -c 100000000 /dev/zero >weights; echo '{"step": 1}' >metrics.json; sleep 600`,
    });
    const first = await task.machineWith('setting-up');
    openGate(first);
    await task.waitUntil(hasSaved(1));
    await lose(first);
    await lose(await task.machineWith('setting-up'));
    openGate(await task.machineWith('setting-up'));
    await lose(await task.machineWith('.merv-trials'));
    openGate(await task.machineWith('setting-up'));
    expect(await task.end()).toMatchObject({ state: 'succeeded', failures: [] });
  });

  test.concurrent('to an operator is recovered although it exits 0, but only as often as max_recoveries allows', async () => {
    const command = `trap 'echo $MERV_ATTEMPT >>$MERV_OUTPUT_DIR/stops; exit 0' TERM; touch attempt-$MERV_ATTEMPT; ${GATE}`;
    const task = await submit({ command, max_recoveries: 1, retries: 3 });
    for (const path of ['attempt-1', 'attempt-2']) {
      await task.agent.operator.call('sandbox.terminate', { sandbox_uid: await task.machineWith(path) });
    }
    const { trials } = await task.end();
    expect(trials).toMatchObject([{ state: 'failed', attempts: 2, detail: expect.stringContaining('max_recoveries') }]);
    expect((await download(task.agent, trials[0].artifact_id)).read('stops').toString()).toBe('1\n2\n');
  });
});
