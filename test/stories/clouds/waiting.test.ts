import { FakeDigitalOcean } from '../../fakes/digitalocean';
import { FakeLambda } from '../../fakes/lambda_labs';
import { FakeTensorDock } from '../../fakes/tensordock';
import { until } from '../../support/until';
import { startWorld } from '../../support/world';

// These stories need a world of their own, whose pace is slow enough for orders to queue for longer than an outage is
// put up with. Its machines have no sshd, so a lease gets as far as `setting_up`.
const PACE_SCALE = 0.2;

const lambda = new FakeLambda();
const digitalocean = new FakeDigitalOcean();
const tensordock = new FakeTensorDock();
const clouds = [lambda, digitalocean, tensordock];
let world;

beforeAll(async () => {
  for (const cloud of clouds) await (await cloud.start()).reset();
  world = await startWorld({ clouds, timings: { paceScale: PACE_SCALE } });
});
afterAll(async () => {
  await world?.stop();
  await Promise.all(clouds.map((cloud) => cloud.stop()));
});

const CHEAPEST = { instance_type: null, select: 'cheapest', gpu_count: 1, time_limit: 600 };

/** Asks for the cheapest machine, and gives its facts once the cloud has shown it running or the lease has ended. */
async function requestAndSettle(agent) {
  const { sandbox_uid } = await agent.request(CHEAPEST);
  await until(async () => {
    const { sandboxes } = await agent.call('sandbox.list');
    const { phase, status } = sandboxes.find((each) => each.sandbox_uid === sandbox_uid);
    return phase === 'setting_up' || status === 'terminated';
  }, 100_000);
  return agent.call('sandbox.get', { sandbox_uid });
}

const listOutcomes = (facts) => facts.attempts.map(({ outcome }) => outcome);

async function endAll(agent, cloud) {
  const { sandboxes } = await agent.operator.call('sandbox.terminate', { all: true });
  for (const { sandbox_uid } of sandboxes) await agent.waitFor(sandbox_uid, 'terminated');
  expect(cloud.holdings()).toEqual([]);
}

test.concurrent('ten orders at once on a cloud that takes one every 12 seconds are all placed there', async () => {
  lambda.launchIntervalMs = 12_000 * PACE_SCALE;
  // The eighth launch is turned away once. However long that order has queued, this is no outage yet.
  lambda.fail('create', '429', 1, 7);
  const agent = await world.agent({ cloud: lambda });

  const leases = await Promise.all(Array.from({ length: 10 }, () => requestAndSettle(agent)));
  expect(leases.map(listOutcomes)).toEqual(Array(10).fill(['ordered']));
  expect(lambda.machines).toHaveLength(10);
  await endAll(agent, lambda);
});

test.concurrent('an order waits for its new key to be known, and the cloud is not given up', async () => {
  digitalocean.createsBeforeKeyIsKnown = 4;
  const agent = await world.agent({ cloud: digitalocean });

  expect(listOutcomes(await requestAndSettle(agent))).toEqual(['ordered']);
  expect(digitalocean.machines).toHaveLength(1);
  await endAll(agent, digitalocean);
});

test.concurrent('a machine that gets no port for SSH is deleted, and the next offer is rented', async () => {
  tensordock.ignoresForwards = true;
  const agent = await world.agent({ cloud: tensordock });

  expect((await requestAndSettle(agent)).attempts).toMatchObject([
    { instance_type: 'rtxa4000-pcie-16gb_x1', detail: expect.stringContaining('forwarded no port') },
    { instance_type: tensordock.offer.instance_type, outcome: 'ordered' },
  ]);
  expect(tensordock.machines.map(({ state }) => state)).toEqual(['deleted', 'running']);
  await endAll(agent, tensordock);
});
