import { setTimeout as sleep } from 'node:timers/promises';
import { restFakes } from '../fakes/rest-clouds';
import { BOOT_MARKER, captureError, newRef, startRig } from './harness';

describe.each(Object.keys(restFakes))('%s', (name) => {
  let cloud, definition, provider, connect, order, rent, warnings;
  beforeEach(async () => {
    ({ cloud, definition, provider, connect, order, rent, warnings } = await startRig(restFakes[name]()));
  });
  afterEach(() => cloud.stop());

  test('an odd row among the offers is skipped and logged once, and the others can still be rented', async () => {
    const usual = await provider.offers();
    expect(warnings).toEqual([]);
    cloud.brokenOffers = 'first';
    expect(await provider.offers()).toEqual(usual);
    expect(warnings.splice(0)).toContainEqual(expect.stringMatching(/^Skipped a row.*odd-row/));
    await rent();
    expect(warnings).toEqual([]);
  });

  test('an offer list in which no row can be read is an outage, not an empty list', async () => {
    cloud.brokenOffers = 'all';
    expect(await captureError(provider.offers())).toMatchObject({ kind: 'unavailable' });
  });

  test('a refusal that repeats the request gives away neither credentials nor the boot script', async () => {
    const sent = await order();
    const script = `#!/bin/sh\n# ${BOOT_MARKER} ${'x '.repeat(300)}\n`;
    // Each round refuses a later call of the order, until a round has no call left to refuse.
    for (let callsToPass = 0; ; callsToPass++) {
      cloud.recover();
      cloud.fail('all', 'echo', 1, callsToPass);
      const ref = newRef(sent.ref.region);
      const outcome = await provider.create({ ...sent, ref, bootScript: () => script }).catch((error) => error);
      if (!(outcome instanceof Error)) break;
      expect(outcome.message).not.toContain('MARKER');
      expect(outcome.message).not.toContain(Buffer.from(script).toString('base64').slice(0, 16));
    }
  });

  test('a machine that the lists do not show yet is found once they do', async () => {
    cloud.lagMs = 3_600_000;
    const sent = await order();
    cloud.fail('create', 'drop', 1);
    await captureError(provider.create(sent));
    expect(await provider.inspect(sent.ref)).toEqual({ state: cloud.parts.length ? 'remnants' : 'gone' });
    expect(definition.listsLag).toBe(true);
    cloud.live()[0].visibleAt = 0;
    expect(await provider.inspect(sent.ref)).toMatchObject({ state: 'up' });
  });

  test('a hundred booting machines, each polled on its own, share their calls', async () => {
    Object.assign(cloud, { holdBoots: true, pageSize: 200 });
    const refs = Array.from({ length: 100 }, () => newRef(null));
    for (const ref of refs) ref.id = cloud.addStranger(ref.name).id;
    const paceScale = 0.05;
    const paced = connect('main', {}, paceScale);
    const began = Date.now();
    await Promise.all(
      refs.map(async (ref, n) => {
        await sleep(n * 3);
        for (let poll = 0; poll < 3; poll++) expect((await paced.inspect(ref)).state).toBe('starting');
      }),
    );
    // One call a second is the strictest limit of any of them. Load only makes the allowance larger.
    expect(cloud.calls.length).toBeLessThanOrEqual(3 + (Date.now() - began) / paceScale / 1000);
  });
});
