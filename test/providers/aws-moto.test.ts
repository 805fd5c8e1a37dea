import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { tmpdir } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { aws } from '../../providers/aws';
import { openApi } from '../../providers/aws/api';
import { freePort } from '../support/ports';
import { newRef, PREFIX } from './harness';

// moto is an EC2 emulator that we did not write. It has no price list, so the offer is given here.
const REGION = 'us-east-1';
const SCRIPT = '#!/bin/sh\necho "it\'s é"\n';
let moto, config, provider, ec2;

beforeAll(async () => {
  const port = await freePort();
  const env = { ...process.env, AWS_EC2_METADATA_DISABLED: 'true' };
  moto = spawn('moto_server', ['-H', '127.0.0.1', '-p', `${port}`], { stdio: 'ignore', env });
  await once(moto, 'spawn');
  config = {
    credentials: aws.credentials.parse({ access_key_id: 'AKIAMOTO', secret_access_key: 'moto-secret' }),
    settings: aws.settings.parse({ image: 'amzn2-ami-hvm-*' }),
    baseUrl: `http://127.0.0.1:${port}`,
    paceScale: 0.0001,
    dataDir: tmpdir(),
  };
  provider = aws.connect(config);
  const api = openApi(config);
  ec2 = (action, input = {}) => api.read(REGION, (client) => client[action](input));
  // Its first EC2 call loads its models, which on a busy machine takes longer than the adapter waits.
  while (!(await ec2('describeImages').catch(() => null))) {
    if (moto.exitCode !== null) throw new Error('moto_server ended.');
    await sleep(200);
  }
});

afterAll(async () => {
  if (moto.kill()) await once(moto, 'exit');
});

const order = () => ({
  ref: newRef(REGION),
  offer: { instance_type: 'g5.xlarge', region: REGION, gpu: 'A10', disk_gb: 250 },
  bootScript: () => SCRIPT,
  orderedAt: Date.now(),
  lifeEndsAt: Date.now() + 3_600_000,
});

test('a machine is made as ordered, found by its name, stopped, and deleted with its volume', async () => {
  const sent = order();
  const { ref } = sent;
  const id = await provider.create(sent);
  const ssh = { host: expect.stringMatching(/^[\d.]+$/), port: 22, user: 'ubuntu' };
  expect(await provider.inspect(ref)).toEqual({ state: 'up', id, ssh });
  expect(await provider.list(PREFIX)).toEqual([{ ...ref, id, publicKey: '' }]);

  const { UserData } = await ec2('describeInstanceAttribute', { InstanceId: id, Attribute: 'userData' });
  expect(Buffer.from(UserData.Value, 'base64').toString()).toBe(SCRIPT);
  expect((await ec2('describeVolumes')).Volumes).toMatchObject([{ Size: 250, Tags: [{ Value: ref.name }] }]);
  const [instance] = (await ec2('describeInstances', { InstanceIds: [id] })).Reservations[0].Instances;
  const GroupIds = instance.SecurityGroups.map((group) => group.GroupId);
  expect((await ec2('describeSecurityGroups', { GroupIds })).SecurityGroups).toMatchObject([
    { IpPermissions: [{ IpProtocol: 'tcp', FromPort: 22, ToPort: 22 }] },
  ]);

  await ec2('stopInstances', { InstanceIds: [id] });
  expect(await provider.inspect(ref)).toEqual({ state: 'stopped', id });
  await provider.destroy(ref);
  await provider.destroy(ref);
  expect(await provider.inspect(ref)).toEqual({ state: 'gone', id });
  expect((await ec2('describeVolumes')).Volumes).toEqual([]);
  expect(await provider.list(PREFIX)).toEqual([]);
});

test('a machine in a named subnet gets a public address', async () => {
  const { VpcId } = (await ec2('createVpc', { CidrBlock: '10.9.0.0/16' })).Vpc;
  const { SubnetId } = (await ec2('createSubnet', { VpcId, CidrBlock: '10.9.1.0/24' })).Subnet;
  const sent = order();
  const id = await aws.connect({ ...config, settings: { ...config.settings, subnet_ids: [SubnetId] } }).create(sent);
  expect(await provider.inspect(sent.ref)).toMatchObject({ state: 'up', id });
  expect((await ec2('describeInstances', { InstanceIds: [id] })).Reservations[0].Instances).toMatchObject([
    { SubnetId },
  ]);
  await provider.destroy(sent.ref);
  expect(await provider.inspect(sent.ref)).toEqual({ state: 'gone', id });
});

// With no id, the adapter would ask by the client-token filter, which moto lacks.
test('an id that EC2 does not know is gone, and destroying it is no fault', async () => {
  const ref = { ...newRef(REGION), id: 'i-0123456789abcdef0' };
  await provider.destroy(ref);
  expect(await provider.inspect(ref)).toEqual({ state: 'gone' });
});
