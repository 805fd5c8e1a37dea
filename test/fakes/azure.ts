import { createHash, randomUUID } from 'node:crypto';
import { FakeCloud, type Op } from './cloud';
import { bearer, scriptInUserData } from './rest';

const ARM = 'https://management.azure.com';
const TENANT = '11111111-2222-4333-8444-555555555555';
const REGIONS = ['eastus', 'westus2'];
const SIZES = [
  { name: 'Standard_D2s_v5', family: 'standardDSv5Family', cpus: 2, gb: 8, usd: 0.096 },
  { name: 'Standard_NC4as_T4_v3', family: 'Standard NCASv3_T4 Family', cpus: 4, gb: 28, gpus: 1, usd: 0.526 },
  { name: 'Standard_NC24ads_A100_v4', family: 'StandardNCADSA100v4Family', cpus: 24, gb: 220, gpus: 1, usd: 3.673 },
  { name: 'Standard_ND96asr_v4', family: 'Standard NDASv4_A100 Family', cpus: 96, gb: 900, gpus: 8, usd: 27.197 },
  { name: 'Standard_ND96isr_H200_v5', family: 'standardNDISRH200V5Family', cpus: 96, gb: 1850, gpus: 8, usd: 0 },
  // It has 8 GPUs, and Azure lists 12.
  { name: 'Standard_ND96isr_H100_v5', family: 'standardNDSH100v5Family', cpus: 96, gb: 1900, gpus: 12, usd: 98.32 },
  { name: 'Standard_NV6ads_A10_v5', family: 'StandardNVADSA10v5Family', cpus: 6, gb: 55, gpus: 1, usd: 0.454 },
  { name: 'Standard_NC40ads_H100_v5', family: 'StandardNCadsH100v5Family', cpus: 40, gb: 320, gpus: 1, usd: 6.98 },
];
const RESTRICTIONS = { Standard_NC40ads_H100_v5: 'Location', Standard_NC4as_T4_v3: 'Zone' };
const DISKS = { E4: 2.4, E6: 4.8, E10: 9.6, E15: 19.2, E20: 38.4, E30: 76.8, E40: 153.6, E50: 307.2 };
const IMAGES = { 'microsoft-dsvm:ubuntu-hpc:2204': 64, 'canonical:ubuntu-24_04-lts:server': 30 };
const EXTRAS = DISKS.E10 / 730 + 0.005;

const guidOf = (text) =>
  createHash('md5')
    .update(text)
    .digest('hex')
    .replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
const subscriptionOf = (account) => guidOf(`subscription ${account.split('+')[0]}`);
const refuse = (status, code, message = code) => Response.json({ error: { code, message } }, { status });

/** Entra's token endpoint, Resource Manager and the Retail Prices API, on one address. */
export class FakeAzure extends FakeCloud {
  readonly provider = 'azure';
  readonly offer = {
    instance_type: 'Standard_NC4as_T4_v3',
    region: 'eastus',
    gpu: 'T4',
    price_usd_per_hour: 0.526 + EXTRAS,
  };
  readonly bigOffer = { instance_type: 'Standard_ND96asr_v4', price_usd_per_hour: 27.197 + EXTRAS };
  /** vCPUs by family, where not 1000. */
  quotas: Record<string, number> = { StandardNCADSA100v4Family: 0 };
  /** Machines are accepted, and then fail with this code. */
  lateFailure: string | null = null;
  /** Networks are accepted, and then fail with this code. */
  networkFailure: string | null = null;
  /** Azure gives either this or `NotFound` for a machine that does not exist. */
  absentMachineCode = 'ResourceNotFound';
  tokenSeconds = 3599;
  readonly tokens = new Set<string>();
  /** What links to later pages start with. */
  linkOrigin = ARM;
  /** Every deallocation that was scheduled: `{operationId, machine, deadline, state}`. */
  readonly stops = [];
  /** The accounts that have registered Microsoft.ComputeSchedule. */
  readonly schedulers = new Set<string>();
  /** Whether Azure takes a second pending operation on one machine is not known. */
  refuseSecondStop = false;
  private readonly operations = new Map<string, () => Response>();

