import { isIP } from 'node:net';
import type { Context, MiddlewareHandler } from 'hono';
import { secureHeaders } from 'hono/secure-headers';
import { Refusal } from '../../contract/errors';
import type { Settings } from '../../contract/settings';

const NONE = ["'none'"];
const SELF = ["'self'"];

export const strictHeaders = secureHeaders({
  contentSecurityPolicy: {
    defaultSrc: NONE,
    scriptSrc: SELF,
    styleSrc: SELF,
    imgSrc: SELF,
    connectSrc: SELF,
    formAction: SELF,
    baseUri: SELF,
    frameAncestors: NONE,
  },
  referrerPolicy: 'same-origin',
  xFrameOptions: 'DENY',
  // HSTS would bind the operator's whole domain, so it is left to whatever serves the TLS.
  strictTransportSecurity: false,
});

export const isRead = (c: Context): boolean => c.req.method === 'GET' || c.req.method === 'HEAD';

const parsePublicUrl = ({ publicUrl }: Settings): URL | undefined => (publicUrl ? new URL(publicUrl) : undefined);

/** Where the browser sees the console. A proxy may serve the gateway under a path. */
export function consoleRoot(c: Context, settings: Settings): string {
  const published = parsePublicUrl(settings);
  const isProxied = c.req.header('host') === published?.host || !!c.req.header('x-forwarded-for');
  const prefix = published && isProxied ? published.pathname.replace(/\/$/, '') : '';
  return `${prefix}/console`;
}

function allowedOrigins(requested: URL, published: URL | undefined): string[] {
  if (!published) return [requested.origin];
  // Behind a proxy that ends TLS, the request reads as http, but only the public https origin is ours.
  if (requested.host === published.host) return [published.origin];
  return [requested.origin, published.origin];
}

/**
 * Every request must name one of our own hosts, which stops a site that points its DNS name at us. A change must also
 * come from our own Origin.
 */
export function refuseOtherSites(settings: Settings): MiddlewareHandler {
  const published = parsePublicUrl(settings);
  const names = ['localhost', settings.host.toLowerCase(), published?.hostname];
  return (c, next) => {
    const own = new URL(c.req.url);
    const isIpAddress = isIP(own.hostname.replace(/^\[|\]$/g, '')) !== 0;
    if (!isIpAddress && !names.includes(own.hostname)) {
      throw new Refusal('forbidden', 'The console is not served under this name. Set MERV_PUBLIC_URL to use it.');
    }
    const isFromOwnPage = allowedOrigins(own, published).includes(c.req.header('origin') ?? '');
    if (!isRead(c) && !isFromOwnPage) {
      throw new Refusal('forbidden', 'This came from another site. Behind a proxy, set MERV_PUBLIC_URL.');
    }
    return next();
  };
}
