import type { Op } from './cloud';
import { bootContainer } from './container';
import { bearer, RestCloud } from './rest';

const SOUND_HOST = {
  ...{ gpu_name: 'RTX 4090', num_gpus: 1, gpu_ram: 24_564, gpu_arch: 'nvidia', cuda_max_good: 12.8 },
  ...{ cpu_arch: 'amd64', cpu_cores: 128, cpu_cores_effective: 8, cpu_ram: 524_288, disk_space: 1500.5 },
  ...{ dph_base: 0.4, min_bid: 0.2, storage_cost: 0.144, inet_up_cost: 0.004, inet_down_cost: 0.002 },
  ...{ verification: 'verified', hosting_type: 1, reliability2: 0.998, duration: 9_000_000 },
  ...{ direct_port_count: 99, inet_down: 2400.5, geolocation: 'Quebec, CA' },
  slots: 1,
};
const HOSTS = [
  { machine_id: 101, slots: 16 },
  {
    ...{ machine_id: 102, gpu_name: 'H100 SXM', num_gpus: 8, gpu_ram: 81_559, cpu_cores_effective: 128 },
    ...{ dph_base: 16, min_bid: 9, geolocation: ', US' },
  },
  // In somebody's home; in a home and untested; and a data centre's that has failed its tests.
  { machine_id: 201, dph_base: 0.25, hosting_type: 0 },
  { machine_id: 202, dph_base: 0.15, hosting_type: 0, verification: 'unverified', geolocation: null, cpu_cores: null },
  { machine_id: 203, dph_base: 0.2, verification: 'deverified' },
];
const OPERATORS = {
  eq: (value, wanted) => value === wanted,
  gt: (value, wanted) => value > wanted,
  gte: (value, wanted) => value >= wanted,
  lte: (value, wanted) => value <= wanted,
  in: (value, wanted) => wanted.includes(value),
};
const STATUSES = { booting: 'loading', running: 'running', stopped: 'exited' };

let lastId = 7_000_000;

export class FakeVast extends RestCloud {
  readonly provider = 'vast';
  readonly basePath = '/api';
  // With 100 GB of disk.
  readonly offer = { instance_type: 'RTX_4090_x1_host101', region: 'CA', gpu: 'RTX4090', price_usd_per_hour: 0.42 };
  readonly bigOffer = { instance_type: 'H100_SXM_x8_host102', price_usd_per_hour: 16.02 };
  protected override readonly publicRoutes = ['POST /v0/bundles/'];

  readonly hosts = HOSTS.map((host) => ({ ...SOUND_HOST, ...host }));
  /** A search gives every free slot, whatever it asks for. */
  ignoresConditions = false;
  /** An order is answered with `success` false, and makes a stopped machine all the same. */
  refusesButRents = false;
  /** The two ways in which Vast.ai says that a slot is taken. */
  takenStatus: 404 | 410 = 410;
  /** The list answers as a retired path does: with HTTP 200 and no machines. */
  isListRetired = false;

  override settings() {
    return {};
  }

  addHost(fields) {
    this.hosts.push({ ...SOUND_HOST, ...fields });
  }

  addStranger(name: string, account = 'main') {
    return this.add({ id: String(++lastId), name, account, order: { image: 'ubuntu', env: { '-p 22:22': '1' } } });
  }

  /** A higher bid only stops a machine. */
  override async preempt(machine) {
    if (!machine.isSpot) throw new Error(`${machine.name} was not ordered as spot.`);
    await this.powerOff(machine);
  }

  /** A container's own key is good for deleting that container. */
  protected override authenticate(request: Request) {
    const own = this.live().find(({ id }) => bearer(request) === `key-of-${id}`);
    const deletesItself = own && request.method === 'DELETE' && request.url.endsWith(`/${own.id}/`);
    return deletesItself ? own.account : super.authenticate(request);
  }

  protected classify(method: string, { pathname }: URL): Op {
    if (pathname.includes('/bundles')) return 'offers';
    return { PUT: 'create', DELETE: 'delete', GET: 'read' }[method] ?? 'other';
  }

  protected refusal(status, msg, error = status === 400 ? 'invalid_args' : undefined) {
    return Response.json({ success: false, error, msg }, { status });
  }

  protected routes(on) {
    on('POST /v0/bundles/', ({ body }) => Response.json({ offers: this.offerRows(this.search(body)) }));
    on('PUT /v0/asks/:id/', ({ account, id, body }) => this.create(account, Number(id), body));
    on('GET /v1/instances/', ({ account, query }) => this.list(account, query));
    on('GET /v0/instances/:id/', ({ account, id }) => {
      const machine = this.listed(account).find((each) => each.id === id);
      return Response.json({ instances: machine ? this.describeInstance(machine) : null });
    });
    on('DELETE /v0/instances/:id/', async ({ account, id }) => {
      const machine = this.listed(account).find((each) => each.id === id);
      if (!machine) return this.refusal(404, 'Instance not found', 'no_such_instance');
      await this.beginDelete(machine);
      return Response.json({ success: true });
    });
  }

