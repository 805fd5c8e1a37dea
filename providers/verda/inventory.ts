import { z } from 'zod';
import { directEndpoint } from '../kit/endpoint';
import { scrub } from '../kit/http';
import { type Inventory, type Machine, type Part, statusTranslator } from '../kit/inventory';
import { ProviderError } from '../provider';
import { Resource, type VerdaApi } from './api';
import type { Config } from './config';

const Instance = z.object({
  id: z.string(),
  hostname: z.string().nullish(),
  status: z.string(),
  ip: z.string().nullish(),
  location: z.string().nullish(),
  os_volume_id: z.string().nullish(),
});
type Instance = z.infer<typeof Instance>;

/** A delete answers with an outcome for each machine, or with no body at all. */
const DeleteOutcomes = z.array(z.object({ status: z.string(), error: z.string().nullish() })).catch([]);
const WORDS_FOR_ALREADY_GONE = /Invalid instance id|discontinue a discontinued/i;

const WORDS_FOR_SWITCHED_OFF = /offline|hibernat/i;
const toState = statusTranslator({
  starting: ['new', 'ordered', 'validating', 'pending', 'provisioning'],
  running: ['running'],
  no_capacity: ['no_capacity'],
  failed: ['error', 'installation_failed'],
  deleting: ['deleting'],
  deleted: ['discontinued', 'notfound'],
});

export function createInventory(api: VerdaApi, { settings }: Config): Inventory {
  const listInstances = api.sharedList('/instances', Instance);
  const listVolumes = api.sharedList('/volumes', Resource);
  const listTrash = api.sharedList('/volumes/trash', Resource);

  const toMachine = (instance: Instance): Machine => ({
    id: instance.id,
    name: instance.hostname ?? '',
    region: instance.location ?? null,
    state: toState(instance.status),
    status: instance.status,
    mayResume: !WORDS_FOR_SWITCHED_OFF.test(instance.status),
    ssh: directEndpoint(instance.ip, settings),
    remove: () => removeInstance(api, instance),
  });

  const toPart = (path: string, { id, name, key }: Resource, deleteBody?: unknown): Part => ({
    name: name ?? '',
    publicKey: key,
    remove: () => api.remove('DELETE', `${path}/${id}`, { body: deleteBody }),
  });

  /** Volumes move from the list to the trash, so reading them in that order lets none slip between the two reads. */
  async function listVolumesWithTrash(): Promise<Resource[]> {
    const live = (await listVolumes()).filter((volume) => volume.status !== 'deleted');
    const trashed = (await listTrash()).filter((volume) => !volume.is_permanently_deleted);
    return [...live, ...trashed];
  }

  return {
    listMachines: async () => (await listInstances()).map(toMachine),

    async findMachine(id) {
      const found = await api.find(`/instances/${id}`, Instance);
      return found && toMachine(found);
    },

    async listParts() {
      const [keys, scripts, volumes] = await Promise.all([api.listKeys(), api.listScripts(), listVolumesWithTrash()]);
      return [
        ...keys.map((key) => toPart('/ssh-keys', key)),
        ...scripts.map((script) => toPart('/scripts', script)),
        ...volumes.map((volume) => toPart('/volumes', volume, { is_permanent: true })),
      ];
    },
  };
}

async function removeInstance(api: VerdaApi, { id, os_volume_id }: Instance): Promise<void> {
  // Only the OS volume is ours: any other was attached by the owner. While its id is unknown the field is left out,
  // because an empty list would tell Verda to keep even that one.
  const volume_ids = os_volume_id ? [os_volume_id] : undefined;
  const body = { action: 'delete', id: [id], volume_ids, delete_permanently: true };
  const reply = await api.send('PUT', '/instances', { body, urgent: true });

  const isAlreadyGone = reply.status === 404 || WORDS_FOR_ALREADY_GONE.test(reply.text);
  if (isAlreadyGone) return;
  const failure = api.read(reply, DeleteOutcomes).find(({ status }) => status !== 'success');
  if (failure) throw new ProviderError('retry_later', scrub(failure.error ?? 'The delete failed.', reply.secrets));
}
