import assert from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { tsToDate } from '@temporalio/common/lib/time';
import { freshSsh, startFloor } from './floor';
import { inTurns, median, quantile, report, shown, spread, timed } from './report';
import type { Service } from './service';

export async function roundTrips(service: Service) {
  await service.start();
  const { agent } = service;
  const [machine] = await service.rent(1);
  const { sandbox_uid } = machine;
  const [floor] = await startFloor(service, [machine]);

  const trips = [];
  const plainSsh = freshSsh(service, machine);
  const times = await inTurns(100, {
    'fresh ssh': plainSsh,
    floor: floor.job,
    'sandbox.run': async () => {
      trips.push({ began: Date.now(), ...(await service.runTrue(sandbox_uid)), ended: Date.now() });
      return trips.at(-1);
    },
  });
  report.atMost('sandbox.run of true ÷ fresh ssh', median(times['sandbox.run']) / median(times['fresh ssh']), 0.5);
  report.atMost('sandbox.run of true ÷ the floor', median(times['sandbox.run']) / median(times.floor), 1.5);
  await showStages(service, trips.slice(-50));

  const waits = {
    'sandbox.job': ({ job_id }) => agent.call('sandbox.job', { job_id, wait_seconds: 30 }),
    wait_url: async ({ wait_url }) => assert.match(await (await fetch(wait_url)).text(), /done .* exit_code=0/),
  };
  for (const [name, wait] of Object.entries(waits)) {
    const [delays, ssh] = [[], []];
    for (let i = 0; i < 40; i++) {
      // Long enough that the launch has returned, so that the end comes through the watch.
      const job = await agent.call('sandbox.run', { sandbox_uid, command: `sleep 0.${400 + i * 7}; date +%s%3N` });
      await wait(job);
      const woken = Date.now();
      delays.push(woken - Number(await agent.log(job.job_id)));
      await service.temporal.workflow.getHandle(job.job_id).result();
      await agent.call('sandbox.get', { sandbox_uid });
      ssh.push(await timed(plainSsh));
    }
    report.note(`exit until ${name} returns: ${spread(delays)}; fresh ssh: ${spread(ssh)}`);
    report.atMost(`exit until ${name} returns, p95 ÷ fresh ssh`, quantile(delays, 0.95) / median(ssh), 1);
  }

  // The pause lets the new machine's watch start, which would otherwise slow the ssh that follows.
  const rent = () => agent.rent().then(() => ({ settle: () => sleep(1000) }));
  const rents = await inTurns(20, { 'fresh ssh': plainSsh, 'sandbox.request': rent });
  report.atMost(
    'sandbox.request until running ÷ fresh ssh',
    median(rents['sandbox.request']) / median(rents['fresh ssh']),
    4,
  );

  const reads = await inTurns(500, { query: floor.query, get: () => agent.call('sandbox.get', { sandbox_uid }) });
  report.atMost('sandbox.get ÷ a bare query', median(reads.get) / median(reads.query), 2);
}

/** Where a round trip's time goes, by the job's history and its receipt. */
async function showStages({ temporal }: Service, trips) {
  const marks = [];
  for (const { began, job, ended } of trips) {
    const { events } = await temporal.workflow.getHandle(job.job_id).fetchHistory();
    const at = (kind: string) => tsToDate(events.find((event) => event[`${kind}EventAttributes`]).eventTime).getTime();
    marks.push({
      called: began,
      'job stored': Date.parse(job.created_at),
      'child started': at('workflowExecutionStarted'),
      'activity started': at('activityTaskStarted'),
      'claimed on the machine': Date.parse(job.started_at),
      'receipt written': Date.parse(job.finished_at),
      answered: ended,
    });
  }
  const stages = Object.keys(marks[0]).map(
    (name) => `${name} ${median(marks.map((mark) => mark[name] - mark.called))}`,
  );
  report.note(`median ms after the call: ${stages.slice(1).join(', ')}`);
}

export async function throughput(service: Service) {
  await service.start();
  const machines = await service.rent(10);
  const callers = {
    floor: (await startFloor(service, machines)).map(({ job }) => job),
    'sandbox.run': machines.map(({ sandbox_uid }) => service.runTrue.bind(service, sandbox_uid)),
  };
  const [times, spent] = [
    { floor: [], 'sandbox.run': [] },
    { floor: 0, 'sandbox.run': 0 },
  ];
  for (let round = -1; round < 3; round++) {
    for (const [name, jobs] of Object.entries(callers)) {
      const [these, until] = [[], performance.now() + 5000];
      const keepCalling = async (job) => {
        let last: { settle?(): Promise<unknown> };
        while (performance.now() < until) these.push(await timed(async () => (last = await job())));
        await last?.settle?.();
      };
      const ms = await timed(() => Promise.all(jobs.map(keepCalling)));
      if (round < 0) continue;
      times[name].push(...these);
      spent[name] += ms;
    }
  }
  const rate = (name: string) => (times[name].length * 1000) / spent[name];
  for (const name of Object.keys(callers))
    report.note(`${name}: ${shown(rate(name))} a second, ${spread(times[name])}`);
  report.atLeast("jobs a second ÷ the floor's", rate('sandbox.run') / rate('floor'), 0.7);
}
