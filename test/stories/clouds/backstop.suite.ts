import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { killHost, rebootHost } from '../../../providers/local/host';
import { readGuestFile, timerDueAt } from '../../fakes/guest';
import { until } from '../../support/until';
import { atEachCloud, chosen, clouds, offerAt, orderUntilUp, project, reach, snapshot } from './harness';

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
const { aws, gcp, azure, modal, vast } = clouds;

/** When the machine would end itself, as the machine or its cloud has it. */
function trueBackstop(cloud) {
  const [machine] = cloud.live();
  if (cloud === azure) return Math.min(...azure.pendingStops(machine).map(({ deadline }) => Date.parse(deadline)));
  return cloud === modal || cloud === vast
    ? 1000 * Number(readGuestFile(machine, 'merv/deadline').split('\n').at(-1))
    : timerDueAt(machine);
}

async function rent(cloud, agent, input = {}) {
  cloud.realMachines = true;
  return agent.rent({ ...offerAt(cloud), ...input });
}

/** Waits until the backstop is that long past the expiry, both as it is shown and in truth. */
const backstopComes = (agent, cloud, uid, marginMs) =>
  until(async () => {
    const facts = await snapshot(agent, uid);
    const wanted = Math.ceil((Date.parse(facts.expires_at) + marginMs) / 1000) * 1000;
    expect([Date.parse(facts.backstop_at), trueBackstop(cloud)]).toEqual([wanted, wanted]);
    return facts;
  });

