import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fakes } from '../../fakes';
import { until } from '../../support/until';
import { startWorld, type World } from '../../support/world';

export const cloud = fakes.lambda_labs();
export let world: World;

jest.setTimeout(180_000);

beforeAll(async () => {
  await cloud.start();
  world = await startWorld({
    clouds: [cloud],
    env: { MERV_SWEEP_SECONDS: '5' },
    timings: { saveEveryMs: 4000, hurryMs: 20_000, settleMs: 1000 },
  });
});

afterAll(async () => {
  await world?.stop();
  await cloud.stop();
});

/** The folder of a machine, be it `local` or the fake cloud's. */
export const findMachineDir = (uid: string) => world.machineDir(uid) ?? findCloudMachine(uid).dir;

export const findCloudMachine = (uid: string) =>
  cloud.machines.find(({ name }) => name.includes(uid.slice('sbx_'.length)));

/** Where the host keeps a file of the machine's workspace. */
export const workspaceFile = (uid: string, path: string) => join(findMachineDir(uid), 'disk/workspace', path);

/** Submits a task, on `local` unless the input names hardware. `agent` is a new project's unless one is given. */
export async function submit(input, agent = undefined) {
  agent ??= await world.agent();
  const where = input.instance_type || input.gpu ? {} : { provider: 'local' };
  const submitted = await agent.call('task.submit', { ...where, ...input });
  const { task_id } = submitted;
  const get = (more = {}) => agent.call('task.get', { task_id, ...more });
  const waitUntil = (holds) =>
    until(async () => {
      const task = await get();
      if (!holds(task)) throw new Error(`Not yet ${holds}: ${JSON.stringify(task)}`);
      return task;
    }, 150_000);

  return {
    agent,
    task_id,
    submitted,
    get,
    waitUntil,
    end: () => waitUntil(({ finished_at }) => finished_at !== null),
    /** The uid of a live machine whose workspace has that file. */
    machineWith: (path: string) =>
      until(
        async () => (await get()).sandbox_uids.find((uid) => existsSync(workspaceFile(uid, path))) ?? false,
        150_000,
      ),
    /** Fails unless every machine that the project ever had is terminated before long. Gives them. */
    machinesGone: () =>
      until(async () => {
        const { sandboxes } = await agent.call('sandbox.list', {});
        return sandboxes.every(({ status }) => status === 'terminated') && sandboxes;
      }),
  };
}

/** Lets whatever is at `GATE` on that machine go on. */
export const openGate = (uid: string) => writeFileSync(workspaceFile(uid, 'go'), '');

export const readWorkspace = (uid: string, path: string) => readFileSync(workspaceFile(uid, path), 'utf8');
