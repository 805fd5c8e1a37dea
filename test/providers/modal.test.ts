import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { bootScript } from '../../machine/runner/bootstrap';
import { Keys } from '../../machine/ssh/keys';
import { FakeModal } from '../fakes/modal';
import { BOOT_MARKER, captureError, PREFIX, startRig } from './harness';

jest.mock('../../providers/kit/sdk/deadline', () => ({
  ...jest.requireActual('../../providers/kit/sdk/deadline'),
  CALL_TIMEOUT_MS: 4000,
}));

let cloud, definition, provider, connect, order, reach, rent, tearDown;
beforeEach(async () => {
  ({ cloud, definition, provider, connect, order, reach, rent, tearDown } = await startRig(new FakeModal()));
});
afterEach(() => cloud.stop());

const callsOf = (rpc) => cloud.calls.filter((call) => call.method === rpc);

test("Modal's own variables and file are not used, and are left as they were", async () => {
  const decoy = await new FakeModal().start();
  const dir = mkdtempSync(join(tmpdir(), 'merv-modal-'));
  writeFileSync(join(dir, 'modal.toml'), '[default]\nactive = true\nenvironment = "absent"\n');
  const theirs = {
    MODAL_CONFIG_PATH: join(dir, 'modal.toml'),
    MODAL_SERVER_URL: decoy.url,
    MODAL_ENVIRONMENT: 'research',
    MODAL_TOKEN_SECRET: cloud.secret('other'),
    MODAL_IMAGE_BUILDER_VERSION: '1999.01',
  };
  Object.assign(process.env, theirs);
  try {
    jest.resetModules();
    await rent();
    expect(process.env).toMatchObject(theirs);
    expect(decoy.calls).toEqual([]);
    expect(cloud.apps).toMatchObject([{ key: 'main/main/merv-sandboxes' }]);
    expect(callsOf('ImageGetOrCreate')[0].body).not.toContain('1999.01');
  } finally {
    for (const name of Object.keys(theirs)) delete process.env[name];
    rmSync(dir, { recursive: true });
    await decoy.stop();
  }
});

test('verify makes nothing, and names an environment that does not exist', async () => {
  await connect('main', { environment: ' research\n' }).verify();
  expect(cloud.apps).toEqual([]);
  const error = await captureError(connect('main', { environment: 'absent' }).verify());
  expect(error).toMatchObject({ kind: 'invalid', message: expect.stringContaining("'absent' not found") });
  expect(() => connect('main', { image: 'ubuntu\nRUN true' })).toThrow(/public registry/);
});

test('the app and environment settings are where sandboxes are made and looked for', async () => {
  const elsewhere = connect('main', { app: 'lab', environment: 'research' });
  const sent = await order();
  const id = await elsewhere.create(sent);
  expect(cloud.apps).toMatchObject([{ key: 'main/research/lab' }]);
  expect(await elsewhere.inspect(sent.ref)).toMatchObject({ state: 'up', id });
  expect(await elsewhere.list(PREFIX)).toMatchObject([{ id }]);
});

test('a sandbox is limited to what was priced, in an image that suits it', async () => {
  await rent(await order('A100-80GB:2'));
  await rent(await order('cpu-2'));
  const [gpu, cpu] = cloud.machines;
  expect(gpu.definition.resources).toEqual({
    gpuConfig: { gpuType: 'A100-80GB', count: 2 },
    milliCpu: 8000,
    milliCpuMax: 8000,
    memoryMb: 65_536,
    memoryMbMax: 65_536,
  });
  expect(gpu.image.dockerfile).toMatch(/^FROM nvidia\/cuda:/);
  expect(cpu.image.dockerfile).toMatch(/^FROM ubuntu:/);
  expect(cpu.definition).toMatchObject({ idleTimeoutSecs: 0, resources: { gpuConfig: { count: 0 } } });
});

const priceOf = (offers, size) => offers.find((offer) => offer.instance_type === size).price_usd_per_hour;

test("prices are the workspace's own, read once, with the list price for a rate that is missing or unusable", async () => {
  Object.assign(cloud.rates, {
    gpu_hour_cost_a100_80gb: '3.5',
    gpu_hour_cost_l4: '0',
    cpu_hour_cost_sandbox: '0.25',
    mem_gib_hour_cost_sandbox: '0.05',
  });
  const offers = await provider.offers();
  expect(priceOf(offers, 'A100-80GB:2')).toBeCloseTo(2 * 3.5 + 8 * 0.25 + 64 * 0.05, 5);
  expect(priceOf(offers, 'L4')).toBeCloseTo(0.7992 + 2 * 0.25 + 16 * 0.05, 5);
  expect(priceOf(offers, 'T4')).toBeCloseTo(0.5904 + 2 * 0.25 + 16 * 0.05, 5);
  await provider.offers();
  expect(callsOf('WorkspaceBillingRates')).toHaveLength(1);
});

test.each(['401', '500', 'hang'])('offers have list prices while the call for rates meets %s', async (fault) => {
  cloud.rates.gpu_hour_cost_l4 = '9';
  cloud.fail('offers', fault);
  expect(priceOf(await provider.offers(), 'L4')).toBeCloseTo(cloud.offer.price_usd_per_hour, 5);
});

test('rates that were read once outlast an outage', async () => {
  cloud.rates.gpu_hour_cost_l4 = '9';
  const known = priceOf(await provider.offers(), 'L4');
  expect(known).toBeGreaterThan(9);
  cloud.fail('offers', '500');
  const clock = jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 86_400_000);
  const offers = await provider.offers().finally(() => clock.mockRestore());
  expect(callsOf('WorkspaceBillingRates')).toHaveLength(2);
  expect(priceOf(offers, 'L4')).toBe(known);
});

