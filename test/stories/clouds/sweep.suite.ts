import { newId } from '../../../contract/ids';
import { Store } from '../../../store';
import { sweepScheduleId } from '../../../temporal/register';
import { until } from '../../support/until';
import {
  atEachCloud,
  callsOf,
  chosen,
  ended,
  heartbeat,
  keys,
  lambda,
  MASTER_KEY,
  machinesOf,
  ORPHAN_MS,
  order,
  orderUntilUp,
  plant,
  project,
  reach,
  release,
  sweep,
  world,
} from './harness';

const workflowOf = (uid) => world.temporal.workflow.getHandle(uid);
const liveNames = (cloud) => cloud.live().map(({ name }) => name);

describe('the sweep', () => {
  test("it reports an orphan and later deletes it, but no live lease's, stranger's or other deployment's", async () => {
    // Deletions that a sweep of another test began would show in this one's reports.
    await until(async () => expect(await sweep()).toMatchObject({ deleting: [], deleted: [] }));
    const kept = new Map();
    const orphans = [];
    await atEachCloud(async (cloud, agent) => {
      const name = keys.machineName(await orderUntilUp(agent, cloud));
      const orphan = keys.machineName(newId('sbx'));
      const others = [
        `${keys.namePrefix}database`,
        `${orphan}-copy`,
        orphan.replace(keys.namePrefix, 'merv-00000000-'),
      ];
      for (const each of [...others, orphan]) plant(cloud, each);
      kept.set(cloud, [name, ...others]);
      orphans.push(orphan);
    });
    const began = Date.now();
    const first = await sweep();
    expect(new Set(first.orphans)).toEqual(new Set(orphans));
    // A slow run can itself outlast the delay.
    if (Date.now() - began < ORPHAN_MS) expect([first.deleting, first.deleted]).toEqual([[], []]);

    const confirmed = [];
    await until(async () => {
      confirmed.push(...(await sweep()).deleted);
      for (const cloud of chosen) expect(liveNames(cloud)).toEqual(kept.get(cloud));
      expect(confirmed).toEqual(expect.arrayContaining(orphans));
    });
  });

  test('it calls the heartbeat URL only if it met no problem, and reports a call that fails', async () => {
    await project(lambda);
    const callsInSweep = async () => {
      heartbeat.calls.length = 0;
      const { problems } = await sweep();
      return { problems, calls: heartbeat.calls };
    };
    expect(await callsInSweep()).toEqual({ problems: [], calls: ['GET /MARKER/?up=1'] });
    lambda.fail('all', '500');
    expect(await callsInSweep()).toEqual({ problems: expect.arrayContaining([expect.any(String)]), calls: [] });
    lambda.recover();
    heartbeat.status = 503;
    const refused = await callsInSweep().finally(() => Object.assign(heartbeat, { status: 200 }));
    expect([refused.problems, refused.calls.length]).toEqual([['MERV_HEARTBEAT_URL answered 503.'], 3]);
  });

  test('a stray is not reported deleted while its cloud keeps it, or another of its name', async () => {
    await project(lambda);
    const name = keys.machineName(newId('sbx'));
    plant(lambda, name);
    plant(lambda, name);
    lambda.ignoreDeletes = true;
    await until(async () => (await sweep()).deleting.includes(name));
    const { deleting, deleted } = await sweep();
    expect([deleting.includes(name), deleted.includes(name)]).toEqual([true, false]);
    lambda.recover();
    await until(async () => (await sweep()).deleted.includes(name));
    expect(liveNames(lambda)).toEqual([]);
  });

  test('a deletion that the sweep began is called off when the lease is live again', async () => {
    const agent = await project(lambda);
    const uid = await orderUntilUp(agent, lambda);
    const store = await Store.open({ dataDir: world.dataDir, masterKey: MASTER_KEY });
    const { account_id, state } = await store.leases.get(uid);
    const { name, id } = state.order;
    await store.removals.begin(account_id, { name, id, region: null, publicKey: '' });
    expect((await sweep()).deleting).not.toContain(name);
    expect([await store.removals.list(account_id), liveNames(lambda)]).toEqual([[], [name]]);
    await store.close();
  });

  test('a write-off closes the books, and the sweep deletes the stray once its cloud is back', async () => {
    await atEachCloud(async (cloud, agent) => {
      const sandbox_uid = await orderUntilUp(agent, cloud);
      cloud.fail('all', '500');
      await release(agent, sandbox_uid);
      await reach(agent, sandbox_uid, { phase: 'deletion_stuck' });
      await agent.operator.call('sandbox.terminate', { sandbox_uid, write_off: true });
      expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({ written_off: true });
      expect(await agent.call('spend.report')).toMatchObject({ usd_per_hour: 0, today: { committed_usd: 0 } });
      expect(cloud.live()).toHaveLength(1);
    });

    // One cloud that stays down must not shield the others' strays.
    const [down, ...back] = chosen;
    for (const cloud of back) cloud.recover();
    await until(async () => {
      expect((await sweep()).problems).not.toEqual([]);
      expect(back.flatMap((cloud) => cloud.holdings())).toEqual([]);
    });
    down.recover();
    await until(async () => {
      await sweep();
      expect(down.holdings()).toEqual([]);
    });
  });

  test('a workflow that is cancelled while it orders, sets up, runs or deletes still deletes its machine', async () => {
    const agent = await project(lambda);
    const cancel = async (uid, end_reason) => {
      await workflowOf(uid).cancel();
      lambda.recover();
      expect(await ended(agent, lambda, uid)).toMatchObject({ end_reason });
    };
    lambda.fail('create', '429');
    await cancel(await order(agent, lambda), 'operator');
    await cancel(await orderUntilUp(agent, lambda), 'operator');

    const deleting = await orderUntilUp(agent, lambda);
    lambda.fail('delete', '500');
    await release(agent, deleting);
    await reach(agent, deleting, { phase: 'deletion_stuck' });
    await cancel(deleting, 'released');

    lambda.realMachines = true;
    await cancel((await agent.waitFor(await order(agent, lambda), 'running')).sandbox_uid, 'operator');
  });

  test('after a workflow is terminated by hand, a release or the scheduled sweep still deletes', async () => {
    const agent = await project(lambda);
    const [released, stuck, expiring] = await Promise.all([
      orderUntilUp(agent, lambda),
      orderUntilUp(agent, lambda),
      order(agent, lambda, { time_limit: 25 }),
    ]);
    await workflowOf(released).terminate();
    await release(agent, released);
    expect(await ended(agent, lambda, released)).toMatchObject({ end_reason: 'released' });

    lambda.fail('delete', '500');
    await release(agent, stuck);
    await reach(agent, stuck, { phase: 'deletion_stuck' });
    await Promise.all([stuck, expiring].map((uid) => workflowOf(uid).terminate()));
    lambda.recover();
    expect(lambda.live()).toHaveLength(2);

    // The store is polled, since a `sandbox.get` might itself bring a workflow back.
    await world.temporal.schedule.getHandle(sweepScheduleId('merv')).trigger();
    await reach(agent, stuck, { status: 'terminated', end_reason: 'released' });
    await reach(agent, expiring, { status: 'terminated', end_reason: 'expired' });
    expect(lambda.holdings()).toEqual([]);
    expect(callsOf(lambda, 'create')).toHaveLength(3);
  });

  test("no command goes to another host that has taken a machine's address", async () => {
    lambda.realMachines = true;
    const agent = await project(lambda);
    const { sandbox_uid } = await agent.waitFor(await order(agent, lambda), 'running');
    const [machine] = machinesOf(lambda, sandbox_uid);
    await lambda.powerOff(machine);
    // It would even let the service in. Only its host key differs.
    const boot = { user: 'ubuntu', authorizedKeys: [keys.service(sandbox_uid).publicKey] };
    const other = lambda.add({ id: 'other', name: 'other', account: 'other', planted: true, host: machine.host, boot });
    await other.booted;
    machine.state = 'running';

    await reach(agent, sandbox_uid, { reachable: false, detail: expect.stringMatching(/host key/i) });
    const job = await agent.call('sandbox.run', { sandbox_uid, command: 'true', wait_seconds: 1 });
    await agent.operator.call('sandbox.terminate', { sandbox_uid });
    await ended(agent, lambda, sandbox_uid);
    expect(await agent.awaitEnd(job)).toMatchObject({ started_at: null, exit_code: null });
    expect(liveNames(lambda)).toEqual(['other']);
  });
});
