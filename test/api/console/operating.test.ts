import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { usd } from '../../../api/console/format';
import { costIn, monthContaining } from '../../../store/spend/ledger';
import { FakeLambda } from '../../fakes/lambda_labs';
import { FakeVast } from '../../fakes/vast';
import { keyPair, ownMachine } from '../../providers/ssh/hosts';
import { blockSaves } from '../../stories/results/artifacts';
import { freePort } from '../../support/ports';
import { GATE } from '../../support/story';
import { until } from '../../support/until';
import { startWorld } from '../../support/world';
import { confirm, launchBrowser, press, shows, signIn } from './browser';

let world;
let cloud;
let vast;
let browser;

beforeAll(async () => {
  cloud = await new FakeLambda().start();
  vast = await new FakeVast().start();
  const timings = { stallMs: 120_000 };
  [world, browser] = await Promise.all([startWorld({ clouds: [cloud, vast], timings }), launchBrowser()]);
});

afterAll(async () => {
  await browser?.close();
  await world?.stop();
  await cloud?.stop();
  await vast?.stop();
});

async function download(page, name: string) {
  const [file] = await Promise.all([page.waitForEvent('download'), page.getByRole('link', { name }).click()]);
  return file.path();
}

test("a machine's page sets what is kept, says what Stop stops, and names what an artifact lacks", async () => {
  const agent = await world.agent({ rules: { name: 'Keeping', rescue_mib: 1 } });
  const { sandbox_uid } = await agent.rent({ experiment_id: 'ablation', idle_timeout_seconds: 900 });
  const write = 'mkdir notes out; echo kept >notes/a; echo 1 >small; head -c 2M /dev/zero >large; touch out/a';
  await agent.run(sandbox_uid, `${write}; mkfifo out/pipe`, { outputs: 'out' });
  await agent.call('sandbox.run', { sandbox_uid, name: 'train', command: `seq 100000; ${GATE}` });
  const { page, complaints } = await signIn(browser, world, `machines/${sandbox_uid}`);
  await shows(page, '#files tr:has-text("Files skipped")', 'Skipped pipe');

  await page.getByLabel('Paths to keep').fill(' notes \n\n');
  await page.getByLabel('Save every').fill('2');
  await press(page, 'Save safeguards');
  await shows(page, '.problem', 'Save every (seconds): give at least 5');
  await page.getByLabel('Save every').fill('5');
  await page.getByLabel('End when idle').fill('');
  await page.getByLabel('Extend while a job runs').check();
  await press(page, 'Save safeguards');
  await shows(page, '#toast', 'Saved');
  const updated = await agent.call('sandbox.get', { sandbox_uid });
  expect(updated).toMatchObject({ retain: ['notes'], save_every_seconds: 5, auto_extend: true });
  expect(updated.idle_timeout_seconds).toBeUndefined();

  await shows(page, '#files tr:has-text("Retained")', 'Saved so far');
  await shows(page, '#details', 'Saved so far');
  const { retained_artifact_id } = await agent.call('sandbox.get', { sandbox_uid });
  const archive = await download(page, `Download ${retained_artifact_id}`);
  expect(execFileSync('tar', ['-xzOf', archive], { encoding: 'utf8' })).toBe('kept\n');

  await agent.call('sandbox.extend', { sandbox_uid, seconds: 60 });
  await agent.call('sandbox.run', { sandbox_uid, name: 'newer', command: GATE });
  await agent.run(sandbox_uid, 'true', { name: 'newest' });
  await shows(page, '#jobs tr:has-text("newest")', 'Succeeded');
  expect((await page.locator('#jobs a.strong').allTextContents()).slice(0, 3)).toEqual(['newer', 'train', 'newest']);
  expect(await page.locator('#output h2').textContent()).toBe('Log of train');
  expect(readFileSync(await download(page, 'Download stdout'), 'utf8')).toBe(
    execFileSync('seq', ['100000'], { encoding: 'utf8' }),
  );

  await press(page, `Stop ${sandbox_uid}`);
  expect(await page.locator('#confirm p').textContent()).toMatch(/Keeping.*ablation.*"train".*1 MiB more .* rescued/);
  await confirm(page);
  await shows(page, '#heading', 'Terminated');
  await shows(page, '#files tr:has-text("Rescued"):has-text("Partial")', 'large');
  expect(await page.locator('#files .badge.good').count()).toBe(1);
  await until(async () => expect(await page.getByLabel('Paths to keep').count()).toBe(0));

  await page.goto('activity');
  expect(await page.locator('#calls tr:has-text("sandbox.update") .prose p').allTextContents()).toEqual([
    'Retain: ["notes"]',
    'Save every seconds: 5',
    'Auto extend: no → yes',
    'Idle timeout seconds: 900 → none',
  ]);
  await shows(page, '#calls tr:has-text("sandbox.extend")', 'Time limit: 3600 → 3660');
  expect(complaints).toEqual([]);
});

