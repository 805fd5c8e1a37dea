import type { SecurityGroup } from '@aws-sdk/client-ec2';
import { nullIfRefused, requireField } from '../kit/sdk/replies';
import { ProviderError } from '../provider';
import { type Api, toFilters } from './api';
import type { Settings } from './config';

const SECURITY_GROUP = 'merv-sandboxes-ssh';

export interface Network {
  vpcId: string;
  /** Absent where EC2 may pick among the VPC's default subnets. */
  subnetId?: string;
}

/** The first subnet of the settings that lies in this region, or else the region's default VPC. */
export async function chooseNetwork(api: Api, settings: Settings, region: string): Promise<Network> {
  if (settings.subnet_ids.length > 0) {
    const Filters = toFilters({ 'subnet-id': settings.subnet_ids });
    const { Subnets = [] } = await api.read(region, (ec2, options) => ec2.describeSubnets({ Filters }, options));
    const [subnet] = settings.subnet_ids.flatMap((id) => Subnets.filter((each) => each.SubnetId === id));
    if (subnet) return { vpcId: requireField(subnet.VpcId, 'VPC'), subnetId: subnet.SubnetId };
  }
  const Filters = toFilters({ 'is-default': 'true' });
  const { Vpcs = [] } = await api.read(region, (ec2, options) => ec2.describeVpcs({ Filters }, options));
  const vpcId = Vpcs[0]?.VpcId;
  if (vpcId) return { vpcId, subnetId: await chooseDefaultSubnet(api, region, vpcId) };
  throw new ProviderError('invalid', `${region} has no default VPC. Name a public subnet in the subnet_ids setting.`);
}

/**
 * Undefined if every default subnet gives a public address unasked, so that EC2 may pick. Their owner can turn that
 * off. Then one is named, the same on every try, and the order asks for an address in it.
 */
async function chooseDefaultSubnet(api: Api, region: string, vpcId: string): Promise<string | undefined> {
  const Filters = toFilters({ 'vpc-id': vpcId, 'default-for-az': 'true' });
  const { Subnets = [] } = await api.read(region, (ec2, options) => ec2.describeSubnets({ Filters }, options));
  if (Subnets.every((subnet) => subnet.MapPublicIpOnLaunch)) return undefined;
  return Subnets.flatMap((subnet) => subnet.SubnetId ?? []).sort()[0];
}

/**
 * Gives the id of the security group that opens the SSH port. One group serves all machines in a VPC. It is free, and
 * stays. A rule that its owner has narrowed is left so.
 */
export async function openFirewall(api: Api, region: string, VpcId: string, port: number): Promise<string> {
  const group = await findOrCreateGroup(api, region, VpcId);
  const GroupId = requireField(group?.GroupId, 'security group yet');
  const hasRule = group?.IpPermissions?.some((rule) => rule.IpProtocol === 'tcp' && rule.FromPort === port);
  if (hasRule) return GroupId;

  const IpPermissions = [{ IpProtocol: 'tcp', FromPort: port, ToPort: port, IpRanges: [{ CidrIp: '0.0.0.0/0' }] }];
  await nullIfRefused(
    ['InvalidPermission.Duplicate'],
    api.change(region, (ec2, options) => ec2.authorizeSecurityGroupIngress({ GroupId, IpPermissions }, options)),
  );
  return GroupId;
}

async function findOrCreateGroup(api: Api, region: string, VpcId: string): Promise<SecurityGroup | undefined> {
  async function find(): Promise<SecurityGroup | undefined> {
    const Filters = toFilters({ 'group-name': SECURITY_GROUP, 'vpc-id': VpcId });
    const reply = await api.read(region, (ec2, options) => ec2.describeSecurityGroups({ Filters }, options));
    return reply.SecurityGroups?.[0];
  }
  const existing = await find();
  if (existing) return existing;

  const request = { GroupName: SECURITY_GROUP, Description: 'SSH to merv-sandboxes machines', VpcId };
  const creation = api.change(region, (ec2, options) => ec2.createSecurityGroup(request, options));
  // A duplicate means that another order made the group in the meantime.
  return (await nullIfRefused(['InvalidGroup.Duplicate'], creation)) ?? find();
}
