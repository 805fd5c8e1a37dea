import { randomBytes } from 'node:crypto';
import type { Op } from './cloud';
import { bootContainer } from './container';
import { RestCloud } from './rest';

/** `stock` is the most GPUs that one pod can get now, in each data centre. */
const GPUS = [
  {
    id: 'NVIDIA GeForce RTX 4090',
    name: 'RTX 4090',
    memory: 24,
    rate: 0.69,
    most: 4,
    stock: { 'EU-RO-1': 2, 'US-TX-3': 1 },
  },
  { id: 'NVIDIA H100 80GB HBM3', name: 'H100 SXM', memory: 80, rate: 2.99, most: 8, stock: { 'US-TX-3': 8 } },
  { id: 'NVIDIA A100-SXM4-80GB', name: 'A100 SXM', memory: 80, rate: 1.49, most: 1, stock: {} },
  { id: 'NVIDIA GeForce RTX 3070', name: 'RTX 3070', memory: 8, rate: 0.13, most: 8, stock: {}, secure: false },
];
const ORDER_FIELDS = ['name', 'image', 'gpu', 'cloud', 'dataCenterIds', 'disk', 'ports', 'env', 'args', 'registry'];
const STATUSES = { booting: 'STARTING', running: 'RUNNING', stopped: 'EXITED' };
const NO_CAPACITY = 'There are no longer any instances available with the requested specifications.';

const newId = () => randomBytes(7).toString('hex');

export class FakeRunPod extends RestCloud {
  readonly provider = 'runpod';
  readonly basePath = '/v2';
  // With 100 GB of disk at ten cents a month.
  readonly offer = {
    instance_type: 'NVIDIA_GeForce_RTX_4090_x1',
    region: 'EU-RO-1',
    gpu: 'RTX4090',
    price_usd_per_hour: 0.703889,
  };
  readonly bigOffer = { instance_type: 'NVIDIA_H100_80GB_HBM3_x8', price_usd_per_hour: 23.933889 };
  /** `none` is the API as it first was. With `no-cursor`, a list says that it goes on but not where. */
  paging: 'cursor' | 'none' | 'no-cursor' = 'cursor';

  override settings() {
    return {};
  }

  addStranger(name: string, account = 'main') {
    return this.add({ id: newId(), name, account, order: { image: 'ubuntu', ports: ['22/tcp'] } });
  }

  protected classify(method: string, { pathname }: URL): Op {
    if (pathname.includes('/catalog')) return 'offers';
    return { POST: 'create', DELETE: 'delete', GET: 'read' }[method] ?? 'other';
  }

  protected refusal(status, detail, errors = undefined) {
    const headers = { 'content-type': 'application/problem+json' };
    return new Response(JSON.stringify({ title: 'Error', status, detail, errors }), { status, headers });
  }

  protected routes(on) {
    on('GET /catalog/gpus', ({ query }) => {
      if (query.include && !query.product) return this.refusal(400, 'product is required with include=AVAILABILITY');
      return Response.json({ gpus: this.offerRows(GPUS.map((gpu) => describeGpu(gpu, query))) });
    });
    on('POST /pods', ({ account, body }) => this.create(account, body));
    on('GET /pods', ({ account, query }) => {
      const pods = this.listed(account).map((machine) => this.describePod(machine));
      if (this.paging === 'none') return Response.json({ pods });
      const offset = Number(query.cursor ?? 0);
      const page = this.cutPage(pods, 1000, { offset });
      if (!page) return this.refusal(500, 'Upstream error');
      const nextCursor = page.hasMore && this.paging === 'cursor' ? String(offset + page.size) : null;
      return Response.json({ pods: page.items, pagination: { hasNextPage: page.hasMore, nextCursor } });
    });
    on('GET /pods/:id', ({ account, id }) => {
      const machine = this.listed(account).find((each) => each.id === id);
      return machine ? Response.json(this.describePod(machine)) : this.refusal(404, 'pod not found');
    });
    on('DELETE /pods/:id', async ({ account, id }) => {
      const machine = this.listed(account).find((each) => each.id === id);
      if (!machine) return this.refusal(404, 'pod not found');
      await this.beginDelete(machine);
      return new Response(null, { status: 204 });
    });
  }

  private describePod(machine) {
    const { image, args = '', env = {}, ports = [], disk = 20, gpu, dataCenterIds = [] } = machine.order;
    const hasPort = machine.state === 'running' && ports.includes('22/tcp') && !machine.awaitsPort;
    const login = (host, port, username) => ({ host, port, username, command: `ssh ${username}@${host} -p ${port}` });
    return {
      ...{ id: machine.id, name: machine.name, status: this.vendorStatus(machine, STATUSES), actions: ['terminate'] },
      ...{ image, args, env, ports, disk, gpu: gpu && { id: gpu.id, count: gpu.count }, mounts: {}, registry: null },
      ...{ cloud: 'SECURE', dataCenterId: dataCenterIds[0] ?? null, cudaVersion: '12.8', template: null },
      ...{ cost: 0.7, locked: false, globalNetworking: { enabled: false }, runtime: null },
      ...{ createdAt: '2026-08-01T00:00:00Z', startedAt: null },
      ssh: {
        proxy: login('proxy.invalid', 22, `${machine.id}-64410000`),
        direct: hasPort ? login(machine.host, machine.port, 'root') : null,
      },
    };
  }

  private create(account, order) {
    const unknown = Object.keys(order).filter((field) => !ORDER_FIELDS.includes(field));
    const errors = unknown.map((field) => `unexpected property ${field}`);
    if (!order.name || !order.image) errors.push('name and image are required');
    if (Object.keys(order.env ?? {}).length > 50) errors.push('env has more than 50 entries');
    if (errors.length > 0) return this.refusal(422, 'Request validation failed.', errors);

    const gpu = GPUS.find(({ id }) => id === order.gpu?.id);
    if (!gpu) return this.refusal(400, 'Unknown GPU type.');
    if (this.refuseCreates === 'quota') return this.refusal(402, 'Your account balance is too low to rent a pod.');
    const places = order.dataCenterIds?.length ? order.dataCenterIds : Object.keys(gpu.stock);
    const isInStock = places.some((place) => gpu.stock[place] >= (order.gpu.count ?? 1));
    if (!isInStock || this.refuseCreates) return this.refusal(400, NO_CAPACITY);

    // Only `args` in its JSON form replaces the image's entrypoint, which starts no sshd.
    const { entrypoint, cmd } = order.args?.startsWith('{') ? JSON.parse(order.args) : {};
    const env = { ...order.env, RUNPOD_API_KEY: 'key-of-the-pod', CUDA_VERSION: '12.8.1' };
    const boot = entrypoint && bootContainer([...entrypoint, ...cmd], env);
    const machine = this.add({ id: newId(), name: order.name, account, order, boot });
    return Response.json(this.describePod(machine), { status: 201 });
  }
}

function describeGpu({ id, name, memory, rate, most, stock, secure = true }, query) {
  const level = (free) => (free >= Number(query.count ?? 1) ? 'LOW' : 'NONE');
  const places = Object.entries(stock).map(([place, free]) => ({ id: place, name: place, availability: level(free) }));
  const isInStock = places.some(({ availability }) => availability !== 'NONE');
  return {
    ...{ id, name, pool: null, manufacturer: 'NVIDIA', memory, secure, community: true },
    price: { secure: rate, community: rate / 2 },
    maxCount: { secure: most, community: 8 },
    ...(query.include && { availability: isInStock ? 'LOW' : 'NONE', dataCenters: isInStock ? places : undefined }),
  };
}
