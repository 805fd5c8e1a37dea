import type { Op } from './cloud';
import { PUBLIC_KEY, RestCloud, scriptInUserData } from './rest';

const ENVIRONMENTS = [
  { id: 1, name: 'default-CANADA-1-old', region: 'US-1' },
  { id: 2, name: 'default-NORWAY-1', region: 'NORWAY-1' },
  { id: 3, name: 'default-CANADA-1', region: 'CANADA-1' },
];
const B300_FLAVOR = 'n3-B300-SXM6x8';
const B300_IMAGE = 'Ubuntu Server 24.04 LTS R595 CUDA 13.2 with Docker';
const OLD_DRIVER_IMAGE = 'Ubuntu Server 22.04 LTS R535 CUDA 12.2';
const onlyImage = (image_name) => ({
  has_image_restrictions: true,
  restriction_type: 'hard',
  compatible_images: [{ image_name }],
});
const flavor = (name, gpu, gpu_count, rest = {}) => ({
  name,
  region_name: 'CANADA-1',
  cpu: gpu ? 28 * gpu_count : 4,
  ram: gpu ? 120 * gpu_count : 4,
  disk: 100,
  ephemeral: gpu ? 750 : 0,
  gpu,
  gpu_count,
  stock_available: true,
  image_restrictions: '{}' as string | ReturnType<typeof onlyImage>,
  ...rest,
});
const FLAVORS = [
  flavor('n3-A100x1', 'A100-80G-PCIe', 1),
  flavor('n3-A100x1-spot', 'A100-80G-PCIe-spot', 1),
  flavor('n3-H100-SXM5x8', 'H100-80G-SXM5', 8),
  flavor('n3-L40x1', 'L40', 1, { stock_available: false }),
  flavor('n3-B200x1', 'B200-SXM', 1),
  flavor(B300_FLAVOR, 'B300-SXM', 8, { image_restrictions: onlyImage(B300_IMAGE) }),
  // Which other flavors are tied to an image is not known. This one stands for them.
  flavor('n3-RTX-A6000x1', 'RTX-A6000', 1, { image_restrictions: onlyImage(OLD_DRIVER_IMAGE) }),
  flavor('n1-cpu-small', '', 0),
  flavor('n3-RTX-A4000x1', 'RTX-A4000', 1, { region_name: 'NORWAY-1' }),
];
const PRICEBOOK = Object.entries({
  'A100-80G-PCIe': '1.350000000',
  'A100-80G-PCIe-spot': 1.08,
  'H100-80G-SXM5': 2.4,
  L40: '1.000000000',
  'RTX-A6000': '0E-9',
  'RTX-A4000': 0.15,
  PublicIP: '0.006700000',
  vCPU: '0E-9',
  'vCPU (cpu-only-flavors)': 0.02,
  'RAM (cpu-only-flavors)': 0.0015,
  'hypervisor-local-storage (cpu-only-flavors)': 0.0001,
}).map(([name, value]) => ({ name, value, original_value: Number(value), discount_applied: false }));
const IMAGES = [
  { name: OLD_DRIVER_IMAGE },
  { name: 'Ubuntu Server 24.04 LTS R570 CUDA 12.8 with Docker' },
  {
    name: B300_IMAGE,
    flavor_restrictions: {
      has_flavor_restrictions: true,
      restriction_type: 'hard',
      compatible_flavors: [{ flavor_name: B300_FLAVOR }],
    },
  },
  { name: 'Ubuntu Server 26.04 LTS R595 CUDA 13.2 with Docker' },
  { name: 'Ubuntu Server 26.04 LTS' },
  { name: 'Ubuntu Server 24.04 LTS' },
  { name: 'Ubuntu Server 22.04 LTS' },
  { name: 'Windows Server 2022' },
];
const STATUSES = { booting: 'BUILD', running: 'ACTIVE', stopped: 'SHUTOFF', deleting: 'DELETING' };
const REASONS = { 400: 'bad_request', 401: 'unauthorized', 404: 'not_found', 409: 'already_exist' };

let nextId = 1000;
const ok = (payload = {}) => Response.json({ status: true, message: 'Success', ...payload });
const showKey = ({ id, name, public_key, environment }) => ({ id, name, public_key, environment, fingerprint: '00' });

function areCompatible(flavor, image) {
  const allowedImages = flavor.image_restrictions.compatible_images;
  const allowedFlavors = image.flavor_restrictions?.compatible_flavors;
  const flavorTakesImage = !allowedImages || allowedImages.some((each) => each.image_name === image.name);
  const imageTakesFlavor = !allowedFlavors || allowedFlavors.some((each) => each.flavor_name === flavor.name);
  return flavorTakesImage && imageTakesFlavor;
}

export class FakeHyperstack extends RestCloud {
  readonly provider = 'hyperstack';
  readonly basePath = '/v1';
  readonly offer = { instance_type: 'n3-A100x1', region: 'CANADA-1', gpu: 'A100', price_usd_per_hour: 1.3567 };
  readonly bigOffer = { instance_type: 'n3-H100-SXM5x8', price_usd_per_hour: 19.2067 };

  addStranger(name: string, account = 'main') {
    return this.add({ id: String(nextId++), name, account, environment: ENVIRONMENTS[2], floating: true });
  }

  protected override authenticate(request: Request) {
    return this.findAccount(request.headers.get('api_key'));
  }

  protected classify(method: string, { pathname }: URL): Op {
    if (pathname.includes('/virtual-machines')) return { POST: 'create', DELETE: 'delete', GET: 'read' }[method];
    if (pathname.includes('/keypair')) return 'part';
    return /flavors|pricebook/.test(pathname) ? 'offers' : 'other';
  }

