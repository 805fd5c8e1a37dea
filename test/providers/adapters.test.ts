import { Offer } from '../../contract/offer';
import { gpuModel } from '../../providers/kit/gpu';
import { fakes } from '../fakes';
import { captureError, newRef, PREFIX, startRig } from './harness';

describe.each(Object.keys(fakes))('%s', (name) => {
  let cloud, provider, connect, order, reach, rent, tearDown;
  beforeEach(async () => {
    ({ cloud, provider, connect, order, reach, rent, tearDown } = await startRig(fakes[name]()));
  });
  afterEach(() => cloud.stop());

  const inspectState = async (ref) => (await provider.inspect(ref)).state;

  /** Gives the kind of refusal. Some clouds refuse at once, and others accept the order and then show it as failed. */
  async function orderForRefusal(sent) {
    const outcome = await provider.create(sent).catch((error) => error);
    if (outcome instanceof Error) return outcome.kind;
    const { noCapacity } = await reach({ ...sent.ref, id: outcome }, 'ended');
    return noCapacity ? 'no_capacity' : 'ended';
  }

  test('verify passes good credentials, and denies bad ones without repeating them', async () => {
    await provider.verify();
    const error = await captureError(connect('wrong').verify());
    expect(error).toMatchObject({ name: 'ProviderError', kind: 'denied' });
    expect(error.message).not.toContain(cloud.secret('wrong'));
  });

  test("an offer has the whole machine's price and the common GPU name", async () => {
    const offers = await provider.offers();
    for (const offer of offers) {
      expect(Offer.parse(offer).provider).toBe(name);
      expect(offer.price_usd_per_hour === null || offer.price_usd_per_hour > 0).toBe(true);
      expect(offer.gpu).toBe(offer.gpu && gpuModel(offer.gpu));
    }
    expect(new Set(offers.map((offer) => `${offer.instance_type} ${offer.region}`)).size).toBe(offers.length);
    const priced = (offer) => ({ ...offer, price_usd_per_hour: expect.closeTo(offer.price_usd_per_hour, 3) });
    expect(offers).toContainEqual(expect.objectContaining({ ...priced(cloud.offer), available: true }));
    expect(offers).toContainEqual(expect.objectContaining({ ...priced(cloud.bigOffer), gpu_count: 8 }));
  });

  test('a machine starts, comes up, and leaves nothing when destroyed', async () => {
    cloud.holdBoots = true;
    const sent = await order();
    const ref = { ...sent.ref, id: await provider.create(sent) };
    expect(await inspectState(ref)).toBe('starting');
    cloud.finishBoots();
    const { id, ssh } = await reach(ref, 'up');
    expect(cloud.live()).toHaveLength(1);
    expect(ssh).toEqual({ host: cloud.live()[0].host, port: cloud.live()[0].port, user: expect.any(String) });

    await tearDown({ ...ref, id });
    expect(cloud.holdings()).toEqual([]);
    await provider.destroy({ ...ref, id });
    expect(await provider.list(PREFIX)).toEqual([]);
  });

  test.each(['drop', '500-after'])('after a lost reply (%s) the one machine is found by name', async (fault) => {
    const sent = await order();
    cloud.fail('create', fault, 1);
    expect(await captureError(provider.create(sent))).toMatchObject({ kind: 'unavailable' });
    await reach(sent.ref, 'up');
    expect(cloud.machines).toHaveLength(1);
    await tearDown(sent.ref);
    expect(cloud.holdings()).toEqual([]);
  });

  test('a machine released while it boots is not gone until it is deleted', async () => {
    cloud.holdBoots = true;
    const sent = await order();
    const ref = { ...sent.ref, id: await provider.create(sent) };
    await provider.destroy(ref).catch((error) => expect(error.name).toBe('ProviderError'));
    const isCalledGoneTooEarly = (await inspectState(ref)) === 'gone' && cloud.holdings().length > 0;
    expect(isCalledGoneTooEarly).toBe(false);
    cloud.finishBoots();
    await tearDown(ref);
    expect(cloud.holdings()).toEqual([]);
  });

  test.each([
    ['no_capacity', ['no_capacity']],
    ['quota', ['quota', 'ended']],
  ])('a create refused for %s says so, and leaves nothing', async (reason, kinds) => {
    const sent = await order();
    cloud.refuseCreates = reason;
    expect(kinds).toContain(await orderForRefusal(sent));
    await tearDown(sent.ref);
    expect(cloud.holdings()).toEqual([]);
  });

  test.each([
    ['401', 'denied'],
    ['echo', 'invalid'],
    ['500', 'unavailable'],
    ['reset', 'unavailable'],
  ])('an order that meets %s is %s', async (fault, kind) => {
    const sent = await order();
    cloud.fail('create', fault);
    expect(await captureError(provider.create(sent))).toMatchObject({ name: 'ProviderError', kind });
    await tearDown(sent.ref);
    expect(cloud.holdings()).toEqual([]);
  });

  test('a 429 is retry_later, and the second try rents one machine with no part doubled', async () => {
    const sent = await order();
    cloud.fail('create', '429', 1);
    expect(await captureError(provider.create(sent))).toMatchObject({ kind: 'retry_later' });
    const ref = { ...sent.ref, id: await connect().create(sent) };
    expect(cloud.machines).toHaveLength(1);
    expect(new Set(cloud.parts.map((part) => `${part.kind} ${part.name}`)).size).toBe(cloud.parts.length);

    cloud.fail('read', '429');
    expect(await captureError(connect().inspect(ref))).toMatchObject({ kind: 'retry_later' });
  });

  test('ten orders at once give ten machines, which the list shows across its pages', async () => {
    const first = await order();
    const orders = Array.from({ length: 10 }, () => ({ ...first, ref: newRef(first.ref.region) }));
    const refs = await Promise.all(orders.map(rent));
    await rent({ ...first, ref: newRef(first.ref.region, 'merv-other001-') });
    expect(new Set(refs.map((ref) => ref.id)).size).toBe(10);

    const listed = await provider.list(PREFIX);
    expect(listed.map((ref) => ref.name).sort()).toEqual(refs.map((ref) => ref.name).sort());
    for (const ref of listed) await tearDown(ref);
    expect(cloud.live()).toHaveLength(1);
    expect(cloud.holdings().filter((held) => held.startsWith(PREFIX))).toEqual([]);
  });

  test.each(['500', 'drop'])('a create cut short (%s) at each of its calls leaves nothing', async (fault) => {
    // Each round cuts the order short one call later, until a round gets through.
    for (let callsToPass = 0; ; callsToPass++) {
      const sent = await order();
      cloud.fail('all', fault, Number.POSITIVE_INFINITY, callsToPass);
      const outcome = await connect()
        .create(sent)
        .catch((error) => error);
      cloud.recover();
      if (outcome instanceof Error) {
        // Once a machine exists, the adapter may no longer say that it is safe to try again.
        const allowedKinds = cloud.live().length > 0 ? ['unavailable'] : ['unavailable', 'retry_later'];
        expect(allowedKinds).toContain(outcome.kind);
      }
      await tearDown(sent.ref);
      expect(cloud.holdings()).toEqual([]);
      if (!(outcome instanceof Error)) break;
    }
  });

  test('the parts of a machine deleted behind our back are listed, and then deleted', async () => {
    const ref = await rent();
    await cloud.remove(cloud.live()[0]);
    if (cloud.parts.length) {
      expect(['remnants', 'ended']).toContain(await inspectState(ref));
      expect(await provider.list(PREFIX)).toMatchObject([{ name: ref.name }]);
    }
    await tearDown(ref);
    expect(cloud.holdings()).toEqual([]);
  });

  test('a stopped machine is not gone', async () => {
    const ref = await rent();
    await cloud.powerOff(cloud.live()[0]);
    expect(['stopped', 'ended']).toContain(await inspectState(ref));
    await tearDown(ref);
    expect(cloud.holdings()).toEqual([]);
  });

  test('a delete that deletes nothing does not make a machine gone', async () => {
    const ref = await rent();
    cloud.ignoreDeletes = true;
    await provider.destroy(ref).catch((error) => expect(error.name).toBe('ProviderError'));
    expect(['gone', 'remnants']).not.toContain(await inspectState(ref));
    cloud.recover();
    await tearDown(ref);
    expect(cloud.holdings()).toEqual([]);
  });

  test.each(['500', '401', 'reset'])('a read that meets %s throws', async (fault) => {
    const ref = await rent();
    cloud.fail('read', fault);
    for (const call of [
      () => inspectState(ref),
      () => inspectState({ ...ref, id: null }),
      () => provider.list(PREFIX),
    ]) {
      expect(await captureError(call())).toMatchObject({ name: 'ProviderError' });
    }
  });

  test('a list whose later page fails proves nothing', async () => {
    const refs = [];
    for (let n = 0; n < 5; n++) refs.push(await rent());
    cloud.failLaterPages = true;
    const answers = await Promise.allSettled([
      provider.list(PREFIX).then((listed) => listed.length),
      ...refs.map((ref) => inspectState({ ...ref, id: null })),
    ]);
    // Each answer is either the whole truth or an error.
    for (const answer of answers) expect([5, 'up', 'ProviderError']).toContain(answer.value ?? answer.reason.name);
  });

  test("a stranger's machine with a name like ours is not touched", async () => {
    const sent = await order();
    const strangers = [`${sent.ref.name}-2`, sent.ref.name.slice(0, -1), 'database'];
    for (const stranger of strangers) cloud.addStranger(stranger);
    expect(await inspectState(sent.ref)).toBe('gone');
    await provider.destroy(sent.ref);
    await tearDown({ ...(await rent(sent)), id: null });
    expect(cloud.live().map((machine) => machine.name)).toEqual(strangers);
  });

  test("another account's credentials neither see a machine nor delete it", async () => {
    const ref = await rent();
    const held = cloud.holdings();
    const other = connect('other');
    const seen = await other.inspect(ref).catch((error) => ({ state: error.kind }));
    expect([{ state: 'gone' }, { state: 'denied' }]).toContainEqual(seen);
    await other.destroy(ref).catch((error) => expect(error.kind).toBe('denied'));
    expect(cloud.holdings()).toEqual(held);
    expect(await connect('main+2').inspect(ref)).toMatchObject({ state: 'up', id: ref.id });
  });
});