describe('the backstop', () => {
  test('is an hour past the expiry, later while there are results to keep, and moves with each extension', () =>
    atEachCloud(
      async (cloud, agent) => {
        await agent.operator.call('project.update', { backstop_seconds: 3 * 3600 });
        const { sandbox_uid } = await rent(cloud, agent);
        const comes = (marginMs) => backstopComes(agent, cloud, sandbox_uid, marginMs);
        await comes(HOUR);
        await agent.call('sandbox.extend', { sandbox_uid, seconds: 60 });
        await comes(HOUR);
        // This one reaches past the backstop, which must have moved by the time of the reply.
        const { expires_at } = await agent.call('sandbox.extend', { sandbox_uid, seconds: 2 * 3600 });
        expect(trueBackstop(cloud)).toBeGreaterThanOrEqual(Date.parse(expires_at) + HOUR);

        await agent.call('sandbox.update', { sandbox_uid, retain: 'results' });
        await comes(3 * HOUR);
        await agent.call('sandbox.update', { sandbox_uid, clear: 'retain' });
        await comes(HOUR);
        await agent.run(sandbox_uid, 'mkdir out', { outputs: 'out' });
        await comes(3 * HOUR);
        await agent.operator.call('project.update', { backstop_seconds: 5 * 3600 });
        await comes(5 * HOUR);
        await agent.operator.call('provider.configure', { provider: cloud.provider, daily_limit_usd: 0 });
        const { backstop_at } = await comes(600_000);
        if (cloud === modal) return;
        if (cloud === vast) {
          // A container has only the real clock, so its time is brought forward instead.
          expect(vast.live()).toHaveLength(1);
          writeFileSync(join(vast.live()[0].dir, 'disk/lib/merv/deadline'), '1\n');
          return until(() => expect(vast.holdings()).toEqual([]));
        }

        const [machine] = cloud.live();
        cloud.clockAheadMs = Date.parse(backstop_at) - Date.now();
        await until(() => expect(machine.state).toBe(cloud === aws ? 'deleted' : 'stopped'));
        if (cloud === azure) expect(machine.power).toBe('deallocated');
      },
      { among: chosen.filter((cloud) => [aws, gcp, azure, modal, vast].includes(cloud)) },
    ));

  test('on a machine that does not answer, it lets through only the extensions that it does not have to move for', async () => {
    const agent = await project(aws);
    const { sandbox_uid, backstop_at } = await rent(aws, agent);
    const [{ dir }] = aws.live();
    await killHost(dir);
    const { expires_at } = await agent.call('sandbox.extend', { sandbox_uid, seconds: 1800 });
    const tooFar = { sandbox_uid, seconds: 1800, idempotency_key: 'far' };
    const message = expect.stringMatching(/backstop.*at most 1200\./);
    expect(await agent.refused('sandbox.extend', tooFar)).toMatchObject({ code: 'unavailable', message });
    expect(await snapshot(agent, sandbox_uid)).toMatchObject({ expires_at, backstop_at });

    await rebootHost(dir);
    await backstopComes(agent, aws, sandbox_uid, HOUR);
    expect(await agent.call('sandbox.extend', tooFar)).toMatchObject({ time_limit: 7200 });
    await backstopComes(agent, aws, sandbox_uid, HOUR);
  });

  test('that will not move ends a lease with auto_extend in time for its last save', async () => {
    const agent = await project(aws, { rules: { backstop_seconds: 0 } });
    const { sandbox_uid } = await rent(aws, agent, { time_limit: 25, auto_extend: true, retain: 'model' });
    await agent.call('sandbox.run', { sandbox_uid, command: 'touch model; echo exit 1 >~/image/systemctl; sleep 600' });
    expect(await agent.waitFor(sandbox_uid, 'terminated')).toMatchObject({
      end_reason: 'expired',
      detail: expect.stringMatching(/backstop could not be moved/),
      retained_artifact_id: expect.any(String),
      retain_error: null,
    });
  });

  test('of a machine whose timer could not be set is the end that its cloud has, if any', () =>
    atEachCloud(
      async (cloud, agent) => {
        cloud.image = 'chmod 500 /etc/systemd/system\n';
        const { sandbox_uid, backstop_at } = await rent(cloud, agent);
        const { terminationTime } = cloud.live()[0].request.scheduling ?? {};
        expect(backstop_at && Math.ceil(Date.parse(backstop_at) / 1000) * 1000).toBe(
          Date.parse(terminationTime) || null,
        );
        expect(backstop_at === null).toBe(cloud === aws);
        expect(await agent.call('sandbox.extend', { sandbox_uid, seconds: 7200 })).toMatchObject({
          time_limit: 10_800,
        });
      },
      { among: [aws, gcp] },
    ));

  test('on Azure, moves also where only one stop may be pending, and waits while it would be too far ahead', async () => {
    const agent = await project(azure, { rules: { clear: 'max_lifetime_seconds' } });
    azure.refuseSecondStop = true;
    try {
      const sandbox_uid = await orderUntilUp(agent, azure);
      await backstopComes(agent, azure, sandbox_uid, HOUR);
      await agent.call('sandbox.extend', { sandbox_uid, seconds: 7200 });
      await backstopComes(agent, azure, sandbox_uid, HOUR);
      await agent.call('sandbox.extend', { sandbox_uid, seconds: (15 * DAY) / 1000 });
      await reach(agent, sandbox_uid, { backstop_at: null });
      expect(azure.pendingStops(azure.live()[0])).toEqual([]);
    } finally {
      azure.refuseSecondStop = false;
    }
  });

  test('on Azure, a stop whose reply was lost cannot be cancelled, so no extension reaches past it', async () => {
    const agent = await project(azure);
    const sandbox_uid = await orderUntilUp(agent, azure);
    await backstopComes(agent, azure, sandbox_uid, HOUR);
    azure.beforeCall = ({ path }) => {
      if (!path.includes('SubmitDeallocate')) return;
      azure.beforeCall = undefined;
      azure.fail('other', 'drop', 1);
    };
    await agent.call('sandbox.extend', { sandbox_uid, seconds: 60 });
    const { backstop_at } = await backstopComes(agent, azure, sandbox_uid, HOUR);
    expect(await agent.refused('sandbox.extend', { sandbox_uid, seconds: 3600 })).toMatchObject({
      code: 'lease_limit',
      details: { latest_expires_at: new Date(Date.parse(backstop_at) - 600_000).toISOString() },
    });
  });
});
