import { createHash, createHmac, randomBytes } from 'node:crypto';
import { FakeCloud, type Op } from './cloud';
import { timerDueAt, withSystemd } from './guest';
import { scriptInUserData } from './rest';

const TYPES = [
  { name: 't3.medium', cpus: 2, mib: 4096, usd: 0.0416 },
  { name: 'g6.xlarge', cpus: 4, mib: 16_384, usd: 0.8048, gpu: ['L4', 1, 22_888] },
  { name: 'g6e.xlarge', cpus: 4, mib: 32_768, usd: 1.861, gpu: ['L40S', 1, 45_776] },
  { name: 'p4d.24xlarge', cpus: 96, mib: 1_179_648, usd: 21.96, gpu: ['A100', 8, 40_960] },
  { name: 'p5.48xlarge', cpus: 192, mib: 2_097_152, usd: 55.04, gpu: ['H100', 8, 81_920] },
  { name: 'p5e.48xlarge', cpus: 192, mib: 2_097_152, usd: 0, gpu: ['H200', 8, 144_384] },
  { name: 'x2idn.metal', cpus: 128, mib: 2_097_152, usd: 13.338 },
];
const GPU_IMAGE = 'Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 22.04)';
const CPU_IMAGE = 'ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server';
const STATES = { booting: 'pending', running: 'running', stopped: 'stopped', deleted: 'terminated' };
const OPS = { RunInstances: 'create', TerminateInstances: 'delete', DescribeInstances: 'read', DeleteVolume: 'part' };
export const EXTRAS = (0.08 * 100) / 730 + 0.005;

/** Machines land in the first, which is the cheaper for spot. */
const ZONES = { 'us-east-1a': 0.3, 'us-east-1b': 0.4 };
const METADATA_TOKEN = 'AQAEAMetadataToken==';

const newId = (kind) => `${kind}-${randomBytes(9).toString('hex').slice(1)}`;
const sha256 = (text) => createHash('sha256').update(text).digest('hex');
const hmac = (key, text) => createHmac('sha256', key).update(text).digest();
const globs = (pattern, text) =>
  new RegExp(`^${pattern.replace(/[^\w*]/g, '\\$&').replaceAll('*', '.*')}$`).test(text ?? '\n');
const tagSet = (tags) => Object.entries(tags).map(([key, value]) => ({ key, value }));

function xml(value) {
  if (Array.isArray(value)) return value.map((item) => `<item>${xml(item)}</item>`).join('');
  if (typeof value !== 'object') return String(value).replaceAll('&', '&amp;').replaceAll('<', '&lt;');
  const fields = Object.entries(value).filter(([, inner]) => inner !== undefined);
  return fields.map(([name, inner]) => `<${name}>${xml(inner)}</${name}>`).join('');
}

/** `Filter.1.Value.1=x` becomes `{Filter: [{Value: ['x']}]}`. */
export function parseQuery(body) {
  const root = {};
  for (const [name, value] of new URLSearchParams(body)) {
    const path = name.split('.').map((step) => (/^\d+$/.test(step) ? Number(step) - 1 : step));
    let node = root;
    for (const [at, step] of path.entries()) {
      node[step] ??= at === path.length - 1 ? value : typeof path[at + 1] === 'number' ? [] : {};
      node = node[step];
    }
  }
  return JSON.parse(JSON.stringify(root));
}

const refuse = (status, code, message = code) => Object.assign(new Error(message), { status, code });

