import { DefaultLogger, Runtime } from '@temporalio/worker';
import { failedReplays } from '../support/replay';
import { GATE, useWorld } from '../support/story';
import { until } from '../support/until';

const LONG = 120;

Runtime.install({ logger: new DefaultLogger('ERROR'), shutdownSignals: [] });
const { rented } = useWorld({ timings: { historyEvents: LONG } });

test('a read that shares a workflow task with other news, as the history grows long, leaves it replayable', async () => {
  const { world, agent, sandbox_uid, start } = await rented();
  const { job_id } = await start(`echo ready; ${GATE}`);
  const { workflow } = world.temporal;
  const lease = workflow.getHandle(sandbox_uid, (await workflow.getHandle(sandbox_uid).describe()).runId);
  await until(async () => {
    const { historyLength, raw } = await lease.describe();
    if (raw.pendingWorkflowTask) return false;
    // It changes nothing, and adds four events.
    if (historyLength < LONG - 4) await lease.signal('reachable', { reachable: true, detail: null });
    return historyLength >= LONG - 4;
  });

  await world.kill('worker');
  await workflow.getHandle(job_id).terminate();
  expect(await agent.call('sandbox.get', { sandbox_uid })).toMatchObject({ stale: true });
  const attached = lease.executeUpdate('attach', { args: [{ experiment: 'late' }] });
  await world.start('worker');
  await attached;

  await until(async () => (await lease.describe()).status.name === 'CONTINUED_AS_NEW');
  expect(await failedReplays([{ workflowId: sandbox_uid, history: await lease.fetchHistory() }])).toEqual([]);
});
