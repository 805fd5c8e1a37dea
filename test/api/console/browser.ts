import { type Browser, chromium, type Page } from 'playwright-core';
import which from 'which';

export const launchBrowser = () =>
  chromium.launch({
    executablePath: which.sync('chromium', { path: process.env.PATH }),
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
      '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ],
  });

/** A browser of its own, signed in. `complaints` gathers script errors, breaches of the policy and outside requests. */
export async function signIn(browser: Browser, world: { url: string; adminKey: string }, path = '', options = {}) {
  const page = await browser.newPage({ baseURL: `${world.url}/console/`, ...options });
  page.setDefaultTimeout(60_000);
  const complaints: string[] = [];
  page.on('pageerror', (error) => complaints.push(error.message));
  page.on('console', (line) => /Content Security Policy/.test(line.text()) && complaints.push(line.text()));
  page.on('request', (request) => request.url().startsWith(world.url) || complaints.push(request.url()));
  await page.goto(path);
  await page.getByLabel('Admin key').fill(` ${world.adminKey} `);
  await page.keyboard.press('Enter');
  await page.getByRole('button', { name: 'Sign out' }).waitFor();
  await page.waitForLoadState();
  return { page, complaints };
}

export const press = (page: Page, name: string) => page.getByRole('button', { name, exact: true }).press('Enter');
export const shows = (page: Page, selector: string, text: string) =>
  page.locator(selector, { hasText: text }).first().waitFor();

export async function confirm(page: Page) {
  await page.locator('#confirm[open]').waitFor();
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
}