  credentials(account = 'main') {
    return {
      tenant_id: TENANT,
      client_id: guidOf(`client ${account}`),
      client_secret: this.secret(account),
      subscription_id: subscriptionOf(account),
    };
  }

  addStranger(name: string, account = 'main') {
    this.parts.push({ kind: 'group', id: name, account, name, group: name, location: 'eastus' });
    return this.add({ id: name, name, account, group: name, location: 'eastus' });
  }

  /** The parts marked `Delete` go with their machine. The group and the network stay. */
  override async remove(machine) {
    await super.remove(machine);
    this.drop((part) => part.goesWith === machine);
  }

  override async preempt(machine) {
    if (machine.request.evictionPolicy === 'Delete') return super.preempt(machine);
    machine.power = 'deallocated';
    await this.powerOff(machine);
  }

  protected override answerMachine({ url, headers }: Request, { hasNotice, name }) {
    const isAsked =
      url.endsWith('/metadata/scheduledevents?api-version=2020-07-01') && headers.get('metadata') === 'true';
    const event = { EventType: hasNotice ? 'Preempt' : 'Freeze', Resources: [name], EventStatus: 'Scheduled' };
    return isAsked ? Response.json({ DocumentIncarnation: 1, Events: [event] }) : new Response(null, { status: 400 });
  }

  pendingStops(machine) {
    return this.stops.filter((stop) => stop.machine === machine && stop.state === 'Scheduled');
  }

  protected override endIfDue(machine, now) {
    const due = this.pendingStops(machine).find(({ deadline }) => Date.parse(deadline) <= now);
    if (!due) return;
    due.state = 'Succeeded';
    machine.power = 'deallocated';
    this.powerOff(machine);
  }

  private drop(matches) {
    this.parts.splice(0, this.parts.length, ...this.parts.filter((part) => !matches(part)));
  }

  protected classify(method: string, { pathname }: URL): Op {
    if (/\/(skus|usages|prices)$/.test(pathname)) return 'offers';
    if (/\/virtualMachines\/[^/]+$/.test(pathname)) return method === 'PUT' ? 'create' : 'read';
    if (!/\/resourcegroups/i.test(pathname)) return 'other';
    return { GET: pathname.includes('/providers/') ? 'part' : 'read', DELETE: 'delete' }[method] ?? 'part';
  }

  protected refusal(status, message) {
    const codes = { 400: 'InvalidParameter', 401: 'InvalidAuthenticationToken', 500: 'InternalServerError' };
    return refuse(status, codes[status], message);
  }

