import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { EXTRAS } from '../../fakes/aws';
import { until } from '../../support/until';
import { MAIN } from '../../support/world';
import {
  atEachCloud,
  chosen,
  clouds,
  endAll,
  ended,
  lambda,
  offerAt,
  orderUntilUp,
  project,
  reach,
  release,
  snapshot,
  sweep,
  world,
} from './harness';

const HOUR = 3_600_000;
const { aws, gcp, azure, verda, hyperstack, digitalocean, vast } = clouds;
const among = (...some) => ({ among: chosen.filter((cloud) => some.includes(cloud)) });

/** Writes a last checkpoint when it is told to stop, and then exits as if all were well. */
const TRAINING = `mkdir out; trap 'echo last >out/checkpoint; exit 0' TERM; echo ready; sleep 600 & wait`;

/** The cloud's usual offer as spot, or the one type that it sells as spot. */
function spotAt(cloud) {
  const ownType = { hyperstack: 'n3-A100x1-spot', digitalocean: 'gpu-mi350x1-288gb-spot' }[cloud.provider];
  return { ...offerAt(cloud), ...(ownType && { instance_type: ownType, region: undefined }), market: 'spot' };
}

async function train(agent, cloud, input = spotAt(cloud)) {
  cloud.realMachines = true;
  const facts = await agent.rent(input);
  const job = await agent.call('sandbox.run', { sandbox_uid: facts.sandbox_uid, command: TRAINING, outputs: 'out' });
  await until(async () => expect(await agent.log(job.job_id)).toBe('ready\n'));
  return { facts, job, machine: cloud.live()[0] };
}