/** EC2's query API and the Price List API, on one address. */
export class FakeAws extends FakeCloud {
  readonly provider = 'aws';
  readonly offer = { instance_type: 'g6.xlarge', region: 'us-east-1', gpu: 'L4', price_usd_per_hour: 0.8048 + EXTRAS };
  readonly bigOffer = { instance_type: 'p5.48xlarge', price_usd_per_hour: 55.04 + EXTRAS };
  readonly images = [
    { id: 'ami-0a1', owner: 'amazon', name: `${GPU_IMAGE} 20250101`, made: '2025-01-01T00:00:00.000Z', gb: 75 },
    { id: 'ami-0a2', owner: 'amazon', name: `${GPU_IMAGE} 20250601`, made: '2025-06-01T00:00:00.000Z', gb: 75 },
    { id: 'ami-0bad', owner: '666666666666', name: `${GPU_IMAGE} 20250701`, made: '2025-07-01T00:00:00.000Z', gb: 8 },
    { id: 'ami-0c1', owner: '099720109477', name: `${CPU_IMAGE}-20250601`, made: '2025-06-01T00:00:00.000Z', gb: 8 },
  ];
  /** Every spot rate that has held, oldest first. A test adds to it. */
  readonly spotRates = TYPES.filter(({ name }) => name !== 'p4d.24xlarge').flatMap(({ name, usd }) =>
    Object.entries(ZONES).map(([zone, part]) => ({ type: name, zone, usd: usd * part, at: 0 })),
  );
  /** Spot orders are refused with this code. */
  spotRefusal: string | null = null;
  readonly groups = [];
  hasDefaultVpc = true;
  /** Whether the default subnets give a public address to a launch that does not ask for one. */
  mapsPublicIpOnLaunch = true;
  /** The session tokens that have not expired. */
  readonly sessions = new Set<string>();
  /** Launches are accepted, and then end with this state reason. */
  lateFailure: string | null = null;
  private readonly keys = new Map();

  credentials(account = 'main') {
    const id = `AKIA${sha256(account).slice(0, 16).toUpperCase()}`;
    this.keys.set(id, this.secret(account));
    return { access_key_id: id, secret_access_key: this.secret(account) };
  }

  /** Keys such as a role gives, which work until their token is taken out of `sessions`. */
  temporaryCredentials(account = 'main') {
    const access_key_id = this.credentials(account).access_key_id.replace('AKIA', 'ASIA');
    const session_token = `MARKER-${randomBytes(16).toString('hex')}`;
    this.keys.set(access_key_id, this.secret(account));
    this.sessions.add(session_token);
    return { access_key_id, secret_access_key: this.secret(account), session_token };
  }

  addStranger(name: string, account = 'main') {
    return this.add({ id: newId('i'), name, account, region: 'us-east-1', tags: { Name: name } });
  }

  protected override endIfDue(machine, now) {
    if (!(timerDueAt(machine) <= now)) return;
    machine.reason = 'Client.InstanceInitiatedShutdown: Instance initiated shutdown';
    if (machine.request.InstanceInitiatedShutdownBehavior === 'terminate') this.remove(machine);
    else this.powerOff(machine);
  }

  override async preempt(machine) {
    machine.reason = 'Server.SpotInstanceTermination: Spot instance termination';
    await super.preempt(machine);
    this.dropVolumes((volume) => volume.machine === machine && volume.deleteOnTermination);
  }

  protected override answerMachine({ method, url, headers }: Request, machine) {
    const call = `${method} ${new URL(url).pathname}`;
    if (call === 'PUT /latest/api/token' && headers.has('x-aws-ec2-metadata-token-ttl-seconds'))
      return new Response(METADATA_TOKEN);
    if (headers.get('x-aws-ec2-metadata-token') !== METADATA_TOKEN) return new Response(null, { status: 401 });
    const hasAction = call === 'GET /latest/meta-data/spot/instance-action' && machine.hasNotice;
    return hasAction ? Response.json({ action: 'terminate', time: new Date() }) : new Response(null, { status: 404 });
  }

  protected classify(_method: string, _url: URL, body: string): Op {
    const action = new URLSearchParams(body).get('Action');
    return OPS[action] ?? (!action || /InstanceTypes|SpotPrice/.test(action) ? 'offers' : 'other');
  }

  protected refusal(status, Message, Code = { 400: 'InvalidParameterValue', 401: 'AuthFailure' }[status]) {
    const body = xml({ Response: { Errors: { Error: { Code: Code ?? 'InternalError', Message } }, RequestID: 'r' } });
    return new Response(body, { status, headers: { 'content-type': 'text/xml' } });
  }

