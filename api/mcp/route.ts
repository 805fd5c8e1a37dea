import { setMaxListeners } from 'node:events';
import {
  createMcpHandler,
  isLegacyRequest,
  PARSE_ERROR,
  type Server,
  WebStandardStreamableHTTPServerTransport,
} from '@modelcontextprotocol/server';
import { Hono } from 'hono';
import { Refusal } from '../../contract/errors';
import { inTime } from '../../contract/in-time';
import { LIMITS } from '../../contract/limits';
import { type AuthenticatedEnv, callToolForRequest, requireCaller } from '../http/authenticated-request';
import { readBody } from '../http/body';
import type { Services } from '../services';
import { mcpServer } from './server';
import { MCP_TOOLS } from './tool-list';

const LOOPBACK = /^https?:\/\/(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/;
/** This comes just after a tool's own deadline, because the tool's answer says more. */
const ANSWER_MS = LIMITS.callMs + 500;
/** JSON-RPC's code for an error that the server defines. */
const SERVER_ERROR = -32000;
const PROTOCOL_HEADERS = ['mcp-protocol-version', 'mcp-method', 'mcp-name'];

const rpcError = (code: number, message: string): object => ({ jsonrpc: '2.0', id: null, error: { code, message } });

/** Stateless streamable HTTP. Each request has a server of its own, so that equal request ids can never meet. */
export function mcpRoute(services: Services): Hono<AuthenticatedEnv> {
  return new Hono<AuthenticatedEnv>()
    .post('/mcp', async (c) => {
      requireOwnOrigin(services, c.req.header('origin'));
      const parsedBody = parseMessages(await readBody(c));
      if (parsedBody === undefined) return c.json(rpcError(PARSE_ERROR, 'The body is not JSON.'), 400);

      const { authenticated } = c.var;
      const callerGone = c.req.raw.signal;
      // Each call of a batch listens to this signal. Past ten, Node.js would print a warning into the JSON log.
      setMaxListeners(0, callerGone);
      const server = mcpServer({
        async list() {
          const { id, admin } = requireCaller(authenticated);
          return services.gate.admit(id, callerGone, async () => MCP_TOOLS[admin ? 'admin' : 'agent']);
        },
        call: (name, input) => callToolForRequest(services, authenticated, name, input, callerGone),
      });
      try {
        const request = toSdkRequest(c.req.raw);
        const serve = (await isLegacyRequest(request, parsedBody)) ? serveOlderRevision : serveCurrentRevision;
        const response = await inTime(serve(server, request, parsedBody), ANSWER_MS);
        return c.newResponse(response.body, response);
      } finally {
        await server.close();
      }
    })
    .all('/mcp', (c) =>
      c.json(rpcError(SERVER_ERROR, 'This server has no sessions or streams. Use POST.'), 405, { allow: 'POST' }),
    );
}

/** Revision 2026-07-28, in which there is no `initialize` and each request says which revision it speaks. */
async function serveCurrentRevision(server: Server, request: Request, parsedBody: unknown): Promise<Response> {
  const handler = createMcpHandler(() => server, { legacy: 'reject' });
  try {
    return await handler.fetch(request, { parsedBody });
  } finally {
    // This also ends a subscription as soon as it is acknowledged, since the tools never change.
    await handler.close();
  }
}

/** Revisions up to 2025-11-25. The SDK's own fallback would answer these with an event stream, which curl users do not want. */
async function serveOlderRevision(server: Server, request: Request, parsedBody: unknown): Promise<Response> {
  const transport = new WebStandardStreamableHTTPServerTransport({ enableJsonResponse: true });
  await server.connect(transport);
  return transport.handleRequest(request, { parsedBody });
}

/** The SDK insists on two headers that curl and several clients do not send. The reply is JSON in any case. */
function toSdkRequest(original: Request): Request {
  const headers = new Headers({ accept: 'application/json, text/event-stream', 'content-type': 'application/json' });
  for (const name of PROTOCOL_HEADERS) {
    const value = original.headers.get(name);
    if (value) headers.set(name, value);
  }
  return new Request(original.url, { method: 'POST', headers });
}

/** The protocol asks for this against DNS rebinding. Editors send origins of schemes of their own, which no page can. */
function requireOwnOrigin({ links }: Services, origin = ''): void {
  const isFromWebPage = /^(https?:|null$)/i.test(origin);
  const isOwnPage = LOOPBACK.test(origin) || origin === new URL(links.base).origin;
  if (!isFromWebPage || isOwnPage) return;
  throw new Refusal('forbidden', "Another site's page may not call /mcp. If this one is yours, set MERV_PUBLIC_URL.");
}

/** Undefined if it is not JSON. */
function parseMessages(text: string): unknown {
  try {
    const body = JSON.parse(text.trim());
    for (const message of [body].flat()) {
      const params = message?.params;
      // Some clients pass on the model's text unparsed.
      if (typeof params?.arguments === 'string') params.arguments = JSON.parse(params.arguments || '{}');
      // Null means absent here as everywhere, but the SDK would refuse it.
      if (params?.arguments === null) delete params.arguments;
    }
    return body;
  } catch {
    return undefined;
  }
}