describe('spot', () => {
  test('is offered only to those who ask, beside its price on demand', () =>
    atEachCloud(
      async (cloud, agent) => {
        const { provider, instance_type, region } = spotAt(cloud);
        const list = async (market) => (await agent.call('sandbox.options', { provider, market, limit: 500 })).options;
        const [usual, spot, any] = [await list(undefined), await list(' Spot'), await list('any')];
        expect([...new Set(usual.map(({ market }) => market))]).toEqual(['on_demand']);
        expect(usual.filter((offer) => /spot/.test(offer.instance_type))).toEqual([]);
        expect(any).toHaveLength(usual.length + spot.length);

        const offer = spot.find((each) => each.instance_type === instance_type && (!region || each.region === region));
        const [price, onDemand, moves] = {
          // The dearer of two zones.
          aws: [0.8048 * 0.4 + EXTRAS, aws.offer.price_usd_per_hour, true],
          gcp: [(4 * 0.025 + 16 * 0.0029 + 0.56) / 3 + 10 / 730 + 0.005, gcp.offer.price_usd_per_hour, true],
          azure: [0.526 * 0.3 + 0.01 + 9.6 / 730 + 0.005, azure.offer.price_usd_per_hour, true],
          verda: [1.29 / 2 + 0.03, 1.32, false],
          hyperstack: [1.08 + 0.0067, 1.35 + 0.0067, false],
          digitalocean: [1.2, undefined, false],
          vast: [0.2 * 1.1 + 0.02, 0.42, false],
        }[provider];
        expect(offer).toMatchObject({ market: 'spot', preemptible: true, available: true });
        expect([
          offer.price_usd_per_hour,
          offer.on_demand_price_usd_per_hour,
          offer.highest_price_usd_per_hour,
        ]).toEqual([
          expect.closeTo(price, 5),
          onDemand && expect.closeTo(onDemand, 5),
          moves ? expect.closeTo(onDemand, 5) : undefined,
        ]);
        expect(offer.gpu).toBe(cloud === digitalocean ? 'MI350X' : cloud.offer.gpu);
      },
      among(aws, gcp, azure, verda, hyperstack, digitalocean, vast),
    ));

  test('is refused with the cause at a cloud that has none, where "any" rents on demand', async () => {
    const agent = await project(lambda);
    const refusal = await agent.refused('sandbox.request', { ...spotAt(lambda), public_key: agent.publicKey });
    expect(refusal).toMatchObject({ code: 'unknown_offer', message: expect.stringMatching(/lists no spot/) });
    expect(await agent.request({ ...offerAt(lambda), market: 'any' })).toMatchObject({ market: 'on_demand' });
  });

  test('that is taken back with no notice leaves nothing, and ends as preempted where the cloud says so', () =>
    atEachCloud(
      async (cloud, agent) => {
        const { facts, job, machine } = await train(agent, cloud);
        expect(facts).toMatchObject({ market: 'spot', hint: expect.stringMatching(/take it back/) });
        // These two know a spot machine only by its type.
        await ([hyperstack, digitalocean].includes(cloud) ? cloud.remove(machine) : cloud.preempt(machine));
        const { end_reason } = await ended(agent, cloud, facts.sandbox_uid);
        const cloudSaysSo = [aws, gcp, vast].includes(cloud);
        expect(end_reason).toBe(cloudSaysSo ? 'preempted' : 'machine_lost');
        const lost = { state: 'failed', status: 'unknown', reason: 'machine_lost' };
        expect(await agent.awaitEnd(job)).toMatchObject({ ...lost, cause: cloudSaysSo ? 'preempted' : null });
      },
      among(aws, gcp, azure, verda, hyperstack, digitalocean, vast),
    ));

  test("on its cloud's notice stops its jobs and saves their last checkpoints, and none of them succeeds", () =>
    atEachCloud(
      async (cloud, agent) => {
        const { facts, job, machine } = await train(agent, cloud);
        await until(() => machine.askedForNotice);
        expect(await snapshot(agent, facts.sandbox_uid)).toMatchObject({ status: 'running' });
        machine.hasNotice = true;
        expect(await ended(agent, cloud, facts.sandbox_uid)).toMatchObject({ end_reason: 'preempted' });
        const { artifact_id, ...outcome } = await agent.awaitEnd(job);
        expect(outcome).toMatchObject({ state: 'failed', status: 'lost', exit_code: null, reason: 'machine_lost' });
        expect(outcome.cause).toBe('preempted');
        expect(await agent.call('artifact.get', { artifact_id })).toMatchObject({ status: 'available', file_count: 1 });
      },
      among(aws, gcp, azure),
    ));

  test('stops its jobs on the notice also while the service is off, and the lease hears of it later', async () => {
    const agent = await project(aws);
    const { facts, job, machine } = await train(agent, aws);
    await until(() => machine.askedForNotice);
    await world.kill('worker');
    try {
      machine.hasNotice = true;
      await until(() => existsSync(join(machine.dir, 'disk/workspace/out/checkpoint')));
    } finally {
      await world.start('worker');
    }
    expect(await ended(agent, aws, facts.sandbox_uid)).toMatchObject({ end_reason: 'preempted' });
    expect(await agent.awaitEnd(job)).toMatchObject({ state: 'failed', status: 'lost' });
  });

  test('is rented from the command line, which shows what it saved', async () => {
    aws.realMachines = true;
    const agent = await project(aws);
    const env = { ...world.env, HOME: agent.dir, MERV_URL: world.url, MERV_API_KEY: agent.key };
    const type = async (line: string) => {
      const { stdout, stderr } = await promisify(execFile)(process.execPath, [MAIN, ...line.split(' ')], { env });
      return stdout + stderr;
    };
    expect(await type('options --provider aws --gpu l4 --market ANY')).toMatch(/spot \$0\.34.*\n.* \$0\.82/);
    expect(await type('submit --provider aws --gpu l4 --market spot -- true')).toMatch(
      /for \$[\d.]+ \(\$[\d.]+ on demand\)/,
    );
    expect(await type('spend')).toMatch(/Spot: +\$[\d.]+ spent, where on demand would have cost \$/);
    expect(await type('rent --provider aws --gpu l4 --market spot')).toMatch(
      /\(spot, can rise to \$0\.82\/h\).*If the service is off, it ends itself in (2h|1h 5\dm)/s,
    );
  });

  test('is deleted if its cloud only stops it', async () => {
    const agent = await project(azure);
    const { facts, machine } = await train(agent, azure);
    machine.request.evictionPolicy = 'Deallocate';
    await azure.preempt(machine);
    expect(await ended(agent, azure, facts.sandbox_uid)).toMatchObject({ end_reason: 'machine_lost' });
  });

  test('has no part in a machine on demand, which asks for no notice', async () => {
    const agent = await project(aws);
    const { facts, machine } = await train(agent, aws, offerAt(aws));
    expect(await agent.ssh(facts, 'ls ~/.merv/*/notice.conf')).toMatchObject({ code: 2 });
    expect([facts.market, machine.isSpot, machine.askedForNotice]).toEqual(['on_demand', false, undefined]);
  });

  test('that a quota refuses leaves the same machine on demand to be tried', async () => {
    const agent = await project(aws);
    aws.spotRefusal = 'MaxSpotInstanceCountExceeded';
    const uid = await orderUntilUp(agent, aws, { market: 'any', select: 'cheapest' }).finally(() => {
      aws.spotRefusal = null;
    });
    expect((await snapshot(agent, uid)).attempts).toMatchObject([
      { market: 'spot', outcome: 'refused' },
      { market: 'on_demand', outcome: 'ordered' },
    ]);
    await endAll(agent);
  });

  test('is admitted at the highest price that it can reach, and costs what the price was', async () => {
    const agent = await project(aws, { rules: { max_price_usd_per_hour: 0.5 } });
    const request = { ...spotAt(aws), public_key: agent.publicKey };
    expect(await agent.refused('sandbox.request', request)).toMatchObject({ code: 'spend_limit' });
    await agent.operator.call('project.update', { clear: 'max_price_usd_per_hour' });
    const capped = await agent.refused('sandbox.request', { ...request, max_price_usd_per_hour: 0.5 });
    expect(capped.message).toMatch(/can rise to \$0\.82/);

    const uid = await orderUntilUp(agent, aws, spotAt(aws));
    const onDemand = aws.offer.price_usd_per_hour;
    expect((await agent.call('spend.report')).all_time.committed_usd).toBeGreaterThan(0.95 * onDemand);
    const move = (usd) => aws.spotRates.push({ type: 'g6.xlarge', zone: 'us-east-1a', usd, at: Date.now() });
    const usualRates = aws.spotRates.length;
    move(0.7);
    await sweep();
    await reach(agent, uid, { price_usd_per_hour: expect.closeTo(0.7 + EXTRAS, 5) });
    // No sweep sees this one.
    move(0.1);
    await release(agent, uid);
    const { ordered_at, terminated_at, cost_usd } = await ended(agent, aws, uid);

    const [rose, fell] = aws.spotRates.splice(usualRates).map(({ at }) => at);
    const [from, to] = [Date.parse(ordered_at), Date.parse(terminated_at)];
    const paid = (0.8048 * 0.3 * (rose - from) + 0.7 * (fell - rose) + 0.1 * (to - fell) + EXTRAS * (to - from)) / HOUR;
    expect(Math.abs(cost_usd - paid)).toBeLessThan(1e-6);
    const on_demand_cost_usd = expect.closeTo((onDemand * (to - from)) / HOUR, 5);
    expect((await agent.call('spend.report')).spot).toEqual({ cost_usd, on_demand_cost_usd });
  });
});
