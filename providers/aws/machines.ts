import type { Instance, Tag, Volume } from '@aws-sdk/client-ec2';
import type { MachineRef } from '../../contract/machine';
import { sharedRead } from '../kit/pace';
import { oncePerKey } from '../kit/sdk/cache';
import { acknowledgedFailures, MACHINE_NAME_PREFIX } from '../kit/sdk/machines';
import { requireRegion } from '../kit/sdk/regions';
import { allPagesByToken, nullIfRefused, requireField } from '../kit/sdk/replies';
import type { Inspection } from '../provider';
import { type Api, toFilters } from './api';
import type { Config } from './config';

const REST_BETWEEN_LISTS_MS = 1000;

const nameTag = (thing: { Tags?: Tag[] }): string => thing.Tags?.find((tag) => tag.Key === 'Name')?.Value ?? '';
const isTerminated = (instance: Instance): boolean => instance.State?.Name === 'terminated';

/** Why AWS ended a machine. Undefined if its owner or the machine itself asked for that. */
function readFailure({
  StateReason,
}: Instance): { noCapacity: boolean; refused: boolean; detail: string; preempted?: true } | undefined {
  const detail = StateReason?.Message;
  if (!detail || /Client\.(User|Instance)InitiatedShutdown/.test(detail)) return undefined;
  if (detail.includes('Server.SpotInstanceTermination'))
    return { noCapacity: false, refused: false, detail, preempted: true };
  return { noCapacity: /Insufficient\w*Capacity/.test(detail), refused: /LimitExceeded/.test(detail), detail };
}

/** Finds, deletes and lists an account's machines and their volumes. */
export class Machines {
  /** All of a region's leases that are polled at about the same time share one read of this list. */
  private readonly sharedListIn = oncePerKey((region) =>
    sharedRead(REST_BETWEEN_LISTS_MS * this.config.paceScale, () => this.instancesNamed(region, MACHINE_NAME_PREFIX)),
  );

  constructor(
    private readonly api: Api,
    private readonly config: Config,
  ) {}

  async inspect(ref: MachineRef): Promise<Inspection> {
    const found = await this.find(ref);
    const living = found.find((instance) => !isTerminated(instance));
    if (living) return this.describe(living);

    const [terminated] = found;
    const id = terminated?.InstanceId;
    const failure = terminated && readFailure(terminated);
    if (id && failure && !acknowledgedFailures.has(ref.name)) return { state: 'ended', id, ...failure };
    const volumes = await this.volumes(requireRegion(ref), ref.name);
    if (volumes.length > 0) return { state: 'remnants' };
    return id ? { state: 'gone', id } : { state: 'gone' };
  }

  async destroy(ref: MachineRef): Promise<void> {
    const region = requireRegion(ref);
    const found = await this.find(ref);
    if (found.some(readFailure)) acknowledgedFailures.add(ref.name);
    const living = found.filter((instance) => !isTerminated(instance));
    const ids = living.map((instance) => requireField(instance.InstanceId, 'instance id'));
    // A machine too new for the lists may take a termination all the same.
    if (found.length === 0 && ref.id) ids.push(ref.id);
    for (const id of ids) {
      const call = this.api.change(region, (ec2, options) => ec2.terminateInstances({ InstanceIds: [id] }, options));
      await nullIfRefused(['InvalidInstanceID.NotFound'], call);
    }
    if (living.length === 0) await this.deleteLooseVolumes(region, ref.name);
  }

  async list(prefix: string): Promise<MachineRef[]> {
    const refs = new Map<string, MachineRef>();
    for (const region of this.config.settings.regions) {
      const add = (name: string, id: string | null) => refs.set(name, { name, region, publicKey: '', id });
      for (const volume of await this.volumes(region, `${prefix}*`)) add(nameTag(volume), null);
      for (const instance of await this.instancesNamed(region, prefix)) {
        if (!isTerminated(instance)) add(nameTag(instance), instance.InstanceId ?? null);
      }
    }
    return [...refs.values()].filter((ref) => ref.name.startsWith(prefix));
  }

  /** Undefined once AWS has forgotten the machine, which is about an hour after its end. */
  async findZone(ref: MachineRef): Promise<string | undefined> {
    return (await this.find(ref))[0]?.Placement?.AvailabilityZone;
  }

  instancesNamed(region: string, prefix: string): Promise<Instance[]> {
    return this.instances(region, { 'tag:Name': `${prefix}*` });
  }

  private async find(ref: MachineRef): Promise<Instance[]> {
    const region = requireRegion(ref);
    const readList = this.sharedListIn(region);
    const named = (await readList()).filter((instance) => nameTag(instance) === ref.name);
    if (named.length > 0) return named;
    // A name is only a tag: it can lag, or be edited in the console.
    return this.instances(region, ref.id ? { 'instance-id': ref.id } : { 'client-token': ref.name });
  }

  private describe(instance: Instance): Inspection {
    const id = requireField(instance.InstanceId, 'instance id');
    const host = instance.PublicIpAddress;
    const { ssh_port: port, ssh_user: user } = this.config.settings;
    switch (instance.State?.Name) {
      case 'pending':
        return { state: 'starting', id };
      case 'running':
        return host ? { state: 'up', id, ssh: { host, port, user } } : { state: 'starting', id };
      case 'shutting-down':
        return { state: 'ended', id, ...readFailure(instance) };
      default:
        return { state: 'stopped', id };
    }
  }

  private async deleteLooseVolumes(region: string, name: string): Promise<void> {
    for (const { VolumeId, State } of await this.volumes(region, name)) {
      const canBeDeleted = State === 'available' || State === 'error';
      if (!canBeDeleted) continue;
      const call = this.api.change(region, (ec2, options) => ec2.deleteVolume({ VolumeId }, options));
      await nullIfRefused(['InvalidVolume.NotFound'], call);
    }
  }

  /** Searches with filters and never with `InstanceIds`, so that an unknown id gives an empty list and not an error. */
  private instances(region: string, wanted: Record<string, string>): Promise<Instance[]> {
    return allPagesByToken(async (NextToken) => {
      const query = { Filters: toFilters(wanted), MaxResults: 1000, NextToken };
      const page = await this.api.read(region, (ec2, options) => ec2.describeInstances(query, options));
      const reservations = requireField(page.Reservations, 'machines');
      return { items: reservations.flatMap((reservation) => reservation.Instances ?? []), next: page.NextToken };
    });
  }

  private volumes(region: string, namePattern: string): Promise<Volume[]> {
    return allPagesByToken(async (NextToken) => {
      const query = { Filters: toFilters({ 'tag:Name': namePattern }), MaxResults: 500, NextToken };
      const page = await this.api.read(region, (ec2, options) => ec2.describeVolumes(query, options));
      const volumes = requireField(page.Volumes, 'volumes');
      return { items: volumes.filter((volume) => volume.State !== 'deleted'), next: page.NextToken };
    });
  }
}
