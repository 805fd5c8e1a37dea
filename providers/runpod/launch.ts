import { z } from 'zod';
import { CONTAINER_SSH_PORT, containerStart } from '../kit/container';
import type { HttpApi } from '../kit/http';
import { ORDER_TIMEOUT_MS } from '../kit/ordering';
import type { Order } from '../provider';
import { CLOUD } from './api';
import type { Settings } from './config';
import { gpuTypeId } from './offers';

const Created = z.object({ id: z.string().min(1) });

export async function launch(api: HttpApi, settings: Settings, order: Order): Promise<string> {
  const { ref, offer } = order;
  const { entrypoint, args, env } = containerStart(order);
  const body = {
    name: ref.name,
    image: order.image ?? settings.image,
    cloud: CLOUD,
    gpu: { id: gpuTypeId(offer.instance_type), count: offer.gpu_count, minCudaVersion: settings.min_cuda_version },
    dataCenterIds: offer.region === null ? [] : [offer.region],
    disk: offer.disk_gb,
    ports: [`${CONTAINER_SSH_PORT}/tcp`],
    // As plain words, `args` would be handed to the image's own entrypoint.
    args: JSON.stringify({ entrypoint: [entrypoint], cmd: args }),
    // The pod runs as root, whichever user its image names.
    env: { ...env, RUNPOD_POD_USER: '0' },
  };
  const created = await api.call('POST', '/pods', Created, { body, timeoutMs: ORDER_TIMEOUT_MS });
  return created.id;
}
