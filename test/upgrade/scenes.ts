import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { killHost } from '../../providers/local/host';
import { sh } from '../support/agent';
import { GATE, machineOf } from '../support/story';
import { until } from '../support/until';

/**
 * Takes leases and jobs through every state, and leaves some open. Gives the keys of the projects that it made, and a
 * machine whose jobs still run.
 */
export async function liveThroughEverything(world, cloud) {
  const agent = await world.agent({ settings: { price_usd_per_hour: 2 }, rules: { daily_limit_usd: 500 } });
  const renter = await world.agent({ cloud });
  await agent.operator.call('secret.set', { name: 'TOKEN', value: 'a recorded secret' });
  await renter.operator.call('project.update', { webhook_url: `${world.url}/nobody-listens` });
  const rented = async (input = {}) => machineOf(world, agent, await agent.rent(input));
  const handle = (id: string) => world.temporal.workflow.getHandle(id);

  await everyCall({ agent, rented, handle });
  await Promise.all([endings({ agent, rented, handle }), pastTheLimit(world)]);
  await atACloud(renter, cloud);

  const open = await rented({ auto_extend: true, idle_timeout_seconds: 3600, retain: ['results'] });
  await open.run('echo done; exit 3');
  await agent.ssh(open.facts, `merv_run detached -- sh -c 'echo ready; ${GATE}'`);
  await open.launched('detached');
  await agent.call('sandbox.extend', { sandbox_uid: open.sandbox_uid, seconds: 600 });
  await leaveUnfinishedAtACloud(renter, cloud);
  await open.start(`echo "ready $TOKEN"; ${GATE}`, { env: { A: 'a recorded value' }, secrets: ['TOKEN'] });
  // The audit record is written in batches.
  await until(async () => (await agent.operator.call('audit.list')).entries[0].sandbox_uid === open.sandbox_uid);
  return { keys: [agent.key, renter.key], openMachine: open };
}

async function everyCall({ agent, rented, handle }) {
  const box = await rented({ experiment_id: 'first' });
  const { sandbox_uid } = box;
  await box.run('mkdir out; echo kept >out/a; echo "é $TOKEN"; echo warned >&2', {
    outputs: 'out',
    secrets: ['TOKEN'],
  });
  await box.run('sleep 1; exit 3');
  await box.run('sleep 60', { timeout_seconds: 1 });
  await box.run('true', { cwd: 'nowhere' });
  await box.run('kill -KILL $PPID');
  await box.run('true', { outputs: 'never-made' });
  await box.run('mkdir odd; echo whole >odd/file; mkfifo odd/pipe', { outputs: 'odd' });
  await agent.call('sandbox.job', { job_id: (await box.start(`echo ready; ${GATE}`)).job_id, cancel: true });
  await handle((await box.start(`echo ready; ${GATE}`)).job_id).cancel();
  await agent.ssh(box.facts, 'merv_run launched -- sleep 1');
  await agent.awaitEnd(await box.launched('launched'));

  const { object, job } = await agent.call('storage.submit', { sandbox_uid, path: 'out/a', kind: 'model' });
  await agent.awaitEnd(job);
  await agent.call('storage.object', { object_id: object.id, action: 'pin' });
  await agent.awaitEnd((await agent.call('storage.fetch', { sandbox_uid, object_id: object.id, path: 'b' })).job);
  const second = await agent.call('storage.submit', { sandbox_uid, path: 'out/a', kind: 'model' });
  await agent.awaitEnd(second.job);
  await agent.call('storage.object', { object_id: second.object.id, action: 'delete' });
  await agent.call('storage.submit', { path: 'never-sent', kind: 'dataset', sha256: '0'.repeat(64), size_bytes: 1 });
  writeFileSync(join(agent.dir, 'report.md'), '# A report\n');
  await sh((await agent.call('artifact.upload', { path: 'report.md' })).run, { cwd: agent.dir });

  await agent.call('sandbox.extend', { sandbox_uid, seconds: 60, idempotency_key: 'once' });
  await agent.refused('sandbox.extend', { sandbox_uid, seconds: 30 * 86_400 });
  await handle(sandbox_uid).signal('extend', 60);
  await handle(sandbox_uid).signal('extend', 'soon');
  await agent.call('sandbox.attach', { sandbox_uid, experiment_id: 'second' });
  await agent.call('sandbox.release', { sandbox_uid, experiment_id: 'second', confirm_retained: true });
  await box.start(`echo ready; ${GATE}`);
  await agent.release(sandbox_uid);
  await agent.call('experiment.transition', { experiment_id: 'first', transition: 'complete' });
}