  private freeSlots() {
    const all = this.hosts.flatMap(({ slots, ...host }) =>
      Array.from({ length: slots }, (_, n) => ({
        ...host,
        id: host.machine_id * 100 + n,
        rentable: true,
        rented: false,
      })),
    );
    return all.filter(({ id }) => !this.live().some((machine) => machine.slot === id));
  }

  private search({ type, order, limit = 64, ...conditions }) {
    const meetsConditions = (slot) => {
      const derived = { verified: slot.verification === 'verified', datacenter: slot.hosting_type === 1 };
      const fields = { ...slot, ...derived, reliability: slot.reliability2 };
      return Object.entries(conditions).every(([name, tests]) =>
        Object.entries(tests).every(([operator, wanted]) => OPERATORS[operator](fields[name], wanted)),
      );
    };
    const found = this.freeSlots().filter((slot) => this.ignoresConditions || meetsConditions(slot));
    const priced = found.map((slot) => (type === 'bid' ? { ...slot, dph_base: slot.min_bid } : slot));
    return priced.sort((a, b) => a.dph_base - b.dph_base).slice(0, limit);
  }

  private list(account, query) {
    if (this.isListRetired)
      return Response.json({ success: false, error: 'deprecated_endpoint', instances: [], next_token: null });
    const all = this.listed(account);
    const rest = all.filter(({ id }) => Number(id) > Number(query.after_token ?? 0));
    const page = this.cutPage(all, 25, { offset: all.length - rest.length });
    if (!page) return this.refusal(500, 'Internal error');
    const columns = query.select_cols && JSON.parse(query.select_cols);
    const select = (row) => (columns ? Object.fromEntries(columns.map((name) => [name, row[name] ?? null])) : row);
    return Response.json({
      success: true,
      instances_found: page.items.length,
      total_instances: all.length,
      next_token: page.hasMore ? page.items.at(-1).id : null,
      instances: page.items.map((machine) => select(this.describeInstance(machine))),
    });
  }

  private describeInstance(machine) {
    const { image, onstart, args, env } = machine.order;
    const hasPort = machine.state === 'running' && env['-p 22:22'];
    const intended = machine.state === 'stopped' || machine.neverRan ? 'stopped' : 'running';
    return {
      id: Number(machine.id),
      label: machine.name,
      actual_status: machine.neverRan ? null : this.vendorStatus(machine, STATUSES),
      ...{ intended_status: intended, cur_state: intended, next_state: intended, status_msg: machine.message ?? null },
      ...{ image_uuid: image, onstart, image_args: args, extra_env: Object.entries(env), jupyter_token: 'MARKER' },
      ...{ ssh_host: 'proxy.invalid', ssh_port: 10_600, public_ipaddr: `${machine.host}\n` },
      is_bid: Boolean(machine.isSpot),
      ports: hasPort ? { '22/tcp': [{ HostIp: '0.0.0.0', HostPort: String(machine.port) }] } : undefined,
    };
  }

  private create(account, slotId, order) {
    const slot = this.freeSlots().find(({ id }) => id === slotId);
    if (!slot || this.refuseCreates === 'no_capacity') {
      const message = `error 404/3603: no_such_ask Instance type by id ${slotId} is not available.`;
      return this.refusal(this.takenStatus, message, this.takenStatus === 410 ? 'no_such_ask' : 'invalid_args');
    }
    if (this.refuseCreates === 'quota') return this.refusal(400, 'Your account lacks credit; see the billing page.');
    const { image, disk, env = {}, onstart = '', args = [] } = order;
    const fitsLimits = [onstart, ...args].join(' ').length <= 4048 && JSON.stringify(env).length <= 32_000;
    const hasGoodVariables =
      typeof env === 'object' &&
      Object.entries(env)
        .flat()
        .every((text) => String(text).length <= 256);
    const hasGoodDisk = disk >= 8 && disk <= slot.disk_space;
    if (!image || !fitsLimits || !hasGoodVariables || !hasGoodDisk) return this.refusal(400, 'Invalid args');

    const isSpot = order.price !== undefined;
    const neverRan = this.refusesButRents || order.price < slot.min_bid;
    const id = String(++lastId);
    const variables = Object.entries(env).filter(([name]) => !name.startsWith('-p '));
    const containerEnv = {
      ...Object.fromEntries(variables),
      CONTAINER_ID: id,
      CONTAINER_API_KEY: `key-of-${id}`,
      CUDA_VERSION: '12.8.1',
    };
    const boot = order.runtype === 'args' && !neverRan ? bootContainer([onstart, ...args], containerEnv) : undefined;
    const machine = this.add({
      id,
      name: order.label,
      account,
      slot: slotId,
      order,
      boot,
      neverRan,
      isSpot,
    });
    return Response.json({ success: !neverRan, new_contract: Number(machine.id) });
  }
}
