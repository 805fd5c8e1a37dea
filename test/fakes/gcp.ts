import { createHash, generateKeyPairSync, randomBytes, verify } from 'node:crypto';
import { FakeCloud, type Op } from './cloud';
import { timerDueAt, withSystemd } from './guest';
import { bearer, scriptInUserData } from './rest';

const ZONES = ['us-central1-a', 'europe-west4-a'];
const TYPES = [
  { name: 'e2-standard-2', guestCpus: 2, memoryMb: 8192 },
  { name: 'e2-standard-4', guestCpus: 4, memoryMb: 16_384, deprecated: { state: 'DEPRECATED' } },
  { name: 'n1-standard-4', guestCpus: 4, memoryMb: 15_360 },
  { name: 'm1-megamem-96', guestCpus: 96, memoryMb: 1_468_006 },
  { name: 'g2-standard-4', guestCpus: 4, memoryMb: 16_384, gpu: ['nvidia-l4', 1] },
  { name: 'a2-ultragpu-1g', guestCpus: 12, memoryMb: 174_080, gpu: ['nvidia-a100-80gb', 1], ssds: 1 },
  { name: 'a3-highgpu-1g', guestCpus: 26, memoryMb: 239_616, gpu: ['nvidia-h100-80gb', 1], ssds: 2 },
  { name: 'a3-highgpu-8g', guestCpus: 208, memoryMb: 1_916_928, gpu: ['nvidia-h100-80gb', 8], ssds: 16 },
  { name: 'a3-megagpu-8g', guestCpus: 208, memoryMb: 1_916_928, gpu: ['nvidia-h100-mega-80gb', 8], ssds: 16 },
];
/** Description, unit and dollars. The 80 GB A100 has none, and Europe costs a tenth more. */
const SKUS = [
  ...[
    ['E2', 0.0218, 0.0029],
    ['N1 Predefined', 0.0316, 0.0042],
    ['G2', 0.025, 0.0029],
    ['G2 Custom', 0.026, 0.003],
    ['A2', 0.0316, 0.0042],
    ['A3', 0.0255, 0.0022],
    ['A3Plus', 0.0269, 0.0023],
  ].flatMap(([family, core, ram]) => [
    [`${family} Instance Core running`, 'h', core],
    [`${family} Instance Ram running`, 'GiBy.h', ram],
  ]),
  ['Nvidia Tesla T4 GPU running', 'h', 0.35],
  ['Nvidia L4 GPU running', 'h', 0.56],
  ['Nvidia Tesla A100 GPU running', 'h', 2.93],
  ['Nvidia H100 80GB GPU running', 'h', 9.8],
  ['Nvidia H100 80GB Plus GPU running', 'h', 10.34],
  ['Nvidia H100 80GB GPU attached to DWS Defined Duration VMs running', 'h', 4.2],
  ['Reserved Nvidia H100 80GB GPU running', 'h', 12],
  ['SSD backed Local Storage', 'GiBy.mo', 0.08],
  ['Balanced PD Capacity', 'GiBy.mo', 0.1],
  ['Regional Balanced PD Capacity', 'GiBy.mo', 0.2],
];
const IMAGE_GB = {
  'projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2204-nvidia-580': 100,
  'projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64': 10,
};
const STATUSES = { booting: 'STAGING', running: 'RUNNING', stopped: 'TERMINATED' };
const FAILURES = {
  no_capacity: { code: 'ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS', message: 'The zone has too few resources.' },
  quota: { code: 'QUOTA_EXCEEDED', message: "Quota 'GPUS_ALL_REGIONS' exceeded. Limit: 0.0 globally." },
};
const REASONS = { 400: 'invalid', 401: 'authError', 500: 'backendError' };
const EXTRAS = (0.1 * 100) / 730 + 0.005;
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
const DAY_MS = 86_400_000;

