import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import type { Settings } from '../contract/settings';
import { Gate } from './dispatch/gate';
import { createApp } from './http/app';
import { Links } from './http/links';
import { Metrics } from './http/metrics';
import type { Backend, Services } from './services';

export interface Gateway {
  /** Where it listens, as seen from this host. */
  url: string;
  services: Services;
  /** Ends waits, lets other calls finish, and closes. */
  stop(): Promise<void>;
}

/** How long a gateway that is stopping lets its calls finish. */
const DRAIN_MS = 15_000;
const CLOSE_IDLE_EVERY_MS = 50;
const HEADERS_MS = 30_000;
const KEEP_ALIVE_MS = 75_000;
/** A connection that is silent for this long is closed. It is longer than any wait, and than the pause between a `wait_url`'s lines. */
const SILENCE_MS = 120_000;

export async function startGateway(backend: Backend): Promise<Gateway> {
  const { settings, store } = backend;
  // An upload may take hours, so only silence ends a request.
  const server = createServer({ requestTimeout: 0, headersTimeout: HEADERS_MS, keepAliveTimeout: KEEP_ALIVE_MS });
  server.setTimeout(SILENCE_MS);
  const url = await listen(server, settings);
  const gate = new Gate();
  const services: Services = {
    ...backend,
    gate,
    links: new Links(settings.publicUrl ?? url, store.sealer),
    metrics: new Metrics(store, gate),
  };
  server.on('request', getRequestListener(createApp(services).fetch, { overrideGlobalObjects: false }));
  return {
    url,
    services,
    async stop() {
      services.gate.drain();
      const closed = once(server.close(), 'close');
      // A connection that becomes idle after `close` would otherwise stay open for its keep-alive time.
      const closeIdle = setInterval(() => server.closeIdleConnections(), CLOSE_IDLE_EVERY_MS);
      const closeAll = setTimeout(() => server.closeAllConnections(), DRAIN_MS);
      await closed;
      clearInterval(closeIdle);
      clearTimeout(closeAll);
    },
  };
}

async function listen(server: Server, { host, port }: Settings): Promise<string> {
  await once(server.listen({ host, port, backlog: 4096 }), 'listening').catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'EADDRINUSE')
      throw new Error(`Port ${port} is taken. Stop what uses it, or set MERV_PORT to another.`);
    throw new Error(`Cannot listen on ${host} port ${port} (${error.code}). Check MERV_HOST and MERV_PORT.`);
  });
  const listensEverywhere = host === '0.0.0.0' || host === '::';
  const address = listensEverywhere ? '127.0.0.1' : host;
  const urlHost = isIPv6(address) ? `[${address}]` : address;
  return `http://${urlHost}:${(server.address() as AddressInfo).port}`;
}
