import { z } from 'zod';
import { classifyRefusal, ORDER_TIMEOUT_MS, soldOut } from '../kit/ordering';
import { beforeOrder, type Order } from '../provider';
import type { ThunderApi } from './api';
import type { Settings } from './config';
import { gpuInType } from './offers';

const Created = z.object({ uuid: z.string() });

export async function launch(api: ThunderApi, settings: Settings, { ref, offer }: Order): Promise<string | null> {
  const isInStock = async () => (await api.listTypesInStock()).includes(offer.instance_type);
  // Thunder may answer a sold-out order with a 500, and it would then take minutes to be sure that nothing was rented.
  if (!(await beforeOrder(isInStock))) throw soldOut(offer);

  const body = {
    gpu_type: gpuInType(offer.instance_type),
    num_gpus: offer.gpu_count,
    cpu_cores: offer.cpu,
    disk_size_gb: offer.disk_gb,
    template: settings.template,
    public_key: ref.publicKey.trim(),
  };
  try {
    const created = await api.call('POST', '/v1/instances/create', Created, { body, timeoutMs: ORDER_TIMEOUT_MS });
    return created.uuid || null;
  } catch (error) {
    throw await classifyRefusal(error, isInStock);
  }
}
