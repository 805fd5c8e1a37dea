import { randomUUID } from 'node:crypto';
import type { Op } from './cloud';
import { bearer, PUBLIC_KEY, RestCloud } from './rest';

const type = (instance_type, model, gpus, gpuGb, price_per_hour) => ({
  instance_type,
  model,
  gpu: { number_of_gpus: gpus },
  cpu: { number_of_cores: 22 * gpus || 4 },
  memory: { size_in_gigabytes: 120 * gpus || 16 },
  gpu_memory: { size_in_gigabytes: gpuGb },
  price_per_hour,
  spot_price: price_per_hour && String(price_per_hour / 2),
  currency: 'usd',
});
const TYPES = [
  {
    ...type('1A100.22V', 'A100 80GB', 1, 80, '1.29'),
    location_prices: [{ location_code: 'FIN-01', price_per_hour: '1.49', spot_price: '0.50' }],
  },
  type('8H100.80S.176V', 'H100', 8, 640, 18.32),
  type('1V100.6V', 'Tesla V100', 1, 16, '0.14'),
  type('1L40S.20V', 'L40S', 1, 48, '0.91'),
  type('1B200.30V', 'B200', 1, 180, undefined),
  type('CPU.4V.16G', 'CPU Node', 0, 0, '0.03'),
];
const STOCK = [
  { location_code: 'FIN-01', availabilities: ['1A100.22V', 'CPU.4V.16G', '1B200.30V'] },
  { location_code: 'FIN-03', availabilities: ['1A100.22V', '8H100.80S.176V', '1V100.6V'] },
];
const SPOT_STOCK = [{ location_code: 'FIN-03', availabilities: ['1A100.22V'] }];
const PLAIN_IMAGES = ['22.04.base', '24.04.base', '26.04.base'];
const GPU_IMAGES = [
  '22.04.cuda12.4.docker',
  '24.04.cuda12.9-v100.docker',
  '24.04.cuda12.9.docker',
  '24.04.cuda13.0',
  '24.04.cuda13.0.cc',
  '24.04.cuda13.0.kubernetes-1.33',
  '26.04.cuda13.2.docker',
  'jupyter',
];
const MOST_SCRIPTS = 100;
const HOSTNAME = /^(?=.*[a-z])[a-z0-9]([a-z0-9-]{0,58}[a-z0-9])?$/i;
const STATUSES = {
  booting: 'provisioning',
  running: 'running',
  stopped: 'offline',
  deleting: 'deleting',
  deleted: 'discontinued',
};
const CODES = {
  400: 'invalid_request',
  401: 'unauthorized_request',
  404: 'not_found',
  500: 'server_error',
  503: 'service_unavailable',
};

export class FakeVerda extends RestCloud {
  readonly provider = 'verda';
  readonly basePath = '/v1';
  // With a 100 GB volume, at $0.219 a GB for a month of 730 hours.
  readonly offer = { instance_type: '1A100.22V', region: 'FIN-03', gpu: 'A100', price_usd_per_hour: 1.32 };
  readonly bigOffer = { instance_type: '8H100.80S.176V', price_usd_per_hour: 18.35 };
  protected override readonly publicRoutes = ['POST /oauth2/token', 'GET /instance-types'];
  /** Access tokens, with the secret that each was given for. Clearing it expires them all. */
  readonly tokens = new Map();
  /** How a create gives its id. */
  showId = (id) => id;
  /** A sold-out order is accepted, and then shows as `no_capacity`. */
  refusesLate = false;
  /** Replaces the images of every type. */
  images: string[] | undefined;

  override credentials(account = 'main') {
    return { client_id: `client-${account.split('+')[0]}`, client_secret: this.secret(account) };
  }

  addStranger(name: string, account = 'main') {
    return this.add({ id: randomUUID(), name, account, location: 'FIN-01', volumes: [] });
  }

  override async preempt(machine) {
    await super.preempt(machine);
    const [volume] = machine.volumes;
    if (volume.on_spot_discontinue === 'delete_permanently') this.dropPart(volume);
  }

  protected override authenticate(request: Request) {
    return request.headers.get('user-agent') ? this.findAccount(this.tokens.get(bearer(request))) : undefined;
  }

  protected classify(method: string, { pathname }: URL): Op {
    if (/\/instances\b/.test(pathname)) return { POST: 'create', PUT: 'delete', GET: 'read' }[method];
    if (/ssh-keys|scripts|volumes/.test(pathname)) return 'part';
    return /-types|availability/.test(pathname) ? 'offers' : 'other';
  }