  protected async answer(request: Request) {
    const body = await request.text();
    const caller = this.signer(request, body);
    if (request.headers.has('x-amz-target')) return this.products(caller, JSON.parse(body));
    if (caller?.service !== 'ec2') return this.refusal(401, 'AWS was not able to validate the provided credentials');
    const session = request.headers.get('x-amz-security-token');
    if (session && !this.sessions.has(session)) return this.refusal(400, 'Request has expired.', 'RequestExpired');
    const query = parseQuery(body);
    try {
      if (!this.actions[query.Action]) throw refuse(400, 'InvalidAction');
      const reply = await this.actions[query.Action](query, { account: caller.account, region: caller.region });
      return new Response(xml({ [`${query.Action}Response`]: reply }), { headers: { 'content-type': 'text/xml' } });
    } catch (error) {
      if (!error.status) throw error;
      return this.refusal(error.status, error.message, error.code);
    }
  }

  /** Checks a Signature Version 4. */
  private signer({ headers, method }: Request, body: string) {
    const [, id, scope, signed, signature] =
      /Credential=(\w+)\/(\S+), SignedHeaders=(\S+), Signature=(\w+)/.exec(headers.get('authorization') ?? '') ?? [];
    const secret = this.keys.get(id);
    const account = this.findAccount(secret);
    if (!account) return undefined;
    const lines = signed.split(';').map((name) => `${name}:${headers.get(name)}\n`);
    const canonical = [method, '/', '', lines.join(''), signed, sha256(body)].join('\n');
    const text = ['AWS4-HMAC-SHA256', headers.get('x-amz-date'), scope, sha256(canonical)].join('\n');
    const key = scope.split('/').reduce(hmac, `AWS4${secret}`);
    const [, region, service] = scope.split('/');
    return hmac(key, text).toString('hex') === signature ? { account, region, service } : undefined;
  }

  private products(caller, { Filters = [], NextToken }) {
    const headers = { 'content-type': 'application/x-amz-json-1.1' };
    if (caller?.service !== 'pricing') {
      return Response.json({ __type: 'UnrecognizedClientException', Message: 'Bad token' }, { status: 400, headers });
    }
    const linux = { operatingSystem: 'Linux', tenancy: 'Shared', preInstalledSw: 'NA', capacitystatus: 'Used' };
    const all = TYPES.flatMap(({ name, usd }) => {
      const usual = { ...linux, instanceType: name, marketoption: 'OnDemand' };
      const others = [{ operatingSystem: 'Windows' }, { tenancy: 'Dedicated' }, { marketoption: 'CapacityBlock' }];
      return [[usual, 'Hrs', usd], ...others.map((other) => [{ ...usual, ...other }, 'Hrs', usd * 2 + 1])];
    });
    all.push([{ productFamily: 'Storage', volumeApiName: 'gp3' }, 'GB-Mo', 0.08]);
    all.push([{ productFamily: 'Storage', volumeApiName: 'io2' }, 'GB-Mo', 0.125]);
    const matching = all
      .filter(([has]) => Filters.every(({ Field, Value }) => Field === 'regionCode' || has[Field] === Value))
      .map(([attributes, unit, usd]) => {
        const priceDimensions = { 'SKU.T.D': { unit, pricePerUnit: { USD: Number(usd).toFixed(10) } } };
        return JSON.stringify({ product: { attributes }, terms: { OnDemand: { 'SKU.T': { priceDimensions } } } });
      });
    const end = Number(NextToken ?? 0) + this.pageSize;
    const PriceList = matching.slice(end - this.pageSize, end);
    return Response.json({ PriceList, NextToken: end < matching.length ? String(end) : undefined }, { headers });
  }

