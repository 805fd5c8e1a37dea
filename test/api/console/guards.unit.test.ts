import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pino from 'pino';
import { consoleRoutes } from '../../../api/console';
import { Gate } from '../../../api/dispatch/gate';
import { Metrics } from '../../../api/http/metrics';
import { ensureFirstProject } from '../../../cli/service/stack';
import { readSettings } from '../../../cli/settings';
import { Store } from '../../../store';

const KEY = 'ma_MARKER-admin-key';
const OWN = 'http://127.0.0.1:8787';
const dataDir = mkdtempSync(join(tmpdir(), 'merv-console-'));
const settingsWith = (env = {}) => readSettings({ MERV_DATA_DIR: dataDir, MERV_ADMIN_KEY: KEY, ...env });
let store: Store;

beforeAll(async () => {
  store = await Store.open(settingsWith());
});
afterAll(async () => {
  await store.close();
  rmSync(dataDir, { recursive: true });
});
afterEach(() => jest.restoreAllMocks());

/** Requests go straight to the routes, so they can carry any Host and touch no network. */
function gateway(env = {}) {
  const log = pino({ level: 'silent' });
  const app = consoleRoutes({ store, settings: settingsWith(env), log, gate: new Gate(), metrics: new Metrics(store) });
  const send = async (url: string, headers = {}, form = undefined) => {
    const full = new URL(url, `${OWN}/console/`);
    const body = form && new URLSearchParams(form);
    return app.request(full.href, { method: body ? 'POST' : 'GET', headers: { host: full.host, ...headers }, body });
  };
  const isIn = async (cookie: string) => (await (await send('projects', { cookie })).text()).includes('Sign out');
  async function signIn() {
    const setCookie = (await send('sign-in', { origin: OWN }, { key: KEY })).headers.get('set-cookie');
    const [cookie] = setCookie.split(';');
    const [, token] = /name="csrf-token" content="(\w+)"/.exec(await (await send('projects', { cookie })).text());
    return { setCookie, cookie, headers: { cookie, origin: OWN, 'x-csrf-token': token } };
  }
  return { app, send, signIn, isIn };
}

test('only the admin key signs in, and the cookie does not hold it', async () => {
  const { send, signIn, isIn } = gateway();
  const { secret } = await store.projects.createKey((await store.projects.create('first')).id, 'agent');
  for (const key of ['', `${KEY}x`, secret]) {
    const refused = await send('sign-in', { origin: OWN }, { key });
    expect([refused.status, refused.headers.get('set-cookie')]).toEqual([401, null]);
  }
  const { setCookie, cookie } = await signIn();
  expect(setCookie).toMatch(/; Path=\/console; HttpOnly; SameSite=Strict$/);
  expect(cookie).toMatch(/^\w+=[\da-f-]{36}\.\d+\.[\w%]{46,}$/);
  expect(await isIn(cookie)).toBe(true);
  expect((await send('/')).headers.get('location')).toBe('/console');
  expect((await send('/console', { cookie })).headers.get('location')).toBe('/console/machines');
});

test('a cookie ends with an edit, with time, with a new admin key and with signing out', async () => {
  const { send, signIn, isIn } = gateway();
  const { cookie, headers } = await signIn();
  expect(await isIn(cookie.replace(/\.\d+\./, '.99999999999999.'))).toBe(false);
  expect(await gateway().isIn(cookie)).toBe(true);
  expect(await gateway({ MERV_ADMIN_KEY: 'another-admin-key' }).isIn(cookie)).toBe(false);
  jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 13 * 3_600_000);
  expect(await isIn(cookie)).toBe(false);
  jest.restoreAllMocks();
  await send('sign-out', headers, {});
  expect([await isIn(cookie), await gateway().isIn(cookie)]).toEqual([false, false]);
});

