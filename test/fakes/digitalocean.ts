import { createHash } from 'node:crypto';
import type { Op } from './cloud';
import { PUBLIC_KEY, RestCloud, scriptInUserData } from './rest';

const size = (slug, price_hourly, regions, model = undefined, count = 0, vramGb = 0) => ({
  slug,
  description: slug,
  memory: model ? 245_760 * count : 4096,
  vcpus: model ? 20 * count : 2,
  disk: model ? 720 : 80,
  transfer: 15,
  price_monthly: price_hourly * 744,
  price_hourly,
  regions,
  available: true,
  gpu_info: model && { count, model, vram: { amount: vramGb, unit: 'gib' } },
});
const SIZES = [
  size('s-2vcpu-4gb', 0.03571, ['nyc2', 'tor1']),
  size('gpu-h100x1-80gb', 3.39, ['nyc2', 'tor1'], 'nvidia_h100', 1, 80),
  size('gpu-h100x8-640gb', 23.92, ['tor1'], 'nvidia_h100', 8, 640),
  size('gpu-mi300x1-192gb', 1.99, ['atl1'], 'amd_mi300x', 1, 192),
  size('gpu-6000adax1-48gb', 1.57, [], 'nvidia_rtx6000_ada', 1, 48),
  size('gpu-mi350x1-288gb-spot', 1.2, ['atl1'], 'amd_mi350x', 1, 288),
  size('gpu-h200x8-1128gb-contracted', 19.5, ['nyc2'], 'nvidia_h200', 8, 1128),
];
const IMAGES = ['ubuntu-24-04-x64', 'gpu-h100x1-base', 'gpu-h100x8-base', 'gpu-amd-base'];
const STATUSES = { booting: 'new', running: 'active', stopped: 'off' };
const IDS = {
  400: 'bad_request',
  401: 'unauthorized',
  404: 'not_found',
  422: 'unprocessable_entity',
  500: 'server_error',
};
const NOT_FOUND = 'The resource you requested could not be found.';

let nextId = 3_000_000;
const showKey = ({ id, name, public_key, fingerprint }) => ({ id, name, public_key, fingerprint });

export class FakeDigitalOcean extends RestCloud {
  readonly provider = 'digitalocean';
  readonly basePath = '/v2';
  readonly offer = { instance_type: 'gpu-h100x1-80gb', region: 'tor1', gpu: 'H100', price_usd_per_hour: 3.39 };
  readonly bigOffer = { instance_type: 'gpu-h100x8-640gb', price_usd_per_hour: 23.92 };
  accountStatus = 'active';
  /** A new key is unknown to this many creates, as it is for some seconds at DigitalOcean. */
  createsBeforeKeyIsKnown = 0;

  addStranger(name: string, account = 'main') {
    return this.add({ id: String(nextId++), name, account, size: SIZES[1], region: 'tor1' });
  }

  protected classify(method: string, { pathname }: URL): Op {
    if (pathname.includes('/droplets')) return { POST: 'create', DELETE: 'delete', GET: 'read' }[method];
    if (pathname.includes('/keys')) return 'part';
    return pathname.endsWith('/sizes') ? 'offers' : 'other';
  }

  protected refusal(status, message) {
    return Response.json({ id: IDS[status], message }, { status });
  }

  protected routes(on) {
    on('GET /account', ({ account }) =>
      Response.json({
        account: {
          uuid: account,
          email: `${account}@example.com`,
          email_verified: true,
          droplet_limit: 25,
          floating_ip_limit: 5,
          status: this.accountStatus,
          status_message: '',
        },
      }),
    );
    on('GET /sizes', ({ query }) => this.paged('sizes', this.offerRows(SIZES), query));

    on('GET /account/keys', ({ account, query }) =>
      this.paged('ssh_keys', this.accountParts(account, 'key').map(showKey), query),
    );
    on('POST /account/keys', ({ account, body: { name, public_key } }) => {
      if (!name || !PUBLIC_KEY.test(public_key)) return this.refusal(422, 'Key invalid type');
      const digest = createHash('md5').update(public_key.split(' ')[1], 'base64').digest('hex');
      const fingerprint = digest.match(/../g).join(':');
      if (this.key(account, fingerprint)) return this.refusal(422, 'SSH Key is already in use on your account');
      const key = this.addPart({ kind: 'key', id: nextId++, account, name, public_key, fingerprint });
      key.createsToRefuse = this.createsBeforeKeyIsKnown;
      return Response.json({ ssh_key: showKey(key) }, { status: 201 });
    });
    on('GET /account/keys/:id', ({ account, id }) => {
      const key = this.key(account, id);
      return key ? Response.json({ ssh_key: showKey(key) }) : this.refusal(404, NOT_FOUND);
    });
    on('DELETE /account/keys/:id', ({ account, id }) => {
      const key = this.key(account, id);
      if (!key) return this.refusal(404, NOT_FOUND);
      this.dropPart(key);
      return new Response(null, { status: 204 });
    });

    on('POST /droplets', ({ account, body }) => this.create(account, body));
    on('GET /droplets', ({ account, query }) => {
      if (query.tag_name && (query.type || query.name)) return this.refusal(400, 'tag_name cannot be combined');
      const all = this.listed(account).filter((machine) => Boolean(machine.size.gpu_info) === (query.type === 'gpus'));
      const shown = all.map((machine) => this.show(machine));
      return this.paged('droplets', shown, query);
    });
    on('GET /droplets/:id', ({ account, id }) => {
      const machine = this.listed(account).find((each) => each.id === id);
      return machine ? Response.json({ droplet: this.show(machine) }) : this.refusal(404, NOT_FOUND);
    });
    on('DELETE /droplets/:id', async ({ account, id }) => {
      const machine = this.listed(account).find((each) => each.id === id);
      if (!machine) return this.refusal(404, NOT_FOUND);
      if (machine.state === 'booting') return this.refusal(422, 'Droplet already has a pending event.');
      await this.beginDelete(machine);
      return new Response(null, { status: 204 });
    });
  }

