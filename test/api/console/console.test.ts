import { execFileSync } from 'node:child_process';
import type { Page } from 'playwright-core';
import { definitions } from '../../../providers/registry';
import { FakeLambda } from '../../fakes/lambda_labs';
import { Agent, Caller } from '../../support/agent';
import { until } from '../../support/until';
import { startWorld } from '../../support/world';
import { confirm, launchBrowser, press, shows, signIn } from './browser';
import { testTaskPages } from './tasks.suite';

const HOSTILE = `"'><img src=x class=planted></title></textarea><script>document.title='ran'</script>`;

let world;
let cloud;
let browser;

beforeAll(async () => {
  cloud = await new FakeLambda().start();
  [world, browser] = await Promise.all([startWorld({ clouds: [cloud] }), launchBrowser()]);
});

afterAll(async () => {
  await browser?.close();
  await world?.stop();
  await cloud?.stop();
});

async function takeKey(page: Page) {
  const key = await page.locator('#once[open] input').inputValue();
  await press(page, 'Done');
  return key;
}

test.concurrent('an operator sets up a cloud, watches a live log, takes its artifact and stops the machine', async () => {
  const { page, complaints } = await signIn(browser, world, 'projects');
  await page.getByLabel('Name', { exact: true }).fill('Vision');
  await press(page, 'Create project');
  const key = await takeKey(page);
  await page.waitForURL(/projects\/\w+$/);
  const agent = new Agent(world, key, page.url().split('/').at(-1));

  await page.getByRole('link', { name: 'Settings' }).press('Enter');
  await shows(page, '#clouds', 'Set MERV_MODAL_TOKEN_ID');
  const clouds = definitions.filter(({ runsOnServiceHost, borrowed }) => !runsOnServiceHost && !borrowed);
  expect(await page.locator('#clouds tbody tr').count()).toBe(clouds.length);
  await page.getByRole('link', { name: 'Set up Lambda' }).press('Enter');
  await page.waitForURL(/lambda_labs/);
  await page.getByLabel('API key').fill(cloud.secret('wrong'));
  await page.getByLabel('SSH port').fill(` ${cloud.sshPort} `);
  await page.getByLabel('Daily limit').fill('$1,250.50');
  await press(page, 'Save');
  await shows(page, '.problem', 'could not be verified, so nothing was changed');
  await page.getByLabel('API key').fill(` ${cloud.secret()} `);
  await press(page, 'Save');
  await shows(page, '#toast', 'is verified and enabled');
  expect((await agent.operator.call('provider.list', { provider: 'lambda' })).providers).toMatchObject([
    { enabled: true, daily_limit_usd: 1250.5, settings: { ssh_port: cloud.sshPort } },
  ]);
  expect(await page.getByLabel('API key').inputValue()).toBe('');
  await page.getByRole('button', { name: 'Verify' }).press('Enter');
  await shows(page, '#toast', 'works');
  expect(await page.content()).not.toContain('MARKER');

  await page.getByRole('link', { name: 'Machines' }).press('Enter');
  const facts = await agent.rent({ instance_type: cloud.offer.instance_type });
  const { sandbox_uid } = facts;
  const command = String.raw`mkdir out; echo kept >out/a; printf '1%%\r\033[32m100%%\033[0m\n'
    until [ -e go ]; do sleep 0.1; done; echo é; echo oops >&2`;
  const job = await agent.call('sandbox.run', { sandbox_uid, command, outputs: 'out' });
  await shows(page, `tr:has-text("${sandbox_uid}")`, '$0.75/h');
  await page.locator(`a[href$="${sandbox_uid}"]`).press('Enter');
  const stdout = page.getByRole('log', { name: 'stdout' });
  await until(async () => expect(await stdout.textContent()).toBe('100%\n'));
  await agent.ssh(facts, 'touch go');
  await until(async () => expect(await stdout.textContent()).toBe('100%\né\n'));
  await shows(page, '[role=log][aria-label=stderr]', 'oops');
  await shows(page, '#jobs', 'Succeeded');
  const { artifact_id } = await agent.awaitEnd(job);
  const [download] = await Promise.all([
    page.waitForEvent('download'),
    page.getByRole('link', { name: `Download ${artifact_id}` }).click(),
  ]);
  expect(execFileSync('tar', ['-xzOf', await download.path()], { encoding: 'utf8' })).toBe('kept\n');
  expect(await page.getByRole('link', { name: 'History in Temporal' }).getAttribute('href')).toBe(
    `${world.temporalUi}/namespaces/default/workflows/${sandbox_uid}`,
  );

  await press(page, `Stop ${sandbox_uid}`);
  await press(page, 'Cancel');
  expect(await agent.call('sandbox.get', { sandbox_uid })).toMatchObject({ status: 'running' });
  await press(page, `Stop ${sandbox_uid}`);
  await confirm(page);
  await shows(page, '#heading', 'Terminated');
  expect(await agent.call('sandbox.get', { sandbox_uid })).toMatchObject({
    status: 'terminated',
    end_reason: 'operator',
  });
  expect(cloud.holdings()).toEqual([]);
  expect(complaints).toEqual([]);

  cloud.ignoreDeletes = true;
  const stuck = (await agent.rent({ instance_type: cloud.offer.instance_type })).sandbox_uid;
  await page.goto('machines');
  await press(page, `Stop ${stuck}`);
  await confirm(page);
  await shows(page, '#stuck', stuck);
  await page.setViewportSize({ width: 375, height: 740 });
  const reason = page.locator('#stuck td.prose .note');
  expect(await reason.textContent()).toMatch(/delet/i);
  await until(async () => expect((await reason.boundingBox()).width).toBeGreaterThan(280));
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(375);
  await press(page, `Write off ${stuck}`);
  await confirm(page);
  expect(await agent.waitFor(stuck, 'terminated')).toMatchObject({ written_off: true });
});