/** Ids are 64-bit numbers, beyond what a JSON number holds. */
const newId = () => String(randomBytes(8).readBigUInt64BE() | (1n << 63n));
const projectOf = (account) => `project-${account.split('+')[0]}`.toLowerCase().replaceAll('_', '-');
const lastOf = (link) => link?.split('/').at(-1);
const refuse = (status, reason, message = reason) => Object.assign(new Error(message), { status, reason });
const notFound = (what) => refuse(404, 'notFound', `The resource '${what}' was not found`);

let keyPair;
const keys = () => {
  keyPair ??= generateKeyPairSync('rsa', { modulusLength: 2048 });
  return keyPair;
};

/** Compute Engine, the token service and the price list, on one address. */
export class FakeGcp extends FakeCloud {
  readonly provider = 'gcp';
  readonly offer = {
    instance_type: 'g2-standard-4',
    region: 'us-central1-a',
    gpu: 'L4',
    price_usd_per_hour: 4 * 0.025 + 16 * 0.0029 + 0.56 + EXTRAS,
  };
  readonly bigOffer = {
    instance_type: 'a3-highgpu-8g',
    price_usd_per_hour: 208 * 0.0255 + 1872 * 0.0022 + 8 * 9.8 + (16 * 375 * 0.08) / 730 + EXTRAS,
  };
  readonly firewalls = [];
  readonly operations = [];
  /** Answers in place of the API while it gives a response. */
  intercept?: (method: string, path: string) => Response | undefined;
  private readonly secrets = new Map();

  /** A service account's key file. PEM allows text before its first line, which is where the marker goes. */
  keyFile(account = 'main') {
    const user = createHash('sha256').update(account).digest('hex').slice(0, 12);
    const client_email = `sa-${user}@${projectOf(account)}.iam.gserviceaccount.com`;
    this.secrets.set(client_email, this.secret(account));
    return {
      type: 'service_account',
      project_id: projectOf(account),
      private_key_id: this.secret(account),
      private_key: `${this.secret(account)}\n${keys().privateKey.export({ type: 'pkcs8', format: 'pem' })}`,
      client_email,
      token_uri: `${this.url}/unused`,
    };
  }

  credentials(account = 'main') {
    return { service_account_json: JSON.stringify(this.keyFile(account), null, 2) };
  }

  addStranger(name: string, account = 'main') {
    return this.add({ id: newId(), name, account, zone: ZONES[0] });
  }

  /** A machine that powers itself off is only stopped, and its `terminationTime` then deletes nothing. */
  protected override endIfDue(machine, now) {
    if (timerDueAt(machine) <= now) this.powerOff(machine);
    else if (Date.parse(machine.request?.scheduling?.terminationTime) <= now) this.remove(machine);
  }

  override async preempt(machine) {
    this.record('compute.instances.preempted', { ...machine, query: {} }, machine);
    if (machine.request.scheduling.instanceTerminationAction !== 'DELETE') return this.powerOff(machine);
    await super.preempt(machine);
    this.dropDisks((disk) => disk.machine === machine && disk.autoDelete);
  }

  protected override answerMachine({ url, headers }: Request, machine) {
    const isAsked =
      url.endsWith('/computeMetadata/v1/instance/preempted') && headers.get('metadata-flavor') === 'Google';
    return isAsked ? new Response(machine.hasNotice ? 'TRUE' : 'FALSE') : new Response(null, { status: 403 });
  }

  /** A refusal with Google's own reason. */
  error(code: number, reason: string, message = reason) {
    return Response.json(
      { error: { code, message, errors: [{ reason, domain: 'global', message }] } },
      { status: code },
    );
  }

  protected refusal(status: number, message: string) {
    return this.error(status, REASONS[status], message);
  }

  protected classify(method: string, { pathname }: URL): Op {
    if (/\/instances(\/|$)/.test(pathname)) return { POST: 'create', DELETE: 'delete' }[method] ?? 'read';
    if (/\/(skus|machineTypes|acceleratorTypes)$/.test(pathname)) return 'offers';
    return pathname.includes('/disks/') ? 'part' : 'other';
  }

