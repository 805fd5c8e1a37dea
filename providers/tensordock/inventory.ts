import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import type { Endpoint } from '../../contract/machine';
import { forwardedEndpoint, PortForward } from '../kit/endpoint';
import { type Inventory, type Machine, statusTranslator } from '../kit/inventory';
import { sharedRead } from '../kit/pace';
import type { TensorDockApi } from './api';
import type { Config } from './config';

const LIST_REST_MS = 3000;
const ADDRESS_KEPT_MS = 300_000;
const MOST_MACHINES_REMEMBERED = 1000;
/** Some locations accept an order's port forward and never make it. */
const LONGEST_WAIT_FOR_FORWARD_MS = 120_000;

/**
 * Ends the name of a machine that shares its host's address. Nothing else in TensorDock's replies tells it from one
 * with an address of its own, and only there is port 22 the machine's.
 */
export const SHARED_ADDRESS_SUFFIX = '-fwd';

// TensorDock's pages and its clients disagree on how replies are nested, so each known shape is taken.
const Attributes = z.object({
  name: z.string(),
  status: z.string(),
  ipAddress: z.string().nullish(),
  portForwards: z.array(PortForward).nullish(),
});
const Instance = z.union([
  Attributes.extend({ id: z.string() }),
  z.object({ id: z.string(), attributes: Attributes }).transform(({ id, attributes }) => ({ id, ...attributes })),
]);
type Instance = z.infer<typeof Instance>;
const InstanceReply = z.union([Instance, z.object({ data: Instance }).transform(({ data }) => data)]);
const UnderInstances = z.object({ instances: z.array(Instance) }).transform(({ instances }) => instances);
const UnderAttributes = z.object({ attributes: UnderInstances }).transform(({ attributes }) => attributes);
const ListReply = z.object({ data: z.union([z.array(Instance), UnderInstances, UnderAttributes]) });

const toState = statusTranslator({
  starting: ['starting', 'queued'],
  running: ['running'],
  deleted: ['terminated', 'deleted'],
});

export function createInventory(api: TensorDockApi, { settings, paceScale }: Config): Inventory {
  const findInstance = (id: string) => api.find(`/instances/${id}`, InstanceReply);

  /** When each running machine was first seen with its host's address but no forwarded port. */
  const lacksForwardSince = new LRUCache<string, number>({ max: MOST_MACHINES_REMEMBERED });

  function toEndpoint({ name, ipAddress, portForwards }: Instance): Endpoint | null {
    const hasForward = portForwards?.some((forward) => forward.internal_port === settings.ssh_port);
    const lacksForward = name.endsWith(SHARED_ADDRESS_SUFFIX) && !hasForward;
    return lacksForward ? null : forwardedEndpoint(ipAddress, portForwards, settings);
  }

  // The list has no addresses, and a get for each poll of each machine would not fit in the rate limit.
  const addresses = new LRUCache<string, Endpoint>({
    max: MOST_MACHINES_REMEMBERED,
    ttl: Math.ceil(ADDRESS_KEPT_MS * paceScale),
    async fetchMethod(id) {
      const instance = await findInstance(id);
      if (!instance?.ipAddress) return undefined;
      const endpoint = toEndpoint(instance);
      if (endpoint) lacksForwardSince.delete(id);
      else if (!lacksForwardSince.has(id)) lacksForwardSince.set(id, Date.now());
      return endpoint ?? undefined;
    },
  });

  function toMachine(instance: Instance): Machine {
    const { id, name, status, portForwards } = instance;
    return {
      id,
      name: name.endsWith(SHARED_ADDRESS_SUFFIX) ? name.slice(0, -SHARED_ADDRESS_SUFFIX.length) : name,
      region: null,
      state: toState(status),
      status,
      // A row that says nothing of forwards is only a summary, so the address is left to `findAddress`.
      ssh: portForwards ? toEndpoint(instance) : null,
      remove: () => api.remove('DELETE', `/instances/${id}`),
    };
  }

  return {
    listMachines: sharedRead(LIST_REST_MS * paceScale, async () => {
      const { data } = await api.call('GET', '/instances', ListReply, { urgent: true });
      const machines = data.map(toMachine);
      // A machine that has stopped may come back at another address.
      const runningIds = new Set(machines.filter(({ state }) => state === 'running').map(({ id }) => id));
      for (const id of [...addresses.keys()]) {
        if (!runningIds.has(id)) addresses.delete(id);
      }
      return machines;
    }),

    async findMachine(id) {
      const found = await findInstance(id);
      return found && toMachine(found);
    },

    findAddress: async (id) => (await addresses.fetch(id)) ?? null,

    explainMissingAddress(id) {
      const since = lacksForwardSince.get(id);
      const hasWaitedEnough = since !== undefined && Date.now() - since > LONGEST_WAIT_FOR_FORWARD_MS * paceScale;
      return hasWaitedEnough ? 'The location forwarded no port for SSH, so the machine cannot be reached.' : undefined;
    },
  };
}