test.concurrent('hostile names and log text stay text, and every page fits a phone', async () => {
  const agent = await world.agent({ rules: { name: HOSTILE }, settings: { price_usd_per_hour: 1 } });
  await agent.operator.call('key.create', { name: HOSTILE });
  const { sandbox_uid } = await agent.rent({
    experiment_id: HOSTILE,
    select: 'cheapest',
    auto_extend: true,
    retain: ['results'],
  });
  await agent.run(sandbox_uid, `cat <<'END'\n${HOSTILE}\nEND`, { name: HOSTILE });
  const { page, complaints } = await signIn(browser, world, 'machines', { viewport: { width: 360, height: 740 } });
  const query = `?project=${agent.projectId}`;
  const paths = [
    ...['machines', 'projects', `projects/${agent.projectId}`, `spend${query}`, 'activity'],
    ...[`settings/compute${query}`, `settings/compute/gcp${query}`, `machines/${sandbox_uid}`],
  ];
  for (const path of paths) {
    await page.goto(path);
    expect(await page.locator('main').textContent()).toContain(HOSTILE);
    expect([path, await page.locator('.planted, body script').count()]).toEqual([path, 0]);
    expect([path, await page.evaluate('document.documentElement.scrollWidth')]).toEqual([path, 360]);
  }
  await until(async () => expect(await page.getByRole('log').textContent()).toBe(`${HOSTILE}\n`));
  expect(await page.locator('.planted').count()).toBe(0);
  expect(await page.locator('#details').textContent()).toContain('Keeps at its endresults');
  expect(await page.locator('#attempts').textContent()).toContain('Ordered');
  expect(complaints).toEqual([]);
});

