import type { VirtualMachine } from '@azure/arm-compute';
import type { MachineRef } from '../../contract/machine';
import { scrub } from '../kit/http';
import { nullIfRefused, requireField } from '../kit/sdk/replies';
import type { Inspection } from '../provider';
import { type Api, NO_CAPACITY, NO_SUCH_GROUP, NO_SUCH_MACHINE, readAll } from './api';
import type { Settings } from './config';

/**
 * Finds, deletes and lists a subscription's machines. Each machine has a resource group of its own, of the same name.
 * That name is also its id.
 */
export class Machines {
  constructor(
    private readonly api: Api,
    private readonly settings: Settings,
  ) {}

  find(name: string): Promise<VirtualMachine | null> {
    return this.api.compute(({ virtualMachines }) =>
      nullIfRefused(NO_SUCH_MACHINE, virtualMachines.get(name, name, { expand: 'instanceView' })),
    );
  }

  async inspect({ name }: MachineRef): Promise<Inspection> {
    const machine = await this.find(name);
    if (machine) return this.describe(name, machine);
    const group = await this.api.resources(({ resourceGroups }) =>
      nullIfRefused(NO_SUCH_GROUP, resourceGroups.get(name)),
    );
    return { state: group ? 'remnants' : 'gone' };
  }

  async destroy({ name }: MachineRef): Promise<void> {
    const options = { forceDeletionTypes: 'Microsoft.Compute/virtualMachines' };
    await this.api.resources(({ resourceGroups }) =>
      nullIfRefused(NO_SUCH_GROUP, resourceGroups.beginDelete(name, options)),
    );
  }

  /** Lists groups, so that one whose machine was never made is found. It goes by name, since anyone can edit a tag. */
  async list(prefix: string): Promise<MachineRef[]> {
    const groups = await this.api.resources(({ resourceGroups }) => readAll(resourceGroups.list()));
    return groups
      .map(({ name, location }) => ({
        name: requireField(name, 'group name'),
        region: location,
        publicKey: '',
        id: null,
      }))
      .filter(({ name }) => name.startsWith(prefix));
  }

  private async describe(id: string, { provisioningState, instanceView }: VirtualMachine): Promise<Inspection> {
    if (provisioningState === 'Deleting') return { state: 'ended', id };
    const findStatus = (prefix: string) => instanceView?.statuses?.find(({ code }) => code?.startsWith(prefix));
    const power = findStatus('PowerState/')?.code?.split('/')[1];
    if (power === 'running') return this.describeRunning(id);

    // A failure is that of the last operation, which on a sound machine can be the update of an extension.
    const failure = findStatus('ProvisioningState/failed');
    const isExtensionFailure = failure?.code?.includes('Extension');
    const hasNoHardware = !power || power === 'deallocated';
    if (failure && hasNoHardware && !isExtensionFailure) {
      const code = failure.code?.split('/').at(-1);
      const detail = scrub(`${code}: ${failure.message ?? 'The machine failed.'}`);
      return { state: 'ended', id, noCapacity: NO_CAPACITY.test(detail), detail };
    }
    const isStarting = provisioningState === 'Creating' || power === 'starting';
    return { state: isStarting ? 'starting' : 'stopped', id };
  }

  private async describeRunning(id: string): Promise<Inspection> {
    const addresses = await this.api.network(({ publicIPAddresses }) => readAll(publicIPAddresses.list(id)));
    const host = addresses.find((address) => address.ipAddress)?.ipAddress;
    const { ssh_port: port, ssh_user: user } = this.settings;
    return host ? { state: 'up', id, ssh: { host, port, user } } : { state: 'starting', id };
  }
}