test('an offer says that Modal may take it back if it has a GPU, and only then', async () => {
  for (const offer of await provider.offers()) expect(offer.preemptible).toBe(offer.gpu_count > 0 || undefined);
});

test('the lifetime reaches the end that the order gives, and Modal then ends the sandbox by itself', async () => {
  const sent = await order();
  await rent(sent);
  const { timeoutSecs } = cloud.machines[0].definition;
  expect(Date.now() + timeoutSecs * 1000).toBeGreaterThanOrEqual(sent.lifeEndsAt);
  expect(timeoutSecs).toBeLessThanOrEqual(3600);

  await rent({ ...(await order()), lifeEndsAt: Date.now() + 2 * 86_400_000 });
  expect(cloud.machines[1].definition.timeoutSecs).toBe(definition.backstop.longestLifeSeconds);

  const late = { ...(await order()), lifeEndsAt: Date.now() - 1 };
  expect(await captureError(provider.create(late))).toMatchObject({ kind: 'invalid' });

  const brief = await order();
  const now = jest.spyOn(Date, 'now').mockReturnValue(brief.orderedAt);
  const id = await provider.create({ ...brief, lifeEndsAt: brief.orderedAt + 1 }).finally(() => now.mockRestore());
  expect(await reach({ ...brief.ref, id }, 'gone')).toEqual({ state: 'gone', id });
});

test('a sandbox ends itself at its backstop, which is no failure', async () => {
  cloud.realMachines = true;
  const backstop = { by: 'deadline_file', at: Date.now() } as const;
  const ref = await rent({
    ...(await order()),
    bootScript: (user) => bootScript(new Keys('k'), 'sbx', user, backstop),
  });
  expect(await reach(ref, 'gone', 'ended')).toEqual({ state: 'gone', id: ref.id });
  expect(cloud.machines[0].result).toEqual({ status: 2, exitcode: 86 });
});

test('an order does not wait for a worker, and a long queue is no capacity', async () => {
  Object.assign(cloud, { refuseCreates: 'no_capacity', queuedSeconds: 120 });
  const sent = await order();
  const id = await provider.create(sent);
  expect(await provider.inspect(sent.ref)).toEqual({ state: 'starting', id });
  const impatient = connect('main', { queue_seconds: 60 });
  expect(await impatient.inspect(sent.ref)).toMatchObject({ state: 'ended', id, noCapacity: true });
  await tearDown(sent.ref);
  expect(cloud.holdings()).toEqual([]);
});

test('the SDK does not repeat an order, and a repeat of ours rents nothing more', async () => {
  const sent = await order();
  cloud.fail('create', 'drop', 1);
  await captureError(provider.create(sent));
  expect(callsOf('SandboxCreate')).toHaveLength(1);
  expect(await provider.create(sent)).toBeNull();
  expect(cloud.machines).toHaveLength(1);
});

test('a call that gets no answer ends at its deadline', async () => {
  const [ref, sent] = [await rent(), await order()];
  for (const op of ['create', 'read', 'delete']) cloud.fail(op, 'hang');
  const calls = [provider.create(sent), provider.inspect(ref), provider.destroy(ref), provider.list(PREFIX)];
  for (const error of await Promise.all(calls.map(captureError))) {
    expect(error).toMatchObject({ kind: 'unavailable', message: expect.stringContaining('Timed out') });
  }
});

test('a slow build puts the order off, and is done only once', async () => {
  let finish;
  cloud.build = new Promise((resolve) => {
    finish = resolve;
  });
  const sent = await order();
  expect(await captureError(provider.create(sent))).toMatchObject({ kind: 'preparing' });
  expect(cloud.machines).toEqual([]);
  finish();
  await Promise.all([rent(sent), rent()]);
  expect(callsOf('ImageGetOrCreate')).toHaveLength(2);
});

test('a failed build refuses the order with its reason', async () => {
  cloud.build = Promise.resolve('manifest unknown');
  const error = await captureError(provider.create(await order()));
  expect(error).toMatchObject({ kind: 'invalid', message: expect.stringContaining('manifest unknown') });
});

test('a failed sandbox gives its reason, and is then gone even if it cannot be terminated', async () => {
  const ref = await rent();
  cloud.machines[0].result = { status: 8, exception: 'Out of memory' };
  cloud.refuseSecondTerminate = true;
  const ended = { state: 'ended', id: ref.id, detail: expect.stringContaining('Out of memory') };
  expect(await provider.inspect({ ...ref, id: null })).toEqual(ended);
  await provider.destroy(ref);
  expect(await provider.inspect(ref)).toEqual({ state: 'gone', id: ref.id });
});

test('an echo of the order shows neither the token nor the boot script', async () => {
  const sent = await order();
  cloud.fail('create', 'echo');
  const { message } = await captureError(provider.create(sent));
  expect(message).toMatch(/^INVALID_ARGUMENT/);
  expect(message).not.toContain('MARKER');
});

test('the main process runs the boot script as it was given, and ends if that fails', async () => {
  const bootScript = (user) => `#!/bin/sh\nprintf %s '${BOOT_MARKER} "$HOME" ${user}'\nexit 7\n`;
  await rent({ ...(await order()), bootScript });
  const [program, ...args] = cloud.machines[0].definition.entrypointArgs;
  const outcome = await new Promise((resolve) => execFile(program, args, (error, out) => resolve([error?.code, out])));
  expect(outcome).toEqual([7, `${BOOT_MARKER} "$HOME" root`]);
});