  protected async answer(request: Request) {
    const { pathname, searchParams } = new URL(request.url);
    const scripted = this.intercept?.(request.method, pathname);
    if (scripted) return scripted;
    const text = await request.text();
    if (pathname === '/token') return this.token(new URLSearchParams(text));
    const account = this.findAccount(bearer(request));
    if (!account) return this.refusal(401, 'Request had invalid authentication credentials.');
    const query = Object.fromEntries(searchParams);
    try {
      if (pathname === '/v1/services/6F81-5844-456A/skus') return Response.json(this.skus(query));
      const [, project, zone, kind, name] =
        /^\/compute\/v1\/projects\/([^/]+)\/(?:global|zones\/([^/]+))\/(\w+)(?:\/([^/]+))?$/.exec(pathname) ?? [];
      const route = this.routes[`${request.method} ${kind}${name ? '/name' : ''}`];
      if (!route) return new Response('<html>Not Found</html>', { status: 404 });
      if (project !== projectOf(account))
        throw refuse(403, 'forbidden', `Required permission for 'projects/${project}'`);
      if (zone && !ZONES.includes(zone)) throw refuse(400, 'invalid', `Invalid value for field 'zone': '${zone}'.`);
      return Response.json(await route({ account, zone, name, query, body: text && JSON.parse(text) }));
    } catch (error) {
      if (!error.status) throw error;
      return this.error(error.status, error.reason, error.message);
    }
  }

  private token(form: URLSearchParams) {
    const [head, claims = '', signature = ''] = (form.get('assertion') ?? '').split('.');
    const signed = verify(
      'sha256',
      Buffer.from(`${head}.${claims}`),
      keys().publicKey,
      Buffer.from(signature, 'base64url'),
    );
    const { iss = '', aud = '', scope = '' } = signed ? JSON.parse(Buffer.from(claims, 'base64url').toString()) : {};
    const secret = this.secrets.get(iss);
    const proper = form.get('grant_type') === 'urn:ietf:params:oauth:grant-type:jwt-bearer' && aud.endsWith('/token');
    if (!proper || !scope.includes('auth/cloud-platform') || !this.findAccount(secret)) {
      return Response.json({ error: 'invalid_grant', error_description: 'Invalid JWT Signature.' }, { status: 400 });
    }
    return Response.json({ access_token: `ya29.${secret}`, expires_in: 3599, token_type: 'Bearer' });
  }

  private skus({ pageSize = '5000', pageToken = '' }) {
    const sku = (description, usageUnit, usd, region, usageType) => {
      const unitPrice = { currencyCode: 'USD', units: String(Math.floor(usd)), nanos: Math.round((usd % 1) * 1e9) };
      const pricingInfo = [{ pricingExpression: { usageUnit, tieredRates: [{ startUsageAmount: 0, unitPrice }] } }];
      return { description, serviceRegions: [region], category: { usageType }, pricingInfo };
    };
    const all = SKUS.flatMap(([what, unit, usd]: [string, string, number]) => [
      sku(what.endsWith('running') ? `${what} in Americas` : what, unit, usd, 'us-central1', 'OnDemand'),
      sku(`${what} in Netherlands`, unit, usd * 1.1, 'europe-west4', 'OnDemand'),
      sku(`Spot Preemptible ${what} in Americas`, unit, usd / 3, 'us-central1', 'Preemptible'),
    ]);
    const start = Number(pageToken);
    const end = start + Math.min(Number(pageSize), this.pageSize * 20);
    return { skus: all.slice(start, end), nextPageToken: end < all.length ? String(end) : '' };
  }

  /** Applies a filter of the form `field eq "regular expression"`, and cuts a page. An empty one has no `items`. */
  private page(kind, all, { filter, maxResults = '500', pageToken = '0' }) {
    const [, field, pattern] = /^(\w+) eq "(.*)"$/.exec(filter ?? 'name eq ".*"') ?? [];
    if (!field || Number(maxResults) > 500) throw refuse(400, 'invalid', 'Invalid list filter expression.');
    const matching = all.filter((thing) => new RegExp(`^(?:${pattern})$`).test(thing[field]));
    const start = Number(pageToken);
    if (start > 0 && this.failLaterPages) throw refuse(503, 'backendError');
    const end = start + this.pageSize;
    const items = matching.length > 0 ? matching.slice(start, end) : undefined;
    return { kind: `compute#${kind}List`, items, nextPageToken: end < matching.length ? String(end) : undefined };
  }

