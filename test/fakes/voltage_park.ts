import { randomUUID } from 'node:crypto';
import type { Op } from './cloud';
import { PUBLIC_KEY, RestCloud, scriptInCloudInit } from './rest';

const uuid = (n) => `00000000-0000-4000-8000-${String(n).padStart(12, '0')}`;
const preset = (n, count, operating_system, compute_rate_hourly, available_vms) => ({
  id: uuid(n),
  resources: { vcpu_count: 12 * count, ram_gb: 120 * count, storage_gb: 500, gpus: { 'h100-sxm5-80gb': { count } } },
  operating_system,
  compute_rate_hourly,
  storage_rate_hourly: '0.050000',
  available_vms,
});
const LOCATIONS = [
  [preset(1, 1, 'TensorML 24 PyTorch', '1.890000', 0), preset(2, 1, 'Ubuntu 22.04 LTS', '1.890000', 3)],
  [preset(3, 2, 'Windows 10', '3.980000', 3), preset(4, 4, 'Ubuntu 24.04 LTS', '7.960000', 0)],
  [preset(1, 1, 'TensorML 24 PyTorch', '1.990000', 5), preset(8, 8, 'Ubuntu 24.04 LTS', '15.920000', 1)],
];
// No "starting" status is known.
const STATUSES = { booting: 'Running', running: 'Running', stopped: 'Stopped' };

export class FakeVoltagePark extends RestCloud {
  readonly provider = 'voltage_park';
  readonly basePath = '/api/v1';
  readonly offer = { instance_type: uuid(1), region: null, gpu: 'H100', price_usd_per_hour: 2.04 };
  readonly bigOffer = { instance_type: uuid(8), price_usd_per_hour: 15.97 };
  protected override readonly publicRoutes = ['GET /virtual-machines/instant/locations'];
  /** False gives each machine an address of its own, with no forwarded port. */
  forwardsPorts = true;
  /** Shown after the usual locations, just as a test gives them. */
  extraLocations = [];
  /** A refusal for capacity shows in the stock only afterwards, as when somebody else took the last GPU. */
  private lostLastGpu = false;

  /** The forwarded port is in the reply. */
  override settings() {
    return {};
  }

  addStranger(name: string, account = 'main') {
    return this.add({ id: randomUUID(), name, account });
  }

  protected classify(method: string, { pathname }: URL): Op {
    if (pathname.includes('/locations')) return 'offers';
    return { POST: 'create', DELETE: 'delete', GET: 'read' }[method] ?? 'other';
  }

  /** Nobody has published this vendor's refusals: their shape and words are guesses. */
  protected refusal(status, detail) {
    return Response.json({ detail }, { status });
  }

  protected routes(on) {
    on('GET /virtual-machines/instant/locations', ({ query }) => {
      const shown = this.locations().map((each) => ({
        ...each,
        available_presets: this.offerRows(each.available_presets),
      }));
      return this.paged([...shown, ...this.extraLocations], query);
    });
    on('POST /virtual-machines/instant', ({ account, body }) => this.create(account, body));
    on('GET /virtual-machines/', ({ account, query }) => {
      const shown = this.listed(account).map((machine) => this.show(machine));
      return this.paged(shown, query);
    });
    on('GET /virtual-machines/:id', ({ account, id }) => {
      const machine = this.listed(account).find((each) => each.id === id);
      return machine ? Response.json(this.show(machine)) : this.refusal(404, 'Not found');
    });
    on('DELETE /virtual-machines/:id', async ({ account, id }) => {
      const machine = this.listed(account).find((each) => each.id === id);
      if (!machine) return this.refusal(404, 'Not found');
      await this.beginDelete(machine);
      return new Response(null, { status: 204 });
    });
  }

  private locations() {
    const empty = this.lostLastGpu && this.refuseCreates === 'no_capacity';
    return LOCATIONS.map((presets, n) => ({
      id: uuid(100 + n),
      available_presets: presets.map((each) => (empty ? { ...each, available_vms: 0 } : each)),
    }));
  }

  private paged(all, query) {
    const offset = Number(query.offset ?? 0);
    const page = this.cutPage(all, Number(query.limit ?? 10), { offset });
    if (!page) return this.refusal(500, 'Scripted fault');
    const { items: results, hasMore: has_next } = page;
    return Response.json({ results, total_result_count: all.length, has_previous: offset > 0, has_next });
  }

  private create(account, body) {
    const { name, ssh_keys = [], cloud_init = {} } = body;
    const invalid = (msg) => this.refusal(422, [{ loc: ['body'], msg, input: body }]);
    if (!/^[a-z0-9-]{1,60}$/.test(name ?? '')) return invalid('Invalid name');
    if (typeof cloud_init !== 'object') return invalid('cloud_init should be an object');
    if (!ssh_keys.every((key) => PUBLIC_KEY.test(key))) return invalid('Invalid SSH key');
    if (this.refuseCreates === 'quota') return this.refusal(400, 'Insufficient balance');
    this.lostLastGpu = this.refuseCreates === 'no_capacity';
    const presets = this.locations().flatMap((each) =>
      each.available_presets.filter(({ id }) => id === body.config_id),
    );
    if (!presets.length) return invalid('Unknown config_id');
    if (!presets.some((each) => each.available_vms)) return this.refusal(400, 'Could not deploy');

    const boot = { user: 'user', authorizedKeys: ssh_keys, script: scriptInCloudInit(cloud_init) };
    const organizationKeys = body.organization_ssh_keys?.mode ?? 'all';
    return Response.json({ vm_id: this.add({ id: randomUUID(), name, account, boot, organizationKeys }).id });
  }

  private show(machine) {
    const forwards = [
      { internal_port: 8888, external_port: 1 },
      { internal_port: 22, external_port: machine.port },
    ];
    return {
      id: machine.id,
      name: machine.name,
      status: this.vendorStatus(machine, STATUSES),
      type: 'ondem',
      public_ip: machine.state === 'booting' ? null : machine.host,
      port_forwards: this.forwardsPorts ? forwards : [],
      tags: [],
    };
  }
}
