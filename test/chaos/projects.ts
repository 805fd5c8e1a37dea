import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import { Caller } from './caller';
import type { Dice } from './dice';

export const SECRET = 'MARKER-named-secret';
export const WEBHOOK_SECRET = `whsec_${Buffer.from('MARKER-webhook-secret-of-32-byte').toString('base64')}`;
/** What a tight project can pay for, in seconds of its one offer. */
export const TIGHT_SECONDS = 500;

/** A webhook receiver that often fails. */
export class Receiver {
  readonly events = [];
  calm = false;
  url: string;
  private server;

  async start(dice: Dice, file: string) {
    this.server = createServer(async (request, response) => {
      const body = await text(request).catch(() => undefined);
      if (!body || (!this.calm && dice.chance(0.1))) return void response.writeHead(500).end();
      appendFileSync(file, `${body}\n`);
      let signed = true;
      try {
        new Webhook(WEBHOOK_SECRET).verify(body, request.headers);
      } catch {
        signed = false;
      }
      this.events.push({ ...JSON.parse(body), signed });
      response.end();
    }).listen(0, '127.0.0.1');
    await once(this.server, 'listening');
    this.url = `http://127.0.0.1:${this.server.address().port}/`;
  }

  stop() {
    this.server?.close();
    this.server?.closeAllConnections();
  }
}

/** A project with accounts of its own. A tight one has one cloud, and a daily limit that refuses. */
export async function createProject({ service, clouds, repliesFile }, name: string, { tight = false, webhook = null }) {
  const admin = new Caller(service.urls, service.adminKey, repliesFile);
  const { project_id, api_key } = await admin.call('project.create', { name });
  const own = tight ? clouds.all.slice(0, 1) : clouds.all;
  const usdPerHour = own[0].offer.price_usd_per_hour;
  const limit = tight ? { usd: (usdPerHour * TIGHT_SECONDS) / 3600, usdPerHour } : null;
  await admin.call('project.update', {
    project_id,
    daily_limit_usd: limit?.usd,
    max_sandboxes: 1000,
    ...(webhook && { webhook_url: webhook, webhook_secret: WEBHOOK_SECRET }),
  });
  await admin.call('secret.set', { project_id, name: 'TOKEN', value: SECRET });
  for (const cloud of own) {
    const account = { provider: cloud.provider, credentials: cloud.credentials(name), settings: cloud.settings() };
    await admin.call('provider.configure', { project_id, ...account, enabled: true, daily_limit_usd: 10_000 });
  }
  const caller = new Caller(service.urls, api_key, repliesFile);
  const operator = (tool: string, input) => admin.call(tool, { project_id, ...input });
  return { name, limit, hasWebhook: !!webhook, key: api_key, clouds: own, caller, operator };
}
