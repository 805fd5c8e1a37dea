import { createHash } from 'node:crypto';
import { isSpot } from '../../contract/market';
import { PREPARATION_TIMEOUT_MS, waitAtMost } from '../kit/sdk/deadline';
import { requireRegion } from '../kit/sdk/regions';
import { nullIfRefused } from '../kit/sdk/replies';
import { beforeOrder, type Order } from '../provider';
import type { Api, Instance, Operation } from './api';
import { regionOfZone, type Settings } from './config';
import { ATTACHED_GPU } from './offers';

const TAG = 'merv-sandboxes';
/** By default a machine that is taken back is only stopped, and its disk bills on. */
const SPOT = {
  provisioningModel: 'SPOT',
  instanceTerminationAction: 'DELETE',
  onHostMaintenance: 'TERMINATE',
  automaticRestart: false,
};

const sha256 = (text: string): string => createHash('sha256').update(text).digest('hex');

/** Orders a machine, and gives its id if Google has one yet. */
export async function launch(api: Api, settings: Settings, order: Order): Promise<string | null> {
  await beforeOrder(() => waitAtMost(PREPARATION_TIMEOUT_MS, openFirewall(api, settings), 'Google is slow to answer.'));
  const request = {
    project: api.project,
    zone: requireRegion(order.ref),
    requestId: deriveRequestId(order.ref.name),
    instanceResource: describeInstance(settings, order),
  };
  // No name is used twice, so one that exists was made by an earlier try whose request id Google has forgotten.
  const reply = await nullIfRefused(
    ['alreadyExists'],
    api.insert((clients, options) => clients.instances().insert(request, options)),
  );
  const operation = reply?.[0].latestResponse as Operation | undefined;
  return operation?.targetId ? String(operation.targetId) : null;
}

/** A UUID that depends on the name alone, so that Google ignores a repeated order. */
const deriveRequestId = (name: string): string =>
  sha256(name).replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5');

/** Rounds up to a whole second, and writes the time with no fraction. */
const formatWholeSeconds = (epochMs: number): string =>
  new Date(Math.ceil(epochMs / 1000) * 1000).toISOString().replace('.000', '');

function describeScheduling({ offer, lifeEndsAt }: Order): Instance['scheduling'] {
  // Google cannot migrate a machine that has a GPU.
  const onHostMaintenance = offer.gpu ? 'TERMINATE' : 'MIGRATE';
  const usual = isSpot(offer) ? SPOT : { onHostMaintenance };
  if (lifeEndsAt === null) return usual;
  return { ...usual, terminationTime: formatWholeSeconds(lifeEndsAt), instanceTerminationAction: 'DELETE' };
}

/** The same on every try of an order. It names no service account, so the machine has no rights in the cloud. */
function describeInstance(settings: Settings, order: Order): Instance {
  const { ref, offer } = order;
  const zone = requireRegion(ref);
  const hasAttachedGpu = offer.instance_type.endsWith(ATTACHED_GPU.suffix);
  const type = hasAttachedGpu ? offer.instance_type.slice(0, -ATTACHED_GPU.suffix.length) : offer.instance_type;
  const labels = { 'managed-by': TAG };
  const metadata = {
    // Google's guest agent runs this on all of its images, and not all of them have cloud-init.
    'startup-script': order.bootScript(settings.ssh_user),
    'ssh-keys': `${settings.ssh_user}:${ref.publicKey}`,
    'block-project-ssh-keys': 'TRUE',
    'enable-oslogin': 'FALSE',
  };
  return {
    name: ref.name,
    labels,
    tags: { items: [TAG] },
    machineType: `zones/${zone}/machineTypes/${type}`,
    guestAccelerators: hasAttachedGpu
      ? [{ acceleratorType: `zones/${zone}/acceleratorTypes/${ATTACHED_GPU.type}`, acceleratorCount: 1 }]
      : [],
    disks: [
      {
        boot: true,
        autoDelete: true,
        initializeParams: {
          sourceImage: offer.gpu ? settings.image : settings.cpu_image,
          diskSizeGb: offer.disk_gb,
          diskType: `zones/${zone}/diskTypes/pd-balanced`,
          labels,
        },
      },
    ],
    networkInterfaces: [
      {
        network: `global/networks/${settings.network}`,
        subnetwork: settings.subnetwork && `regions/${regionOfZone(zone)}/subnetworks/${settings.subnetwork}`,
        nicType: type.startsWith('a3-') ? 'GVNIC' : undefined,
        accessConfigs: [{ type: 'ONE_TO_ONE_NAT', name: 'External NAT' }],
      },
    ],
    metadata: { items: Object.entries(metadata).map(([key, value]) => ({ key, value })) },
    scheduling: describeScheduling(order),
  };
}

/** One rule serves all machines on a network. It is free, and stays. One that its owner has narrowed is left so. */
async function openFirewall(api: Api, { network, ssh_port }: Settings): Promise<void> {
  const { project } = api;
  const name = `${TAG}-ssh-${sha256(`${network} ${ssh_port}`).slice(0, 8)}`;
  const lookUp = api.read((clients, options) => clients.firewalls().get({ project, firewall: name }, options));
  if (await nullIfRefused(['notFound'], lookUp)) return;
  const firewallResource = {
    name,
    description: 'SSH to merv-sandboxes machines',
    network: `global/networks/${network}`,
    direction: 'INGRESS',
    sourceRanges: ['0.0.0.0/0'],
    targetTags: [TAG],
    allowed: [{ IPProtocol: 'tcp', ports: [String(ssh_port)] }],
  };
  await nullIfRefused(
    ['alreadyExists'],
    api.insert((clients, options) => clients.firewalls().insert({ project, firewallResource }, options)),
  );
}
