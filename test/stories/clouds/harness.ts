import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { Keys } from '../../../machine/ssh/keys';
import { fakes } from '../../fakes';
import { until } from '../../support/until';
import { startWorld, type World } from '../../support/world';

export const MASTER_KEY = 'MARKER-master-key';
export const keys = new Keys(MASTER_KEY);
export const ORPHAN_MS = 4000;

export const clouds = Object.fromEntries(Object.entries(fakes).map(([name, make]) => [name, make()]));
/** The cloud of the tests that need not repeat for each. */
export const lambda = clouds.lambda_labs;
export let world: World;
/** The projects of the current test. */
const agents = [];
/** Text that the service must never write down. Every fake credential contains the first. Tests may add more. */
export const secrets = ['MARKER', 'PRIVATE KEY'];

/** The dead man's switch that the sweep calls. */
export const heartbeat = { status: 200, calls: [] };
const heartbeatServer = createServer((request, response) => {
  heartbeat.calls.push(`${request.method} ${request.url}`);
  response.writeHead(heartbeat.status).end(request.url);
});

jest.setTimeout(240_000);

beforeAll(async () => {
  for (const cloud of Object.values(clouds)) await (await cloud.start()).reset();
  await once(heartbeatServer.listen(0, '127.0.0.1'), 'listening');
  const MERV_HEARTBEAT_URL = ` http://127.0.0.1:${heartbeatServer.address().port}/MARKER/?up=1 `;
  world = await startWorld({
    clouds: Object.values(clouds),
    // Tests run the sweep themselves.
    env: { MERV_MASTER_KEY: MASTER_KEY, MERV_SWEEP_SECONDS: '86400', MERV_HEARTBEAT_URL },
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

// Whichever tests ran, none of them may have left a secret behind.
afterAll(async () => {
  try {
    if (world) expectNoSecrets(await readAllWritten());
  } finally {
    await world?.stop();
    heartbeatServer.close();
    await Promise.all(Object.values(clouds).map((cloud) => cloud.stop()));
  }
});

/** What the service has written, as text, by where it is. `query` narrows the histories. */
export async function readAllWritten(query?: string) {
  const files = readdirSync(world.dataDir, { withFileTypes: true }).filter((entry) => entry.isFile());
  return {
    histories: await world.histories(query),
    logs: world.logs(),
    databases: files.map(({ name }) => readFileSync(join(world.dataDir, name), 'latin1')).join('\n'),
  };
}

/** A failure shows each leak with the text around it. */
export function expectNoSecrets(texts: Record<string, string>) {
  for (const [where, text] of Object.entries(texts)) {
    const positions = secrets.map((secret) => text.indexOf(secret)).filter((at) => at >= 0);
    const leaks = positions.map((at) => text.slice(Math.max(0, at - 200), at + 60));
    expect({ where, leaks }).toEqual({ where, leaks: [] });
  }
}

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
