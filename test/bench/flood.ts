import assert from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { LIMITS } from '../../contract/limits';
import { until } from '../support/until';
import { median, report, shown, spread, timed } from './report';
import type { Service } from './service';
import { scaled } from './size';

const RUNS = scaled(300);
const WAITING_SECONDS = 15;

/** What one project's flood of runs, and then of waits, does to another project and to its own way out. */
export async function flood(service: Service) {
  await service.start();
  const { agent } = service;
  const [busy, spare, otherSpare] = (await service.rent(3)).map(({ sandbox_uid }) => ({ sandbox_uid }));
  const neighbour = await service.otherAgent();
  const { sandbox_uid } = await neighbour.rent();

  async function timeNeighbour(shouldGoOn: (count: number) => boolean) {
    const times = [];
    while (shouldGoOn(times.length)) {
      times.push(await timed(async () => assert.equal((await neighbour.run(sandbox_uid, 'true')).state, 'succeeded')));
      await sleep(200);
    }
    return times;
  }
  const alone = (await timeNeighbour((count) => count < 30)).slice(10);
  report.note(`another project's job, alone: ${spread(alone)}`);

  async function measureDuring(what: string, load: Promise<unknown>, machine: object) {
    let isOver = false;
    const leave = async () => {
      await sleep(2000);
      const extend = await timed(() => agent.call('sandbox.extend', machine));
      const checklist = await timed(() => agent.call('sandbox.release', machine));
      const confirm = await timed(() => agent.call('sandbox.release', { ...machine, confirm_retained: true }));
      report.note(`its own extend, checklist and release: ${[extend, checklist, confirm].map(shown).join(', ')} ms`);
    };
    const ended = load.finally(() => {
      isOver = true;
    });
    const [times] = await Promise.all([timeNeighbour(() => !isOver), leave(), ended]);
    report.note(`another project's job during ${what}: ${spread(times)}`);
    report.atMost(`another project's job during ${what} ÷ alone`, median(times) / median(alone), 5);
  }

  const firstRefusals = [];
  async function runUntilTaken() {
    for (let tries = 0; ; tries++) {
      const began = performance.now();
      const { status, body, retryAfter } = await agent.post('sandbox.run', { ...busy, command: 'true' });
      if (status === 200) return assert.equal((await agent.awaitEnd(body)).state, 'succeeded');
      assert.equal(status, 429, JSON.stringify(body));
      if (tries === 0) firstRefusals.push(performance.now() - began);
      await sleep(Number(retryAfter) * 1000);
    }
  }
  const runs = timed(() => Promise.all(Array.from({ length: RUNS }, runUntilTaken)));
  await measureDuring(`${RUNS} runs`, runs, spare);
  report.note(`all ${RUNS} succeeded in ${shown((await runs) / 1000)} s`);
  if (firstRefusals.length > 0) report.note(`refused at first: ${spread(firstRefusals)}`);

  // Every line that the job prints wakes all its waits.
  const { job_id } = await agent.call('sandbox.run', { ...busy, command: 'while sleep 0.2; do date; done' });
  const waits = Array.from({ length: LIMITS.heldCalls }, async (_, n) => {
    await sleep((n * 1000) / LIMITS.callsPerSecond);
    await agent.call('sandbox.job', { job_id, wait_seconds: LIMITS.waitSeconds });
  });
  await sleep((LIMITS.heldCalls * 1000) / LIMITS.callsPerSecond + 1000);
  await until(async () => (await agent.post('sandbox.list')).status === 429);
  await measureDuring(`${LIMITS.heldCalls} waits`, sleep(WAITING_SECONDS * 1000), otherSpare);
  const cancel = () => Promise.all([agent.call('sandbox.job', { job_id, cancel: true }), ...waits]);
  report.note(`from a cancel until every wait has heard of it: ${shown(await timed(cancel))} ms`);
}
