import { z } from 'zod';
import { classifyRefusal, ORDER_TIMEOUT_MS, scriptAsCloudInit } from '../kit/ordering';
import type { Order } from '../provider';
import type { VoltageParkApi } from './api';
import type { Settings } from './config';
import { isInStock } from './offers';

const Created = z.object({ vm_id: z.string().min(1) });

export async function launch(api: VoltageParkApi, settings: Settings, order: Order): Promise<string> {
  const { ref, offer, bootScript } = order;
  const body = {
    config_id: offer.instance_type,
    name: ref.name,
    ssh_keys: [ref.publicKey],
    // Left out, the keys of everyone in the organisation might be let in.
    organization_ssh_keys: { mode: 'none' },
    cloud_init: scriptAsCloudInit(bootScript(settings.ssh_user)),
  };
  try {
    const created = await api.call('POST', '/virtual-machines/instant', Created, { body, timeoutMs: ORDER_TIMEOUT_MS });
    return created.vm_id;
  } catch (error) {
    throw await classifyRefusal(error, () => isInStock(api, offer));
  }
}
