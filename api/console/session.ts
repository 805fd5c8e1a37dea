import { randomUUID } from 'node:crypto';
import type { Context } from 'hono';
import { deleteCookie, getSignedCookie, setSignedCookie } from 'hono/cookie';
import type { Services } from '../services';

const SESSION_SECONDS = 12 * 3600;

export interface Session {
  id: string;
  until: number;
  /** The page sends it with every change. Another site can neither read nor guess it. */
  csrf: string;
}

/** Signed cookies, which any gateway can check. The cookies hold no key, and a new admin key ends them all. */
export class Sessions {
  /** Browsers share cookies among ports, so each deployment has a name of its own. */
  private readonly cookieName: string;
  private readonly cookieSecret: string;

  constructor(private readonly services: Pick<Services, 'store' | 'settings'>) {
    const { store, settings } = services;
    this.cookieName = `merv_console_${store.sealer.sign('console cookie').slice(0, 8)}`;
    this.cookieSecret = store.sealer.sign('console session', settings.adminKey);
  }

  async start(c: Context, path: string): Promise<void> {
    const until = Date.now() + SESSION_SECONDS * 1000;
    await setSignedCookie(c, this.cookieName, `${randomUUID()}.${until}`, this.cookieSecret, {
      path,
      httpOnly: true,
      sameSite: 'Strict',
      secure: c.req.header('origin')?.startsWith('https:'),
      maxAge: SESSION_SECONDS,
    });
  }

  async find(c: Context): Promise<Session | undefined> {
    const { store } = this.services;
    const value = await getSignedCookie(c, this.cookieSecret, this.cookieName);
    if (!value) return undefined;
    const [id = '', until] = value.split('.');
    if (Number(until) < Date.now() || (await store.signOuts.has(id))) return undefined;
    return { id, until: Number(until), csrf: store.sealer.sign('console csrf', id) };
  }

  hasCsrfToken(c: Context, { id }: Session): boolean {
    return this.services.store.sealer.verify(c.req.header('x-csrf-token') ?? '', 'console csrf', id);
  }

  async end(c: Context, path: string, session: Session): Promise<void> {
    await this.services.store.signOuts.add(session.id, session.until);
    deleteCookie(c, this.cookieName, { path });
  }
}
