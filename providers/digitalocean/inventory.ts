import { z } from 'zod';
import { directEndpoint } from '../kit/endpoint';
import { type Inventory, type Machine, type Part, statusTranslator } from '../kit/inventory';
import { Pace, sharedRead } from '../kit/pace';
import { type DigitalOceanApi, Key } from './api';
import type { Config } from './config';

const LIST_REST_MS = 3000;
// DigitalOcean allows only 10 key lists a minute.
const KEY_LIST_INTERVAL_MS = 6500;

const Droplet = z.object({
  id: z.number(),
  name: z.string(),
  status: z.string(),
  region: z.object({ slug: z.string().nullish() }).nullish(),
  networks: z.object({ v4: z.array(z.object({ type: z.string(), ip_address: z.string() })).nullish() }).nullish(),
});
type Droplet = z.infer<typeof Droplet>;

const toState = statusTranslator({ starting: ['new'], running: ['active'], failed: ['archive'] });

export function createInventory(api: DigitalOceanApi, { settings, paceScale }: Config): Inventory {
  const keyListPace = new Pace(KEY_LIST_INTERVAL_MS * paceScale);
  const listKeys = sharedRead(0, () => api.listAll('/account/keys', 'ssh_keys', Key, { pace: keyListPace }));

  function toMachine({ id, name, status, region, networks }: Droplet): Machine {
    const publicNetwork = networks?.v4?.find((network) => network.type === 'public');
    return {
      id: String(id),
      name,
      region: region?.slug ?? null,
      state: toState(status),
      status,
      ssh: directEndpoint(publicNetwork?.ip_address, settings),
      remove: () => api.remove('DELETE', `/droplets/${id}`),
    };
  }

  const toPart = (key: Key): Part => ({
    name: key.name,
    publicKey: key.public_key,
    remove: () => api.remove('DELETE', `/account/keys/${key.id}`),
  });

  return {
    isPaged: true,

    // The plain list leaves GPU Droplets out, so it takes two.
    listMachines: sharedRead(LIST_REST_MS * paceScale, async () => {
      const withGpus = await api.listAll('/droplets', 'droplets', Droplet, { query: { type: 'gpus' } });
      const withoutGpus = await api.listAll('/droplets', 'droplets', Droplet);
      return [...withGpus, ...withoutGpus].map(toMachine);
    }),

    async findMachine(id) {
      const found = await api.find(`/droplets/${id}`, z.object({ droplet: Droplet }));
      return found && toMachine(found.droplet);
    },

    // A key that we know is looked up by itself, which spares the few key lists that are allowed.
    async listParts(ref) {
      if (!ref?.publicKey) return (await listKeys()).map(toPart);
      const key = await api.findKey(ref.publicKey);
      return key ? [toPart(key)] : [];
    },
  };
}