  /** Applies a query's filters, each of which must be one of `fields`, and cuts a page. */
  private select(query, all, fields, show, setName, paged = true) {
    const matching = all.filter((thing) =>
      (query.Filter ?? []).every(({ Name, Value }) => {
        const known = fields(thing);
        if (!Name.startsWith('tag:') && !(Name in known)) throw refuse(400, 'InvalidParameterValue', `Bad ${Name}`);
        return Value.some((pattern) => globs(pattern, Name in known ? known[Name] : thing.tags[Name.slice(4)]));
      }),
    );
    if (query.NextToken && this.failLaterPages) throw refuse(503, 'Unavailable');
    const start = Number(query.NextToken ?? 0);
    const end = paged ? start + this.pageSize : matching.length;
    return { [setName]: matching.slice(start, end).map(show), nextToken: end < matching.length ? end : undefined };
  }

  private readonly within = (things, { account, region }) =>
    things.filter((thing) => thing.account === account && thing.region === region);

  private readonly actions = {
    DescribeInstanceTypes: (query) => {
      const gpus = ([name, count, sizeInMiB]) => [{ name, manufacturer: 'NVIDIA', count, memoryInfo: { sizeInMiB } }];
      const show = (type) => ({
        instanceType: type.name,
        vCpuInfo: { defaultVCpus: type.cpus },
        memoryInfo: { sizeInMiB: type.mib },
        gpuInfo: type.gpu && { gpus: gpus(type.gpu) },
      });
      return this.select(query, TYPES, (type) => ({ 'instance-type': type.name }), show, 'instanceTypeSet');
    },
    DescribeSpotPriceHistory: ({ InstanceType, ProductDescription, StartTime, NextToken }) => {
      if (String(ProductDescription) !== 'Linux/UNIX') throw refuse(400, 'InvalidParameterValue');
      const wasReplacedBefore = (rate, index) =>
        this.spotRates
          .slice(index + 1)
          .some(({ type, zone, at }) => type === rate.type && zone === rate.zone && at <= Date.parse(StartTime));
      const rates = this.spotRates.filter(
        (rate, index) => InstanceType.includes(rate.type) && rate.at <= Date.now() && !wasReplacedBefore(rate, index),
      );
      const show = ({ type, zone, usd, at }) => ({
        instanceType: type,
        availabilityZone: zone,
        spotPrice: usd.toFixed(6),
        timestamp: new Date(at).toISOString(),
      });
      return this.select({ NextToken }, rates.toReversed(), () => ({}), show, 'spotPriceHistorySet');
    },
    DescribeImages: (query) => {
      const owned = this.images.filter((image) => query.Owner?.includes(image.owner) ?? true);
      const fields = ({ name }) => ({ name, state: 'available', architecture: 'x86_64' });
      const show = ({ id, name, made, gb }) => ({
        imageId: id,
        name,
        creationDate: made,
        rootDeviceName: '/dev/sda1',
        blockDeviceMapping: [
          { deviceName: '/dev/sdb', virtualName: 'ephemeral0' },
          { deviceName: '/dev/sda1', ebs: { volumeSize: gb } },
        ],
      });
      return this.select(query, owned, fields, show, 'imagesSet', false);
    },
    DescribeVpcs: (query) => {
      const vpcs = [
        { vpcId: 'vpc-0b', isDefault: false },
        { vpcId: 'vpc-0a', isDefault: this.hasDefaultVpc },
      ];
      return this.select(query, vpcs, (vpc) => ({ 'is-default': `${vpc.isDefault}` }), Object, 'vpcSet', false);
    },
    DescribeSubnets: (query) => {
      const subnets = [
        { subnetId: 'subnet-0a', vpcId: 'vpc-0a', defaultForAz: true, mapPublicIpOnLaunch: this.mapsPublicIpOnLaunch },
        { subnetId: 'subnet-0b', vpcId: 'vpc-0b', defaultForAz: false, mapPublicIpOnLaunch: false },
      ];
      const fields = (each) => ({
        'subnet-id': each.subnetId,
        'vpc-id': each.vpcId,
        'default-for-az': `${each.defaultForAz}`,
      });
      return this.select(query, subnets, fields, Object, 'subnetSet', false);
    },
    DescribeSecurityGroups: (query, caller) => {
      const fields = (group) => ({ 'group-name': group.name, 'vpc-id': group.vpc });
      const show = ({ id, ports }) => ({
        groupId: id,
        ipPermissions: ports.map((port) => ({ ipProtocol: 'tcp', fromPort: port, toPort: port })),
      });
      return this.select(query, this.within(this.groups, caller), fields, show, 'securityGroupInfo', false);
    },
    CreateSecurityGroup: ({ GroupName: name, GroupDescription, VpcId: vpc }, caller) => {
      if (!name || !GroupDescription) throw refuse(400, 'MissingParameter');
      const twin = this.within(this.groups, caller).some((group) => group.name === name && group.vpc === vpc);
      if (twin) throw refuse(400, 'InvalidGroup.Duplicate');
      this.groups.push({ id: newId('sg'), name, vpc, ports: [], ...caller });
      return { groupId: this.groups.at(-1).id };
    },
    AuthorizeSecurityGroupIngress: ({ GroupId, IpPermissions: [rule] }, caller) => {
      const group = this.within(this.groups, caller).find((each) => each.id === GroupId);
      if (!group) throw refuse(400, 'InvalidGroup.NotFound');
      if (group.ports.includes(Number(rule.FromPort))) throw refuse(400, 'InvalidPermission.Duplicate');
      group.ports.push(Number(rule.FromPort));
      return { return: true };
    },
    RunInstances: (query, caller) => ({ instancesSet: [this.show(this.launch(query, caller))] }),
    DescribeInstances: (query, caller) => {
      const fields = (machine) => ({ 'instance-id': machine.id, 'client-token': machine.request?.ClientToken });
      const show = (machine) => ({ instancesSet: [this.show(machine)] });
      return this.select(query, this.within(this.visible(caller.account), caller), fields, show, 'reservationSet');
    },
    TerminateInstances: async ({ InstanceId: [id] }, caller) => {
      const machine = this.within(this.visible(caller.account), caller).find((each) => each.id === id);
      if (!machine) throw refuse(400, 'InvalidInstanceID.NotFound');
      if (!this.ignoreDeletes && machine.state !== 'deleted') {
        machine.reason = 'Client.UserInitiatedShutdown: User initiated shutdown';
        await this.remove(machine);
        this.dropVolumes((volume) => volume.machine === machine && volume.deleteOnTermination);
      }
      return { instancesSet: [{ instanceId: id, currentState: { name: 'shutting-down' } }] };
    },
    DescribeVolumes: (query, caller) => {
      const shown = this.within(this.parts, caller).filter((volume) => Date.now() >= volume.machine.visibleAt);
      const show = ({ id, machine, tags }) => ({
        volumeId: id,
        status: machine.state === 'deleted' ? 'available' : 'in-use',
        tagSet: tagSet(tags),
      });
      return this.select(query, shown, () => ({}), show, 'volumeSet');
    },
    DeleteVolume: ({ VolumeId }, caller) => {
      const volume = this.within(this.parts, caller).find((each) => each.id === VolumeId);
      if (!volume) throw refuse(400, 'InvalidVolume.NotFound');
      if (volume.machine.state !== 'deleted') throw refuse(400, 'VolumeInUse');
      if (!this.ignoreDeletes) this.dropVolumes((each) => each === volume);
      return { return: true };
    },
  };

