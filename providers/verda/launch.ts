import { z } from 'zod';
import type { MachineRef } from '../../contract/machine';
import { isSpot } from '../../contract/market';
import { parseShape, type Reply } from '../kit/http';
import { ORDER_TIMEOUT_MS, soldOut } from '../kit/ordering';
import { beforeOrder, type Order } from '../provider';
import { parseRefusal, type VerdaApi } from './api';
import type { Settings } from './config';
import { findImage } from './images';

const Id = z.string().regex(/^[\da-f]{8}-[\da-f-]+$/i);
const CreatedId = z.union([Id, z.object({ id: Id }).transform(({ id }) => id)]);

export async function launch(api: VerdaApi, settings: Settings, { ref, offer, bootScript }: Order): Promise<string> {
  const configuredImage = offer.gpu_count ? settings.image : settings.cpu_image;
  const image = configuredImage ?? (await beforeOrder(() => findImage(api, offer)));
  const keyId = await beforeOrder(() => registerKey(api, ref));
  const scriptId = await beforeOrder(() => registerScript(api, ref.name, bootScript(settings.ssh_user)));

  const body = {
    image,
    ssh_key_ids: [keyId],
    startup_script_id: scriptId,
    instance_type: offer.instance_type,
    location_code: offer.region,
    hostname: ref.name,
    description: ref.name,
    // By default the volume of a machine that is taken back stays, and bills. Only spot may have the field.
    os_volume: {
      name: ref.name,
      size: offer.disk_gb,
      on_spot_discontinue: isSpot(offer) ? 'delete_permanently' : undefined,
    },
    is_spot: isSpot(offer),
    contract: isSpot(offer) ? 'SPOT' : 'PAY_AS_YOU_GO',
  };
  const reply = await api.send('POST', '/instances', { body, timeoutMs: ORDER_TIMEOUT_MS });
  // A 503 without Verda's own code may be a proxy's, and leaves the outcome unknown.
  const isSoldOut = reply.status === 503 && parseRefusal(reply)?.code === 'service_unavailable';
  if (isSoldOut) throw soldOut(offer);
  return readCreatedId(api, reply);
}

/** Gives the id of the machine's key, which an earlier try may have registered. */
async function registerKey(api: VerdaApi, { name, publicKey }: MachineRef): Promise<string> {
  const existing = (await api.listKeys()).find((key) => key.name === name);
  if (existing) return existing.id;
  return readCreatedId(api, await api.send('POST', '/ssh-keys', { body: { name, key: publicKey } }));
}

/** Gives the id of the machine's boot script, which an earlier try may have registered. */
async function registerScript(api: VerdaApi, name: string, script: string): Promise<string> {
  const existing = (await api.listScripts()).find((each) => each.name === name);
  if (existing) return existing.id;
  return readCreatedId(api, await api.send('POST', '/scripts', { body: { name, script } }));
}

/** Verda answers a create with the bare id, which is not JSON. Its document shows it quoted, so that is taken too. */
function readCreatedId(api: VerdaApi, reply: Reply): string {
  api.throwIfRefused(reply);
  return parseShape(reply.json ?? reply.text.trim(), CreatedId);
}
