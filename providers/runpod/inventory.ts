import { z } from 'zod';
import { CONTAINER_USER } from '../kit/container';
import { allPages, type HttpApi } from '../kit/http';
import { type Inventory, type Machine, statusTranslator } from '../kit/inventory';
import { sharedRead } from '../kit/pace';
import { ProviderError } from '../provider';
import type { Config } from './config';

const LIST_REST_MS = 3000;

// A pod also shows its `args` and `env`, which hold the boot script. They are never read.
const Pod = z.object({
  id: z.string(),
  name: z.string(),
  status: z.string(),
  dataCenterId: z.string().nullish(),
  /** Its `proxy` carries only an interactive shell. */
  ssh: z.object({ direct: z.object({ host: z.string(), port: z.number() }).nullish() }).nullish(),
});
const Page = z.object({
  pods: z.array(Pod),
  /** Absent from the replies of the API's first months, which had no pages. */
  pagination: z.object({ hasNextPage: z.boolean(), nextCursor: z.string().nullish() }).nullish(),
});

const toState = statusTranslator({
  starting: ['PROVISIONING', 'STARTING'],
  running: ['RUNNING'],
  failed: ['ERROR'],
  deleted: ['TERMINATED'],
});

export function createInventory(api: HttpApi, { paceScale }: Config): Inventory {
  const toMachine = ({ id, name, status, dataCenterId, ssh }: z.infer<typeof Pod>): Machine => ({
    id,
    name,
    region: dataCenterId ?? null,
    state: toState(status),
    status,
    ssh: ssh?.direct ? { ...ssh.direct, user: CONTAINER_USER } : null,
    remove: () => api.remove('DELETE', `/pods/${id}`),
  });

  function listPods(): Promise<Machine[]> {
    let query: Record<string, string> = {};
    return allPages(async () => {
      const { pods, pagination } = await api.call('GET', '/pods', Page, { query, urgent: true });
      if (!pagination?.hasNextPage) return [pods.map(toMachine), false];
      if (!pagination.nextCursor) throw new ProviderError('unavailable', 'The list goes on, but names no next page.');
      query = { cursor: pagination.nextCursor };
      return [pods.map(toMachine), true];
    });
  }

  return {
    listMachines: sharedRead(LIST_REST_MS * paceScale, listPods),
    isPaged: true,
    async findMachine(id) {
      const pod = await api.find(`/pods/${id}`, Pod, { urgent: true });
      return pod && toMachine(pod);
    },
  };
}