  private within(things, { account, zone }) {
    const shown = (thing) => Date.now() >= ((thing.machine ?? thing).visibleAt ?? 0);
    return things.filter((thing) => thing.account === account && thing.zone === zone && shown(thing));
  }

  private named(things, call) {
    const thing = this.within(things, call).find((each) => each.name === call.name);
    if (!thing) throw notFound(call.name);
    return thing;
  }

  private readonly routes = {
    'GET machineTypes': ({ query }) => {
      const types = TYPES.map(({ gpu, ssds, ...type }) => ({
        ...type,
        accelerators: gpu && [{ guestAcceleratorType: gpu[0], guestAcceleratorCount: gpu[1] }],
        bundledLocalSsds: ssds && { partitionCount: ssds },
      }));
      return this.page('machineType', types, query);
    },
    'GET acceleratorTypes': ({ zone, query }) => {
      const names = ['nvidia-l4', 'nvidia-tesla-t4-vws', ...(zone === ZONES[0] ? ['nvidia-tesla-t4'] : [])];
      const sold = names.map((name) => ({ name }));
      return this.page('acceleratorType', sold, query);
    },
    'GET firewalls/name': (call) => ({ name: this.named(this.firewalls, call).name }),
    'POST firewalls': (call) => {
      const { account, body } = call;
      if (this.within(this.firewalls, call).some(({ name }) => name === body.name)) throw refuse(409, 'alreadyExists');
      this.firewalls.push({ ...body, account });
      return { name: `operation-${newId()}`, status: 'RUNNING' };
    },
    'POST instances': (call) => this.showOperation(this.insert(call), true),
    'GET instances': (call) => this.page('instance', this.within(this.live(), call).map(this.show), call.query),
    'GET instances/name': (call) => this.show(this.named(this.live(), call)),
    'DELETE instances/name': async (call) => {
      const machine = this.named(this.live(), call);
      if (machine.state === 'booting') throw refuse(400, 'resourceNotReady', 'The resource is not ready');
      if (!this.ignoreDeletes) {
        await this.remove(machine);
        this.dropDisks((disk) => disk.machine === machine && disk.autoDelete);
      }
      return this.showOperation(this.record('delete', call, machine), true);
    },
    'GET operations': (call) => {
      const operations = this.within(this.operations, call).map((each) => this.showOperation(each));
      return this.page('operation', operations, call.query);
    },
    'GET disks': (call) => {
      const disks = this.within(this.parts, call).map(({ id, name }) => ({ id, name }));
      return this.page('disk', disks, call.query);
    },
    'DELETE disks/name': (call) => {
      const disk = this.named(this.parts, call);
      if (disk.machine.state !== 'deleted') throw refuse(400, 'resourceInUseByAnotherResource');
      if (!this.ignoreDeletes) this.dropDisks((each) => each === disk);
      return { name: `operation-${newId()}`, status: 'RUNNING' };
    },
  };

  private dropDisks(doomed) {
    for (const disk of this.parts.filter(doomed)) this.parts.splice(this.parts.indexOf(disk), 1);
  }

  private record(operationType, { account, zone, query }, machine, failure = undefined) {
    this.operations.push({ id: newId(), operationType, account, zone, requestId: query.requestId, machine, failure });
    return this.operations.at(-1);
  }

