import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { removeHost } from '../../providers/local/host';
import { readIfPresent } from '../../providers/local/life';
import { Agent } from '../support/agent';
import { freePort } from '../support/ports';
import { until } from '../support/until';
import { MAIN } from '../support/world';

const root = mkdtempSync(join(tmpdir(), 'merv-commands-'));
const dataDir = join(root, 'my data');
const children = [];

afterAll(async () => {
  for (const child of children) child.kill('SIGKILL');
  const machines = join(dataDir, 'machines');
  for (const name of existsSync(machines) ? readdirSync(machines) : []) await removeHost(join(machines, name));
  rmSync(root, { recursive: true, force: true, maxRetries: 5 });
});

/** In a process group of its own, as a terminal would start it. */
function launch(args: string[], env = {}) {
  const all = { PATH: process.env.PATH, HOME: root, MERV_DATA_DIR: dataDir, MERV_LOG_LEVEL: 'error', ...env };
  const child = spawn(process.execPath, [MAIN, ...args], { env: all, detached: true });
  children.push(child);
  const seen = { stdout: '', stderr: '' };
  for (const stream of Object.keys(seen)) child[stream].on('data', (chunk) => (seen[stream] += chunk));
  const ended = once(child, 'close').then(([code]) => ({ code, ...seen }));
  const prints = (text: string) => until(() => expect(seen.stdout + seen.stderr).toContain(text), 100_000);
  const interrupt = () => process.kill(-child.pid, 'SIGINT') && ended;
  return { ended, prints, interrupt };
}

const processesNaming = (text: string) =>
  readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map((pid) => readIfPresent(`/proc/${pid}/cmdline`) ?? '')
    .filter((line) => line.includes(text));

const oneLine = (pattern: string) => ({ code: 1, stderr: expect.stringMatching(new RegExp(`^.*${pattern}.*\n$`)) });

test.concurrent('dev serves `call`, stops on Ctrl-C without ending a lease, and resumes it with the same keys', async () => {
  const call = (args, env = {}) => launch(['call', ...args], env).ended;
  const file = join(dataDir, 'connection.json');
  const temporals = () => processesNaming(join(dataDir, 'temporal.db'));
  const env = { MERV_PORT: String(await freePort()) };
  expect(await call(['sandbox.list'])).toMatchObject(oneLine('merv-sandboxes dev'));

  const squatter = createServer().listen(Number(env.MERV_PORT), '127.0.0.1');
  const blocked = await launch(['dev'], env).ended;
  await once(squatter.close(), 'close');
  expect(blocked).toMatchObject(oneLine(`Port ${env.MERV_PORT} is taken.*MERV_PORT`));
  expect([temporals(), existsSync(file)]).toEqual([[], false]);

  const dev = launch(['dev'], env);
  await dev.prints('is ready');
  const connection = JSON.parse(readFileSync(file, 'utf8'));
  const { url, api_key, admin_key, project_id, temporal_ui } = connection;
  expect(Object.keys(connection).sort().join(' ')).toBe(
    'admin_key api_key project_id temporal_address temporal_ui url',
  );
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect([(await fetch(`${url}/readyz`)).status, (await fetch(temporal_ui)).status]).toEqual([200, 200]);
  expect(temporals()).not.toEqual([]);
  expect(await launch(['dev'], env).ended).toMatchObject(oneLine('Another merv-sandboxes dev'));

  const elsewhere = { MERV_DATA_DIR: join(root, 'none'), MERV_URL: `${url}/`, MERV_API_KEY: api_key };
  for (const [args, variables, code, reply] of [
    [['sandbox_options', '{"limit": 1}'], {}, 0, { options: [{ provider: 'local' }] }],
    [['sandbox.list'], elsewhere, 0, { sandboxes: [] }],
    [['project.list'], {}, 1, { error: { code: 'forbidden' } }],
    [['project.list', '--admin'], {}, 0, { projects: [{ project_id }] }],
    [['sandbox.list', '{status: running}'], {}, 1, { error: { code: 'invalid_input' } }],
  ]) {
    const ended = await call(args, variables);
    expect([ended.code, JSON.parse(ended.stdout)]).toMatchObject([code, reply]);
  }

  const agent = new Agent({ url, dir: root, adminKey: admin_key }, api_key, project_id);
  const facts = await agent.rent();
  const { sandbox_uid } = facts;
  const stopped = await dev.interrupt();
  expect(stopped).toMatchObject({ code: 0, stdout: expect.stringMatching(`still live.*\n +${sandbox_uid}`) });
  for (const key of [api_key, admin_key]) expect(stopped.stdout + stopped.stderr).not.toContain(key);
  expect(temporals()).toEqual([]);
  expect(await call(['sandbox.list'])).toMatchObject({ code: 1, stdout: expect.stringContaining('No gateway') });
  expect(await agent.ssh(facts, 'echo kept >note')).toMatchObject({ code: 0 });

  const again = launch(['dev'], env);
  await again.prints('is ready');
  expect(JSON.parse(readFileSync(file, 'utf8'))).toMatchObject({ url, api_key, admin_key, project_id });
  expect(await agent.run(sandbox_uid, 'grep -q kept note')).toMatchObject({ state: 'succeeded' });
  await agent.release(sandbox_uid);
  expect(await again.interrupt()).toMatchObject({ code: 0, stdout: expect.stringContaining('No machine is live') });
}, 300_000);

test.concurrent('the demo trains, pulls and releases, sweeps through the loss of a machine, exits 0 and leaves nothing', async () => {
  const folder = mkdtempSync(join(root, 'demo-'));
  const { code, stdout, stderr } = await launch(['demo'], { TMPDIR: folder, MERV_DATA_DIR: join(folder, 'mine') })
    .ended;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toMatch(/epoch 200.*"weight": (2\.9|3\.0).*confirmation_required.*terminated/s);
  expect(stdout).toMatch(/Destroy its machine.*checkpoint of epoch 100\n +epoch 150.*\n +0 +succeeded +2 +0.05 +200 /s);
  expect([readdirSync(folder), processesNaming(folder)]).toEqual([[], []]);
}, 300_000);
