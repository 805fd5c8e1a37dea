import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { MervClient } from '../../api/client';
import { awaitStatus, tellStory } from '../demo/story';
import { runSweep } from '../demo/sweep';
import { stopRequested } from '../service/signals';
import { type Stack, startStack } from '../service/stack';
import { readSettings } from '../settings';

/** A local machine can be asked about far more often than a cloud's, so its loss is seen in a second. */
const QUICK_TIMINGS = 'pollMs=500,listLagMs=1000';

/** Runs in a folder and on ports of its own, with none of the user's settings, so that it can touch no real machine. */
export async function runDemo(): Promise<void> {
  const interrupted = stopRequested().then(() => Promise.reject(new Error('Interrupted.')));
  // Ctrl-C may come before anything awaits this, and must not count as an unhandled rejection.
  interrupted.catch(() => {});
  const folder = await mkdtemp(join(tmpdir(), 'merv-demo-'));
  try {
    console.log('Starting Temporal, a worker and the gateway.');
    const env = {
      MERV_DATA_DIR: join(folder, 'data'),
      MERV_PORT: '0',
      MERV_LOG_LEVEL: 'error',
      MERV_TIMINGS: QUICK_TIMINGS,
    };
    // The only job is our own script, so the demo need not depend on a network for its machine.
    const settings = readSettings({ ...env, MERV_LOCAL_NETWORK: 'host' }, { localProvider: true });
    const stack = await startStack(settings, { grpc: 0, ui: 0 });
    const agent = new MervClient({ url: stack.connection.url, apiKey: stack.connection.api_key });
    try {
      const told = tellStory(agent, folder).then(() => runSweep(agent, join(env.MERV_DATA_DIR, 'machines')));
      await Promise.race([told, interrupted, stack.failed]);
    } finally {
      await deleteMachinesAndStop(stack);
    }
    console.log(
      '\nDone, and nothing is left running. `npm start` or `merv-sandboxes dev` runs the service for your agents.',
    );
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** A local machine outlives the service, so one that a failure or Ctrl-C left behind must be deleted first. */
async function deleteMachinesAndStop(stack: Stack): Promise<void> {
  const { url, admin_key, project_id } = stack.connection;
  const operator = new MervClient({ url, apiKey: admin_key, projectId: project_id });
  try {
    const { sandboxes } = await operator.call('sandbox.terminate', { all: true });
    for (const { sandbox_uid } of sandboxes) await awaitStatus(operator, sandbox_uid, 'terminated');
  } finally {
    await stack.stop();
  }
}
