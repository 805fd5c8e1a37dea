import { z } from 'zod';
import { directEndpoint } from '../kit/endpoint';
import { allPages } from '../kit/http';
import { type Inventory, type Machine, statusTranslator } from '../kit/inventory';
import { sharedRead } from '../kit/pace';
import { envelope, type LambdaApi, LIST_REST_MS } from './api';
import type { Config } from './config';

const Instance = z.object({
  id: z.string(),
  name: z.string().nullish(),
  status: z.string(),
  ip: z.string().nullish(),
  region: z.object({ name: z.string() }).nullish(),
});
type Instance = z.infer<typeof Instance>;
const InstancePage = envelope(z.array(Instance)).extend({ page_token: z.string().nullish() });

const toState = statusTranslator({
  starting: ['booting'],
  running: ['active'],
  failed: ['preempted'],
  deleting: ['terminating'],
  deleted: ['terminated'],
});

export function createInventory(api: LambdaApi, { settings, paceScale }: Config): Inventory {
  const toMachine = ({ id, name, status, ip, region }: Instance): Machine => ({
    id,
    name: name ?? '',
    region: region?.name ?? null,
    state: toState(status),
    status,
    ssh: directEndpoint(ip, settings),
    remove: () => api.remove('POST', '/instance-operations/terminate', { body: { instance_ids: [id] } }),
  });

  return {
    listMachines: sharedRead(LIST_REST_MS * paceScale, async () => (await listInstances(api)).map(toMachine)),

    async findMachine(id) {
      const found = await api.find(`/instances/${id}`, envelope(Instance));
      return found && toMachine(found.data);
    },

    async listParts() {
      const keys = await api.listKeys();
      return keys.map((key) => ({
        name: key.name,
        publicKey: key.public_key,
        remove: () => api.remove('DELETE', `/ssh-keys/${key.id}`),
      }));
    },
  };
}

/** Version 1.10 of the API does not page. Later ones may, and then name the next page by a token. */
function listInstances(api: LambdaApi): Promise<Instance[]> {
  let pageToken: string | null | undefined;
  return allPages(async () => {
    const query = pageToken ? { page_token: pageToken } : undefined;
    const page = await api.call('GET', '/instances', InstancePage, { query, urgent: true });
    pageToken = page.page_token;
    return [page.data, Boolean(pageToken)];
  });
}
