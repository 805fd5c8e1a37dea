import { randomBytes } from 'node:crypto';
import type { Op } from './cloud';
import { PUBLIC_KEY, RestCloud } from './rest';

const spec = (displayName, gpuCount, vramGB, vcpuOptions, rest = {}) => ({
  displayName,
  gpuCount,
  vramGB,
  vcpuOptions,
  ramPerVCPUGiB: 8,
  storageGB: { min: 100, max: 500 * gpuCount },
  ...rest,
});
const SPECS = {
  a6000_x1: spec('RTX A6000', 1, 48, [4, 8]),
  a100xl_x4: spec('NVIDIA A100 80GB', 4, 80, [32, 48]),
  h100_x8: spec('NVIDIA H100', 8, 80, [120], { ramCapGiB: 720 }),
};
const PRICING = { a6000_x1: 0.35, a100xl_x4: 5.96, h100_x8: 19.92, additional_vcpus: 0.06, disk_gb: 0.0003 };
const STATUSES = { booting: 'UNKNOWN', running: 'RUNNING', stopped: 'STOPPED', deleting: 'DELETING' };
const TYPES = { 400: 'invalid_request', 401: 'unauthorized', 404: 'not_found', 500: 'internal_error' };

export class FakeThunder extends RestCloud {
  readonly provider = 'thunder_compute';
  readonly basePath = '';
  readonly offer = { instance_type: 'a6000_x1', region: null, gpu: 'A6000', price_usd_per_hour: 0.35 };
  readonly bigOffer = { instance_type: 'h100_x8', price_usd_per_hour: 19.92 };
  protected override readonly publicRoutes = ['GET /v2/specs', 'GET /v2/pricing', 'GET /v2/status'];
  /** It is not confirmed that the list repeats a key with its comment. */
  keepsComments = true;
  /** A refusal for capacity shows in the stock only afterwards, as when somebody else took the last GPU. */
  private lostLastGpu = false;

  /** Thunder's list gives each machine's port. */
  override settings() {
    return {};
  }

  addStranger(name: string, account = 'main') {
    return this.place(account, `ssh-ed25519 ${randomBytes(51).toString('base64')} ${name}`, {});
  }

  protected classify(_method: string, { pathname }: URL): Op {
    if (pathname.startsWith('/v2/')) return 'offers';
    return { create: 'create', delete: 'delete', list: 'read' }[pathname.split('/').at(-1)] ?? 'other';
  }

  protected refusal(status, message) {
    return Response.json({ code: status, error: TYPES[status], message }, { status });
  }

  protected routes(on) {
    on('GET /v1/auth/validate', () => Response.json({ valid: true }));
    on('GET /v2/specs', () => {
      const rows = this.offerRows(Object.entries(SPECS).map(([name, each]) => ({ name, ...each })));
      return Response.json({ specs: Object.fromEntries(rows.map(({ name, ...each }) => [name, each])) });
    });
    on('GET /v2/pricing', () => Response.json({ pricing: PRICING }));
    on('GET /v2/status', () => {
      const specs = Object.keys(SPECS).map((key) => [key, this.inStock(key) ? 'available' : 'unavailable']);
      return Response.json({ specs: Object.fromEntries(specs), gpu_type: { a100xl: 'available' } });
    });

    on('POST /v1/instances/create', ({ account, body }) => this.create(account, body));
    on('GET /v1/instances/list', ({ account }) =>
      Response.json(Object.fromEntries(this.listed(account).map((machine) => [machine.index, this.show(machine)]))),
    );
    on('POST /v1/instances/:id/delete', async ({ account, id }) => {
      const machine = this.live().find((each) => each.account === account && String(each.index) === id);
      if (!machine) return this.refusal(404, 'Instance not found');
      await this.beginDelete(machine);
      return Response.json({ message: 'Instance deleted' });
    });
  }

  private inStock(key) {
    const isAllSoldOut = this.lostLastGpu && this.refuseCreates === 'no_capacity';
    return key !== 'a100xl_x4' && !isAllSoldOut;
  }

  private create(account, body) {
    const key = `${body.gpu_type}_x${body.num_gpus}`;
    const { vcpuOptions, storageGB } = SPECS[key] ?? {};
    const disk = body.disk_size_gb;
    if (!vcpuOptions?.includes(body.cpu_cores)) return this.refusal(400, 'Invalid configuration');
    const diskFits = Number.isInteger(disk) && disk >= storageGB.min && disk <= storageGB.max;
    if (!diskFits) return this.refusal(400, 'Invalid disk');
    if (body.template !== 'base') return this.refusal(400, 'Unknown template');
    if (body.public_key && !PUBLIC_KEY.test(body.public_key)) return this.refusal(400, 'Invalid public key');
    // Thunder does not publish these two refusals: their words are guesses.
    if (this.refuseCreates === 'quota') return this.refusal(400, 'GPU quota exceeded');
    this.lostLastGpu = this.refuseCreates === 'no_capacity';
    if (!this.inStock(key)) return this.refusal(400, 'Could not create the instance');

    const boot = { user: 'ubuntu', authorizedKeys: [body.public_key ?? ''] };
    const machine = this.place(account, body.public_key, { boot, order: body });
    return Response.json({ identifier: machine.index, uuid: machine.id, key: 'MARKER-private-key' }, { status: 201 });
  }

  /** Takes the lowest free index. Thunder has no names: the books use the key's comment. */
  private place(account, publicKey, fields) {
    const taken = this.live().flatMap((machine) => (machine.account === account ? [machine.index] : []));
    let index = 0;
    while (taken.includes(index)) index++;
    const id = randomBytes(4).toString('hex');
    return this.add({ id, name: publicKey?.split(' ')[2] ?? id, account, index, publicKey, ...fields });
  }

  private show(machine) {
    const key = this.keepsComments ? machine.publicKey : machine.publicKey?.split(' ').slice(0, 2).join(' ');
    return {
      uuid: machine.id,
      name: machine.id,
      status: this.vendorStatus(machine, STATUSES),
      ip: machine.state === 'running' ? machine.host : '',
      port: machine.state === 'running' ? machine.port : 0,
      gpuType: machine.order?.gpu_type.toUpperCase() ?? 'H100',
      numGpus: String(machine.order?.num_gpus ?? 1),
      cpuCores: String(machine.order?.cpu_cores ?? 4),
      storage: machine.order?.disk_size_gb ?? 100,
      template: 'base',
      sshPublicKeys: key && [key],
    };
  }
}
