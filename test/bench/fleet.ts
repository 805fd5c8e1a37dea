import assert from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { DEFAULT_SWEEP_SECONDS, DEFAULT_TIMINGS } from '../../contract/settings';
import { sweepScheduleId } from '../../temporal/register';
import { fakes } from '../fakes';
import { until } from '../support/until';
import { startWorld } from '../support/world';
import { quantile, report, shown, spread, timed } from './report';
import type { Service } from './service';
import { scaled } from './size';

const [LEASES, WAITS] = [scaled(1000), scaled(1000)];
/** The time between two sweeps, so that exactly one is counted. */
const IDLE_SECONDS = scaled(DEFAULT_SWEEP_SECONDS);
const DAY_SECONDS = 86_400;
/** A third of the leases have these. The timeout is long enough for the last of them to be rented and measured. */
const UNATTENDED = { auto_extend: true, idle_timeout_seconds: 3600 };

export async function fleet(service: Service) {
  // These machines stand in for a cloud's, and a network for each would take 14 GB.
  await service.start({ MERV_LOCAL_NETWORK: 'host' });
  const { agent, temporal } = service;
  const machines = await service.rent(10);
  const reads = async () => {
    const times = [];
    for (let i = 0; i < scaled(1000); i++) {
      const { sandbox_uid } = machines[(i * 7919) % machines.length];
      times.push(await timed(() => agent.call('sandbox.get', { sandbox_uid })));
    }
    report.note(`sandbox.get with ${machines.length} leases: ${spread(times)}`);
    return quantile(times, 0.95);
  };
  await reads();
  const [fewMs, fewMB] = [await reads(), service.memoryMB()];

  const jobs = await Promise.all(
    machines.map(({ sandbox_uid }) => agent.call('sandbox.run', { sandbox_uid, command: 'sleep 7000' })),
  );
  const rentMs = await timed(async () => {
    machines.push(...(await service.rent(Math.floor(LEASES / 3), UNATTENDED)));
    machines.push(...(await service.rent(LEASES - machines.length)));
  });
  report.note(`${machines.length} leases, each on a real machine of its own, rented in ${shown(rentMs / 1000)} s`);
  const waits = Array.from({ length: WAITS }, async (_, i) => {
    let job = jobs[Math.floor(i / 2) % jobs.length];
    if (i % 2) return assert.match(await (await fetch(job.wait_url)).text(), /MERV_RUNS_WAIT done/);
    // Spread out, as callers are.
    for (let wait_seconds = 1 + (i % 30); job.status === 'running'; wait_seconds = 30)
      job = await agent.call('sandbox.job', { job_id: job.job_id, wait_seconds });
  });

  const sample = machines.filter((_, i) => i % 10 === 0);
  const events = async () => {
    let sum = 0;
    for (const { sandbox_uid } of sample)
      sum += (await temporal.workflow.getHandle(sandbox_uid).describe()).historyLength;
    return sum;
  };
  await sleep(10_000);
  const pids = [service.process.pid, service.temporalPid()];
  const [eventsBefore, cpuBefore] = [await events(), pids.map((pid) => service.cpuSeconds(pid))];
  const callsBefore = await service.countTemporalCalls();
  await sleep(IDLE_SECONDS * 1000);
  const [ours, theirs] = pids.map((pid, i) => (service.cpuSeconds(pid) - cpuBefore[i]) / IDLE_SECONDS);
  report.note(`idle cores: gateway and worker ${shown(ours)}, Temporal ${shown(theirs)}`);
  report.atMost('idle cores in all', ours + theirs, 0.2);
  const calls = (await service.countTemporalCalls()) - callsBefore;
  report.atMost('calls to Temporal a lease a day, without polls', (calls / LEASES) * (DAY_SECONDS / IDLE_SECONDS), 100);
  const added = (await events()) - eventsBefore;
  report.atMost('history events a lease an hour', ((added / sample.length) * 3600) / IDLE_SECONDS, 20);
  report.atMost('p95 of sandbox.get ÷ that with 10 leases', (await reads()) / fewMs, 3);
  report.note(
    `MB: gateway and worker ${shown(fewMB)}, then ${shown(service.memoryMB())}; Temporal ${shown(service.memoryMB(pids[1]))}`,
  );
  report.atMost('MB a lease, the process as a whole', service.memoryMB() / LEASES, 1);

  const { sandboxes } = await agent.call('sandbox.list', { limit: LEASES });
  assert.equal(sandboxes.filter(({ status, reachable }) => status === 'running' && reachable).length, LEASES);
  await Promise.all([...jobs.map(({ job_id }) => agent.call('sandbox.job', { job_id, cancel: true })), ...waits]);
}

export async function cloudCalls(service: Service) {
  const cloud = Object.assign(await fakes.digitalocean().start(), { pageSize: 200 });
  service.undo.push(() => cloud.stop());
  // Only so that renting 100 machines does not wait on the cloud's rate limit.
  await service.start({ ...cloud.env(), MERV_TIMINGS: 'paceScale=0' });
  const account = { provider: cloud.provider, credentials: cloud.credentials(), settings: cloud.settings() };
  await service.agent.operator.call('provider.configure', { ...account, enabled: true, clear: 'daily_limit_usd' });
  const sweep = service.temporal.schedule.getHandle(sweepScheduleId('merv'));
  await sweep.pause();

  const callsAnHour = async (more: number) => {
    await service.rent(more, { instance_type: cloud.offer.instance_type });
    const before = cloud.calls.length;
    await sleep(20_000);
    const idle = cloud.calls.length - before;
    const swept = (await sweep.describe()).info.numActionsTaken;
    await sweep.trigger();
    const { recentActions } = await until(async () => {
      const { info } = await sweep.describe();
      return info.numActionsTaken > swept && info;
    });
    await service.temporal.workflow.getHandle(recentActions.at(-1).action.workflow.workflowId).result();
    const sweeping = cloud.calls.length - before - idle;
    report.note(`${cloud.live().length} idle machines: ${idle} calls in 20 s, and ${sweeping} a sweep`);
    return idle * 180 + sweeping * 12;
  };
  const [ten, hundred] = [await callsAnHour(10), await callsAnHour(90)];
  report.atMost("calls an hour for 100 machines, against DigitalOcean's limit", hundred, 5000);
  report.atMost('calls for 100 machines ÷ those for 10', hundred / ten, 1);
}

/** With the worker as a process of its own, since under `dev` it would take Temporal with it. */
export async function takeover(service: Service) {
  const world = await startWorld({ timings: DEFAULT_TIMINGS });
  service.undo.push(() => world.stop());
  const agent = await world.agent();
  const { sandbox_uid } = await agent.rent();
  const { job_id } = await agent.call('sandbox.run', { sandbox_uid, command: 'sleep 2' });
  await agent.call('sandbox.job', { job_id, after: 'at-queued', wait_seconds: 30 });
  const ms = await timed(async () => {
    await world.kill('worker');
    await world.start('worker');
    assert.equal((await agent.awaitEnd({ job_id, status: 'running' })).state, 'succeeded');
  });
  report.atMost("seconds from a worker's SIGKILL until another reports its job's end", ms / 1000, 12);
}
