import assert from 'node:assert';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { sh } from '../support/agent';
import { inTurns, median, report, shown, timed } from './report';
import type { Service } from './service';

export async function bigLog(service: Service) {
  await service.start();
  const { agent } = service;
  const [{ sandbox_uid }] = await service.rent(1);
  const write = (bytes: number) => agent.run(sandbox_uid, `yes 'step 1000 loss 0.12345 lr 0.0003' | head -c ${bytes}`);
  const small = await write(1000);

  const before = service.memoryMB();
  let peak = before;
  const sampler = setInterval(() => {
    peak = Math.max(peak, service.memoryMB());
  }, 20);
  const big = await write(1e9).finally(() => clearInterval(sampler));
  assert.equal(big.outputs[0].total_length, 1e9);
  report.atMost('more MB of memory while 1 GB is logged', peak - before, 100);

  const tail = ({ job_id }) => agent.call.bind(agent, 'sandbox.job', { job_id, stream: 'stdout', tail: 4096 });
  const times = await inTurns(200, { '1 KB': tail(small), '1 GB': tail(big) });
  report.atMost('the tail of a 1 GB log ÷ that of a 1 KB log', median(times['1 GB']) / median(times['1 KB']), 1.5);
}

export async function bigFile(service: Service) {
  await service.start();
  const { agent } = service;
  const [{ sandbox_uid }] = await service.rent(1);
  await agent.run(sandbox_uid, 'head -c 1G /dev/urandom >model; sync');
  const [rsync, ours] = [[], []];
  for (let round = 0; round < 4; round++) {
    const { command, ssh } = await agent.call('sandbox.pull_outputs', { sandbox_uid, paths: 'model' });
    rsync.push(await timed(async () => assert.equal((await sh(agent.fill(command, ssh, service.dir))).code, 0)));
    // Before the system writes it out, which would slow the next copy.
    rmSync(join(service.dir, 'model'));

    let object_id: string;
    const copy = async () => {
      const { object, job } = await agent.call('storage.submit', { sandbox_uid, path: 'model', kind: 'model' });
      assert.equal((await agent.awaitEnd(job)).state, 'succeeded');
      object_id = object.id;
    };
    ours.push(await timed(copy));
    await agent.call('storage.object', { object_id, action: 'delete' });
  }
  // The first round was a warm-up.
  for (const times of [rsync, ours]) times.shift();
  const rate = (times: number[]) => shown(1_024_000 / median(times));
  report.note(`rsync ${rate(rsync)} MiB/s; storage.submit ${rate(ours)} MiB/s, hashed and synced`);
  report.atLeast("1 GiB into storage ÷ rsync's rate", median(rsync) / median(ours), 0.7);
}
