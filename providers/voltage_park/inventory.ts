import { z } from 'zod';
import { forwardedEndpoint, PortForward } from '../kit/endpoint';
import { type Inventory, type Machine, statusTranslator } from '../kit/inventory';
import { sharedRead } from '../kit/pace';
import type { VoltageParkApi } from './api';
import type { Config } from './config';

const LIST_REST_MS = 2000;

const Instance = z.object({
  id: z.string(),
  name: z.string().nullish(),
  status: z.string(),
  public_ip: z.string().nullish(),
  port_forwards: z.array(PortForward).nullish(),
});
type Instance = z.infer<typeof Instance>;

const toState = statusTranslator({ running: ['Running'], deleted: ['Terminated'] });

export function createInventory(api: VoltageParkApi, { settings, paceScale }: Config): Inventory {
  const toMachine = ({ id, name, status, public_ip, port_forwards }: Instance): Machine => ({
    id,
    name: name ?? '',
    region: null,
    state: toState(status),
    status,
    ssh: forwardedEndpoint(public_ip, port_forwards, settings),
    remove: () => api.remove('DELETE', `/virtual-machines/${id}`),
  });

  return {
    isPaged: true,

    listMachines: sharedRead(LIST_REST_MS * paceScale, async () => {
      const instances = await api.listAll('/virtual-machines/', Instance);
      return instances.map(toMachine);
    }),

    async findMachine(id) {
      const found = await api.find(`/virtual-machines/${id}`, Instance);
      return found && toMachine(found);
    },
  };
}
