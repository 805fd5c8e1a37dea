import pLimit from 'p-limit';
import { Keys } from '../../machine/keys';
import { fakes } from '../fakes';
import { until } from '../support/until';
import { startWorld, type World } from '../support/world';

export const MASTER_KEY = 'MARKER-master-key';
export const keys = new Keys(MASTER_KEY);
export const ORPHAN_MS = 4000;

export const clouds = Object.fromEntries(Object.entries(fakes).map(([name, make]) => [name, make()]));
/** The cloud of the tests that need not repeat for each. */
export const lambda = clouds.lambda_labs;
export let world: World;
/** The projects of the current test. */
const agents = [];

jest.setTimeout(240_000);

beforeAll(async () => {
  for (const cloud of Object.values(clouds)) await (await cloud.start()).reset();
  world = await startWorld({
    clouds: Object.values(clouds),
    // Tests run the sweep themselves.
    env: { MERV_MASTER_KEY: MASTER_KEY, MERV_SWEEP_SECONDS: '86400' },
    timings: { pollMs: 3000, hurryMs: 1000, orphanMs: ORPHAN_MS },
  });
});

// Every test ends with the same check: first as it left things, and again once all its machines are given back.
afterEach(async () => {
  const projects = agents.splice(0);
  try {
    await expectAccounted(projects);
  } finally {
    for (const cloud of Object.values(clouds)) {
      cloud.recover();
      cloud.revoked.clear();
      cloud.beforeCall = undefined;
      cloud.finishBoots();
    }
    await Promise.all(projects.map(endAll));
    const left = Object.values(clouds).flatMap(ours);
    await Promise.all(Object.values(clouds).map((cloud) => cloud.reset()));
    expect(left).toEqual([]);
  }
});

afterAll(async () => {
  await world?.stop();
  await Promise.all(Object.values(clouds).map((cloud) => cloud.stop()));
});

/** A new project with `cloud` enabled. Modal is on in every project as well. */
export async function project(cloud, configuration = {}) {
  const agent = await world.agent({ cloud, ...configuration });
  agents.push(agent);
  return agent;
}

/** `CLOUDS=aws,gcp` narrows the shared stories, for work on one adapter. */
export const chosen = (process.env.CLOUDS?.split(',') ?? Object.keys(clouds)).map((name) => clouds[name.trim()]);

/** Tells a story at every cloud side by side, each in a project of its own. A failure names its cloud. */
export async function atEachCloud(story, { among = chosen, atOnce = among.length || 1 } = {}) {
  const limit = pLimit(atOnce);
  const failures = [];
  const tell = async (cloud) => story(cloud, await project(cloud));
  await Promise.all(
    among.map((cloud) => limit(tell, cloud).catch((error) => failures.push(`${cloud.provider}: ${error.stack}`))),
  );
  if (failures.length) throw new Error(failures.join('\n\n'));
}

export const offerAt = ({ provider, offer }) => ({
  provider,
  instance_type: offer.instance_type,
  region: offer.region,
});

/** Asks for the cloud's usual offer, and gives the sandbox's id. */
export async function order(agent, cloud, more = {}): Promise<string> {
  return (await agent.request({ ...offerAt(cloud), ...more })).sandbox_uid;
}

export const sandboxesOf = async (agent) => (await agent.call('sandbox.list')).sandboxes;

/** From the store, which is cheaper to poll than the workflow. */
export const snapshot = async (agent, uid) => (await sandboxesOf(agent)).find((each) => each.sandbox_uid === uid);

export const reach = (agent, uid, wanted) =>
  until(async () => {
    const now = await snapshot(agent, uid);
    expect(now).toMatchObject(wanted);
    return now;
  }, 100_000);

/** With no real machine behind it, a lease gets as far as `setting_up`: the cloud has shown it running. */
export async function orderUntilUp(agent, cloud, more = {}) {
  const uid = await order(agent, cloud, more);
  await reach(agent, uid, { phase: 'setting_up' });
  return uid;
}

export const release = (agent, sandbox_uid) => agent.call('sandbox.release', { sandbox_uid, confirm_retained: true });

/** Waits for the end, at which the cloud must hold nothing of it. */
export async function ended(agent, cloud, uid) {
  const facts = await agent.waitFor(uid, 'terminated');
  expect(cloud.holdings().filter((name) => name === keys.machineName(uid))).toEqual([]);
  expect(facts.written_off).toBe(false);
  return facts;
}

export const machinesOf = (cloud, uid) => cloud.machines.filter(({ name }) => name === keys.machineName(uid));
export const callsOf = (cloud, op) => cloud.calls.filter((call) => op === 'all' || call.op === op);

/** Waits until the cloud has had `count` more calls of that kind. */
export function moreCalls(cloud, op, count) {
  const wanted = callsOf(cloud, op).length + count;
  return until(() => expect(callsOf(cloud, op).length).toBeGreaterThanOrEqual(wanted));
}

/** What the service made and the cloud still holds. Machines that a test plants are marked. */
function ours(cloud) {
  const planted = cloud.machines.filter((machine) => machine.planted).map(({ name }) => name);
  return cloud.holdings().filter((name) => !planted.includes(name));
}

export const plant = (cloud, name, account = 'main') =>
  Object.assign(cloud.addStranger(name, account), { planted: true });

/** Whatever a cloud still holds of ours belongs to a sandbox that is not terminated, and the ledger is counting it. */
export async function expectAccounted(projects, among = Object.values(clouds)) {
  const open = [];
  // Read in this order, a sandbox that ends meanwhile cannot fail the check.
  for (const agent of projects) {
    const { usd_per_hour } = await agent.call('spend.report');
    const billing = (await sandboxesOf(agent)).filter(({ status }) => status !== 'terminated');
    expect(usd_per_hour + 0.001).toBeGreaterThan(billing.reduce((sum, each) => sum + each.price_usd_per_hour, 0));
    open.push(...billing.map(({ sandbox_uid }) => keys.machineName(sandbox_uid)));
  }
  expect(among.flatMap(ours).filter((name) => !open.includes(name))).toEqual([]);
}

export async function endAll(agent) {
  const { sandboxes } = await agent.operator.call('sandbox.terminate', { all: true });
  for (const { sandbox_uid } of sandboxes) await agent.waitFor(sandbox_uid, 'terminated');
}

/** One run of the sweep, and its report. */
export const sweep = () =>
  world.temporal.workflow.execute('sweepWorkflow', { taskQueue: 'merv', workflowId: `sweep-${Date.now()}` });