  private insert(call) {
    const { account, zone, query, body: request } = call;
    const { name, disks: [disk] = [], networkInterfaces: [card] = [], scheduling = {} } = request;
    const invalid = (field) => refuse(400, 'invalid', `Invalid value for field '${field}'.`);
    if (query.requestId && !UUID.test(query.requestId)) throw invalid('requestId');
    const earlier = this.operations.find((each) => each.account === account && each.requestId === query.requestId);
    if (query.requestId && earlier) return earlier;
    if (this.live().some((each) => each.account === account && each.zone === zone && each.name === name)) {
      throw refuse(409, 'alreadyExists');
    }

    const type = TYPES.find((each) => request.machineType === `zones/${zone}/machineTypes/${each.name}`);
    const { sourceImage, diskSizeGb } = disk?.initializeParams ?? {};
    const metadata = Object.fromEntries((request.metadata?.items ?? []).map(({ key, value }) => [key, value]));
    const lifeMs = Date.parse(scheduling.terminationTime) - Date.now();
    if (!/^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/.test(name)) throw invalid('resource.name');
    if (!type) throw invalid('resource.machineType');
    if (!IMAGE_GB[sourceImage]) throw notFound(sourceImage);
    if (!disk.boot || Number(diskSizeGb) < IMAGE_GB[sourceImage]) throw invalid('resource.disks[0]');
    if (lastOf(card?.network) !== 'default' && !card?.subnetwork) throw invalid('resource.networkInterfaces[0]');
    if (scheduling.terminationTime && !(lifeMs > 30_000 && lifeMs < 120 * DAY_MS)) throw invalid('terminationTime');
    // A GPU cannot migrate, and an E2 machine must.
    const terminates = scheduling.onHostMaintenance === 'TERMINATE';
    const hasGpu = type.gpu || request.guestAccelerators?.length;
    const isSpot = scheduling.provisioningModel === 'SPOT';
    if (isSpot && scheduling.automaticRestart) throw invalid('automaticRestart');
    if (hasGpu || isSpot ? !terminates : terminates && type.name.startsWith('e2-')) throw invalid('onHostMaintenance');
    if (this.refuseCreates) return this.record('insert', call, { id: newId(), name }, FAILURES[this.refuseCreates]);

    const admits = (rule) =>
      rule.account === account &&
      rule.network === card.network &&
      rule.targetTags.some((tag) => request.tags?.items?.includes(tag)) &&
      rule.allowed.some(({ IPProtocol, ports }) => IPProtocol === 'tcp' && ports.includes(String(this.sshPort)));
    const reachable = this.firewalls.some(admits) && card.accessConfigs?.[0]?.type === 'ONE_TO_ONE_NAT';
    const [, user = 'ubuntu', key] = /^(\w+):(.*)$/.exec(metadata['ssh-keys'] ?? '') ?? [];
    const script = metadata['startup-script'] ?? scriptInUserData(metadata['user-data']);
    const boot = reachable ? { user, script, authorizedKeys: key ? [key] : [] } : undefined;
    const machine = this.add({
      id: newId(),
      name,
      account,
      zone,
      request,
      metadata,
      isSpot,
      boot: boot && withSystemd(boot),
    });
    this.parts.push({ kind: 'disk', id: newId(), name, account, zone, machine, autoDelete: disk.autoDelete });
    return this.record('insert', call, machine);
  }

  /** An insert stays open while its machine boots. The reply that begins an operation never shows its end. */
  private showOperation({ id, operationType, account, zone, machine, failure }, fresh = false) {
    const done = !fresh && machine.state !== 'booting';
    return {
      id,
      name: `operation-${id}`,
      operationType,
      targetId: machine.id,
      targetLink: `${this.url}/compute/v1/projects/${projectOf(account)}/zones/${zone}/instances/${machine.name}`,
      status: done ? 'DONE' : 'RUNNING',
      error: done && failure ? { errors: [failure] } : undefined,
    };
  }

  /** A test sets `machine.status` to show any other status. */
  private readonly show = ({ id, name, state, status, host, request }) => ({
    kind: 'compute#instance',
    id,
    name,
    status: status ?? STATUSES[state],
    scheduling: request?.scheduling,
    networkInterfaces: [{ accessConfigs: [{ type: 'ONE_TO_ONE_NAT', natIP: state === 'stopped' ? undefined : host }] }],
  });
}
