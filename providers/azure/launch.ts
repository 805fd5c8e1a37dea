import type { VirtualMachine } from '@azure/arm-compute';
import { isSpot } from '../../contract/market';
import { waitAtMost } from '../kit/sdk/deadline';
import { requireRegion } from '../kit/sdk/regions';
import { requireField } from '../kit/sdk/replies';
import type { Order } from '../provider';
import type { Api } from './api';
import type { Config, Settings } from './config';

const NETWORK_TIMEOUT_MS = 60_000;
const NETWORK_POLL_MS = 1000;
/** Each machine is alone on its network, so all can have the same private addresses. */
const PRIVATE_ADDRESSES = '10.0.0.0/24';
/** By default an evicted machine keeps its billed disk. A price of -1 is the one on demand, so none is evicted for it. */
const SPOT = { priority: 'Spot', evictionPolicy: 'Delete', billingProfile: { maxPrice: -1 } };

/** The fields that the group and everything in it share. */
interface Placement {
  location: string;
  tags: Record<string, string>;
}

interface Network {
  securityGroupId: string;
  subnetId: string;
}

/** Makes the machine's own resource group and network, and gives the machine: the same on every try of an order. */
export async function prepareLaunch(api: Api, config: Config, order: Order): Promise<VirtualMachine> {
  const { name } = order.ref;
  const placement = { location: requireRegion(order.ref), tags: { 'merv-sandboxes': name } };
  await api.resources(({ resourceGroups }) => resourceGroups.createOrUpdate(name, placement));
  const network = await createNetwork(api, config, name, placement);
  return describeMachine(config.settings, order, placement, network);
}

async function createNetwork(api: Api, config: Config, name: string, placement: Placement): Promise<Network> {
  const allowSsh = {
    name: 'allow-ssh',
    priority: 100,
    direction: 'Inbound',
    access: 'Allow',
    protocol: 'Tcp',
    sourceAddressPrefix: '*',
    sourcePortRange: '*',
    destinationAddressPrefix: '*',
    destinationPortRange: String(config.settings.ssh_port),
  };
  const addresses = {
    addressSpace: { addressPrefixes: [PRIVATE_ADDRESSES] },
    subnets: [{ name: 'default', addressPrefix: PRIVATE_ADDRESSES }],
  };
  const polling = {
    updateIntervalInMs: NETWORK_POLL_MS * config.paceScale,
    abortSignal: AbortSignal.timeout(NETWORK_TIMEOUT_MS),
  };
  const creation = api.network(({ networkSecurityGroups, virtualNetworks }) =>
    Promise.all([
      networkSecurityGroups.beginCreateOrUpdateAndWait(
        name,
        name,
        { ...placement, securityRules: [allowSsh] },
        polling,
      ),
      virtualNetworks.beginCreateOrUpdateAndWait(name, name, { ...placement, ...addresses }, polling),
    ]),
  );
  const [securityGroup, network] = await waitAtMost(NETWORK_TIMEOUT_MS, creation, 'Azure is slow to make the network.');
  return {
    securityGroupId: requireField(securityGroup.id, 'security group'),
    subnetId: requireField(network.subnets?.[0]?.id, 'subnet'),
  };
}

function describeMachine(settings: Settings, order: Order, placement: Placement, network: Network): VirtualMachine {
  const { ref, offer } = order;
  const { name } = ref;
  const user = settings.ssh_user;
  const [publisher, product, sku, version] = (offer.gpu ? settings.image : settings.cpu_image).split(':');
  return {
    ...placement,
    ...(isSpot(offer) && SPOT),
    hardwareProfile: { vmSize: offer.instance_type },
    storageProfile: {
      imageReference: { publisher, offer: product, sku, version },
      osDisk: {
        name,
        createOption: 'FromImage',
        diskSizeGB: offer.disk_gb ?? undefined,
        managedDisk: { storageAccountType: 'StandardSSD_LRS' },
        deleteOption: 'Delete',
      },
    },
    osProfile: {
      computerName: name,
      adminUsername: user,
      customData: Buffer.from(order.bootScript(user)).toString('base64'),
      linuxConfiguration: {
        disablePasswordAuthentication: true,
        ssh: { publicKeys: [{ path: `/home/${user}/.ssh/authorized_keys`, keyData: ref.publicKey }] },
      },
    },
    networkProfile: {
      networkApiVersion: '2022-11-01',
      networkInterfaceConfigurations: [
        {
          name,
          primary: true,
          deleteOption: 'Delete',
          networkSecurityGroup: { id: network.securityGroupId },
          ipConfigurations: [
            {
              name,
              subnet: { id: network.subnetId },
              publicIPAddressConfiguration: {
                name,
                sku: { name: 'Standard' },
                publicIPAllocationMethod: 'Static',
                // At the default of 4 minutes, a quiet SSH session is dropped.
                idleTimeoutInMinutes: 30,
                deleteOption: 'Delete',
              },
            },
          ],
        },
      ],
    },
  };
}
