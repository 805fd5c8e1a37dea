import { z } from 'zod';
import type { Endpoint } from '../../contract/machine';
import { CONTAINER_SSH_PORT, CONTAINER_USER } from '../kit/container';
import { allPages, scrub } from '../kit/http';
import { type Inventory, type Machine, statusTranslator } from '../kit/inventory';
import { sharedRead } from '../kit/pace';
import type { VastApi } from './api';
import type { Config } from './config';

const LIST_REST_MS = 3000;

const Instance = z.object({
  id: z.int(),
  label: z.string().nullable(),
  actual_status: z.string().nullish(),
  intended_status: z.string().nullish(),
  is_bid: z.boolean().nullish(),
  /** The host's own words. */
  status_msg: z.string().nullish(),
  public_ipaddr: z.string().nullish(),
  /** Docker's map of ports. One that cannot be read costs a machine its address, and does not fail the list. */
  ports: z.record(z.string(), z.array(z.object({ HostPort: z.coerce.number() })).nullable()).catch({}),
});
type Instance = z.infer<typeof Instance>;
const Page = z.object({ instances: z.array(Instance), next_token: z.string().nullable() });
const InstanceReply = z.object({ instances: Instance.nullable() });

/** Only these are asked for, since the other columns hold the boot script and a token. */
const COLUMNS = JSON.stringify(Object.keys(Instance.shape));

/** Docker's words for a container that will never start. Vast.ai goes on showing it as loading. */
const WORDS_FOR_FAILED_START = /OCI runtime create failed|pull access denied|manifest unknown|no matching manifest/i;

const SWITCHED_OFF = ['stopped', 'exited'];
const toState = statusTranslator({ starting: ['loading', 'created'], running: ['running'] });

export function createInventory(api: VastApi, { paceScale }: Config): Inventory {
  const toMachine = (instance: Instance): Machine => ({
    id: String(instance.id),
    name: instance.label ?? '',
    region: null,
    ...describeState(instance),
    // One that was outbid starts again by itself when it wins, so the service deletes it.
    preempted: Boolean(instance.is_bid) && instance.intended_status === 'stopped',
    mayResume: !SWITCHED_OFF.includes(instance.actual_status ?? ''),
    ssh: toEndpoint(instance),
    remove: () => api.remove('DELETE', `/v0/instances/${instance.id}/`, { pace: api.paces.delete }),
  });

  function listInstances(): Promise<Machine[]> {
    const query: Record<string, string> = { select_cols: COLUMNS };
    return allPages(async () => {
      const page = await api.call('GET', '/v1/instances/', Page, { query, urgent: true, pace: api.paces.list });
      if (page.next_token) query.after_token = page.next_token;
      return [page.instances.map(toMachine), Boolean(page.next_token)];
    });
  }

  return {
    listMachines: sharedRead(LIST_REST_MS * paceScale, listInstances),
    isPaged: true,
    async findMachine(id) {
      const reply = await api.find(`/v0/instances/${id}/`, InstanceReply, { urgent: true, pace: api.paces.get });
      return reply?.instances ? toMachine(reply.instances) : null;
    },
  };
}

function describeState({ actual_status, intended_status, status_msg }: Instance): Pick<Machine, 'state' | 'status'> {
  // The status is null until the host has begun to load the image.
  const status = actual_status ?? 'loading';
  const state = toState(status);
  if (state !== 'starting') return { state, status };
  if (intended_status === 'stopped') return { state: 'no_capacity', status: 'stopped before it ran' };
  if (status_msg && WORDS_FOR_FAILED_START.test(status_msg)) {
    return { state: 'failed', status: `unable to start (${scrub(status_msg.trim())})` };
  }
  return { state, status };
}

function toEndpoint({ public_ipaddr, ports }: Instance): Endpoint | null {
  const host = public_ipaddr?.trim();
  const port = ports[`${CONTAINER_SSH_PORT}/tcp`]?.[0]?.HostPort;
  return host && port ? { host, port, user: CONTAINER_USER } : null;
}
