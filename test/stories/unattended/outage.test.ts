import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { tsToMs } from '@temporalio/common/lib/time';
import { GATE, useWorld } from '../../support/story';
import { until } from '../../support/until';

const GRACE_MS = 8000;
const { rented } = useWorld({ timings: { graceMs: GRACE_MS, hurryMs: 1 } });

test('a service that was off past expiry and grace still saves the results, and extends a job that runs on', async () => {
  const [done, busy] = await Promise.all([
    rented({ time_limit: 25, retain: ['results'] }),
    rented({ time_limit: 25, auto_extend: true }),
  ]);
  const job = await busy.start(`echo ready; ${GATE}`);
  await done.run('mkdir results; echo trained >results/model');
  const { world, agent, sandbox_uid, facts } = done;
  await world.kill('worker');
  await sleep(Date.parse(facts.expires_at) + GRACE_MS + 1000 - Date.now());
  const backAt = Date.now();
  await world.start('worker');

  expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({
    end_reason: 'expired',
    retained_artifact_id: expect.any(String),
  });
  const target = { sandbox_uid: busy.sandbox_uid };
  await until(async () => Date.parse((await busy.agent.call('sandbox.get', target)).expires_at) > backAt);
  busy.go();
  expect(await busy.agent.awaitEnd(job)).toMatchObject({ state: 'succeeded' });
});

test('an idle timeout that was just set on an idle machine runs in full, though another worker takes it over', async () => {
  const { world, agent, sandbox_uid } = await rented();
  await sleep(7000);
  await agent.call('sandbox.update', { sandbox_uid, idle_timeout_seconds: 6 });
  // A worker that is asked to stop hands over its machines at once.
  world.processes.worker.kill('SIGTERM');
  await once(world.processes.worker, 'exit');
  const backAt = Date.now();
  await world.start('worker');

  expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'idle' });
  const { events } = await world.temporal.workflow.getHandle(sandbox_uid).fetchHistory();
  const report = events.find((event) => event.workflowExecutionSignaledEventAttributes?.signalName === 'seems_idle');
  expect(tsToMs(report.eventTime) - backAt).toBeGreaterThanOrEqual(6000);
});
