import { once } from 'node:events';
import { GATE, outcome, useWorld } from '../support/story';
import { until } from '../support/until';

const { rented } = useWorld();

test('with worker, gateway and Temporal all killed in mid-job, each job runs once and is reported truly', async () => {
  const { world, agent, facts, sandbox_uid, start, go, read, appears, launched } = await rented({ experiment_id: 'e' });
  const job = await start(`echo run >>runs; echo ready; ${GATE}; seq 50000; touch done; exit 6`);
  const { expires_at } = await agent.call('sandbox.extend', { sandbox_uid, seconds: 60 });
  const timed = await agent.call('sandbox.run', {
    sandbox_uid,
    command: `trap 'touch stopped' TERM; touch begun; sleep 9000`,
    timeout_seconds: 4,
  });
  await appears('begun');
  await world.kill('worker', 'gateway', 'temporal');

  go();
  expect(await agent.ssh(facts, `merv_run offline -- sh -c 'echo unheard; exit 9'`)).toMatchObject({ code: 0 });
  await Promise.all([appears('done'), appears('stopped')]);

  await world.start('gateway');
  expect(await agent.call('sandbox.get', { sandbox_uid })).toMatchObject({
    status: 'running',
    stale: true,
    expires_at,
  });
  expect(await agent.log(job.job_id)).toBe('ready\n');
  const refused = await agent.refused('sandbox.run', { sandbox_uid, command: 'echo late >>runs' });
  expect(refused).toMatchObject({ status: 503, code: 'unavailable' });
  await world.start('temporal');
  expect(await agent.call('sandbox.get', { sandbox_uid })).toMatchObject({ status: 'running', stale: true });
  await world.start('worker');

  expect(outcome(await agent.awaitEnd(job))).toEqual(['failed', 'finished', 6, 'exit']);
  expect(await agent.log(job.job_id)).toBe(`ready\n${Array.from({ length: 50_000 }, (_, i) => `${i + 1}\n`).join('')}`);
  expect(outcome(await agent.awaitEnd(timed))).toEqual(['timed_out', 'finished', 124, 'timeout']);
  const launch = await agent.awaitEnd(await launched('offline'));
  expect([launch.exit_code, launch.experiment_id, await agent.log(launch.job_id)]).toEqual([9, 'e', 'unheard\n']);
  const retry = () => agent.follow({ next: refused.details.retry });
  const { job_id } = await agent.awaitEnd(await retry());
  expect(await retry()).toMatchObject({ job_id, state: 'succeeded' });
  expect(read('runs')).toBe('run\nlate\n');
  expect(await agent.release(sandbox_uid)).toMatchObject({ end_reason: 'released', expires_at });
}, 300_000);

test('a machine that is only watched has no activity in Temporal, and a takeover adds nothing to its history', async () => {
  const { world, agent, sandbox_uid, start, go } = await rented();
  const job = await start(`echo ready; ${GATE}`);
  const lease = world.temporal.workflow.getHandle(sandbox_uid);
  const countEventsAtRest = () =>
    until(async () => {
      const { historyLength, raw } = await lease.describe();
      return raw.pendingActivities.length === 0 && !raw.pendingWorkflowTask && historyLength;
    });
  const before = await countEventsAtRest();
  await world.kill('worker');
  go();
  await world.start('worker');
  expect(await agent.awaitEnd(job)).toMatchObject({ state: 'succeeded' });
  expect(await countEventsAtRest()).toBe(before);
  await agent.release(sandbox_uid);
});

test('a new worker replays few leases at once, so that each is done before Temporal gives it up', async () => {
  const { world, agent, facts } = await rented({}, { rules: { max_sandboxes: 20 } });
  const leases = [facts, ...(await Promise.all(Array.from({ length: 15 }, () => agent.rent())))];
  const handles = leases.map(({ sandbox_uid }) => world.temporal.workflow.getHandle(sandbox_uid));
  await world.kill('worker');
  const killedAt = Date.now();
  await Promise.all(handles.map((handle) => handle.signal('needsAReplay')));
  await world.start('worker');
  // Temporal first offers each lease's task to the dead worker, so a call may have to be repeated.
  for (const { sandbox_uid } of leases) {
    await until(() => agent.call('sandbox.extend', { sandbox_uid, seconds: 1, idempotency_key: sandbox_uid }));
  }

  const msOf = ({ eventTime }) => Number(eventTime.seconds) * 1000 + eventTime.nanos / 1e6;
  const histories = await Promise.all(handles.map((handle) => handle.fetchHistory()));
  const tasks = histories
    .flatMap(({ events }) =>
      events.flatMap((event) => {
        const started = event.workflowTaskCompletedEventAttributes?.startedEventId;
        return started ? { from: msOf(events[Number(started) - 1]), to: msOf(event) } : [];
      }),
    )
    .filter(({ from }) => from > killedAt);
  const atOnce = tasks.map((task) => tasks.filter(({ from, to }) => from <= task.from && task.from < to).length);
  expect(tasks.length).toBeGreaterThanOrEqual(leases.length);
  expect(Math.max(...atOnce)).toBeLessThanOrEqual(8);
  await Promise.all(leases.map(({ sandbox_uid }) => agent.release(sandbox_uid)));
}, 300_000);

test('a release does not kill a launch that no watch has reported yet', async () => {
  const { agent, facts, sandbox_uid } = await rented();
  // The watch begins after the machine runs, and starts its glances once it has opened its pipe.
  await until(async () => (await agent.ssh(facts, "grep -qs 'glanc[e].bash' /proc/[0-9]*/cmdline")).code === 0);
  const first = await agent.call('sandbox.release', { sandbox_uid });
  const unwatched =
    'pipe=$(echo ~/.merv/*/watchers/*); mkfifo ~/deaf && mv ~/deaf $pipe && merv_run unseen -- sleep 600';
  expect(await agent.ssh(facts, unwatched)).toMatchObject({ code: 0 });
  expect((await agent.call('sandbox.runs', { sandbox_uid })).runs).toEqual([]);
  expect(await agent.follow(first)).toMatchObject({
    status: 'confirmation_required',
    checklist: [{ running_jobs: [{ label: 'unseen' }] }],
  });
  await agent.release(sandbox_uid);
});

test('a gateway that is asked to stop answers those who wait, and their wait_url works after it', async () => {
  const { world, start, go } = await rented();
  const { wait_url, label } = await start(`echo ready; ${GATE}`);
  const waiting = await fetch(wait_url);
  const { gateway } = world.processes;
  const exit = once(gateway, 'exit');
  gateway.kill('SIGTERM');
  expect(await waiting.text()).toMatch(new RegExp(`^(#.*\n)+MERV_RUNS_WAIT still_running ${label}\n$`));
  expect(await exit).toEqual([0, null]);
  await world.start('gateway');
  go();
  expect(await (await fetch(wait_url)).text()).toContain(`MERV_RUNS_WAIT done ${label} status=finished exit_code=0\n`);
});
