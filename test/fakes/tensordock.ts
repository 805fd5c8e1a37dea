import { randomUUID } from 'node:crypto';
import type { Op } from './cloud';
import { PUBLIC_KEY, RestCloud, scriptInCloudInit } from './rest';

export const DEDICATED = '00000000-0000-4000-8000-000000000001';
export const FORWARDED = '00000000-0000-4000-8000-000000000002';

const gpu = (v0Name, max_count, price_per_hr, dedicated, resources) => ({
  v0Name,
  displayName: v0Name,
  max_count,
  price_per_hr,
  resources,
  pricing: { per_vcpu_hr: 0.003, per_gb_ram_hr: 0.002, per_gb_storage_hr: 0.0001 },
  network_features: { dedicated_ip_available: dedicated, port_forwarding_available: !dedicated },
});
const ROOMY = { max_vcpus: 128, max_ram_gb: 900, max_storage_gb: 4000 };
const GPUS = {
  [DEDICATED]: [
    gpu('geforcertx4090-pcie-24gb', 2, 0.35, true, ROOMY),
    gpu('h100-sxm5-80gb', 8, 2, true, ROOMY),
    gpu('a100-sxm4-80gb', 0, 1.5, true, ROOMY),
  ],
  [FORWARDED]: [gpu('rtxa4000-pcie-16gb', 1, 0.1, false, { max_vcpus: 7, max_ram_gb: 30, max_storage_gb: 250 })],
};
const IMAGES = ['ubuntu2204', 'ubuntu2404', 'ubuntu2404_ml_pytorch', 'ubuntu2404_ml_everything'];
const STATUSES = { booting: 'Starting', running: 'running', stopped: 'Stopped_Disassociated' };
const LISTS = {
  flat: (all) => all,
  instances: (all) => ({ instances: all }),
  attributes: (all) => ({ attributes: { instances: all.map(({ id, ...attributes }) => ({ id, attributes })) } }),
  unknown: (all) => ({ servers: all }),
};

export class FakeTensorDock extends RestCloud {
  readonly provider = 'tensordock';
  readonly basePath = '/api/v2';
  // With 8 vCPUs and 32 GB for each GPU, and 100 GB of disk.
  readonly offer = {
    instance_type: 'geforcertx4090-pcie-24gb_x1',
    region: DEDICATED,
    gpu: 'RTX4090',
    price_usd_per_hour: 0.448,
  };
  readonly bigOffer = { instance_type: 'h100-sxm5-80gb_x8', price_usd_per_hour: 16.714 };
  listShape: keyof typeof LISTS = 'flat';
  /** Puts a get's machine, and a refused create's error, under `data`. */
  wraps = false;
  /** The words of a refusal for capacity. The stock goes on showing the GPUs. */
  noCapacityMessage = 'No available nodes found';
  /** Orders are accepted with their `port_forwards`, and the machine gets none. */
  ignoresForwards = false;

  addStranger(name: string, account = 'main') {
    return this.add({ id: randomUUID(), name, account, forwards: [] });
  }

  protected classify(method: string, { pathname }: URL): Op {
    if (!pathname.includes('/instances')) return 'offers';
    return { POST: 'create', DELETE: 'delete', GET: 'read' }[method] ?? 'other';
  }

  protected refusal(status, error) {
    return Response.json({ error, status }, { status });
  }

  protected routes(on) {
    on('GET /locations', () => {
      const locations = Object.keys(GPUS).map((id) => ({
        id,
        city: 'Chubbuck',
        tier: 3,
        gpus: this.offerRows(GPUS[id]),
      }));
      return Response.json({ data: { locations } });
    });
    on('GET /hostnodes', () => {
      const hostnodes = Object.keys(GPUS).map((location_id) => ({
        id: randomUUID(),
        location_id,
        available_resources: {
          gpus: GPUS[location_id],
          available_ports: location_id === FORWARDED ? [this.sshPort] : [1],
        },
      }));
      return Response.json({ data: { hostnodes } });
    });

    on('POST /instances', ({ account, body }) => this.create(account, body.data));
    on('GET /instances', ({ account }) => {
      const all = this.listed(account).map((machine) => this.summary(machine));
      return Response.json({ data: LISTS[this.listShape](all) });
    });
    on('GET /instances/:id', ({ account, id }) => {
      const machine = this.listed(account).find((each) => each.id === id);
      if (!machine) return this.refusal(404, 'Instance not found');
      const ipAddress = machine.state === 'booting' ? null : machine.host;
      const shown = { ...this.summary(machine), ipAddress, portForwards: machine.forwards };
      return Response.json(this.wraps ? { data: shown } : shown);
    });
    on('DELETE /instances/:id', async ({ account, id }) => {
      const machine = this.listed(account).find((each) => each.id === id);
      if (!machine) return this.refusal(404, 'Instance not found');
      await this.beginDelete(machine);
      return Response.json({ type: 'success' });
    });
  }

  private summary(machine) {
    return { type: 'virtualmachine', id: machine.id, name: machine.name, status: this.vendorStatus(machine, STATUSES) };
  }

  private create(account, data) {
    const order = data?.attributes ?? {};
    const error = data?.type === 'virtualmachine' ? this.reasonToRefuse(order) : 'Invalid type';
    // A failed create comes with HTTP 200.
    if (error) return Response.json(this.wraps ? { data: { error, status: 400 } } : { error, status: 400 });
    const boot = { user: 'user', authorizedKeys: [order.ssh_key], script: scriptInCloudInit(order.cloud_init) };
    const forwards = this.ignoresForwards ? [] : (order.port_forwards ?? []);
    const machine = this.add({ id: randomUUID(), name: order.name, account, boot, forwards, order });
    return Response.json({ data: { ...this.summary(machine), status: 'running' } });
  }

  /** Undefined if the order is good. */
  private reasonToRefuse({ name, type, image, resources = undefined, cloud_init = {}, ...order }) {
    if (type !== 'virtualmachine' || !/^[a-z0-9-]{1,60}$/.test(name ?? '')) return 'Invalid type or name';
    if (!IMAGES.includes(image) || typeof cloud_init !== 'object') return 'Invalid image or cloud_init';
    if (!PUBLIC_KEY.test(order.ssh_key)) return 'ssh_key is required';
    if (this.refuseCreates === 'quota') return 'You need at least $1 to deploy';
    if (this.refuseCreates === 'no_capacity') return this.noCapacityMessage;

    const gpu = GPUS[order.location_id]?.find((each) => resources?.gpus?.[each.v0Name]?.count > 0);
    if (!gpu || resources.gpus[gpu.v0Name].count > gpu.max_count) return 'Deployment failed';
    const { vcpu_count, ram_gb, storage_gb } = resources;
    const { max_vcpus, max_ram_gb, max_storage_gb } = gpu.resources;
    const fits = vcpu_count <= max_vcpus && ram_gb <= max_ram_gb && storage_gb <= max_storage_gb;
    if (!fits || vcpu_count % 2 || storage_gb < 100) return 'Invalid resources';
    if (order.useDedicatedIp) return gpu.network_features.dedicated_ip_available ? undefined : 'No dedicated address';
    return order.port_forwards?.some((each) => each.external_port === this.sshPort) ? undefined : 'Invalid ports';
  }
}
