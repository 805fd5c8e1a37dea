import { z } from 'zod';
import { type Inventory, type Machine, statusTranslator } from '../kit/inventory';
import { Pace, sharedRead } from '../kit/pace';
import type { ThunderApi } from './api';
import type { Config } from './config';

const LIST_REST_MS = 2000;
const DELETE_INTERVAL_MS = 500;

const Instance = z.object({
  uuid: z.string(),
  status: z.string(),
  ip: z.string().nullish(),
  port: z.number().nullish(),
  sshPublicKeys: z.array(z.string()).nullish(),
});
type Instance = z.infer<typeof Instance>;
const InstancesByIndex = z.record(z.string(), Instance);

const toState = statusTranslator({
  // Thunder shows UNKNOWN during normal starts.
  starting: ['QUEUED', 'PENDING', 'PROVISIONING', 'CREATING', 'STARTING', 'RESTORING', 'UNKNOWN'],
  running: ['RUNNING'],
  deleting: ['DELETING'],
});

/** Nothing can be named at Thunder. A machine is known by the key that it was made with, whose comment is its name. */
export function createInventory(api: ThunderApi, { settings, paceScale }: Config): Inventory {
  const deletePace = new Pace(DELETE_INTERVAL_MS * paceScale);
  const readInstances = () => api.call('GET', '/v1/instances/list', InstancesByIndex, { urgent: true });

  /**
   * Thunder deletes by index, and gives a freed index to the next machine, which may be a stranger's. So the waiting
   * comes first, the index is read just before the delete, and the delete is not urgent so that it never queues long.
   */
  async function remove(uuid: string): Promise<void> {
    await deletePace.turn(true);
    for (const [index, instance] of Object.entries(await readInstances())) {
      const needsDelete = instance.uuid === uuid && toState(instance.status) !== 'deleting';
      if (needsDelete) await api.remove('POST', `/v1/instances/${index}/delete`, { urgent: false });
    }
  }

  function toMachine({ uuid, status, ip, port, sshPublicKeys }: Instance): Machine {
    // The owner may have added keys of their own.
    const ourKey = sshPublicKeys?.find((key) => splitKey(key).comment.startsWith('merv-'));
    const publicKey = ourKey ?? sshPublicKeys?.[0];
    return {
      id: uuid,
      name: splitKey(publicKey).comment,
      publicKey,
      region: null,
      state: toState(status),
      status,
      ssh: ip && port ? { host: ip, port, user: settings.ssh_user } : null,
      remove: () => remove(uuid),
    };
  }

  return {
    listMachines: sharedRead(LIST_REST_MS * paceScale, async () => Object.values(await readInstances()).map(toMachine)),

    // The key itself decides where we have it, since the list may drop a comment and anyone can copy one.
    matches(ref, machine) {
      const { base64 } = splitKey(ref.publicKey);
      return base64 ? base64 === splitKey(machine.publicKey).base64 : ref.name === machine.name;
    },
  };
}

function splitKey(publicKey = ''): { base64: string; comment: string } {
  const [_algorithm, base64 = '', comment = ''] = publicKey.trim().split(/\s+/);
  return { base64, comment };
}