test('every route needs the cookie, and every change the token and our own Origin', async () => {
  const { app, send, signIn } = gateway();
  const [{ headers }, other] = [await signIn(), await signIn()];
  const { cookie, origin, 'x-csrf-token': token } = headers;
  const pathsOf = (wanted: string) =>
    app.routes
      .filter(({ method, path }) => method === wanted && /^\/console\/(?!assets|sign-in)/.test(path))
      .map(({ path }) => path.replace(/:\w+/g, 'x'));
  expect(Math.min(pathsOf('GET').length, pathsOf('POST').length)).toBeGreaterThan(8);
  for (const path of pathsOf('GET')) expect(await (await send(path)).text()).toContain('id="sign-in"');

  const strangers = ['null', 'http://other.test', 'http://127.0.0.1:9999', 'https://127.0.0.1:8787'];
  const attempts = [
    [401, { origin, 'x-csrf-token': token }],
    [403, { cookie, origin }],
    [403, { ...other.headers, cookie }],
    [403, { cookie, 'x-csrf-token': token }],
    ...strangers.map((stranger) => [403, { ...headers, origin: stranger }]),
  ];
  for (const path of pathsOf('POST')) {
    for (const [status, sent] of attempts)
      expect([path, sent, (await send(path, sent, { name: 'forged' })).status]).toEqual([path, sent, status]);
  }
  expect((await send('sign-in', { origin: 'http://other.test' }, { key: KEY })).status).toBe(403);
  expect((await send('projects', headers, { name: 'honest' })).status).toBe(200);
  const names = (await store.projects.list({ limit: 100 })).items.map(({ name }) => name);
  expect([names.includes('honest'), names.includes('forged')]).toEqual([true, false]);
});

test("after the command line's key is revoked, the next start gives its project a new one", async () => {
  const { send, signIn } = gateway();
  const first = await ensureFirstProject({ store });
  const { id } = await store.projects.findKey(first.api_key);
  expect((await send(`projects/${first.project_id}/keys/${id}/revoke`, (await signIn()).headers, {})).status).toBe(200);
  const second = await ensureFirstProject({ store });
  expect(await store.projects.findKey(second.api_key)).toMatchObject({
    project_id: first.project_id,
    revoked_at: null,
  });
  expect(await store.projects.findKey(first.api_key)).toMatchObject({ revoked_at: expect.any(Number) });
  expect(await ensureFirstProject({ store })).toEqual(second);
});

test('a name that merely resolves to the gateway is refused', async () => {
  const { send, signIn } = gateway();
  const { cookie } = await signIn();
  for (const origin of ['http://rebound.test:8787', 'http://127.0.0.1.rebound.test', 'http://localhost.rebound.test']) {
    expect((await send(`${origin}/console/projects`, { cookie })).status).toBe(403);
    expect((await send(`${origin}/console/sign-in`, { origin }, { key: KEY })).status).toBe(403);
  }
  for (const origin of ['http://localhost:9000', 'http://[::1]:8787'])
    expect((await send(`${origin}/console/sign-in`, { origin }, { key: KEY })).status).toBe(200);
});

test('behind a proxy, MERV_PUBLIC_URL gives the name, the Origin and the path', async () => {
  const origin = 'https://lab.test';
  const { send } = gateway({ MERV_PUBLIC_URL: `${origin}/merv` });
  for (const seenAs of ['http://lab.test', OWN]) {
    const headers = { origin, 'x-forwarded-for': '127.0.0.1' };
    const signedIn = await send(`${seenAs}/console/sign-in`, headers, { key: KEY });
    expect(signedIn.headers.get('set-cookie')).toMatch(/Path=\/merv\/console; HttpOnly; Secure; SameSite=Strict/);
    expect(await (await send(`${seenAs}/console`, headers)).text()).toContain('<base href="/merv/console/"');
  }
  expect((await send('http://lab.test/console/sign-in', { origin: 'http://lab.test' }, { key: KEY })).status).toBe(403);
});

test('pages allow only their own scripts and styles, and no framing', async () => {
  const policy = (await gateway().send('machines')).headers.get('content-security-policy');
  expect(policy.split('; ')).toEqual(
    expect.arrayContaining(["default-src 'none'", "script-src 'self'", "style-src 'self'", "frame-ancestors 'none'"]),
  );
});