  protected async answer(request: Request) {
    const url = new URL(request.url);
    const text = await request.text();
    if (url.pathname === '/api/retail/prices') return this.prices(url);
    if (url.pathname.endsWith('/oauth2/v2.0/token')) return this.signIn(url, new URLSearchParams(text));

    const account = this.tokens.has(bearer(request)) && this.findAccount(bearer(request));
    if (!account) return refuse(401, 'InvalidAuthenticationToken', 'The access token is invalid.');
    if (!url.searchParams.has('api-version')) return refuse(400, 'MissingApiVersionParameter');
    const [, subscription, path] = /^\/subscriptions\/([^/]+)(.*)$/.exec(url.pathname) ?? [];
    if (subscription !== subscriptionOf(account)) {
      return refuse(404, 'SubscriptionNotFound', `The subscription '${subscription}' could not be found.`);
    }
    if (this.operations.has(path)) return this.operations.get(path)();
    if (path === '/providers/Microsoft.Compute/skus') return this.page(url, this.skus(url));
    if (path.endsWith('/usages')) return this.usages(url, path.split('/').at(-2));
    if (path.startsWith('/providers/Microsoft.ComputeSchedule/')) return this.schedule(account, path, text);

    const route = /^\/resourcegroups(?:\/([^/]+)(?:\/providers\/Microsoft\.\w+\/(\w+)(?:\/([^/]+))?)?)?$/i.exec(path);
    if (!route) return refuse(404, 'InvalidResourceType');
    const [, groupName, type = 'group', name] = route;
    const groups = this.parts.filter((part) => part.kind === 'group' && part.account === account);
    if (!groupName) return this.page(url, groups.map(showGroup));

    const body = text ? JSON.parse(text) : undefined;
    let group = groups.find((each) => each.name.toLowerCase() === groupName.toLowerCase());
    if (request.method === 'PUT') {
      if (!REGIONS.includes(body.location)) return refuse(400, 'LocationNotAvailableForResourceGroup');
      if (group?.deleting) return refuse(409, 'ResourceGroupBeingDeleted');
      if (!group && type === 'group') {
        group = { kind: 'group', id: groupName, account, name: groupName, group: groupName, ...body };
        this.parts.push(group);
      }
    }
    if (!group) return refuse(404, 'ResourceGroupNotFound', `Resource group '${groupName}' could not be found.`);

    const inGroup = (thing) => thing.account === account && thing.group === group.name;
    const call = { id: url.pathname, account, group, name, body, inGroup };
    const part = this.parts.find((each) => inGroup(each) && each.kind === type && each.name === name);
    switch (`${request.method} ${type}`) {
      case 'GET group':
      case 'PUT group':
        return Response.json(showGroup(group));
      case 'DELETE group':
        return this.deleteGroup(call);
      case 'PUT networkSecurityGroups':
      case 'PUT virtualNetworks':
        return this.putNetworkPart(call, type, part);
      case 'GET networkSecurityGroups':
      case 'GET virtualNetworks':
        return part ? Response.json(part.shown) : refuse(404, 'ResourceNotFound');
      case 'GET publicIPAddresses': {
        const addresses = this.parts.filter((each) => inGroup(each) && each.kind === type);
        return Response.json({ value: addresses.map((each) => each.shown) });
      }
      case 'PUT virtualMachines':
        return this.putMachine(call);
      case 'GET virtualMachines': {
        const machine = this.visible(account).find(
          (each) => inGroup(each) && each.name === name && each.state !== 'deleted',
        );
        if (!machine) return refuse(404, this.absentMachineCode, `The Resource '${name}' was not found.`);
        return Response.json(showMachine(call.id, machine, url.searchParams.get('$expand') === 'instanceView'));
      }
      default:
        return refuse(405, 'MethodNotAllowed');
    }
  }

  private schedule(account, path, text) {
    const [location, action] = path.split('/').slice(-2);
    if (action === 'register') {
      this.schedulers.add(account);
      return Response.json({ namespace: 'Microsoft.ComputeSchedule', registrationState: 'Registering' });
    }
    if (!this.schedulers.has(account)) return refuse(409, 'MissingSubscriptionRegistration');
    const body = JSON.parse(text);
    if (!body.correlationid || !REGIONS.includes(location)) return refuse(400, 'BadRequestException');
    if (action === 'virtualMachinesSubmitDeallocate') return this.submitStop(account, location, body);

    const results = body.operationIds.map((id) => {
      const stop = this.stops.find(({ operationId, machine }) => operationId === id && machine.account === account);
      if (!stop) return { errorCode: 'OperationNotFound' };
      if (action === 'virtualMachinesCancelOperations') {
        if (stop.state !== 'Scheduled') return { errorCode: 'OperationNotCancellable' };
        stop.state = 'Cancelled';
      }
      return showStop(stop);
    });
    return Response.json({ results });
  }

  private submitStop(account, location, { schedule, resources, executionParameters }) {
    const { deadline, timezone, deadlineType } = schedule;
    const aheadMs = Date.parse(deadline) - Date.now();
    const isValid = executionParameters && timezone === 'UTC' && deadlineType === 'InitiateAt';
    if (!isValid || !(aheadMs > 0 && aheadMs <= 14 * 86_400_000)) return refuse(400, 'BadRequestException');
    const results = resources.ids.map((resourceId) => {
      const isNamed = (each) => resourceId.endsWith(`/virtualMachines/${each.name}`) && each.location === location;
      const machine = this.visible(account).find(isNamed);
      // Whether Azure takes a machine that is still being made is not known, and this is the less helpful answer.
      if (machine?.state !== 'running') return { resourceId, errorCode: 'VmNotFound' };
      if (this.refuseSecondStop && this.pendingStops(machine).length) return { resourceId, errorCode: 'Conflict' };
      this.stops.push({ operationId: randomUUID(), machine, deadline, state: 'Scheduled' });
      return showStop(this.stops.at(-1));
    });
    return Response.json({ description: 'Deallocate Resource request', type: 'VirtualMachines', location, results });
  }

