import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  statfsSync,
  writeFileSync,
} from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { MiB } from '../../contract/limits';
import { readyz } from '../api/support';
import { FakeLambda } from '../fakes/lambda_labs';
import { Agent, sh } from '../support/agent';
import { until } from '../support/until';
import { MAIN } from '../support/world';

const DISK_MIB = 200;
const RESERVE_MIB = DISK_MIB / 10;

const dir = mkdtempSync(join(tmpdir(), 'merv-full-'));
const events = [];
const receiver = createServer(async (request, response) => {
  events.push(await json(request));
  response.end();
});
let cloud;
let dev;
let agent: Agent;
/** The data folder, as seen from outside the service's mount namespace. */
let disk: string;

/** All of `dev`, Temporal too, runs on a small disk of its own, and as a user who is not root. */
beforeAll(async () => {
  cloud = await new FakeLambda().start();
  await once(receiver.listen(0, '127.0.0.1'), 'listening');
  const dataDir = join(dir, 'data');
  mkdirSync(dataDir);
  const mount = `mount -t tmpfs -o size=${DISK_MIB}m disk "$0" && exec unshare --map-user=1000 --map-group=1000 "$@"`;
  const env = {
    ...cloud.env(),
    PATH: process.env.PATH,
    HOME: dir,
    MERV_DATA_DIR: dataDir,
    MERV_PORT: '0',
    MERV_TIMINGS: 'graceMs=1000,hurryMs=500,pollMs=500,deleteRetryMs=500,listLagMs=1000,paceScale=0.01',
  };
  const args = ['--map-root-user', '--mount', 'sh', '-c', mount, dataDir, process.execPath, MAIN, 'dev'];
  dev = spawn('unshare', args, { env, stdio: 'ignore' });
  disk = `/proc/${dev.pid}/root${dataDir}`;
  const connection = await until(() => JSON.parse(readFileSync(join(disk, 'connection.json'), 'utf8')));
  agent = new Agent(
    { url: connection.url, dir, adminKey: connection.admin_key },
    connection.api_key,
    connection.project_id,
  );
  await agent.operator.call('project.update', {
    webhook_url: `http://127.0.0.1:${(receiver.address() as AddressInfo).port}`,
  });
  await agent.operator.call('provider.configure', {
    provider: cloud.provider,
    credentials: cloud.credentials(),
    settings: cloud.settings(),
    enabled: true,
  });
});
beforeEach(async () => {
  rmSync(join(disk, 'filler'), { force: true });
  await until(async () => (await readyz(agent.url)).ok && existsSync(join(disk, 'ballast')));
});
afterAll(async () => {
  if (dev?.kill('SIGKILL')) await once(dev, 'exit');
  receiver.close().closeAllConnections();
  await cloud?.stop();
  rmSync(dir, { recursive: true, force: true });
});

const freeMiB = () => (statfsSync(disk).bavail * statfsSync(disk).bsize) / MiB;
const fillUntil = (leftMiB: number) =>
  appendFileSync(join(disk, 'filler'), Buffer.alloc(Math.floor((freeMiB() - leftMiB) * MiB)));
const warnedOf = (level: string) =>
  until(() => events.some(({ type, data }) => type === 'service.disk_low' && data.level === level));

async function readMachinesPage() {
  const body = new URLSearchParams({ key: agent.operator.key });
  const signIn = await fetch(`${agent.url}/console/sign-in`, { method: 'POST', headers: { origin: agent.url }, body });
  const [cookie] = signIn.headers.get('set-cookie').split(';');
  return (await fetch(`${agent.url}/console/machines`, { headers: { cookie } })).text();
}

test('a disk that fills up is warned of, and neither a file nor a local machine gets its reserve', async () => {
  expect((await readyz(agent.url)).warnings).toEqual([]);
  fillUntil(1.7 * RESERVE_MIB);
  expect(await readyz(agent.url)).toMatchObject({ status: 200, warnings: [expect.stringContaining('disk has only')] });
  expect(await readMachinesPage()).toContain('disk has only');
  await warnedOf('low');

  writeFileSync(join(agent.dir, 'large'), randomBytes(RESERVE_MIB * MiB));
  const { run, artifact_id } = await agent.call('artifact.upload', { path: 'large' });
  expect(await sh(run, { cwd: agent.dir })).toMatchObject({ code: 22, stdout: expect.stringContaining('reserve') });
  expect(freeMiB()).toBeGreaterThan(RESERVE_MIB);

  fillUntil(RESERVE_MIB / 2);
  expect(await readyz(agent.url)).toMatchObject({ status: 503, problems: [expect.stringContaining('disk is full')] });
  await warnedOf('full');
  expect(await agent.waitFor((await agent.request()).sandbox_uid, 'terminated')).toMatchObject({
    end_reason: 'no_capacity',
    detail: expect.stringContaining('disk is full'),
  });

  rmSync(join(disk, 'filler'));
  expect(await sh(run, { cwd: agent.dir })).toMatchObject({ code: 0 });
  expect(await agent.call('artifact.get', { artifact_id })).toMatchObject({ status: 'available' });
});

test('when another program takes the last byte, a lease still expires and a machine can still be terminated', async () => {
  const offer = { provider: cloud.provider, instance_type: cloud.offer.instance_type };
  const kept = await agent.rent(offer);
  const expiring = await agent.request({ ...offer, time_limit: 10 });
  await until(() => cloud.live().length === 2);
  expect(() => writeFileSync(join(disk, 'filler'), Buffer.alloc(DISK_MIB * MiB))).toThrow('ENOSPC');
  await until(() => !existsSync(join(disk, 'ballast')));

  await agent.operator.call('sandbox.terminate', { sandbox_uid: kept.sandbox_uid });
  expect(await agent.waitFor(kept.sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'operator' });
  expect(await agent.waitFor(expiring.sandbox_uid, 'terminated')).toMatchObject({ end_reason: 'expired' });
  expect(cloud.live()).toEqual([]);
});