  private dropVolumes(doomed) {
    for (const volume of this.parts.filter(doomed)) this.parts.splice(this.parts.indexOf(volume), 1);
  }

  private launch(request, caller) {
    const { ClientToken, UserData = '', NetworkInterface: [card] = [], BlockDeviceMapping: [disk] = [] } = request;
    const earlier = this.within(this.machines, caller).find((each) => each.request?.ClientToken === ClientToken);
    if (earlier && JSON.stringify(earlier.request) === JSON.stringify(request)) return earlier;
    if (earlier) throw refuse(400, 'IdempotentParameterMismatch');

    const image = this.images.find((each) => each.id === request.ImageId);
    const [groupId] = card?.SecurityGroupId ?? request.SecurityGroupId ?? [];
    const group = this.within(this.groups, caller).find((each) => each.id === groupId);
    const script = Buffer.from(UserData, 'base64');
    if (!image) throw refuse(400, 'InvalidAMIID.NotFound');
    if (!request.MinCount || !request.MaxCount) throw refuse(400, 'MissingParameter');
    if (ClientToken.length > 64) throw refuse(400, 'InvalidParameterValue', 'The client token is too long');
    if (script.toString('base64') !== UserData || script.length > 16_384)
      throw refuse(400, 'InvalidUserData.Malformed');
    if (card && request.SecurityGroupId) throw refuse(400, 'InvalidParameterCombination');
    if (!card?.SubnetId && !this.hasDefaultVpc) throw refuse(400, 'VPCIdNotSpecified');
    if (group?.vpc !== (card?.SubnetId === 'subnet-0b' ? 'vpc-0b' : 'vpc-0a'))
      throw refuse(400, 'InvalidGroup.NotFound');
    if (disk?.DeviceName !== '/dev/sda1' || disk.Ebs.VolumeSize < image.gb)
      throw refuse(400, 'InvalidBlockDeviceMapping');
    if (!TYPES.some((type) => type.name === request.InstanceType)) throw refuse(400, 'InvalidParameterValue');
    const { MarketType, SpotOptions } = request.InstanceMarketOptions ?? {};
    const isSpot = MarketType === 'spot';
    if (isSpot && this.spotRefusal) throw refuse(400, this.spotRefusal);
    if (SpotOptions?.SpotInstanceType === 'persistent') this.parts.push({ kind: 'spot request', name: ClientToken });
    if (this.refuseCreates === 'quota') throw refuse(400, 'VcpuLimitExceeded', 'Your current vCPU limit is 0');
    if (this.refuseCreates) throw refuse(500, 'InsufficientInstanceCapacity', 'We do not have sufficient capacity');

    const tagsOf = (kind) => {
      const given = request.TagSpecification?.find((each) => each.ResourceType === kind)?.Tag ?? [];
      return Object.fromEntries(given.map(({ Key, Value }) => [Key, Value]));
    };
    const fields = {
      id: newId('i'),
      name: tagsOf('instance').Name,
      tags: tagsOf('instance'),
      request,
      isSpot,
      ...caller,
    };
    if (this.lateFailure) {
      return Object.assign(this.add(fields), { state: 'deleted', reason: this.lateFailure });
    }
    const getsAddressUnasked = !card?.SubnetId && this.mapsPublicIpOnLaunch;
    const hasAddress = card?.AssociatePublicIpAddress === 'true' || getsAddressUnasked;
    const reachable = hasAddress && group.ports.includes(this.sshPort);
    const boot = reachable ? { user: 'ubuntu', script: scriptInUserData(script.toString()) } : undefined;
    const machine = this.add({
      ...fields,
      boot: boot && withSystemd(boot),
      userData: boot?.script,
      isPrivate: !hasAddress,
    });
    const deleteOnTermination = disk.Ebs.DeleteOnTermination === 'true';
    const volume = { kind: 'volume', id: newId('vol'), name: fields.name, tags: tagsOf('volume'), machine };
    this.parts.push({ ...volume, deleteOnTermination, ...caller });
    return machine;
  }

  private show(machine) {
    return {
      instanceId: machine.id,
      instanceState: { name: STATES[machine.state] },
      ipAddress: machine.state === 'running' && !machine.isPrivate ? machine.host : undefined,
      stateReason: machine.reason && { code: machine.reason.split(':')[0], message: machine.reason },
      placement: { availabilityZone: Object.keys(ZONES)[0] },
      tagSet: tagSet(machine.tags),
    };
  }
}
