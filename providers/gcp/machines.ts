import type { MachineRef } from '../../contract/machine';
import { scrub } from '../kit/http';
import { sharedRead } from '../kit/pace';
import { oncePerKey } from '../kit/sdk/cache';
import { acknowledgedFailures, MACHINE_NAME_PREFIX } from '../kit/sdk/machines';
import { requireRegion } from '../kit/sdk/regions';
import { nullIfRefused, requireField } from '../kit/sdk/replies';
import type { Inspection } from '../provider';
import type { Api, Disk, Instance, Operation } from './api';
import type { Config } from './config';

const REST_BETWEEN_LISTS_MS = 1000;
const STARTING_STATUSES = ['PENDING', 'PROVISIONING', 'STAGING'];

const isOpen = (operation: Operation): boolean => operation.status !== 'DONE';
const hasFailed = (operation: Operation): boolean => Boolean(operation.error?.errors?.length);
const isOrder = (operation: Operation): boolean => operation.operationType === 'insert';
const isFinishedDeletion = (operation: Operation): boolean =>
  operation.operationType === 'delete' && !isOpen(operation);
const machineId = (operation: Operation): string => String(operation.targetId ?? operation.name);

/** A machine keeps no word of having been taken back. Only an operation on it does. */
const readReason = (operations: Operation[]): Pick<Inspection, 'preempted'> =>
  operations.some(({ operationType }) => operationType === 'compute.instances.preempted') ? { preempted: true } : {};

function describeFailedOrder(order: Operation): Inspection {
  const errors = order.error?.errors ?? [];
  const detail = errors.map(({ code, message }) => `${code}: ${scrub(message ?? '')}`).join(' ');
  const noCapacity = detail.includes('RESOURCE_POOL_EXHAUSTED');
  return { state: 'ended', id: machineId(order), refused: true, noCapacity, detail };
}

/** Finds, deletes and lists a project's machines and their disks. */
export class Machines {
  /** All of a zone's leases that are polled at about the same time share one read of this list. */
  private readonly sharedListIn = oncePerKey((zone) =>
    sharedRead(REST_BETWEEN_LISTS_MS * this.config.paceScale, () => this.instancesNamed(zone, MACHINE_NAME_PREFIX)),
  );

  constructor(
    private readonly api: Api,
    private readonly config: Config,
  ) {}

  async inspect(ref: MachineRef): Promise<Inspection> {
    const zone = requireRegion(ref);
    const readList = this.sharedListIn(zone);
    const listed = (await readList()).find((instance) => instance.name === ref.name);
    if (listed) return this.describe(ref, listed);

    // Absence counts only if it is seen after the order has ended, so the operations are read first.
    const operations = await this.operationsOn(ref);
    const orders = operations.filter(isOrder);
    const openOrder = orders.find(isOpen);
    if (openOrder) return { state: 'starting', id: machineId(openOrder) };
    const instance = await this.getInstance(zone, ref.name);
    if (instance) return this.describe(ref, instance);

    const failedOrder = orders.find(hasFailed);
    if (failedOrder && !acknowledgedFailures.has(ref.name)) return describeFailedOrder(failedOrder);
    const disks = await this.disks(zone, ref.name);
    const reason = readReason(operations);
    if (disks.length > 0) return { state: 'remnants', ...reason };
    const lastOperation = failedOrder ?? operations.find(isFinishedDeletion);
    return lastOperation ? { state: 'gone', id: machineId(lastOperation), ...reason } : { state: 'gone', ...reason };
  }

  async destroy(ref: MachineRef): Promise<void> {
    const { api } = this;
    const where = { project: api.project, zone: requireRegion(ref) };
    // It carries no request id: with one, the repeat of a deletion that failed would be ignored.
    const machineExisted = await nullIfRefused(
      ['notFound'],
      api.remove((clients, options) => clients.instances().delete({ ...where, instance: ref.name }, options)),
    );
    if (machineExisted) return;

    if ((await this.operationsOn(ref)).some(hasFailed)) acknowledgedFailures.add(ref.name);
    await nullIfRefused(
      ['notFound', 'resourceInUseByAnotherResource'],
      api.remove((clients, options) => clients.disks().delete({ ...where, disk: ref.name }, options)),
    );
  }

  async list(prefix: string): Promise<MachineRef[]> {
    const refs = new Map<string, MachineRef>();
    for (const zone of this.config.settings.zones) {
      const add = (name: string, id: string | null) => refs.set(name, { name, region: zone, publicKey: '', id });
      for (const { name } of await this.disks(zone, `${prefix}.*`)) add(name ?? '', null);
      for (const { name, id } of await this.instancesNamed(zone, prefix)) add(name ?? '', id ? String(id) : null);
    }
    return [...refs.values()].filter((ref) => ref.name.startsWith(prefix));
  }

  instancesNamed(zone: string, prefix: string): Promise<Instance[]> {
    return this.api.list<Instance>((clients) => clients.instances(), zone, 'name', `${prefix}.*`);
  }

  private async describe(ref: MachineRef, instance: Instance): Promise<Inspection> {
    const id = String(requireField(instance.id, 'instance id'));
    if (STARTING_STATUSES.includes(instance.status ?? '')) return { state: 'starting', id };
    // Every other status means that the machine still exists. TERMINATED is Google's word for stopped.
    if (instance.status !== 'RUNNING') {
      const isSpot = instance.scheduling?.provisioningModel === 'SPOT';
      return { state: 'stopped', id, ...(isSpot && readReason(await this.operationsOn(ref))) };
    }
    const host = instance.networkInterfaces?.[0]?.accessConfigs?.[0]?.natIP;
    const { ssh_port: port, ssh_user: user } = this.config.settings;
    return host ? { state: 'up', id, ssh: { host, port, user } } : { state: 'starting', id };
  }

  private async getInstance(zone: string, name: string): Promise<Instance | undefined> {
    const query = { project: this.api.project, zone, instance: name };
    const call = this.api.read((clients, options) => clients.instances().get(query, options));
    return (await nullIfRefused(['notFound'], call))?.[0];
  }

  private disks(zone: string, namePattern: string): Promise<Disk[]> {
    return this.api.list<Disk>((clients) => clients.disks(), zone, 'name', namePattern);
  }

  private operationsOn(ref: MachineRef): Promise<Operation[]> {
    const target = `.*/instances/${ref.name}`;
    return this.api.list<Operation>((clients) => clients.operations(), requireRegion(ref), 'targetLink', target);
  }
}