test.concurrent('a save that waits for the store is shown as progress, and its job says why', async () => {
  const agent = await world.agent();
  const { sandbox_uid } = await agent.rent({ retain: 'out', save_every_seconds: 0 });
  const unblock = blockSaves({ world, agent });
  await agent.call('sandbox.run', { sandbox_uid, command: 'mkdir out; echo trained >out/model', outputs: 'out' });
  const { page } = await signIn(browser, world, `machines/${sandbox_uid}`);
  await shows(page, '#jobs', 'Waiting for the store');
  await shows(page, '#saving:has(progress[max="8"])', 'Saving: 0 B of 8 B');
  unblock();
  await shows(page, '#jobs', '8 B saved');
  await page.locator('#saving').waitFor({ state: 'detached' });
});

test.concurrent("a project's form that was left open changes only what was edited, and shows a conflict", async () => {
  const agent = await world.agent();
  const { page } = await signIn(browser, world, `projects/${agent.projectId}`);
  await agent.operator.call('project.update', { paused: true, daily_limit_usd: 5, monthly_limit_usd: 50 });
  await page.getByLabel('Longest hold for a save').fill('0.5');
  await page.getByLabel('Largest rescue').fill('2,048');
  await page.getByLabel('Monthly limit').fill('900');
  await press(page, 'Save limits');
  await shows(page, '.problem', 'Monthly limit (USD): it was changed to "50"');
  await page.getByLabel('Monthly limit').fill('');
  await press(page, 'Save limits');
  await shows(page, '#toast', 'Saved');
  expect(await agent.operator.call('project.update')).toMatchObject({
    paused: true,
    daily_limit_usd: 5,
    monthly_limit_usd: 50,
    max_save_seconds: 1800,
    rescue_mib: 2048,
  });

  await page.getByLabel('Paused').uncheck();
  await press(page, 'Save limits');
  await shows(page, '#heading', 'Active');
  await page.goto('activity');
  await agent.operator.call('project.update', { paused: true });
  await page.goBack();
  await page.getByLabel('Machines at once').fill('3');
  await press(page, 'Save limits');
  await shows(page, '#toast', 'Saved');
  expect(await agent.operator.call('project.update')).toMatchObject({ paused: true, max_sandboxes: 3 });
});

test.concurrent("a provider's form that was left open enables no cloud and deletes no host", async () => {
  const agent = await world.agent({ cloud });
  const read = async (provider) => (await agent.operator.call('provider.list', { provider })).providers[0];
  const { page } = await signIn(browser, world, `settings/compute/lambda_labs?project=${agent.projectId}`);
  await agent.operator.call('provider.configure', { provider: 'lambda', enabled: false });
  await page.getByLabel('Daily limit').fill('7');
  await press(page, 'Save');
  await shows(page, '#toast', 'Saved');
  expect(await read('lambda')).toMatchObject({ enabled: false, daily_limit_usd: 7 });

  const port = await freePort();
  const host = (name) => ({ name, host: '127.0.0.1', port, user: name, host_public_key: agent.publicKey });
  const setHosts = (...names) =>
    agent.operator.call('provider.configure', {
      provider: 'ssh',
      credentials: { private_key: readFileSync(agent.keyPath, 'utf8') },
      settings: { hosts: names.map(host) },
    });
  await setHosts('one', 'two');
  await page.goto(`settings/compute/ssh?project=${agent.projectId}`);
  await setHosts('new', 'one', 'two');
  await page.getByLabel('Remove this host').first().check();
  await page.getByLabel('Price').nth(1).fill('$2');
  await press(page, 'Save');
  await shows(page, '#toast', 'Saved');
  expect((await read('ssh')).settings.hosts).toMatchObject([{ name: 'new' }, { name: 'two', price_usd_per_hour: 2 }]);
});

