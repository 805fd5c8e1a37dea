import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { HTTP_STATUS, Refusal } from '../../contract/errors';
import { LIMITS } from '../../contract/limits';
import { noteOperatorAction } from '../../operations/projects/audit';
import { asRefusal } from '../dispatch';
import { isAdminKey } from '../dispatch/auth';
import type { Services } from '../services';
import { type ConsoleContext, type Env, formReply, readForm } from './context';
import { consoleRoot, isRead, refuseOtherSites, strictHeaders } from './guards';
import { renderPage } from './layout';
import { activityRoutes } from './pages/activity';
import { computeRoutes } from './pages/compute';
import { logRoutes } from './pages/logs';
import { machineRoutes } from './pages/machine';
import { machinesRoutes } from './pages/machines';
import { projectRoutes } from './pages/project';
import { projectsRoutes } from './pages/projects';
import { secretRoutes } from './pages/secrets';
import { signInPage } from './pages/sign-in';
import { spendRoutes } from './pages/spend';
import { storageRoutes } from './pages/storage';
import { storedFileRoutes } from './pages/stored-file';
import { taskRoutes } from './pages/task';
import { tasksRoutes } from './pages/tasks';
import { trialRoutes } from './pages/trial';
import { Sessions } from './session';

const PAGES = [
  machinesRoutes,
  machineRoutes,
  logRoutes,
  tasksRoutes,
  taskRoutes,
  trialRoutes,
  storageRoutes,
  storedFileRoutes,
  spendRoutes,
  projectsRoutes,
  projectRoutes,
  secretRoutes,
  activityRoutes,
  computeRoutes,
];

const ASSETS = {
  'console.css': 'text/css',
  'console.js': 'text/javascript',
  'live.js': 'text/javascript',
  'logs.js': 'text/javascript',
  'icon.svg': 'image/svg+xml',
};

/** The operator's console, under `/console`. Pages are rendered here, and their forms are answered in JSON. */
export function consoleRoutes(services: Services): Hono {
  const { settings, log } = services;
  const sessions = new Sessions(services);
  const app = new Hono<Env>();
  app.onError((error, c) => answerRefusal(c, asRefusal(services, error)));

  app.use(strictHeaders, refuseOtherSites(settings), bodyLimit({ maxSize: LIMITS.bodyBytes, onError: tooLarge }));
  app.use(async (c, next) => {
    c.set('services', services);
    c.set('root', consoleRoot(c, settings));
    c.set('session', await sessions.find(c));
    await next();
  });

  for (const [name, type] of Object.entries(ASSETS)) {
    const text = readFileSync(join(__dirname, 'assets', name), 'utf8');
    app.get(`/assets/${name}`, (c) => c.body(text, 200, { 'content-type': `${type}; charset=utf-8` }));
  }
  app.post('/sign-in', async (c) => {
    const key = (await readForm(c)).key?.trim() ?? '';
    const ok = isAdminKey(services, key);
    log[ok ? 'info' : 'warn']({ ok }, 'console sign-in');
    if (!ok) {
      const why = key.startsWith('mk_') ? "That is an agent's key. Use the admin key." : 'That is not the admin key.';
      throw new Refusal('unauthenticated', why);
    }
    await sessions.start(c, c.var.root);
    noteOperatorAction(services, { tool: 'console.sign_in' });
    return formReply(c, {});
  });

  // Every route from here on needs a session.
  app.use(async (c, next) => {
    const { session } = c.var;
    // The sign-in form is shown at the URL that was asked for, so there is no return address to be forged.
    if (!session && isRead(c)) return signInPage(c);
    if (!session) throw new Refusal('unauthenticated', 'You were signed out. Reload the page to sign in.');
    if (!isRead(c) && !sessions.hasCsrfToken(c, session))
      throw new Refusal('forbidden', 'This page is out of date. Reload it, and try again.');
    await next();
  });
  app.post('/sign-out', async (c) => {
    if (c.var.session) await sessions.end(c, c.var.root, c.var.session);
    noteOperatorAction(services, { tool: 'console.sign_out' });
    return formReply(c, { location: 'machines' });
  });
  app.get('/settings', (c) => c.redirect(`${c.var.root}/settings/compute`));
  for (const routes of PAGES) app.route('/', routes);
  app.all('*', (c) => {
    if (/^\/console\/?$/.test(c.req.path)) return c.redirect(`${c.var.root}/machines`);
    throw new Refusal('not_found', 'There is no such page.');
  });

  return new Hono().get('/', (c) => c.redirect(consoleRoot(c, settings))).route('/console', app);
}

function tooLarge(): never {
  throw new Refusal('too_large', `A form may have at most ${LIMITS.bodyBytes} bytes.`);
}

function answerRefusal(c: ConsoleContext, refusal: Refusal): Response | Promise<Response> {
  c.status(HTTP_STATUS[refusal.code]);
  const wantsPage = c.req.header('accept')?.includes('text/html');
  if (!wantsPage) return c.json({ error: refusal });
  if (!c.var.session) return c.text(refusal.message);
  const title = refusal.code === 'not_found' ? 'Nothing here' : 'That did not work';
  return renderPage(c, { title, lead: refusal.message }, null);
}
