import { z } from 'zod';
import { directEndpoint } from '../kit/endpoint';
import { type Inventory, type Machine, statusTranslator } from '../kit/inventory';
import { sharedRead } from '../kit/pace';
import type { HyperstackApi } from './api';
import type { Config } from './config';

const LIST_REST_MS = 2000;

const Keypair = z.object({ id: z.number(), name: z.string(), public_key: z.string().optional() });
const Instance = z.object({
  id: z.number(),
  name: z.string(),
  status: z.string(),
  floating_ip: z.string().nullish(),
  environment: z.object({ region: z.string().nullish() }).nullish(),
});
type Instance = z.infer<typeof Instance>;

const WORDS_FOR_SWITCHED_OFF = /shutoff|hibernat/i;
const toState = statusTranslator({
  starting: ['CREATING', 'BUILD'],
  running: ['ACTIVE'],
  failed: ['ERROR'],
  // DELETED is not yet proof: Hyperstack's own tools wait for a 404.
  deleting: ['DELETING', 'DELETED'],
});

/** The lists span every environment, so that changing the `environment_name` setting hides no machine. */
export function createInventory(api: HyperstackApi, { settings, paceScale }: Config): Inventory {
  const toMachine = ({ id, name, status, floating_ip, environment }: Instance): Machine => ({
    id: String(id),
    name,
    region: environment?.region ?? null,
    state: toState(status),
    mayResume: !WORDS_FOR_SWITCHED_OFF.test(status),
    status,
    ssh: directEndpoint(floating_ip, settings),
    remove: () => api.remove('DELETE', `/core/virtual-machines/${id}`),
  });

  return {
    isPaged: true,

    listMachines: sharedRead(LIST_REST_MS * paceScale, async () => {
      const instances = await api.listAll('/core/virtual-machines', 'instances', Instance);
      return instances.map(toMachine);
    }),

    async findMachine(id) {
      const found = await api.find(`/core/virtual-machines/${id}`, z.object({ instance: Instance }));
      return found && toMachine(found.instance);
    },

    listParts: sharedRead(LIST_REST_MS * paceScale, async () => {
      const keys = await api.listAll('/core/keypairs', 'keypairs', Keypair);
      return keys.map((key) => ({
        name: key.name,
        publicKey: key.public_key,
        remove: () => api.remove('DELETE', `/core/keypair/${key.id}`),
      }));
    }),
  };
}