test('Verify tries what was typed, a failure stays in sight, and lowering a limit needs no cloud', async () => {
  const agent = await world.agent();
  const configure = (more) => agent.operator.call('provider.configure', { provider: 'lambda', ...more });
  await configure({ credentials: { api_key: cloud.secret('wrong') }, settings: cloud.settings() });
  const { page } = await signIn(browser, world, `settings/compute/lambda_labs?project=${agent.projectId}`);
  await press(page, 'Verify');
  await shows(page, '#heading .bad', 'failed to verify');
  await page.getByLabel('API key').fill(cloud.secret());
  await press(page, 'Verify');
  await shows(page, '#toast', 'works with what you typed');
  expect(await agent.operator.call('provider.verify', { provider: 'lambda' })).toMatchObject({ ok: false });
  await page.getByLabel('Enabled').check();
  await press(page, 'Save');
  await shows(page, '#toast', 'is verified and enabled');
  expect(await page.locator('main .bad').count()).toBe(0);

  const read = async () => (await agent.operator.call('provider.list', { provider: 'lambda' })).providers[0];
  const { verified_at } = await read();
  cloud.fail('all', '500');
  await page.getByLabel('Daily limit').fill('1');
  await press(page, 'Save');
  await shows(page, '#toast', 'Saved');
  expect(await read()).toMatchObject({ enabled: true, daily_limit_usd: 1, verified_at, verify_error: null });
  await page.goto(`settings/compute?project=${agent.projectId}`);
  await page.getByRole('button', { name: 'Disable Lambda' }).press('Enter');
  await shows(page, '#toast', 'is disabled');
  cloud.recover();

  await page.setViewportSize({ width: 375, height: 740 });
  await agent.call('experiment.transition', { experiment_id: 'by an agent', transition: 'complete' });
  await page.goto('activity');
  for (const text of [
    'Daily limit USD: 100 → 1',
    'Credentials: set',
    'Verification: failed',
    'Status: running → complete',
    'console.sign_in',
  ])
    await shows(page, '#calls', text);
  expect(await page.content()).not.toContain('MARKER');
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(375);
});

test.concurrent("a project's page follows approvals, hides the webhook's path, and refuses a name that is taken", async () => {
  await world.admin.call('project.create', { name: 'Taken' });
  const webhook_url = `${world.url}/healthz?token=MARKER`;
  const agent = await world.agent({ rules: { require_approval: true, webhook_url } });
  const { page } = await signIn(browser, world, `projects/${agent.projectId}`);
  const status = async (experiment_id) => (await agent.call('experiment.get', { experiment_id })).status;
  for (const experiment_id of ['unwanted', 'waiting'])
    await agent.refused('sandbox.request', { experiment_id, public_key: agent.publicKey, instance_type: 'local' });
  await press(page, 'Reject unwanted');
  await shows(page, '#toast', 'Rejected');

  await page.getByLabel('Require approval').uncheck();
  await page.getByLabel('Project name').fill(' taken');
  await press(page, 'Save limits');
  await shows(page, '.problem', 'Project name: another project has it');
  await page.getByLabel('Project name').fill('Free');
  await press(page, 'Save limits');
  await shows(page, '#toast', 'Saved');
  expect([await status('unwanted'), await status('waiting')]).toEqual(['complete', 'running']);

  expect(await page.content()).not.toContain('MARKER');
  await press(page, 'Turn off the webhook');
  await confirm(page);
  await shows(page, '#toast', 'is off');
  await page.getByLabel('Webhook URL').fill(' ');
  await page.getByLabel('Signing secret').fill('whsec_AAAAAAAAAAAAAAAAAAAAAAAA');
  await press(page, 'Save webhook');
  await shows(page, '.problem', 'Signing secret: it needs a Webhook URL.');
});

test.concurrent('spend adds up and refreshes, and ended machines are listed by their end and can be found', async () => {
  const agent = await world.agent({ rules: { name: 'Spender' }, settings: { price_usd_per_hour: 36 } });
  const { page } = await signIn(browser, world, `spend?project=${agent.projectId}`);
  const older = await agent.rent({ experiment_id: '100%_sure', time_limit: 600 });
  const newer = await agent.rent({ time_limit: 300 });
  await shows(page, '#by-experiment li:has-text("No experiment")', '$3.00');
  await shows(page, '#by-experiment:has-text("$9.00 in all") li:has-text("100%_sure")', '$6.00');
  // This month's cost of the two leases is $9.00 too, unless a part of one falls in another month.
  const costThisMonth = ({ ordered_at, expires_at }) =>
    costIn(monthContaining(Date.now()), { from: Date.parse(ordered_at), to: Date.parse(expires_at) }, 36);
  for (const place of ['#stats > div:has-text("This month") .figure', '#all-projects tr:has-text("Total")']) {
    const shown = () => page.locator(place).textContent();
    await until(async () => expect(await shown()).toContain(usd(costThisMonth(older) + costThisMonth(newer))));
  }
  await agent.operator.call('project.update', { monthly_limit_usd: 0.01 });
  await shows(page, '#stats .bad', 'over its $0.01 limit');
  await shows(page, '#limits', 'Over its limit');

  await agent.release(newer.sandbox_uid);
  await agent.release(older.sandbox_uid);
  const listed = () => page.locator('#ended td:first-child code').allTextContents();
  await page.goto('machines?search=spender');
  expect(await listed()).toEqual([older.sandbox_uid, newer.sandbox_uid]);
  await page.goto(`machines?search=spender&page=${older.sandbox_uid}`);
  expect(await listed()).toEqual([newer.sandbox_uid]);
  await page.getByLabel('Search').fill(' %_ ');
  await press(page, 'Find');
  await page.waitForURL(/search=\+%25/);
  expect(await listed()).toEqual([older.sandbox_uid]);
});

