import type { Dispatcher } from 'undici';

/** Which HTTP calls go through the proxy that the environment names. A call to this computer never does. */

const LOOPBACK_HOST = /^((.+\.)?localhost\.?|127(\.\d+){3}|0\.0\.0\.0|\[::1?\]|\[::ffff:7f\w\w:\w+\])$/;
const DEFAULT_PORTS: Record<string, string> = { 'http:': '80', 'https:': '443' };

/** Takes a URL, or a bare `host:port`. */
export function isLoopback(address: string | URL): boolean {
  const url = withScheme(String(address));
  return URL.canParse(url) && LOOPBACK_HOST.test(new URL(url).hostname);
}

/** The proxy for a call to a cloud or a webhook. Undefined if the call goes direct. */
export function findProxy(address: string | URL): string | undefined {
  const url = new URL(address);
  const secureProxy = url.protocol === 'https:' ? readVariable('https_proxy') : '';
  const proxy = secureProxy || readVariable('http_proxy');
  if (!proxy || isLoopback(url) || isListedInNoProxy(url)) return undefined;
  return withScheme(proxy);
}

/** `fetch` for clouds and webhooks. Node's own ignores the proxy variables. */
export async function fetchOutside(url: string | URL, request: RequestInit = {}): Promise<Response> {
  const proxy = findProxy(url);
  if (proxy === undefined) return fetchWithoutProxy(url, request);
  return fetchThrough(await openRoute(proxy), url, request);
}

/** `fetch` for the gateway. `NODE_USE_ENV_PROXY` makes Node's own use a proxy, even for loopback, which this undoes. */
export async function fetchWithoutProxy(url: string | URL, request: RequestInit = {}): Promise<Response> {
  const hasProxy = readVariable('http_proxy') !== '' || readVariable('https_proxy') !== '';
  if (!hasProxy || !isLoopback(url)) return fetch(url, request);
  return fetchThrough(await openRoute(DIRECT), url, request);
}

const DIRECT = 'direct';
const routes = new Map<string, Dispatcher>();

/** The connections through one proxy, or through none. Most people have no proxy, so the library is loaded late. */
async function openRoute(proxy: string): Promise<Dispatcher> {
  const { Agent, ProxyAgent } = await import('undici');
  // Many proxies tunnel only to port 443, so plain HTTP is handed to them as it is.
  const route =
    routes.get(proxy) ?? (proxy === DIRECT ? new Agent() : new ProxyAgent({ uri: proxy, proxyTunnel: false }));
  routes.set(proxy, route);
  return route;
}

/** Node's `fetch` takes any release's dispatcher, though its types name only the release that is built in. */
function fetchThrough(dispatcher: unknown, url: string | URL, request: RequestInit): Promise<Response> {
  return fetch(url, { ...request, dispatcher } as RequestInit);
}

/** An entry covers a host and its subdomains, on one port if it gives one. */
function isListedInNoProxy({ hostname, port, protocol }: URL): boolean {
  const spellings = [`.${hostname}`, `.${hostname}:${port || DEFAULT_PORTS[protocol]}`];
  const entries = readVariable('no_proxy')
    .toLowerCase()
    .split(/[\s,]+/)
    .filter(Boolean);
  return entries.some((entry) => {
    const suffix = `.${entry.replace(/^\*?\./, '')}`;
    return entry === '*' || spellings.some((spelling) => spelling.endsWith(suffix));
  });
}

const readVariable = (name: string): string => (process.env[name] || process.env[name.toUpperCase()] || '').trim();

const withScheme = (address: string): string => (address.includes('://') ? address : `http://${address}`);