  private key(account, idOrFingerprint) {
    return this.accountParts(account, 'key').find((key) =>
      [String(key.id), key.fingerprint].includes(`${idOrFingerprint}`),
    );
  }

  private keyForCreate(account, id) {
    const key = this.key(account, id);
    if (!key?.createsToRefuse) return key?.public_key;
    key.createsToRefuse--;
    return undefined;
  }

  private paged(field, all, query) {
    const number = Number(query.page ?? 1);
    const page = this.cutPage(all, Math.min(Number(query.per_page ?? 20), 200), { page: number });
    if (!page) return this.refusal(500, 'Scripted fault');
    const next = `${this.url}/v2/${field}?${new URLSearchParams({ ...query, page: String(number + 1) })}`;
    const links = page.hasMore ? { pages: { next } } : {};
    return Response.json({ [field]: page.items, links, meta: { total: all.length } });
  }

  private create(account, { name, region, image, tags = [], ssh_keys = [], user_data, size: slug }) {
    const size = SIZES.find((each) => each.slug === slug);
    const keys = ssh_keys.map((id) => this.keyForCreate(account, id));
    if (!/^[a-zA-Z0-9.-]{0,254}[a-zA-Z0-9]$/.test(name ?? '')) return this.refusal(422, 'Name is not a host name');
    if (!size || !IMAGES.includes(image)) return this.refusal(422, 'You specified an invalid size or image');
    if (size.gpu_info && !keys.length) return this.refusal(422, 'An SSH key is required');
    if (keys.includes(undefined)) {
      return this.refusal(422, `${ssh_keys.join(', ')} are invalid key identifiers for Droplet creation.`);
    }
    if (user_data?.length > 65_536) return this.refusal(422, 'User data is too large');
    if (this.refuseCreates === 'quota') return this.refusal(422, 'creating this droplet will exceed your GPU limit');
    if (this.refuseCreates || !size.regions.includes(region)) {
      return this.refusal(422, 'Size is not available in this region.');
    }
    for (const tag of tags) this.addPart({ kind: 'tag', id: tag, account, name: tag });
    const boot = { user: 'root', authorizedKeys: keys, script: scriptInUserData(user_data) };
    const machine = this.add({ id: String(nextId++), name, account, size, region, image, boot });
    const droplet = { ...this.show(machine), status: 'new', networks: { v4: [], v6: [] } };
    return Response.json({ droplet, links: { actions: [{ id: nextId++, rel: 'create' }] } }, { status: 202 });
  }

  private show(machine) {
    const { size } = machine;
    const v4 = [
      { type: 'private', ip_address: '127.0.0.2' },
      { type: 'public', ip_address: machine.host },
    ];
    return {
      id: Number(machine.id),
      name: machine.name,
      status: this.vendorStatus(machine, STATUSES),
      locked: machine.state === 'booting',
      networks: { v4: machine.state === 'booting' ? [] : v4, v6: [] },
      memory: size.memory,
      vcpus: size.vcpus,
      disk: size.disk,
      size,
      size_slug: size.slug,
      image: { slug: machine.image ?? null },
      region: { name: machine.region, slug: machine.region, features: [], available: true, sizes: [] },
      created_at: '2026-01-01T00:00:00Z',
      next_backup_window: null,
      features: [],
      backup_ids: [],
      snapshot_ids: [],
      volume_ids: [],
      tags: [],
    };
  }
}
