import { type Context, Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { HTTP_STATUS, Refusal, retryAfterSeconds } from '../../contract/errors';
import { consoleRoutes } from '../console';
import { asRefusal } from '../dispatch';
import { PUBLISHED } from '../dispatch/schemas';
import { mcpRoute } from '../mcp/route';
import type { Services } from '../services';
import { type AuthenticatedEnv, authenticateRequest, callToolForRequest, requireCaller } from './authenticated-request';
import { readJson } from './body';
import { fileRoutes } from './file-routes';
import { openApiDocument } from './openapi';
import { createReadinessProbe } from './readiness';
import { waitRoute } from './wait-route';

type App = Hono<AuthenticatedEnv>;

export function createApp(services: Services): App {
  const app: App = new Hono();
  app.onError((error, c) =>
    error instanceof HTTPException ? error.getResponse() : toErrorResponse(c, asRefusal(services, error)),
  );
  app.notFound((c) =>
    toErrorResponse(c, new Refusal('not_found', 'There is no such route. Tools take POST /v1/tools/<name>.')),
  );
  app.use((c, next) => {
    c.header('x-content-type-options', 'nosniff');
    c.header('cache-control', 'no-store');
    return next();
  });
  addOpenRoutes(app, services);
  addRoutesThatNeedKey(app, services);
  return app;
}

/** These need no API key: they are public, signed, or behind the console's own sign-in. */
function addOpenRoutes(app: App, services: Services): void {
  app.get('/healthz', (c) => c.json({ ok: true }));
  const probeReadiness = createReadinessProbe(services);
  app.get('/readyz', async (c) => {
    const parts = await probeReadiness();
    return c.json(parts, parts.ok ? 200 : 503);
  });
  const document = JSON.stringify(openApiDocument(services.links.base));
  app.get('/openapi.json', (c) => c.body(document, 200, { 'content-type': 'application/json' }));
  app.route('/', waitRoute(services));
  app.route('/', fileRoutes(services));
  app.route('/', consoleRoutes(services));
}

function addRoutesThatNeedKey(app: App, services: Services): void {
  for (const path of ['/v1/*', '/mcp', '/metrics']) {
    app.use(path, async (c, next) => {
      c.set('authenticated', await authenticateRequest(services, c.req.header('authorization')));
      await next();
    });
  }
  app.get('/v1/tools', (c) => {
    const { id, admin } = requireCaller(c.var.authenticated);
    const tools = PUBLISHED.filter(({ access }) => admin || access === 'agent');
    return services.gate.admit(id, undefined, async () => c.json({ tools }));
  });
  app.post('/v1/tools/:name', async (c) => {
    const input = await readJson(c);
    return c.json(
      await callToolForRequest(services, c.var.authenticated, c.req.param('name'), input, c.req.raw.signal),
    );
  });
  app.route('/', mcpRoute(services));
  app.get('/metrics', async (c) => {
    if (!requireCaller(c.var.authenticated).admin) throw new Refusal('forbidden', '/metrics needs the admin key.');
    return c.body(await services.metrics.render(), 200, { 'content-type': services.metrics.registry.contentType });
  });
}

function toErrorResponse(c: Context, refusal: Refusal): Response {
  if (refusal.code === 'rate_limited') c.header('retry-after', String(retryAfterSeconds(refusal) ?? 1));
  if (refusal.code === 'unauthenticated') c.header('www-authenticate', 'Bearer');
  return c.json({ error: refusal }, HTTP_STATUS[refusal.code]);
}