  protected refusal(status, message, code = CODES[status]) {
    return Response.json({ code, message }, { status });
  }

  protected routes(on) {
    on('POST /oauth2/token', ({ body }) => {
      if (body.grant_type !== 'client_credentials') return this.refusal(400, 'Unknown grant type');
      const account = this.findAccount(body.client_secret);
      if (!account || body.client_id !== `client-${account}`) return this.refusal(401, 'Invalid client id or secret');
      const access_token = `MARKER-token-${randomUUID()}`;
      this.tokens.set(access_token, body.client_secret);
      return Response.json({ access_token, token_type: 'Bearer', expires_in: 3600, refresh_token: 'MARKER-refresh' });
    });
    on('GET /balance', () => Response.json({ amount: 100, currency: 'usd' }));
    on('GET /instance-types', () => Response.json(this.offerRows(TYPES)));
    on('GET /instance-availability', ({ query }) => Response.json(query.is_spot === 'true' ? SPOT_STOCK : STOCK));
    on('GET /volume-types', () =>
      Response.json([
        { type: 'HDD', price: { price_per_month_per_gb: 0.05, currency: 'usd' } },
        { type: 'NVMe', price: { price_per_month_per_gb: 0.219, currency: 'usd' } },
      ]),
    );
    on('GET /images', ({ query }) =>
      Response.json(this.imagesFor(query.instance_type).map((image_type) => ({ image_type }))),
    );

    for (const [path, kind, isValid] of [
      ['/ssh-keys', 'key', (text) => PUBLIC_KEY.test(text)],
      ['/scripts', 'script', Boolean],
    ] as const) {
      on(`GET ${path}`, ({ account, query }) => {
        const all = this.accountParts(account, kind).map(({ id, name, text }) => ({ id, name, [kind]: text }));
        return kind === 'script' ? this.paged(all, query) : Response.json(all);
      });
      on(`POST ${path}`, ({ account, body }) => {
        if (!body.name || !isValid(body[kind])) return this.refusal(400, `Invalid name or ${kind}`);
        const isOverCap = kind === 'script' && this.accountParts(account, kind).length >= MOST_SCRIPTS;
        // Verda does not publish this refusal: its words are a guess.
        if (isOverCap) return this.refusal(400, 'Too many startup scripts');
        const { id } = this.addPart({ kind, id: randomUUID(), account, name: body.name, text: body[kind] });
        return new Response(this.showId(id), { status: 201 });
      });
      on(`DELETE ${path}/:id`, ({ account, id }) => {
        const part = this.part(account, kind, id);
        if (!part) return this.refusal(404, 'Not found');
        this.dropPart(part);
        return new Response(null);
      });
    }

    on('GET /volumes', ({ account }) => this.showVolumes(account, false));
    on('GET /volumes/trash', ({ account }) => this.showVolumes(account, true));
    on('DELETE /volumes/:id', ({ account, id, body }) => {
      const volume = this.part(account, 'volume', id);
      if (!volume) return this.refusal(404, 'Volume not found');
      if (this.isAttached(volume)) return this.refusal(400, 'The volume is attached');
      this.deleteVolume(volume, body.is_permanent);
      return new Response(null, { status: 202 });
    });

    on('POST /instances', ({ account, body }) => this.create(account, body));
    on('GET /instances', ({ account }) => Response.json(this.listed(account).map((machine) => this.show(machine))));
    on('GET /instances/:id', ({ account, id }) => {
      const machine = this.visible(account).find((each) => each.id === id);
      return machine ? Response.json(this.show(machine)) : this.refusal(404, 'Instance not found');
    });
    on('PUT /instances', async ({ account, body }) => {
      if (body.action !== 'delete' || !Array.isArray(body.id)) return this.refusal(400, 'Invalid action');
      const results = [];
      for (const instanceId of body.id) {
        const error = await this.discontinue(account, instanceId, body);
        results.push({ instanceId, action: 'delete', status: error ? 'error' : 'success', error });
      }
      return Response.json(results, { status: results.some((result) => result.error) ? 207 : 202 });
    });
  }

  private imagesFor(instanceType) {
    if (this.images) return this.images;
    return instanceType?.startsWith('CPU') ? PLAIN_IMAGES : [...PLAIN_IMAGES, ...GPU_IMAGES];
  }