async function endings({ agent, rented, handle }) {
  const ways = [
    [{ time_limit: 10 }, () => {}],
    [{}, ({ sandbox_uid }) => handle(sandbox_uid).signal('release')],
    [{}, ({ sandbox_uid }) => handle(sandbox_uid).cancel()],
    [{}, ({ sandbox_uid }) => agent.operator.call('sandbox.terminate', { sandbox_uid })],
    [{ experiment_id: 'lost' }, (box) => box.start(`echo ready; ${GATE}`).then(() => killHost(box.dir))],
    [
      { time_limit: 10, auto_extend: true, idle_timeout_seconds: 2, retain: ['results'] },
      (box) => box.run('mkdir results; echo saved >results/model; sleep 12'),
    ],
  ];
  await Promise.all(
    ways.map(async ([input, end]) => {
      const box = await rented(input);
      await end(box);
      await agent.waitFor(box.sandbox_uid, 'terminated');
    }),
  );
}

async function pastTheLimit(world) {
  const agent = await world.agent({ settings: { price_usd_per_hour: 3600 }, rules: { experiment_limit_usd: 10.5 } });
  const { sandbox_uid } = await agent.rent({ experiment_id: 'dear', time_limit: 10, auto_extend: true });
  await agent.run(sandbox_uid, 'sleep 60');
  await agent.waitFor(sandbox_uid, 'terminated');
}

async function atACloud(renter, cloud) {
  const request = async (more = {}) =>
    (await renter.request({ instance_type: cloud.offer.instance_type, ...more })).sandbox_uid;
  const reaches = (sandbox_uid: string, phase: string) =>
    until(async () => (await renter.call('sandbox.get', { sandbox_uid })).phase === phase);

  cloud.refuseCreates = 'quota';
  await renter.waitFor(await request(), 'terminated');
  cloud.refuseCreates = 'no_capacity';
  await renter.waitFor(await request(), 'terminated');
  const sandbox_uid = await request({ wait_for_capacity_seconds: 600 });
  await reaches(sandbox_uid, 'waiting_for_capacity');
  cloud.fail('create', 'drop', 1);
  cloud.refuseCreates = null;
  await renter.waitFor(sandbox_uid, 'running');
  await renter.run(sandbox_uid, 'true');
  await killHost(cloud.live()[0].dir);
  await reaches(sandbox_uid, 'unreachable');

  cloud.holdBoots = true;
  const endless = await request();
  await until(
    async () => (await renter.call('sandbox.get', { sandbox_uid: endless })).status !== 'provisioning',
    60_000,
  );
  cloud.finishBoots();
  await renter.waitFor(endless, 'terminated');

  const stuck = await request();
  await renter.waitFor(stuck, 'running');
  cloud.fail('delete', '500');
  for (const uid of [sandbox_uid, stuck]) {
    await renter.operator.call('sandbox.terminate', { sandbox_uid: uid });
    await reaches(uid, 'deletion_stuck');
  }
  await renter.operator.call('sandbox.terminate', { sandbox_uid, write_off: true });
  await renter.waitFor(sandbox_uid, 'terminated');
}

/** Leaves a queued job on a machine that does not answer, a lease that boots, and one that waits for capacity. */
async function leaveUnfinishedAtACloud(renter, cloud) {
  const request = async (more = {}) =>
    (await renter.request({ instance_type: cloud.offer.instance_type, ...more })).sandbox_uid;
  const reaches = (sandbox_uid: string, phase: string) =>
    until(async () => (await renter.call('sandbox.get', { sandbox_uid })).phase === phase);

  const silent = await request();
  await renter.waitFor(silent, 'running');
  await killHost(cloud.live().at(-1).dir);
  await reaches(silent, 'unreachable');
  await renter.call('sandbox.run', { sandbox_uid: silent, command: 'true', env: { B: 'a queued value' } });

  cloud.holdBoots = true;
  await reaches(await request(), 'booting');
  cloud.refuseCreates = 'no_capacity';
  await reaches(await request({ wait_for_capacity_seconds: 600 }), 'waiting_for_capacity');
}