test.concurrent('an operator sets limits, approves an experiment, and manages keys, secrets and the webhook', async () => {
  const agent = await world.agent({ rules: { monthly_limit_usd: 5 } });
  const { page } = await signIn(browser, world, `projects/${agent.projectId}`);
  await page.getByLabel('Daily limit').fill('lots');
  await page.getByLabel('Monthly limit').fill('');
  await page.getByLabel('Longest lease').fill('1.5');
  await page.getByLabel('Require approval').press('Space');
  await press(page, 'Save limits');
  await shows(page, '.problem', 'Daily limit (USD):');
  await page.getByLabel('Daily limit').fill('0');
  await press(page, 'Save limits');
  await shows(page, '#toast', 'Saved');
  expect(await agent.operator.call('project.update')).toMatchObject({
    daily_limit_usd: 0,
    monthly_limit_usd: null,
    max_lifetime_seconds: 5400,
    max_sandboxes: 50,
    require_approval: true,
  });

  const experiment_id = 'a/b?c=d\r\n100%';
  const asked = { experiment_id, public_key: agent.publicKey, instance_type: 'local' };
  expect(await agent.refused('sandbox.request', asked)).toMatchObject({ code: 'execution_not_allowed' });
  await page.getByLabel("New key's name").fill('laptop');
  await press(page, 'Create key');
  const key = await takeKey(page);
  await page.getByRole('button', { name: 'Approve' }).press('Enter');
  await shows(page, '#toast', 'Approved');
  const laptop = new Caller(world.url, key);
  expect(await laptop.call('experiment.get', { experiment_id })).toMatchObject({ status: 'running' });
  expect(await page.locator('#once input').inputValue()).toBe('');
  expect(await page.content()).not.toContain(key);

  await press(page, 'Revoke laptop');
  await confirm(page);
  await shows(page, '#keys', 'Revoked');
  expect(await laptop.refused('sandbox.list')).toMatchObject({ code: 'unauthenticated' });

  await page.getByLabel("Secret's name").fill(' HF_TOKEN ');
  await page.getByLabel("Secret's value").fill('MARKER-token');
  await press(page, 'Set secret');
  await shows(page, '#secrets td', 'HF_TOKEN');
  expect((await agent.call('secret.list')).secrets).toMatchObject([{ name: 'HF_TOKEN' }]);
  expect(await page.getByLabel("Secret's value").inputValue()).toBe('');
  await press(page, 'Delete HF_TOKEN');
  await confirm(page);
  await shows(page, '#toast', 'is deleted');
  expect((await agent.call('secret.list')).secrets).toEqual([]);

  const webhook_url = `${world.url}/healthz`;
  await page.getByLabel('Webhook URL').fill(` ${webhook_url} `);
  await press(page, 'Save webhook');
  expect(await takeKey(page)).toMatch(/^whsec_/);
  expect(await agent.operator.call('project.update')).toMatchObject({ webhook_url });

  await page.goto('activity');
  await shows(page, '#calls tr:has-text("secret.set")', 'HF_TOKEN');
  expect(await page.content()).not.toContain('MARKER');
  await press(page, 'Sign out');
  await page.getByLabel('Admin key').waitFor();
});

testTaskPages(() => ({ world, browser }));

test('a sign-out outlasts a restart of the gateway, and ends no other session', async () => {
  const [{ page }, other] = await Promise.all([signIn(browser, world, 'machines'), signIn(browser, world, 'machines')]);
  const cookies = await page.context().cookies();
  await press(page, 'Sign out');
  await page.getByLabel('Admin key').waitFor();
  await world.kill('gateway');
  await world.start('gateway');

  await page.context().addCookies(cookies);
  for (const tab of [page, other.page]) await tab.goto('activity');
  expect(await page.getByLabel('Admin key').count()).toBe(1);
  await shows(other.page, '#calls', 'console.sign_in');
});

test.concurrent("storage shows an artifact's files, its images, and its HTML and SVG only as text", async () => {
  const agent = await world.agent();
  const { sandbox_uid } = await agent.rent();
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" onload="document.title='ran'"/>`;
  const files = { 'out/page.html': HOSTILE, 'out/in/a&b #1.svg': svg, 'out/<img src=x class=planted>': '' };
  await agent.call('sandbox.write', { sandbox_uid, files });
  const png = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';
  const { artifact_id } = await agent.run(sandbox_uid, `echo ${png} | base64 -d >out/plot.png`, {
    outputs: 'out',
    name: 'a',
  });
  await agent.awaitEnd((await agent.call('storage.submit', { sandbox_uid, path: 'out', kind: 'model' })).job);

  const phone = { viewport: { width: 360, height: 740 } };
  const { page, complaints } = await signIn(browser, world, `storage?project=${agent.projectId}`, phone);
  await press(page, 'Pin out@1');
  await shows(page, '#objects', 'Never');
  const open = async (name: string, shown: string) => {
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
    await page.getByRole('link', { name }).click();
    await shows(page, '#contents', shown);
    expect(await page.locator('.planted, body script, main svg[onload]').count()).toBe(0);
  };
  await open('Outputs of a', 'page.html');
  await open('page.html', 'planted></title>');
  expect(await page.locator('pre').textContent()).toBe(HOSTILE);
  await open('All files', 'page.html');
  await open('plot.png', '70 B');
  await until(async () => expect(await page.evaluate("document.querySelector('img.file').naturalWidth")).toBe(1));
  await open('All files', 'page.html');
  await open('in/', 'a&b #1.svg');
  await open('a&b #1.svg', svg);
  const download = await page.request.get(await page.getByRole('link', { name: 'Download' }).getAttribute('href'));
  expect([await download.text(), download.headers()]).toMatchObject([
    svg,
    { 'content-type': 'application/octet-stream', 'content-disposition': expect.stringMatching(/^attachment/) },
  ]);
  expect((await page.request.get(`storage/${artifact_id}/image?path=page.html`)).status()).toBe(404);
  expect(complaints).toEqual([]);
});
