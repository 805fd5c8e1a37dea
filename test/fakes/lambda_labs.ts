import { randomBytes } from 'node:crypto';
import type { Op } from './cloud';
import { PUBLIC_KEY, RestCloud, scriptInUserData } from './rest';

const type = (name, gpu_description, gpus, price_cents_per_hour, regions) => ({
  instance_type: {
    name,
    description: `${gpus}x ${gpu_description}`,
    gpu_description,
    price_cents_per_hour,
    specs: { vcpus: 26 * (gpus || 1), memory_gib: 200 * (gpus || 1), storage_gib: 1400, gpus },
  },
  regions_with_capacity_available: regions.map((region) => ({ name: region, description: region })),
});
const TYPES = [
  type('gpu_1x_a10', 'A10 (24 GB PCIe)', 1, 75, ['us-east-1', 'us-west-1']),
  type('gpu_8x_h100_sxm5', 'H100 (80 GB SXM5)', 8, 2392, ['us-east-1']),
  type('gpu_1x_a100_sxm4', 'A100 (40 GB SXM4)', 1, 129, []),
  type('cpu_4x_general', 'N/A', 0, 20, ['us-east-1']),
];
const STATUSES = {
  booting: 'booting',
  running: 'active',
  stopped: 'unhealthy',
  deleting: 'terminating',
  deleted: 'terminated',
};
const ACTIONS = ['migrate', 'rebuild', 'restart', 'cold_reboot', 'terminate'];

const newId = () => randomBytes(16).toString('hex');
const ok = (data, rest = {}) => Response.json({ data, ...rest });
const error = (status, code, message) =>
  Response.json({ error: { code, message, suggestion: 'See the documentation.' } }, { status });
const invalid = (message) => error(400, 'global/invalid-parameters', message);
const missing = () => error(404, 'global/object-does-not-exist', 'Specified object does not exist.');
const showKey = ({ id, name, public_key }) => ({ id, name, public_key });

export class FakeLambda extends RestCloud {
  readonly provider = 'lambda_labs';
  readonly basePath = '/api/v1';
  readonly offer = { instance_type: 'gpu_1x_a10', region: 'us-east-1', gpu: 'A10', price_usd_per_hour: 0.75 };
  readonly bigOffer = { instance_type: 'gpu_8x_h100_sxm5', price_usd_per_hour: 23.92 };
  /** Version 1.10 of the API does not page. A later one is said to. */
  paging = false;
  /** Every get of one machine answers as if the path were unknown. */
  getsMisrouted = false;

  /** A launch that follows the last one sooner than this is turned away. At Lambda it is 12 seconds. */
  launchIntervalMs = 0;

  private lastLaunchAt = 0;
  private types = TYPES;

  /** Adds a type with no GPU, until the next `reset`. */
  sell(name: string, centsPerHour: number) {
    this.types = [...this.types, type(name, 'N/A', 0, centsPerHour, ['us-east-1'])];
  }

  override reset() {
    this.types = TYPES;
    return super.reset();
  }

  addStranger(name: string, account = 'main') {
    return this.add({ id: newId(), name, account, type: TYPES[0], region: 'us-east-1', keyName: 'laptop' });
  }

  protected classify(method: string, { pathname }: URL): Op {
    if (pathname.endsWith('/launch')) return 'create';
    if (pathname.endsWith('/terminate')) return 'delete';
    if (pathname.endsWith('/instance-types')) return 'offers';
    if (pathname.includes('/ssh-keys')) return 'part';
    return method === 'GET' && pathname.includes('/instances') ? 'read' : 'other';
  }

  protected refusal(status, message) {
    const codes = { 400: 'global/invalid-parameters', 401: 'global/invalid-api-key', 500: 'global/internal-error' };
    return error(status, codes[status], message);
  }

  protected override unknownPath() {
    return error(404, 'global/not-found', 'Not found.');
  }

