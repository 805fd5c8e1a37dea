import assert from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { quantile, report, shown, spread, timed } from './report';
import type { Service } from './service';

const LOOK_MS = 100;

/** Short `merv_run` launches from a loop on the machine, as a sweep's script makes them. */
export async function launches(service: Service) {
  await service.start();
  const few = await launchMany(service, 100);
  const many = await launchMany(service, 1000);
  report.atMost('the longest wait until a launch is listed, of 1,000, in s', many.longestWaitMs / 1000, 2);
  report.atMost('until 1,000 have ended ÷ until 100 have', many.endedMs / few.endedMs, 11);
}

async function launchMany(service: Service, count: number) {
  const { agent } = service;
  const [facts] = await service.rent(1);
  const { sandbox_uid } = facts;
  const began = performance.now();
  let isOver = false;
  const runTimes = [];
  const running = (async () => {
    for (; !isOver; await sleep(1000)) runTimes.push(await timed(() => service.runTrue(sandbox_uid)));
  })();
  const launching = timed(() => agent.ssh(facts, `for i in $(seq ${count}); do merv_run n$i -- echo $i; done`));

  const list = async (limit: number, page?: string) => agent.call('sandbox.runs', { sandbox_uid, limit, page });
  const waits = new Map<string, number>();
  while (waits.size < count) {
    // Reads back from the newest until it meets a launch that it knows.
    for (let page: string | undefined, isNew = true; isNew; ) {
      const reply = await list(20, page);
      const listed = reply.runs.filter(({ kind }) => kind === 'merv_run');
      const unseen = listed.filter(({ label }) => !waits.has(label));
      for (const { label, started_at } of unseen) waits.set(label, Date.now() - Date.parse(started_at));
      page = reply.next_page;
      isNew = page !== null && unseen.length === listed.length;
    }
    await sleep(LOOK_MS);
  }
  const launchMs = await launching;
  isOver = true;

  const listAll = async (page?: string) => {
    const { runs, next_page } = await list(100, page);
    return next_page ? [...runs, ...(await listAll(next_page))] : runs;
  };
  while ((await listAll()).some(({ status }) => status === 'running')) await sleep(LOOK_MS);
  const endedMs = performance.now() - began;
  await running;
  assert((await listAll()).every(({ state }) => state === 'succeeded'));

  report.note(
    `${count} launches took the machine ${shown(launchMs / 1000)} s, and had ended after ${shown(endedMs / 1000)} s`,
  );
  report.note(`until listed: ${spread([...waits.values()])}`);
  report.note(`sandbox.run meanwhile, never refused: ${spread(runTimes)}`);
  return { endedMs, longestWaitMs: quantile([...waits.values()], 1) };
}