  protected refusal(status, message) {
    return Response.json({ status: false, message, error_reason: REASONS[status] }, { status });
  }

  protected routes(on) {
    on('GET /core/environments', ({ query }) => this.paged('environments', ENVIRONMENTS, query));
    on('GET /core/flavors', ({ query }) => {
      const flavors = FLAVORS.filter((each) => !query.region || each.region_name === query.region);
      return ok({
        data: this.offerRows(flavors).map((each) => ({
          gpu: each.gpu,
          region_name: each.region_name,
          flavors: [each],
        })),
      });
    });
    on('GET /pricebook', () => Response.json(PRICEBOOK));
    on('GET /core/images', ({ query }) =>
      ok({ images: [{ region_name: query.region, type: 'Ubuntu', images: IMAGES }] }),
    );

    on('GET /core/keypairs', ({ account, query }) =>
      this.paged('keypairs', this.accountParts(account, 'key').map(showKey), query),
    );
    on('POST /core/keypairs', ({ account, body: { name, environment_name, public_key } }) => {
      const environment = ENVIRONMENTS.find((each) => each.name === environment_name);
      if (!name || name.length > 50 || !PUBLIC_KEY.test(public_key)) return this.refusal(400, 'Invalid key pair');
      if (!environment) return this.refusal(404, 'Environment not found');
      if (this.keyIn(account, environment, name)) return this.refusal(409, `${name} already exists`);
      const key = this.addPart({ kind: 'key', id: nextId++, account, name, environment, public_key });
      return ok({ keypair: showKey(key) });
    });
    on('DELETE /core/keypair/:id', ({ account, id }) => {
      const key = this.accountParts(account, 'key').find((each) => String(each.id) === id);
      if (!key) return this.refusal(404, 'Key pair not found');
      this.dropPart(key);
      return ok();
    });

    on('POST /core/virtual-machines', ({ account, body }) => this.create(account, body));
    on('GET /core/virtual-machines', ({ account, query }) => {
      const all = this.listed(account).filter((machine) => machine.environment.name.includes(query.environment ?? ''));
      const shown = all.map((machine) => this.show(machine));
      return this.paged('instances', shown, query);
    });
    on('GET /core/virtual-machines/:id', ({ account, id }) => {
      const machine = this.listed(account).find((each) => each.id === id);
      return machine ? ok({ instance: this.show(machine) }) : this.refusal(404, 'Virtual machine not found');
    });
    on('DELETE /core/virtual-machines/:id', async ({ account, id }) => {
      const machine = this.listed(account).find((each) => each.id === id);
      if (!machine) return this.refusal(404, 'Virtual machine not found');
      if (machine.state === 'booting') return this.refusal(400, 'The virtual machine is being created');
      await this.beginDelete(machine);
      return ok();
    });
  }

  private keyIn(account, environment, name) {
    return this.accountParts(account, 'key').find((key) => key.environment === environment && key.name === name);
  }

  private paged(field, things, query) {
    const all = things.filter((thing) => thing.name.includes(query.search ?? ''));
    const number = Number(query.page ?? 1);
    const page = this.cutPage(all, Number(query.pageSize ?? 10), { page: number });
    if (!page) return this.refusal(500, 'Scripted fault');
    return ok({ [field]: page.items, page: number, page_size: page.size, count: all.length });
  }

  private create(account, body) {
    const { name, image_name: image } = body;
    if (!name || name.length > 50 || body.count !== 1) return this.refusal(400, 'Invalid name or count');
    const environment = ENVIRONMENTS.find((each) => each.name === body.environment_name);
    const flavor = FLAVORS.find((each) => each.name === body.flavor_name && each.region_name === environment?.region);
    const key = this.keyIn(account, environment, body.key_name);
    const listedImage = IMAGES.find((each) => each.name === image);
    if (!flavor || !key || !listedImage) return this.refusal(404, 'Flavor, key pair or image not found');
    if (!areCompatible(flavor, listedImage)) {
      const message = `${image} is not compatible with ${flavor.name}`;
      return Response.json({ status: false, message, error_reason: 'compatibility_blocked' }, { status: 400 });
    }
    if (this.live().some((each) => each.account === account && each.name === name)) {
      return this.refusal(409, `${name} already exists`);
    }
    if (this.refuseCreates === 'quota') return this.refusal(400, 'Insufficient balance to create the instance');
    if (this.refuseCreates || !flavor.stock_available) return this.refusal(400, `Not Enough Stock of ${flavor.gpu}`);

    const id = String(nextId++);
    if (body.create_bootable_volume) this.addPart({ kind: 'volume', id: nextId++, account, name });
    // Without a rule for it, nothing reaches sshd.
    const isSshOpen = body.security_rules?.some(
      (rule) =>
        `${rule.direction} ${rule.protocol} ${rule.ethertype}` === 'ingress tcp IPv4' &&
        rule.port_range_min <= this.sshPort &&
        rule.port_range_max >= this.sshPort,
    );
    const boot = isSshOpen && {
      user: 'ubuntu',
      authorizedKeys: [key.public_key],
      script: scriptInUserData(body.user_data),
    };
    const machine = this.add({ id, name, account, environment, image, boot, floating: body.assign_floating_ip });
    return ok({ instances: [{ ...this.show(machine), status: 'CREATING', floating_ip: null }] });
  }

  private show(machine) {
    return {
      id: Number(machine.id),
      name: machine.name,
      status: this.vendorStatus(machine, STATUSES),
      floating_ip: machine.floating && machine.state !== 'booting' ? machine.host : null,
      environment: machine.environment,
      labels: [],
      volume_attachments: [],
      locked: false,
    };
  }
}
