import { z } from 'zod';
import type { MachineRef } from '../../contract/machine';
import { ORDER_TIMEOUT_MS } from '../kit/ordering';
import { beforeOrder, type Order } from '../provider';
import { envelope, type LambdaApi } from './api';
import type { Settings } from './config';

const Launched = envelope(z.object({ instance_ids: z.tuple([z.string()]) }));

export async function launch(api: LambdaApi, settings: Settings, { ref, offer, bootScript }: Order): Promise<string> {
  await api.orderPace.turn();
  await beforeOrder(() => registerKey(api, ref));

  const body = {
    name: ref.name,
    region_name: offer.region,
    instance_type_name: offer.instance_type,
    ssh_key_names: [ref.name],
    image: settings.image_family ? { family: settings.image_family } : undefined,
    user_data: bootScript(settings.ssh_user),
  };
  const options = { body, pace: api.launchPace, timeoutMs: ORDER_TIMEOUT_MS };
  const launched = await api.call('POST', '/instance-operations/launch', Launched, options);
  return launched.data.instance_ids[0];
}

/** Registers the machine's key, unless an earlier try has. */
async function registerKey(api: LambdaApi, { name, publicKey }: MachineRef): Promise<void> {
  const keys = await api.listKeys();
  if (keys.some((key) => key.name === name)) return;
  await api.call('POST', '/ssh-keys', z.unknown(), { body: { name, public_key: publicKey } });
}