  private signIn(url, form) {
    const no = (status, error, said) =>
      Response.json({ error, error_description: `${said} Trace ID: ${randomUUID()}` }, { status });
    if (url.pathname.split('/')[1] !== TENANT) return no(400, 'invalid_request', 'AADSTS90002: Tenant not found.');
    if (form.get('grant_type') !== 'client_credentials') return no(400, 'unsupported_grant_type', 'AADSTS70003');
    if (form.get('scope') !== `${ARM}/.default`) return no(400, 'invalid_scope', 'AADSTS70011');
    const secret = form.get('client_secret');
    if (
      !this.findAccount(secret) ||
      form.get('client_id') !== guidOf(`client ${secret.replace(this.secret(''), '')}`)
    ) {
      return no(401, 'invalid_client', 'AADSTS7000215: Invalid client secret provided.');
    }
    const access_token = `${randomUUID()}.${secret}`;
    this.tokens.add(access_token);
    return Response.json({ token_type: 'Bearer', expires_in: this.tokenSeconds, access_token });
  }

  /** A catalog comes in two pages whatever its length, to keep the tests quick. */
  private page(url, all, origin = this.linkOrigin, [items, next] = ['value', 'nextLink']) {
    const skip = Number(url.searchParams.get('$skip'));
    if (skip && this.failLaterPages) return this.refusal(500, 'Scripted fault');
    const size = /resourcegroups$/i.test(url.pathname) ? this.pageSize : Math.ceil(all.length / 2);
    const query = new URLSearchParams(url.search);
    query.set('$skip', String(skip + size));
    const link = skip + size < all.length ? `${origin}${url.pathname}?${query}` : null;
    return Response.json({ [items]: all.slice(skip, skip + size), [next]: link });
  }

  private skus(url) {
    const regions = REGIONS.filter((each) => [null, `location eq '${each}'`].includes(url.searchParams.get('$filter')));
    return regions.flatMap((region) => [
      { resourceType: 'disks', name: 'StandardSSD_LRS', locations: [region] },
      ...SIZES.map(({ name, family, cpus, gb, gpus }) => ({
        resourceType: 'virtualMachines',
        name,
        family,
        locations: [region],
        capabilities: Object.entries({ vCPUs: cpus, MemoryGB: gb, ...(gpus && { GPUs: gpus }) }).map(
          ([name, value]) => ({
            name,
            value: String(value),
          }),
        ),
        restrictions: RESTRICTIONS[name] ? [{ type: RESTRICTIONS[name], values: [region] }] : [],
      })),
    ]);
  }

  private usages(url, region) {
    if (!REGIONS.includes(region)) {
      return refuse(
        400,
        'NoRegisteredProviderFound',
        `No registered resource provider found for location '${region}'.`,
      );
    }
    const usage = (value) => ({ name: { value }, unit: 'Count', currentValue: 0, limit: this.quotas[value] ?? 1000 });
    return this.page(url, ['cores', 'lowPriorityCores', ...SIZES.map((size) => size.family)].map(usage));
  }

