import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { removeHost } from '../../../providers/local/host';
import { lockFile } from '../../../store/db/sqlite';
import { confirm, launchBrowser, press, shows, signIn } from '../../api/console/browser';
import { Agent, sh } from '../../support/agent';
import { freePort } from '../../support/ports';
import { until } from '../../support/until';
import { Person } from '../person';

const root = mkdtempSync(join(tmpdir(), 'merv-service-'));
const people: Person[] = [];

/** Someone whose computer has the stand-in for systemd. `state` names one of its files. */
function newOwner() {
  const person = new Person(root);
  people.push(person);
  const bin = mkdtempSync(join(root, 'bin-'));
  for (const name of ['systemctl', 'loginctl', 'systemd-inhibit'])
    symlinkSync(join(__dirname, 'stand-in.sh'), join(bin, name));
  const dataDir = join(person.dir, 'data');
  Object.assign(person.env, { PATH: `${bin}:${person.env.PATH}`, MERV_DATA_DIR: 'data' });
  return {
    person,
    dataDir,
    state: (name: string) => join(bin, name),
    unit: join(person.env.HOME, '.config/systemd/user/merv-sandboxes.service'),
    settingsFile: join(person.env.HOME, '.config/merv-sandboxes/service.json'),
  };
}

async function revokeFirstKey(service, projectId: string) {
  const browser = await launchBrowser();
  try {
    const { page } = await signIn(browser, service, `projects/${projectId}`);
    await press(page, 'Revoke first');
    await confirm(page);
    await shows(page, '#keys', 'Revoked');
  } finally {
    await browser.close();
  }
}

afterAll(async () => {
  for (const { env, dir } of people) {
    await sh('systemctl --user disable --now merv-sandboxes.service', { env });
    const machines = join(dir, 'data/machines');
    for (const name of existsSync(machines) ? readdirSync(machines) : []) await removeHost(join(machines, name));
  }
  rmSync(root, { recursive: true, force: true, maxRetries: 5 });
});

test('install writes nothing with no systemd, with a wrong setting, or beside a dev that runs', async () => {
  const { person, dataDir, state, unit, settingsFile } = newOwner();
  writeFileSync(state('no-systemd'), '');
  expect(await person.refused('service install')).toContain('systemd does not answer');
  rmSync(state('no-systemd'));

  person.env.MERV_HEARTBEAT_URL = 'http://me:MARKER@127.0.0.1/';
  expect(await person.refused('service install')).toBe(
    'merv-sandboxes: MERV_HEARTBEAT_URL is not valid: it may not hold a user or password.\n',
  );
  person.env.MERV_HEARTBEAT_URL = '';

  mkdirSync(dataDir);
  const dev = lockFile(join(dataDir, 'dev.lock'));
  expect(await person.refused('service install').finally(dev.release)).toContain('Stop it first');
  expect([existsSync(unit), existsSync(settingsFile)]).toEqual([false, false]);
});

test('the installed service keeps its settings, replaces a revoked key, stays awake for a paid machine, and says what bills once it is off', async () => {
  const { person, dataDir, state, unit, settingsFile } = newOwner();
  const port = String(await freePort());
  const settings = { MERV_PORT: ` ${port}\r`, MERV_ADMIN_KEY: 'ma_MARKER-admin-key', MERV_TIMINGS: 'pollMs=200' };
  writeFileSync(state('no-lingering'), '');
  const installed = await person.start(['service', 'install'], { env: { ...settings, OTHER: 'MARKER' } }).done;
  expect(installed).toMatchObject({ code: 0, stdout: expect.stringMatching(/is ready.*sudo loginctl enable-linger/s) });
  expect(installed.stdout + readFileSync(unit, 'utf8')).not.toContain('MARKER');
  expect(statSync(settingsFile).mode & 0o777).toBe(0o600);
  expect(readFileSync(settingsFile, 'utf8')).not.toContain('OTHER');

  const service = { url: `http://127.0.0.1:${port}`, dir: root, adminKey: settings.MERV_ADMIN_KEY };
  const connectAgent = () => {
    const { api_key, project_id } = JSON.parse(readFileSync(join(dataDir, 'connection.json'), 'utf8'));
    return new Agent(service, api_key, project_id);
  };
  let agent = connectAgent();
  const isKeptAwake = () => existsSync(state('awake'));
  await agent.rent();
  expect(isKeptAwake()).toBe(false);
  await agent.operator.call('provider.configure', { provider: 'local', settings: { price_usd_per_hour: 2 } });
  const paid = (await agent.rent()).sandbox_uid;
  await until(isKeptAwake);

  await revokeFirstKey(service, agent.projectId);
  expect(await person.refused('ls')).toMatch(/revoked.*`service install`.*makes a new one/);

  process.kill(Number(readFileSync(state('pid'), 'utf8')), 'SIGKILL');
  await until(() => !isKeptAwake());
  expect(await person.type('service status')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(`not running[^]*${paid}.*2.00/h, and NOTHING ENDS IT\nBilling goes on at .2.00/h`),
  });

  const elsewhere = await person.start(['service', 'install'], { env: { MERV_DATA_DIR: 'other' } }).done;
  expect(elsewhere).toMatchObject({ code: 1, stderr: expect.stringContaining('uninstall it first') });
  rmSync(state('no-lingering'));
  await person.ok('service install');
  expect(JSON.parse(await person.ok('service status --json'))).toMatchObject({
    ok: true,
    starts: 'at boot, and again after a crash',
    data_dir: dataDir,
    unattended: null,
  });
  expect(await person.ok('ls')).toContain(paid);
  agent = connectAgent();
  await until(isKeptAwake);
  await agent.release(paid);
  await until(() => !isKeptAwake());

  const left = (await agent.rent()).sandbox_uid;
  expect(await person.ok('service uninstall')).toMatch(new RegExp(`${left}.*NOTHING ENDS IT`));
  expect(readFileSync(state('journal'), 'utf8')).toMatch(new RegExp(`Stopping.*${left}`, 's'));
  expect([unit, settingsFile, state('enabled'), state('awake')].filter(existsSync)).toEqual([]);
  expect(await person.type('service status')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('not installed'),
  });
}, 300_000);
