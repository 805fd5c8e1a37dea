import { until } from '../../support/until';
import { callsOf, clouds, lambda, offerAt, orderUntilUp, project, sandboxesOf, snapshot } from './harness';

const NAMES = Object.keys(clouds).sort();
const providersOf = (offers) => [...new Set(offers.map(({ provider }) => provider))].sort();

/** A `key` of its own gives a project offers that no other test has cached. */
async function projectWithAll(key = 'main') {
  const agent = await project(clouds.modal);
  const configure = (cloud) =>
    agent.operator.call('provider.configure', {
      provider: cloud.provider,
      credentials: cloud.credentials(key),
      settings: cloud.settings(),
      enabled: true,
    });
  await Promise.all(Object.values(clouds).flatMap((cloud) => (cloud === clouds.modal ? [] : configure(cloud))));
  return agent;
}

/** Asks until every cloud has answered: on a busy computer one may be late. */
const optionsOf = (agent, filters = {}) =>
  until(async () => {
    const reply = await agent.call('sandbox.options', { limit: 1000, ...filters });
    expect(reply.errors).toEqual([]);
    return reply.options;
  });

describe('offers across clouds', () => {
  test('all clouds are listed together, available and cheapest first, and the filters compare across them', async () => {
    const agent = await projectWithAll();
    const all = await optionsOf(agent);
    expect(providersOf(all)).toEqual(NAMES);
    const ranks = all.map((offer) => (offer.available ? 0 : 1e6) + (offer.price_usd_per_hour ?? 1e5));
    expect(ranks).toEqual(ranks.toSorted((a, b) => a - b));

    const h100 = await optionsOf(agent, { gpu: ' H100 ' });
    expect(providersOf(h100)).toEqual(NAMES);
    expect(new Set(h100.map(({ gpu }) => gpu))).toEqual(new Set(['H100']));
    expect(new Set((await optionsOf(agent, { gpu: 'a10' })).map(({ gpu }) => gpu))).not.toContain('A100');

    for (const [name, least] of Object.entries({ gpu_count: 8, gpu_memory: 80_000, cpu: 100, memory: 500_000 })) {
      const found = await optionsOf(agent, { [name]: String(least) });
      expect(found).toEqual(all.filter((offer) => offer[name] >= least));
      expect(providersOf(found).length).toBeGreaterThan(3);
    }
    expect(providersOf(await optionsOf(agent, { region: 'US-EAST-1' }))).toEqual(['aws', 'lambda_labs']);

    const first = await agent.call('sandbox.options', { provider: 'modal' });
    const second = await agent.call('sandbox.options', { provider: 'modal', page: first.next_page });
    expect([first.options.length, second.next_page]).toEqual([20, null]);
    expect([...first.options, ...second.options]).toEqual(all.filter(({ provider }) => provider === 'modal'));
  });

  test('disk_gb sizes and prices the disk where a cloud allows, and filters elsewhere', async () => {
    const agent = await projectWithAll();
    const [usual, large] = [await optionsOf(agent), await optionsOf(agent, { disk_gb: 400 })];
    expect(Math.min(...large.map(({ disk_gb }) => disk_gb))).toBe(400);
    for (const name of ['aws', 'gcp', 'azure', 'verda', 'tensordock', 'thunder_compute']) {
      const { bigOffer } = clouds[name];
      const big = (offer) => offer.provider === name && offer.instance_type === bigOffer.instance_type;
      const disk_gb = Math.max(400, usual.find(big).disk_gb + 100);
      const sized = (await optionsOf(agent, { provider: name, disk_gb })).find(big);
      expect(sized).toMatchObject({ provider: name, gpu_count: 8, disk_gb });
      expect(sized.price_usd_per_hour).toBeGreaterThan(usual.find(big).price_usd_per_hour);
    }

    const { gcp } = clouds;
    const uid = await orderUntilUp(agent, gcp, { disk_gb: 400 });
    const shown = large.find((offer) => offer.instance_type === gcp.offer.instance_type);
    expect(await snapshot(agent, uid)).toMatchObject({ disk_gb: 400, price_usd_per_hour: shown.price_usd_per_hour });
    expect(callsOf(gcp, 'create')[0].body).toMatch(/"diskSizeGb":"?400/);
  });

  test('a cloud that hangs or fails is named, and neither hides the others nor keeps them from renting', async () => {
    const agent = await projectWithAll('main+dead');
    clouds.digitalocean.fail('all', 'hang');
    clouds.verda.fail('all', '500');
    await until(async () => {
      const { options, errors } = await agent.call('sandbox.options', { limit: 1000 });
      expect(providersOf(errors)).toEqual(['digitalocean', 'verda']);
      expect(providersOf(options)).toEqual(NAMES.filter((name) => !['digitalocean', 'verda'].includes(name)));
      // The reply came while the call that hangs was still open.
      expect(errors.find(({ provider }) => provider === 'digitalocean').message).toMatch(/not answered yet/);
    });
    expect(await agent.request({ instance_type: lambda.offer.instance_type })).toMatchObject({
      provider: 'lambda_labs',
    });
    const error = await agent.refused('sandbox.request', { public_key: agent.publicKey, ...offerAt(clouds.verda) });
    expect(error.code).toBe('unavailable');
  });

  test('a type that two providers sell needs a choice, and an unknown one names the nearest', async () => {
    lambda.sell('cpu-4', 30);
    const agent = await project(lambda, { credentials: lambda.credentials('main+twice') });
    await optionsOf(agent);
    const reply = await agent.request({ instance_type: 'CPU-4' });
    expect([reply.status, providersOf(reply.options)]).toEqual(['needs_selection', ['lambda_labs', 'modal']]);

    const error = await agent.refused('sandbox.request', { public_key: agent.publicKey, instance_type: 'gpu_1x_a1O' });
    expect(error.code).toBe('unknown_offer');
    expect(error.details.nearest[0].instance_type).toBe('gpu_1x_a10');
    expect([await sandboxesOf(agent), lambda.holdings(), clouds.modal.holdings()]).toEqual([[], [], []]);

    const chosen = await agent.request({ instance_type: 'CPU-4', provider: 'Lambda' });
    expect(chosen).toMatchObject({ provider: 'lambda_labs', price_usd_per_hour: 0.3 });
  });
});
