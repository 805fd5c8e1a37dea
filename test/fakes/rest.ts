import { type Context, Hono } from 'hono';
import { FakeCloud } from './cloud';

export const PUBLIC_KEY = /^ssh-(ed25519|rsa) [A-Za-z0-9+/]+=*( [^\n]*)?$/;

/** cloud-init runs user data only if its first line says what it is. */
export const scriptInUserData = (userData) => (userData?.startsWith('#!') ? userData : undefined);

/** What cloud-init does with the `runcmd` of a `cloud_init` object. */
export const scriptInCloudInit = (cloudInit) => cloudInit?.runcmd && `#!/bin/sh\n${cloudInit.runcmd.join('\n')}\n`;

export const bearer = (request: Request) => /^Bearer (\S+)$/.exec(request.headers.get('authorization') ?? '')?.[1];

/** A fake whose vendor has a plain JSON API under one path. */
export abstract class RestCloud extends FakeCloud {
  /** The path of the vendor's base URL. */
  abstract readonly basePath: string;
  /** Adds the vendor's routes. Each handler gets the caller's account and the parsed body. */
  protected abstract routes(on: (route: string, handler: (call: Call) => Response | Promise<Response>) => void): void;

  /** Deleted machines stay in the vendor's "being deleted" status until `finishDeletes`. */
  holdDeletes = false;
  /** Puts a row with nothing but a name at the head of the offer list, or in place of every row. */
  brokenOffers: 'first' | 'all' | null = null;
  /** Routes that need no credentials. */
  protected readonly publicRoutes: string[] = [];
  private app: Hono;

  credentials(account = 'main'): Record<string, string> {
    return { api_key: this.secret(account) };
  }

  override env() {
    return { [`MERV_${this.provider.toUpperCase()}_BASE_URL`]: this.url + this.basePath };
  }

  async finishDeletes() {
    this.holdDeletes = false;
    for (const machine of this.live()) if (machine.deleting) await this.beginDelete(machine);
  }

  override recover() {
    super.recover();
    this.brokenOffers = null;
  }

  /** The rows of an offer list, with those that `brokenOffers` asks for. */
  protected offerRows(rows) {
    const broken = { name: 'odd-row' };
    if (this.brokenOffers === 'all') return rows.map(() => broken);
    return this.brokenOffers === 'first' ? [broken, ...rows] : rows;
  }

  protected authenticate(request: Request) {
    return this.findAccount(bearer(request));
  }

  protected unknownPath(): Response {
    return new Response('Not Found', { status: 404 });
  }

  protected answer(request: Request) {
    this.app ??= this.buildApp();
    return this.app.fetch(request);
  }

  protected async beginDelete(machine) {
    if (this.ignoreDeletes) return;
    machine.deleting = true;
    if (!this.holdDeletes) await this.remove(machine);
  }

  /** The vendor's word for a machine's state. A test sets `machine.status` to show any other. */
  protected vendorStatus(machine, words: Record<string, string>) {
    if (machine.state === 'deleted') return words.deleted;
    if (machine.deleting && words.deleting) return words.deleting;
    return machine.status ?? words[machine.state];
  }

  /** The machines that an account's lists show: those that are visible and not deleted. */
  protected listed(account: string) {
    return this.visible(account).filter((machine) => machine.state !== 'deleted');
  }

  protected accountParts(account: string, kind: string) {
    return this.parts.filter((part) => part.account === account && part.kind === kind);
  }

  protected addPart(part) {
    this.parts.push(part);
    return part;
  }

  protected dropPart(part) {
    this.parts.splice(this.parts.indexOf(part), 1);
  }

  /** One page of `all`, or undefined if that page is scripted to fail. */
  protected cutPage(all, askedSize: number, where: { page?: number; offset?: number }) {
    const size = Math.min(askedSize, this.pageSize);
    const offset = where.offset ?? (where.page - 1) * size;
    if (offset > 0 && this.failLaterPages) return undefined;
    return { items: all.slice(offset, offset + size), size, hasMore: offset + size < all.length };
  }

  private buildApp() {
    const app = new Hono().basePath(this.basePath).notFound(() => this.unknownPath());
    this.routes((route, handler) => {
      const [method, path] = route.split(' ');
      app.on(method, path, async (c: Context) => {
        const account = this.authenticate(c.req.raw);
        if (!account && !this.publicRoutes.includes(route)) return this.refusal(401, 'Unable to authenticate you.');
        const isJson = c.req.header('content-type') === 'application/json';
        return handler({
          account,
          body: isJson ? await c.req.json() : {},
          query: c.req.query(),
          id: c.req.param('id'),
        });
      });
    });
    return app;
  }
}

interface Call {
  account: string;
  body;
  query: Record<string, string>;
  id: string;
}
