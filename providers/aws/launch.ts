import type { _InstanceType, Image, RunInstancesRequest } from '@aws-sdk/client-ec2';
import { isSpot } from '../../contract/market';
import { PREPARATION_TIMEOUT_MS, waitAtMost } from '../kit/sdk/deadline';
import { requireRegion } from '../kit/sdk/regions';
import { CloudRefusal, requireField } from '../kit/sdk/replies';
import { beforeOrder, type Order, ProviderError } from '../provider';
import type { Api } from './api';
import type { Settings } from './config';
import { chooseImage, listImages, smallestDiskGb } from './images';
import { chooseNetwork, type Network, openFirewall } from './network';

/** A one-time request ends with its machine. With no price named, it costs at most what it would on demand. */
const SPOT: RunInstancesRequest['InstanceMarketOptions'] = {
  MarketType: 'spot',
  SpotOptions: { SpotInstanceType: 'one-time', InstanceInterruptionBehavior: 'terminate' },
};

/** Orders a machine, and gives its id. */
export async function launch(api: Api, settings: Settings, order: Order): Promise<string> {
  try {
    const request = await beforeOrder(() =>
      waitAtMost(PREPARATION_TIMEOUT_MS, prepareRequest(api, settings, order), 'AWS is slow to answer.'),
    );
    const reply = await api.launch(requireRegion(order.ref), (ec2, options) => ec2.runInstances(request, options));
    return requireField(reply.Instances?.[0]?.InstanceId, 'instance id');
  } catch (error) {
    // A security group that was just made takes a moment to be known everywhere.
    const isGroupTooNew = error instanceof CloudRefusal && error.code === 'InvalidGroup.NotFound';
    throw isGroupTooNew ? new ProviderError('retry_later', error.message) : error;
  }
}

/** Makes what a launch needs, and gives the request: the same one on every try of an order. */
async function prepareRequest(api: Api, settings: Settings, order: Order): Promise<RunInstancesRequest> {
  const { ref, offer } = order;
  const region = requireRegion(ref);
  const [image, network] = await Promise.all([findImage(api, settings, order), chooseNetwork(api, settings, region)]);
  const groupId = await openFirewall(api, region, network.vpcId, settings.ssh_port);
  // The offer allowed for the image, but a larger one may have been published since.
  const diskGb = Math.max(offer.disk_gb ?? 0, smallestDiskGb(image));
  const isBurstable = /^t\d/.test(offer.instance_type);
  const Tags = [{ Key: 'Name', Value: ref.name }];
  return {
    ClientToken: ref.name,
    ImageId: image.ImageId,
    InstanceType: offer.instance_type as _InstanceType,
    MinCount: 1,
    MaxCount: 1,
    UserData: Buffer.from(order.bootScript(settings.ssh_user)).toString('base64'),
    InstanceInitiatedShutdownBehavior: 'terminate',
    InstanceMarketOptions: isSpot(offer) ? SPOT : undefined,
    MetadataOptions: { HttpTokens: 'required' },
    // A burstable machine would otherwise be charged beyond its price for working hard.
    CreditSpecification: isBurstable ? { CpuCredits: 'standard' } : undefined,
    BlockDeviceMappings: [
      {
        DeviceName: image.RootDeviceName,
        Ebs: { VolumeSize: diskGb, VolumeType: 'gp3', DeleteOnTermination: true },
      },
    ],
    TagSpecifications: [
      { ResourceType: 'instance', Tags },
      { ResourceType: 'volume', Tags },
    ],
    ...networkFields(network, groupId),
  };
}

async function findImage(api: Api, settings: Settings, { ref, offer, orderedAt }: Order): Promise<Image> {
  const setting = offer.gpu ? 'image' : 'cpu_image';
  const image = chooseImage(await listImages(api, settings, requireRegion(ref), setting), orderedAt);
  if (image) return image;
  const message = `${ref.region} has no image "${settings[setting]}". Change the ${setting} setting.`;
  throw new ProviderError('invalid', message);
}

function networkFields({ subnetId }: Network, groupId: string): Partial<RunInstancesRequest> {
  // With no subnet named, EC2 picks a zone that has stock.
  if (!subnetId) return { SecurityGroupIds: [groupId] };
  return {
    NetworkInterfaces: [
      {
        DeviceIndex: 0,
        SubnetId: subnetId,
        Groups: [groupId],
        AssociatePublicIpAddress: true,
        DeleteOnTermination: true,
      },
    ],
  };
}