test.concurrent('a host that does not answer is named, and does not pass for verified', async () => {
  const owner = keyPair(world.dir);
  const { setting } = await ownMachine(world, owner, 'desk');
  const hosts = [setting, { ...setting, name: 'attic', port: await freePort() }];
  const credentials = { private_key: owner.privateKey };
  const agent = await world.agent({ provider: 'ssh', credentials, settings: { hosts } });
  const { page } = await signIn(browser, world, `settings/compute/ssh?project=${agent.projectId}`);
  await shows(page, '#heading .bad', 'Enabled, failed to verify');
  await press(page, 'Verify');
  await shows(page, '.problem', 'These hosts did not answer: attic.');
});

test.concurrent('a running job stays listed behind 20 newer ones, and its log stays put under a reader', async () => {
  const agent = await world.agent();
  const facts = await agent.rent();
  const { sandbox_uid } = facts;
  const bars = String.raw`printf 'epoch 1/2\nbatch 1/2\033[A\repoch 2/2\n\rbatch 1/2\b\b\b2/2\n'`;
  const command = `seq 500; ${bars}; ${GATE}; seq 100000; echo last; sleep 600`;
  await agent.call('sandbox.run', { sandbox_uid, name: 'train', command });
  const { page, complaints } = await signIn(browser, world, `machines/${sandbox_uid}`);
  const log = page.getByRole('log', { name: 'stdout' });
  await until(async () => expect(await log.textContent()).toMatch(/^1\n.*\n500\nepoch 2\/2\nbatch 2\/2\n$/s));

  await log.focus();
  await log.evaluate((pane) => pane.scrollTo(0, 1000));
  const readPlace = () =>
    log.evaluate((pane) => [
      Math.round(pane.getBoundingClientRect().top),
      pane.scrollTop,
      pane.textContent.slice(0, 1000),
    ]);
  const [top, ...place] = await readPlace();
  await agent.ssh(facts, 'touch go; for n in $(seq 21); do merv_run "short-$n" -- true; done');
  await shows(page, '[data-state]', 'paused while you read');
  await until(async () => expect(await page.locator('#jobs .badge', { hasText: 'Succeeded' }).count()).toBe(20));
  const [topNow, ...placeNow] = await readPlace();
  expect(placeNow).toEqual(place);
  expect(Math.abs(topNow - top)).toBeLessThan(5);

  await log.evaluate((pane) => pane.scrollTo(0, pane.scrollHeight));
  await until(async () => expect((await log.textContent()).slice(-12)).toBe('100000\nlast\n'));
  await shows(page, '[data-state]', 'live, latest part');

  await page.goto(`machines/${sandbox_uid}`);
  expect(await page.locator('#jobs tbody tr').first().textContent()).toMatch(/train.*Running/);
  expect(await page.locator('#output h2').textContent()).toBe('Log of train');
  expect(complaints).toEqual([]);
});

test('the tools accept a name that is taken and say so, and the console then tells the projects apart', async () => {
  const first = await world.admin.call('project.create', { name: 'Équipe' });
  const second = await world.admin.call('project.create', { name: ' équipe' });
  expect(first.hint).not.toContain('this name too');
  expect(second).toMatchObject({ name: 'équipe', hint: expect.stringContaining(first.project_id) });
  const { page } = await signIn(browser, world, 'spend');
  const listNames = () => page.locator('#all-projects a', { hasText: 'quipe' }).allTextContents();
  expect(await listNames()).toEqual([`Équipe (${first.project_id})`, `équipe (${second.project_id})`]);

  const rename = (name) => world.admin.call('project.update', { project_id: second.project_id, name });
  expect((await rename('ÉQUIPE')).hint).toContain(first.project_id);
  expect((await rename('Équipe 2')).hint).toBeUndefined();
  await page.reload();
  expect(await listNames()).toEqual(['Équipe', 'Équipe 2']);
});

test.concurrent("Vast.ai's form says who can read a machine, and only its Trust brings in private hosts", async () => {
  const agent = await world.agent();
  const countOffers = async () => (await agent.call('sandbox.options', { provider: 'Vast.ai' })).total;
  const { page } = await signIn(browser, world, `settings/compute/vast?project=${agent.projectId}`);
  await shows(page, 'main', "A host's owner can read");
  await page.getByLabel('API key').fill(vast.secret());
  await press(page, 'Save');
  await shows(page, '#toast', 'is verified and enabled');
  await until(async () => expect(await countOffers()).toBe(2));

  await page.getByLabel('Trust').fill('Verified hosts ');
  await page.getByLabel('Min cuda version').fill('12.4');
  await press(page, 'Save');
  await until(async () => expect(await countOffers()).toBe(3));
});
