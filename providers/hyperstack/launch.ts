import { z } from 'zod';
import type { MachineRef } from '../../contract/machine';
import { ORDER_TIMEOUT_MS } from '../kit/ordering';
import { beforeOrder, type Order, ProviderError } from '../provider';
import type { HyperstackApi } from './api';
import type { Settings } from './config';
import { findImage } from './images';

const Created = z.object({ instances: z.tuple([z.object({ id: z.number() })]) });

const NAME_TAKEN = 409;

export async function launch(api: HyperstackApi, settings: Settings, order: Order): Promise<string> {
  const { ref, offer, bootScript } = order;
  const configuredImage = offer.gpu ? settings.image : settings.cpu_image;
  const image = configuredImage ?? (await beforeOrder(() => findImage(api, offer)));
  await beforeOrder(() => registerKey(api, settings, ref));

  const body = {
    name: ref.name,
    environment_name: settings.environment_name,
    flavor_name: offer.instance_type,
    image_name: image,
    key_name: ref.name,
    count: 1,
    assign_floating_ip: true,
    create_bootable_volume: false,
    security_rules: [ruleOpening(settings.ssh_port)],
    user_data: bootScript(settings.ssh_user),
  };
  const reply = await api.send('POST', '/core/virtual-machines', { body, timeoutMs: ORDER_TIMEOUT_MS });
  if (reply.status === NAME_TAKEN) {
    // Nobody else uses this name, so the machine is ours. An unknown outcome makes the lease look for it by name.
    throw new ProviderError('unavailable', `A machine named ${ref.name} exists already.`);
  }
  return String(api.read(reply, Created).instances[0].id);
}

/** Registers the machine's key, unless an earlier try has. */
async function registerKey(api: HyperstackApi, settings: Settings, ref: MachineRef): Promise<void> {
  const body = { name: ref.name, environment_name: settings.environment_name, public_key: ref.publicKey };
  const reply = await api.send('POST', '/core/keypairs', { body });
  if (reply.status !== NAME_TAKEN) api.throwIfRefused(reply);
}

/** Hyperstack lets nothing in unless a rule says so. */
function ruleOpening(port: number) {
  return {
    direction: 'ingress',
    ethertype: 'IPv4',
    protocol: 'tcp',
    remote_ip_prefix: '0.0.0.0/0',
    port_range_min: port,
    port_range_max: port,
  };
}
