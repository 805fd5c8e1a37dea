import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { restFakes } from '../../fakes/rest-clouds';
import { captureError, PREFIX, startRig } from '../harness';
import { allowed } from './allowed';
import { OpenApi } from './openapi';

/** Makes every call that an adapter has, and meets the refusals that its fake can give. */
async function exercise({ cloud, provider, connect, order, reach, rent, tearDown }) {
  await provider.verify();
  await captureError(connect('wrong').verify());

  const refused = await order();
  for (const reason of ['no_capacity', 'quota']) {
    cloud.refuseCreates = reason;
    await captureError(provider.create(refused));
  }
  cloud.recover();

  cloud.holdBoots = true;
  const ref = { ...refused.ref, id: await provider.create(refused) };
  await reach(ref, 'starting');
  cloud.finishBoots();
  await rent(await order(cloud.bigOffer.instance_type));
  await rent();
  await cloud.powerOff(cloud.live()[0]);
  await reach(ref, 'stopped');

  // Hidden from the list but not from a get, so that the reply to a get is checked too.
  cloud.beforeCall = ({ path }) => {
    cloud.machines[0].visibleAt = path.replace(/\/$/, '').endsWith(`/${ref.id}`) ? 0 : Number.POSITIVE_INFINITY;
  };
  await provider.inspect(ref);
  cloud.beforeCall = undefined;
  cloud.machines[0].visibleAt = 0;

  for (const listed of await provider.list(PREFIX)) await tearDown(listed);
  expect(cloud.holdings()).toEqual([]);
}

describe.each(Object.keys(allowed))('%s', (name) => {
  let api, calls, found;
  beforeAll(async () => {
    api = new OpenApi(JSON.parse(readFileSync(join(process.env.MERV_SPECS_FOLDER, `${name}.openapi.json`), 'utf8')));
    const rig = await startRig(restFakes[name]());
    await exercise(rig).finally(() => rig.cloud.stop());
    calls = rig.cloud.calls;
    found = [...new Set(calls.flatMap((call) => api.differences(call)))];
  });

  test("our requests and the fake's replies differ from the vendor's document only as listed", () => {
    expect(found.filter((difference) => !allowed[name][difference])).toEqual([]);
  });

  test('every listed difference is still there', () => {
    expect(Object.keys(allowed[name]).filter((difference) => !found.includes(difference))).toEqual([]);
  });

  test('the check notices an order with its fields misspelt', () => {
    const sent = calls.findLast((call) => call.op === 'create');
    const differences = api.differences({ ...sent, body: sent.body.replace(/(\w)":/g, '$1_x":') }).join('\n');
    expect(differences).toMatch(/request must have required property/);
    expect(differences).toMatch(/request \/\w+_x is not declared/);
  });
});