  /** The body stays a bare array, and the counts travel in headers. */
  private paged(all, query) {
    const number = Number(query.page ?? 1);
    const askedSize = Number(query.pageSize ?? 10);
    if (askedSize > 100) return this.refusal(400, 'pageSize must be at most 100');
    const page = this.cutPage(all, askedSize, { page: number });
    if (!page) return this.refusal(500, 'Scripted fault');
    const headers = { 'x-page': `${number}`, 'x-page-size': `${page.size}`, 'x-total-count': `${all.length}` };
    return Response.json(page.items, { headers });
  }

  private part(account, kind, id) {
    return this.accountParts(account, kind).find((part) => part.id === id);
  }

  private isAttached(volume) {
    return this.live().some((machine) => machine.volumes.includes(volume));
  }

  private deleteVolume(volume, permanently) {
    if (permanently) this.dropPart(volume);
    else volume.trashed = true;
  }

  private showVolumes(account, trashed) {
    const volumes = this.accountParts(account, 'volume').filter((volume) => Boolean(volume.trashed) === trashed);
    return Response.json(volumes.map((each) => ({ id: each.id, name: each.name, status: this.volumeStatus(each) })));
  }

  private volumeStatus(volume) {
    if (volume.trashed) return 'deleted';
    return this.isAttached(volume) ? 'attached' : 'detached';
  }

  private create(account, body) {
    const { hostname: name, image, location_code: location, instance_type } = body;
    const keys = (body.ssh_key_ids ?? []).map((id) => this.part(account, 'key', id)?.text);
    const script = this.part(account, 'script', body.startup_script_id)?.text;
    if (!HOSTNAME.test(name ?? '')) return this.refusal(400, 'Invalid hostname');
    if (!body.description || !location) return this.refusal(400, 'description and location_code are required');
    if (!this.imagesFor(instance_type).includes(image)) return this.refusal(400, 'The image does not suit the type');
    if (!keys.length || keys.includes(undefined)) return this.refusal(400, 'Invalid SSH keys');
    if (body.startup_script_id && !script) return this.refusal(400, 'Invalid startup script');
    if (this.refuseCreates === 'quota') return this.refusal(403, 'Insufficient funds', 'insufficient_funds');
    const isSpot = body.is_spot === true;
    if (isSpot !== (body.contract === 'SPOT')) return this.refusal(400, 'The contract does not suit is_spot');
    if (!isSpot && body.os_volume?.on_spot_discontinue) return this.refusal(400, 'on_spot_discontinue needs spot');
    const stock = (isSpot ? SPOT_STOCK : STOCK).find((each) => each.location_code === location)?.availabilities;
    const soldOut = this.refuseCreates || !stock?.includes(instance_type);
    if (soldOut && !this.refusesLate) return this.refusal(503, 'Not enough resources');

    const volume = { kind: 'volume', id: randomUUID(), account, name: 'OS-volume', size: 50, ...body.os_volume };
    const outcome = soldOut ? { status: 'no_capacity' } : { boot: { user: 'root', authorizedKeys: keys, script } };
    const machine = this.add({
      id: randomUUID(),
      name,
      account,
      location,
      image,
      isSpot,
      volumes: [this.addPart(volume)],
      ...outcome,
    });
    return new Response(this.showId(machine.id), { status: 202 });
  }

  /** Deletes a machine, or gives the reason why not. */
  private async discontinue(account, id, { volume_ids, delete_permanently }) {
    const machine = this.visible(account).find((each) => each.id === id);
    if (!machine) return 'Invalid instance id';
    const status = this.vendorStatus(machine, STATUSES);
    if (['provisioning', 'discontinued'].includes(status)) return `Can't discontinue a ${status} instance`;
    if (this.ignoreDeletes) return undefined;
    // With no `volume_ids`, only the OS volume goes.
    const toDelete = machine.volumes.filter((volume, n) => volume_ids?.includes(volume.id) ?? n === 0);
    for (const volume of toDelete.filter((each) => this.parts.includes(each))) {
      this.deleteVolume(volume, delete_permanently && volume_ids);
    }
    await this.beginDelete(machine);
    return undefined;
  }

  private show(machine) {
    const early = machine.state === 'booting' || machine.status === 'no_capacity';
    return {
      id: machine.id,
      hostname: machine.name,
      status: this.vendorStatus(machine, STATUSES),
      location: machine.location,
      ip: early ? null : machine.host,
      os_volume_id: early ? null : (machine.volumes[0]?.id ?? null),
      volume_ids: early ? [] : machine.volumes.map((volume) => volume.id),
      jupyter_token: 'MARKER-jupyter',
    };
  }
}