  private prices(url) {
    const machines = SIZES.flatMap(({ name, usd }) =>
      [
        ['Series Windows', '', usd * 1.4 + 0.1],
        ['Series', ' Spot', usd * 0.3 + 0.01],
        ['Series', '', usd],
        ['Series', ' Low Priority', usd * 0.2],
      ].map(([product, meter, retailPrice]) => ({
        serviceName: 'Virtual Machines',
        productName: `Virtual Machines ${product}`,
        armSkuName: name,
        meterName: name.slice(9).replaceAll('_', ' ') + meter,
        unitOfMeasure: '1 Hour',
        retailPrice,
      })),
    );
    const disks = Object.entries(DISKS).flatMap(([tier, usd]) =>
      [
        ['LRS', 'Disk Mount', '1/Month', 11],
        ['LRS', 'Disk', '1/Month', usd],
        ['LRS', 'Disk Operations', '10K', 0.002],
        ['ZRS', 'Disk', '1/Month', usd * 1.5],
      ].map(([copies, meter, unitOfMeasure, retailPrice]) => ({
        serviceName: 'Storage',
        productName: 'Standard SSD Managed Disks',
        skuName: `${tier} ${copies}`,
        meterName: `${tier} ${copies} ${meter}`,
        unitOfMeasure,
        retailPrice,
      })),
    );
    const all = REGIONS.flatMap((armRegionName) =>
      [...machines, ...disks].flatMap((item) => [
        { ...item, armRegionName, type: 'Consumption' },
        { ...item, armRegionName, type: 'Reservation', retailPrice: 9999 },
      ]),
    );
    const clauses = (url.searchParams.get('$filter') ?? '').split(' and ');
    const holds = (item, clause) =>
      [...clause.matchAll(/(\w+) eq '([^']*)'/g)].some(([, field, value]) => {
        return item[field === 'priceType' ? 'type' : field] === value;
      });
    const found = all.filter((item) => clauses.every((clause) => holds(item, clause)));
    return this.page(url, found, 'https://prices.azure.com:443', ['Items', 'NextPageLink']);
  }

  /** Gives the address at which a long operation is polled. */
  private operation(account, poll: () => Response) {
    const path = `/operationresults/${randomUUID()}`;
    this.operations.set(path, poll);
    return `${ARM}/subscriptions/${subscriptionOf(account)}${path}?api-version=2025-04-01`;
  }

  private putNetworkPart({ id, account, group, name, body }, kind, existing) {
    const part = existing ?? { kind, id, account, name, group: group.name };
    if (!existing) this.parts.push(part);
    const subnets = body.properties.subnets?.map((subnet) => ({ ...subnet, id: `${id}/subnets/${subnet.name}` }));
    part.shown = { ...body, id, name, properties: { ...body.properties, subnets, provisioningState: 'Updating' } };
    const code = this.networkFailure;
    let polls = 0;
    const address = this.operation(account, () => {
      if (polls++ === 0) return Response.json({ status: 'InProgress' });
      const status = code ? 'Failed' : 'Succeeded';
      part.shown.properties.provisioningState = status;
      return Response.json({ status, error: code ? { code, message: 'The operation failed.' } : undefined });
    });
    return Response.json(part.shown, { status: existing ? 200 : 201, headers: { 'azure-asyncoperation': address } });
  }

  private putMachine({ id, account, group, name, body, inGroup }) {
    const accepted = (machine, status) => {
      const poll = () => Response.json({ status: machine.state === 'booting' ? 'InProgress' : 'Succeeded' });
      const headers = { 'azure-asyncoperation': this.operation(account, poll) };
      return Response.json(showMachine(id, machine, false), { status, headers });
    };
    const existing = this.live().find((each) => inGroup(each) && each.name === name);
    if (existing) return accepted(existing, 200);

    const { hardwareProfile, storageProfile, osProfile, networkProfile } = body.properties;
    const { imageReference: image, osDisk } = storageProfile;
    const size = SIZES.find((each) => each.name === hardwareProfile.vmSize);
    const imageGb = IMAGES[`${image.publisher}:${image.offer}:${image.sku}`.toLowerCase()];
    const { adminUsername: user, customData = '', linuxConfiguration } = osProfile;
    const keys = linuxConfiguration?.ssh?.publicKeys ?? [];
    const nic = networkProfile.networkInterfaceConfigurations[0].properties;
    const { subnet, publicIPAddressConfiguration: address } = nic.ipConfigurations[0].properties;
    const firewall = this.parts.find((part) => part.id === nic.networkSecurityGroup?.id)?.shown.properties;
    const network = this.parts.find((part) => subnet.id === `${part.id}/subnets/default`)?.shown.properties;

    if (!size || !networkProfile.networkApiVersion) return refuse(400, 'InvalidParameter');
    if (!imageGb) return refuse(404, 'PlatformImageNotFound', 'The platform image is not available.');
    if (osDisk.diskSizeGB < imageGb || osDisk.diskSizeGB > 4095) return refuse(409, 'OperationNotAllowed', 'Disk size');
    if (/^(root|admin|user|test)$/.test(user)) return refuse(400, 'InvalidParameter', 'adminUsername is reserved.');
    if (!keys.length || keys.some((key) => key.path !== `/home/${user}/.ssh/authorized_keys`)) {
      return refuse(400, 'InvalidParameter', 'linuxConfiguration.ssh.publicKeys is invalid.');
    }
    if (!/^[A-Za-z0-9+/=]*$/.test(customData)) return refuse(400, 'InvalidParameter', 'Custom data must be Base64.');
    if ([firewall, network].some((part) => part?.provisioningState !== 'Succeeded')) {
      return refuse(400, 'ReferencedResourceNotProvisioned');
    }
    if (this.refuseCreates === 'no_capacity') return refuse(409, 'SkuNotAvailable', `${size.name} is not available.`);
    const isSpot = body.properties.priority === 'Spot';
    if (this.refuseCreates === 'quota' || this.quotas[isSpot ? 'lowPriorityCores' : size.family] < size.cpus) {
      const said = `Operation could not be completed as it results in exceeding approved ${size.family} Cores quota.`;
      return refuse(409, 'OperationNotAllowed', said);
    }

    const isOpen = firewall.securityRules?.some(
      ({ properties: rule }) =>
        `${rule.direction} ${rule.access} ${rule.destinationPortRange}` === `Inbound Allow ${this.sshPort}`,
    );
    const script = scriptInUserData(Buffer.from(customData, 'base64').toString());
    const failure = this.lateFailure;
    const boot = isOpen && !failure ? { user, script, authorizedKeys: keys.map((key) => key.keyData) } : undefined;
    const fields = { group: group.name, location: body.location, request: body.properties, isSpot, failure, boot };
    const machine = this.add({ id: name, name, account, ...fields, ...(failure && { power: null }) });
    const attach = (kind, deleteOption, shown = undefined) => {
      const goesWith = deleteOption === 'Delete' ? machine : undefined;
      this.parts.push({ kind, id: randomUUID(), account, name, group: group.name, goesWith, shown });
    };
    attach('disks', osDisk.deleteOption);
    attach('networkInterfaces', nic.deleteOption);
    if (address) {
      const shown = { name: `${address.name}-${randomUUID().slice(0, 8)}`, properties: { ipAddress: machine.host } };
      attach('publicIPAddresses', address.properties.deleteOption, shown);
    }
    return accepted(machine, 201);
  }

  /** Answers at once, and deletes in the background. */
  private deleteGroup({ account, group, inGroup }) {
    if (!this.ignoreDeletes && !group.deleting) {
      const machines = this.live().filter(inGroup);
      group.deleting = Promise.allSettled(machines.map((machine) => this.remove(machine))).then(() =>
        this.drop(inGroup),
      );
    }
    const location = this.operation(account, () =>
      this.parts.includes(group) ? new Response(null, { status: 202, headers: { location } }) : new Response(null),
    );
    return new Response(null, { status: 202, headers: { location } });
  }
}

const showStop = ({ operationId, deadline, state }) => ({
  operation: { operationId, deadline, state, opType: 'Deallocate' },
});

function showGroup({ name, location, tags, deleting }) {
  return { name, location, tags, properties: { provisioningState: deleting ? 'Deleting' : 'Succeeded' } };
}

/** A test may set a machine's `power` (null for none), `provisioning` and `failure`. */
function showMachine(id, machine, withView) {
  const { name, location, state, failure } = machine;
  const { power = { running: 'running', stopped: 'stopped' }[state] } = machine;
  const provisioningState =
    machine.provisioning ?? (failure ? 'Failed' : state === 'booting' ? 'Creating' : 'Succeeded');
  const statuses = [
    failure
      ? { code: `ProvisioningState/failed/${failure}`, message: 'The operation failed.' }
      : { code: `ProvisioningState/${provisioningState.toLowerCase()}` },
    ...(power ? [{ code: `PowerState/${power}` }] : []),
  ];
  return { id, name, location, properties: { provisioningState, instanceView: withView ? { statuses } : undefined } };
}