  protected routes(on) {
    on('GET /instance-types', () => {
      const entries = this.offerRows(this.types).map((row) => [row.instance_type?.name ?? row.name, row]);
      return ok(Object.fromEntries(entries));
    });

    on('GET /ssh-keys', ({ account }) => ok(this.accountParts(account, 'key').map(showKey)));
    on('POST /ssh-keys', ({ account, body: { name, public_key } }) => {
      if (!name || name.length > 64 || !PUBLIC_KEY.test(public_key)) return invalid('Invalid name or public key.');
      if (this.accountParts(account, 'key').some((key) => key.name === name)) return invalid('Name must be unique.');
      return ok(showKey(this.addPart({ kind: 'key', id: newId(), account, name, public_key })));
    });
    on('DELETE /ssh-keys/:id', ({ account, id }) => {
      const key = this.accountParts(account, 'key').find((each) => each.id === id);
      if (!key) return missing();
      if (this.live().some((machine) => machine.keyName === key.name)) return invalid('The key is in use.');
      this.dropPart(key);
      return ok({});
    });

    on('POST /instance-operations/launch', ({ account, body }) => this.launch(account, body));
    on('GET /instances', ({ account, query }) => {
      const all = this.listed(account).map((machine) => this.show(machine));
      if (!this.paging) return ok(all);
      const offset = Number(query.page_token ?? 0);
      const page = this.cutPage(all, 100, { offset });
      if (!page) return this.refusal(500, 'Scripted fault');
      return ok(page.items, { page_token: page.hasMore ? String(offset + page.size) : null });
    });
    on('GET /instances/:id', ({ account, id }) => {
      if (this.getsMisrouted) return this.unknownPath();
      const machine = this.visible(account).find((each) => each.id === id);
      return machine ? ok(this.show(machine)) : missing();
    });
    on('POST /instance-operations/terminate', async ({ account, body }) => {
      if (!Array.isArray(body.instance_ids)) return invalid('instance_ids is required.');
      const machines = body.instance_ids.map((id) => this.visible(account).find((each) => each.id === id));
      if (machines.includes(undefined)) return missing();
      for (const machine of machines) await this.beginDelete(machine);
      return ok({ terminated_instances: machines.map((each) => ({ ...this.show(each), status: 'terminating' })) });
    });
  }

  private launch(account, { name, region_name: region, instance_type_name, ssh_key_names, user_data }) {
    if (!region || !instance_type_name || ssh_key_names?.length !== 1 || name?.length > 64) {
      return invalid('Invalid request data.');
    }
    const isTooSoon = Date.now() - this.lastLaunchAt < this.launchIntervalMs;
    if (isTooSoon) return error(429, 'global/rate-limited', 'Too many launches.');
    this.lastLaunchAt = Date.now();

    const type = this.types.find((each) => each.instance_type.name === instance_type_name);
    const key = this.accountParts(account, 'key').find((each) => each.name === ssh_key_names[0]);
    if (!type || !key) return missing();
    if (this.refuseCreates === 'quota') return error(400, 'global/quota-exceeded', 'Quota exceeded.');
    if (this.refuseCreates || !type.regions_with_capacity_available.some((each) => each.name === region)) {
      return error(400, 'instance-operations/launch/insufficient-capacity', 'Not enough capacity.');
    }
    const boot = { user: 'ubuntu', authorizedKeys: [key.public_key], script: scriptInUserData(user_data) };
    return ok({ instance_ids: [this.add({ id: newId(), name, account, type, region, keyName: key.name, boot }).id] });
  }

  private show(machine) {
    return {
      id: machine.id,
      name: machine.name,
      status: this.vendorStatus(machine, STATUSES),
      ...(machine.state === 'running' && { ip: machine.host, jupyter_token: 'MARKER-jupyter' }),
      ssh_key_names: [machine.keyName],
      file_system_names: [],
      region: { name: machine.region, description: machine.region },
      instance_type: machine.type.instance_type,
      actions: Object.fromEntries(ACTIONS.map((action) => [action, { available: true }])),
    };
  }
}
