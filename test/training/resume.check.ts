import { execFile } from 'node:child_process';
import { readFileSync, realpathSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { installMissing } from '../../cli/programs/install';
import { removeHost } from '../../providers/local/host';
import { Dice } from '../chaos/dice';
import { findMachineDir, openGate, readWorkspace, submit } from '../stories/tasks/harness';
import { GATE } from '../support/story';
import { until } from '../support/until';

const LOSSES = 5;
const MINUTES = 60_000;
/** On the file system of the machines' disks, so that each machine can be given hard links to it. */
const TOOLS = join(tmpdir(), 'merv-training-tools');

async function installPython() {
  const conda = ['python=3.12', 'pytorch-cpu', 'transformers', 'accelerate'];
  await installMissing([{ name: 'training-python', conda, condaCommand: 'python', alone: true }], TOOLS);
  return join(realpathSync(join(TOOLS, 'bin/training-python')), '../..');
}

/** Gives the task's next machine its Python, which stands in for a `pip install` that takes minutes. */
async function equipNextMachine(task, python: string) {
  const uid = await task.machineWith('setting-up');
  await promisify(execFile)('cp', ['-al', python, join(findMachineDir(uid), 'disk/tmp/python')]);
  openGate(uid);
  return uid;
}

const submitTraining = (secondsPerStep: number) =>
  submit({
    files: { 'train.py': readFileSync(join(__dirname, 'train.py'), 'utf8') },
    setup: `touch setting-up; ${GATE}`,
    command: '/tmp/python/bin/python train.py',
    env: { SECONDS_PER_STEP: String(secondsPerStep), HF_HUB_OFFLINE: '1' },
    save_every_seconds: 5,
  });

test(
  "Hugging Face's Trainer loses its machine five times, and ends with the weights of a run that was left alone",
  async () => {
    const python = await installPython();
    const leftAlone = await submitTraining(0);
    await equipNextMachine(leftAlone, python);

    const dice = new Dice(process.env.SEED ?? '1');
    const task = await submitTraining(0.25);
    for (let loss = 1; loss <= LOSSES; loss++) {
      const uid = await equipNextMachine(task, python);
      const step = dice.between(loss * 70 - 30, loss * 70 + 30);
      await until(() => Number(readWorkspace(uid, 'step')) >= step, 5 * MINUTES);
      await removeHost(findMachineDir(uid));
    }
    await equipNextMachine(task, python);

    const [expected, ended] = [await leftAlone.end(), await task.end()];
    expect(expected).toMatchObject({ state: 'succeeded', trials: [{ metrics: { weights: expect.any(String) } }] });
    expect(ended).toMatchObject({
      state: 'succeeded',
      trials: [{ attempts: LOSSES + 1, metrics: expected.trials[0].metrics }],
    });
    // Equal weights would also come of starting afresh each time.
    const [, firstStep] = /beginning at step (\d+)/.exec(await task.agent.log(ended.trials[0].job_id));
    expect(Number(firstStep)).toBeGreaterThan(200);
  },
  30 * MINUTES,
);
