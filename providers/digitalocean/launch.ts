import { z } from 'zod';
import type { MachineRef } from '../../contract/machine';
import type { Offer } from '../../contract/offer';
import { ORDER_TIMEOUT_MS } from '../kit/ordering';
import { beforeOrder, type Order, ProviderError } from '../provider';
import { type DigitalOceanApi, type Key, KeyReply } from './api';
import type { Settings } from './config';

const Created = z.object({ droplet: z.object({ id: z.number() }) });

const WORDS_FOR_UNKNOWN_KEY = /invalid key identifiers/i;

export async function launch(api: DigitalOceanApi, settings: Settings, order: Order): Promise<string> {
  const { ref, offer, bootScript } = order;
  const key = await beforeOrder(() => registerKey(api, ref));

  // It gets no tags, since each would be one more thing that outlives the Droplet.
  const body = {
    name: ref.name,
    region: offer.region ?? undefined,
    size: offer.instance_type,
    image: chooseImage(settings, offer),
    ssh_keys: [key.id],
    user_data: bootScript(settings.ssh_user),
  };
  const reply = await api.send('POST', '/droplets', { body, timeoutMs: ORDER_TIMEOUT_MS });
  // A key that is too new is refused in the same words as one that does not exist, so only time tells them apart.
  const isKeyUnknown = reply.status === 422 && WORDS_FOR_UNKNOWN_KEY.test(reply.text);
  if (isKeyUnknown && api.mayStillLearnKey(key)) {
    throw new ProviderError('retry_later', 'The new SSH key is not known yet.', undefined, { isRoutineWait: true });
  }
  return String(api.read(reply, Created).droplet.id);
}

/** Registers the machine's key, or gives the one that an earlier try registered. */
async function registerKey(api: DigitalOceanApi, { name, publicKey }: MachineRef): Promise<Key> {
  const reply = await api.send('POST', '/account/keys', { body: { name, public_key: publicKey } });
  const mayExistAlready = reply.status === 422;
  const existing = mayExistAlready ? await api.findKey(publicKey) : undefined;
  return existing ?? api.read(reply, KeyReply).ssh_key;
}

/** GPU machines get DigitalOcean's "AI/ML ready" images. The two that are named for the H100 serve every NVIDIA GPU. */
function chooseImage(settings: Settings, offer: Offer): string {
  if (!offer.gpu) return settings.cpu_image;
  if (settings.image) return settings.image;
  const isAmd = /^MI\d/.test(offer.gpu);
  if (isAmd) return 'gpu-amd-base';
  return offer.gpu_count === 8 ? 'gpu-h100x8-base' : 'gpu-h100x1-base';
}
