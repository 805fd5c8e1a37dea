import assert from 'node:assert';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import pLimit from 'p-limit';
import { newId } from '../../contract/ids';
import { DAY_MS } from '../../contract/limits';
import { dayName } from '../../store/spend/ledger';
import { inTurns, median, report, spread, timed } from './report';
import { Service } from './service';

/** Jobs late in a lease's life are timed in turns with early ones: on a new lease, and on a whole new service. */
export async function longLease(service: Service) {
  await service.start();
  const [{ sandbox_uid }] = await service.rent(1);
  report.note(`jobs 1 to 4,940, four at a time: ${spread(await runMany(service, sandbox_uid, 4940))}`);

  const young = new Service();
  service.undo.push(() => young.remove());
  await young.start();
  const [[beside], [warmUp, elsewhere]] = [await service.rent(1), await young.rent(2)];
  await runMany(young, warmUp.sandbox_uid, 300);
  const { 'the old lease': late, ...early } = await inTurns(100, {
    'the old lease': () => service.runTrue(sandbox_uid),
    'a new lease': () => service.runTrue(beside.sandbox_uid),
    'a new service': () => young.runTrue(elsewhere.sandbox_uid),
  });
  for (const [name, times] of Object.entries(early))
    report.atMost(`the 5,000th job ÷ the 50th of ${name}`, median(late) / median(times), 1.2);

  report.note(`requests that the new service's Temporal throttled: ${await young.throttled()}`);

  const { workflow } = service.temporal;
  const lengths = [(await workflow.getHandle(sandbox_uid).describe()).historyLength];
  for await (const run of workflow.list({ query: `WorkflowId = "${sandbox_uid}"` })) lengths.push(run.historyLength);
  report.atMost(`events in the longest of ${lengths.length - 1} runs`, Math.max(...lengths), 2000);
}

function runMany(service: Service, sandbox_uid: string, count: number) {
  const limit = pLimit(4);
  return Promise.all(Array.from({ length: count }, () => limit(timed, () => service.runTrue(sandbox_uid))));
}

export async function records(service: Service) {
  await service.start();
  const { agent } = service;
  const [{ sandbox_uid }] = await service.rent(1, { experiment_id: 'real' });
  await service.runTrue(sandbox_uid);
  await agent.release(sandbox_uid);
  const db = new Database(join(service.dataDir, 'merv.db'));
  service.undo.push(() => db.close());

  const measure = async (more: number) => {
    copyLease(db, more);
    report.note(`with ${db.prepare('select count(*) from jobs').pluck().get()} jobs on record`);
    const runs = async (target) => assert.equal((await agent.call('sandbox.runs', target)).runs.length, 100);
    return inTurns(100, {
      'sandbox.runs of a machine': () => runs({ sandbox_uid }),
      'sandbox.runs of an experiment': () => runs({ experiment_id: 'real' }),
      'spend.report': () => agent.call('spend.report'),
    });
  };
  const [tenth, all] = [await measure(1000), await measure(9000)];
  for (const name of Object.keys(all))
    report.atMost(`${name}, all ÷ a tenth`, median(all[name]) / median(tenth[name]), 2);
}

/** Copies the one real lease, each time with ten jobs. A tenth of the jobs, and of the leases, go to the real ones' lists. */
function copyLease(db, count: number) {
  const copier = (table: string) => {
    const row = db.prepare(`select * from ${table} order by rowid`).get();
    const insert = db.prepare(`insert or ignore into ${table} values (${Object.keys(row).map((name) => `@${name}`)})`);
    return { row, add: (changes) => insert.run({ ...row, ...changes }) };
  };
  const [leases, jobs, experiments, attachments] = ['leases', 'jobs', 'experiments', 'attachments'].map(copier);
  const charge = db.prepare(`insert into spend_days (project_id, day, provider, usd) values (?, ?, 'local', 1)
    on conflict do update set usd = usd + 1`);
  db.transaction(() => {
    for (let i = 0; i < count; i++) {
      const sandbox_uid = newId('sbx');
      const experiment_id = i % 10 ? `experiment ${count} ${Math.floor(i / 10)}` : 'real';
      leases.add({ id: sandbox_uid, experiment_id, cost_usd: 1 });
      experiments.add({ id: experiment_id, closed_usd: 1 + (i % 97) });
      attachments.add({ sandbox_uid, experiment_id });
      charge.run(leases.row.project_id, dayName(Date.now() - (i % 365) * DAY_MS));
      for (let n = 0; n < 10; n++) {
        const id = newId('job');
        jobs.add({ id, label: id, ...(n > 0 && { sandbox_uid, experiment_id }) });
      }
    }
  })();
}
